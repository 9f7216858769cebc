# Shared GPUs on EKS. `sharing` has to match the device plugin's own configuration.
#
#   gpu-profiles bundle > gpu-profiles.yaml
#   helm upgrade --install hub jupyterhub/jupyterhub -f z2jh-shared-gpus.yaml -f gpu-profiles.yaml
hub:
  config:
    GPUSpawner:
      provider: aws
      max_gpus_per_user: 1  # a slice counts as one
      node_groups:
        class:
          instance: g4dn.4xlarge
          max_nodes: 4
          labels: {pool: class}
          taints: &gpu ["nvidia.com/gpu=present:NoSchedule"]
          sharing: {time_slicing: 8}  # they take turns, and share the GPU's memory without limits
        inference:
          instance: g6.4xlarge
          max_nodes: 2
          labels: {pool: inference}
          taints: *gpu
          sharing: {mps: 4}  # each gets a quarter of the GPU's memory
        a100:
          instance: p4d.24xlarge
          max_nodes: 1
          labels: {pool: a100}
          taints: *gpu
          sharing:
            mig: {1g.5gb: 2, 2g.10gb: 1, 3g.20gb: 1}  # on each of the eight GPUs
