"""Inside a server: check that the GPUs work, and say why not. Exit status 1 if a check fails.

Examples:
  gpu-profiles doctor
  gpu-profiles doctor --python /opt/conda/envs/ml/bin/python --format json
  gpu-profiles doctor --train
  torchrun --nproc-per-node=$GPUS_PER_NODE $(which gpu-profiles) doctor --train
"""

from gpu_profiles.doctor.command import add_arguments, main

__all__ = ["add_arguments", "main"]
