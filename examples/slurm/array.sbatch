#!/bin/bash
# A sweep. The tasks share one download, and all see the same version of cc3m even if someone
# runs `shardstage refresh cc3m` while some are still pending.

#SBATCH --job-name=sweep
#SBATCH --array=0-3
#SBATCH --gres=gpu:1
#SBATCH --time=2:00:00
#STAGE dataset=cc3m

set -euo pipefail

rates=(1e-4 3e-4 1e-3 3e-3)
python3 train.py --data "$SHARDSTAGE_DATA" --learning-rate "${rates[SLURM_ARRAY_TASK_ID]}"
