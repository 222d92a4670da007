#!/bin/bash
# Four ranks on two nodes. The data is staged once, and every rank sees one version at one path.
#
# With on-error=hold, the job is held if its data can't be staged in two hours. Without it, the
# job would start anyway and read from the store.

#SBATCH --job-name=several-nodes
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gres=gpu:2
#SBATCH --time=12:00:00
#STAGE dataset=cc3m,coco wait=2h on-error=hold

set -euo pipefail

# Each rank takes as many shards as the others, from its own node's drives where it can.
train() {
    set -euo pipefail
    local list
    list=$(shardstage shards cc3m --rank "$SLURM_PROCID" --world "$SLURM_NTASKS" --even drop)
    mapfile -t shards <<<"$list"
    exec python3 train.py --validation "$SHARDSTAGE_DATA_COCO" --shards "${shards[@]}"
}
export -f train

srun bash -c train
