# z2jh on EKS. The GPU groups need the NVIDIA machine image and NVIDIA's device plugin.
#
#   gpu-profiles bundle > gpu-profiles.yaml
#   helm upgrade --install hub jupyterhub/jupyterhub -f z2jh-eks.yaml -f gpu-profiles.yaml
hub:
  config:
    GPUSpawner:
      provider: aws
      complete: true  # servers run on no other nodes, so a pod that fits none is refused at once
      max_gpus_per_user: 4
      gpu_profile:
        images:
          - {display_name: PyTorch, image: "quay.io/jupyter/pytorch-notebook:cuda12-2025-10-27"}
          - {display_name: TensorFlow, image: "quay.io/jupyter/tensorflow-notebook:cuda-2025-10-27"}
      node_groups:
        cpu:
          instance: m6i.2xlarge
          max_nodes: 10
          labels: {pool: cpu}  # labels and taints are those that the node group really has
        t4:
          instance: g4dn.xlarge
          max_nodes: 10
          labels: {pool: t4}
          taints: ["nvidia.com/gpu=present:NoSchedule"]
        l4:
          instance: g6.12xlarge  # four GPUs, so users choose 1, 2 or 4
          max_nodes: 2
          labels: {pool: l4}
          taints: ["nvidia.com/gpu=present:NoSchedule"]
          profile:
            allowed_groups: [research]
