#!/bin/bash
# One GPU. The job stays pending, and holds nothing, until cc3m is in the cache.
#
# Where the site has no burst buffer, write `#SBATCH --comment="dataset=cc3m"` for the #STAGE line.

#SBATCH --job-name=one-node
#SBATCH --gres=gpu:1
#SBATCH --time=4:00:00
#STAGE dataset=cc3m

set -euo pipefail

python3 train.py --data "$SHARDSTAGE_DATA"
