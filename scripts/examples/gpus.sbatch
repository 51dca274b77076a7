#!/usr/bin/env bash
# One run on every GPU of several nodes, with a rank for each. The data and the run must be on a shared disk.
#
#   sbatch --nodes 8 gpus.sbatch gpt2-124m --data data -o run --set train.batch=512
#
#SBATCH --job-name=dew-gpus
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

export NCCL_DEBUG=${NCCL_DEBUG:-WARN}
# Every rank sees all of its node's GPUs, which lets NCCL use the links between them, and dew picks one.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" dew-train "$@" --device cuda
status=$?
((status == 75)) || exit "$status"
scontrol requeue "$SLURM_JOB_ID"
