#!/bin/bash
# In a container, which needs nothing of Shardstage: bind the dataset's folder into it.
#
# With Pyxis, the last command would be:
#   srun --container-image=./train.sqsh --container-mounts="$SHARDSTAGE_DATA:/data:ro" \
#       python3 train.py --data /data

#SBATCH --job-name=container
#SBATCH --gres=gpu:1
#SBATCH --time=4:00:00
#STAGE dataset=cc3m

set -euo pipefail

apptainer exec --nv --bind "$SHARDSTAGE_DATA:/data:ro" train.sif python3 train.py --data /data
