#!/usr/bin/env bash
# One trial of a sweep for each task of a job array, into runs/0, runs/1, ...
#
#   last=$(dew-train sweep --list-trials | tail -n 1 | cut -f 1)
#   sbatch --array "0-$last" sweep.sbatch sweep --data data
#   dew-ckpt compare runs/*
#
#SBATCH --job-name=dew-sweep
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  dew-train "$@" --trial "$SLURM_ARRAY_TASK_ID" -o "runs/$SLURM_ARRAY_TASK_ID"
status=$?
((status == 75)) || exit "$status"
# The array's own id, which its last task shares, would queue every task again.
scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
