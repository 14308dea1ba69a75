#!/bin/sh
# Lends a Slurm allocation to the farm, until it has had no frame for a while.
#
#   CUEFARM_CONFIG=~/slurm.toml sbatch --gpus 4 --cpus-per-task 32 --mem 256G lend-node.sbatch
#
# The agent offers only the CPUs, memory and cards that Slurm gave it, and runs every frame as the
# user who submitted this. Arguments go to `cuefarm agent`. Make the token with:
#
#   cuefarm token create slurm --role agent --host 'slurm-*' > ~/slurm.toml
#
#SBATCH --job-name=cuefarm
#SBATCH --nodes=1
#SBATCH --time=12:00:00
# Three minutes before the time is up, the agent hands its frames back, at no cost in retries.
#SBATCH --signal=B:USR1@180
set -eu

# Logs must outlast the allocation, so they go to the folder that this was submitted from.
exec cuefarm agent \
    --name "slurm-$SLURM_JOB_ID" \
    --data "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/cuefarm-$SLURM_JOB_ID" \
    --log-root "$SLURM_SUBMIT_DIR/cuefarm-logs" \
    --tags slurm \
    --exit-when-idle 5m \
    "$@"
