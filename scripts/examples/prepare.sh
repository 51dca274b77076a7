#!/usr/bin/env bash
# Usage: prepare.sh SHARDS DIR INPUT... -t TOK --context C [OPTION...]
#
# Queues a job array that encodes a corpus in SHARDS parts, and a job that then merges them into DIR. Prints the
# id of that job, for `sbatch --dependency afterok:ID`.
set -euo pipefail
shards=$1 folder=${2%/}
shift 2

quoted=$(printf '%q ' "$@")
parts=$(printf '%q' "$folder.shards")
array=$(sbatch --parsable --job-name dew-shard --array "0-$((shards - 1))" <<SCRIPT
#!/usr/bin/env bash
dew-window text $quoted --shard "\$SLURM_ARRAY_TASK_ID/$shards" -o $parts/"\$SLURM_ARRAY_TASK_ID"
SCRIPT
)
sbatch --parsable --job-name dew-merge --kill-on-invalid-dep=yes --dependency "afterok:${array%%;*}" <<SCRIPT
#!/usr/bin/env bash
dew-window merge $parts/* -o $(printf '%q' "$folder") && rm -r $parts
SCRIPT
