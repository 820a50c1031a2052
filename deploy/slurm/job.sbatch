#!/bin/bash
# sbatch --nodes=4 --gpus-per-node=8 job.sbatch
#
# Runs job.toml from the folder in which it is submitted. Put your own two commands there.
#SBATCH --job-name=specinf
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
set -euo pipefail

# torchrun reads its options from PET_* variables.
export PET_NNODES=$SLURM_JOB_NUM_NODES
export PET_MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
PET_MASTER_ADDR=$(scontrol show node "$first_node" | grep -o 'NodeAddr=[^ ]*' | cut -d= -f2)
export PET_MASTER_ADDR

specinf run job.toml --check
# One step holds the trainer and its fillers: separate steps share no GPUs without --overlap.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_ON_NODE" \
  sh -c 'PET_NODE_RANK=$SLURM_NODEID exec specinf run job.toml'
