#!/bin/bash
# A job that may be preempted. It saves to the cache at the speed of NVMe, and starts again from its
# last checkpoint on whichever node it gets, uploaded or not. Once it has ended and its GPUs are
# free, it stays in STAGE_OUT until the store has everything.
#
# Make the output once:  shardstage add runs s3://BUCKET/runs/ --output

#SBATCH --job-name=checkpoints
#SBATCH --gres=gpu:1
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#STAGE dataset=cc3m output=runs/baseline

set -euo pipefail

# train.py saves under another name and then renames, so last.pt is always whole.
resume=()
if [ -e "$SHARDSTAGE_OUTPUT/last.pt" ]; then
    resume=(--resume "$SHARDSTAGE_OUTPUT/last.pt")
fi

python3 train.py --data "$SHARDSTAGE_DATA" --save "$SHARDSTAGE_OUTPUT" "${resume[@]}"
