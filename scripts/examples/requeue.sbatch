#!/usr/bin/env bash
# A run of any length in jobs of four hours: each saves before its time is up, and queues itself again.
#
#   sbatch --ntasks 4 --cpus-per-task 8 requeue.sbatch gpt2-124m --data data -o run
#
#SBATCH --job-name=dew
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# Slurm may send the signal up to a minute early. It goes to the tasks, and not to this script.
srun --mpi=pmix --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" dew-train "$@"
status=$?
((status == 75)) || exit "$status"
scontrol requeue "$SLURM_JOB_ID"
