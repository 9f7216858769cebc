# z2jh on your own machines, here with k3s.
#
#   gpu-profiles bundle > gpu-profiles.yaml
#   helm upgrade --install hub jupyterhub/jupyterhub -f z2jh-own-hardware.yaml -f gpu-profiles.yaml
hub:
  config:
    GPUSpawner:
      provider: other
      complete: true
      runtime_class: nvidia  # on k3s, NVIDIA's runtime is not the default
      node_groups:
        cpu:
          min_nodes: 3
          max_nodes: 3
          labels: {pool: cpu}
          allocatable: {cpu: "32", memory: 125Gi}  # as `kubectl describe node` shows it
        basement:
          min_nodes: 1
          max_nodes: 1
          labels: {pool: basement}
          taints: ["nvidia.com/gpu=present:NoSchedule"]
          allocatable: {cpu: "63", memory: 500Gi, nvidia.com/gpu: 4}
          accelerator: {model: RTX A6000, memory: 48Gi}  # only for the profile's name
