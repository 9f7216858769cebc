# z2jh on AKS. The GPU pools need NVIDIA's device plugin.
#
#   gpu-profiles bundle > gpu-profiles.yaml
#   helm upgrade --install hub jupyterhub/jupyterhub -f z2jh-aks.yaml -f gpu-profiles.yaml
hub:
  config:
    GPUSpawner:
      provider: azure
      node_groups:
        cpu:
          instance: Standard_D8s_v5
          max_nodes: 10
          labels: {kubernetes.azure.com/agentpool: cpu}
        t4:
          instance: Standard_NC8as_T4_v3
          max_nodes: 4
          labels: {kubernetes.azure.com/agentpool: t4}
          taints: ["sku=gpu:NoSchedule"]
        a100:
          instance: Standard_NC24ads_A100_v4
          spot: true  # AKS taints spot pools, and the profile tolerates that
          max_nodes: 2
          labels: {kubernetes.azure.com/agentpool: a100}
          taints: ["sku=gpu:NoSchedule"]
