# z2jh on GKE, which installs the device plugin and taints GPU pools by itself.
#
#   gpu-profiles bundle > gpu-profiles.yaml
#   helm upgrade --install hub jupyterhub/jupyterhub -f z2jh-gke.yaml -f gpu-profiles.yaml
hub:
  config:
    GPUSpawner:
      provider: gcp
      node_groups:
        cpu:
          instance: n2-highmem-4
          max_nodes: 10
          labels: {cloud.google.com/gke-nodepool: cpu}
        t4:
          instance: n1-standard-8  # GPUs attach to N1 machines
          guest_accelerators: [{name: nvidia-tesla-t4, count: 2}]
          max_nodes: 4
          labels: {cloud.google.com/gke-nodepool: t4}
        l4:
          instance: g2-standard-8  # its GPU comes with the machine type
          spot: true
          max_nodes: 4
          labels: {cloud.google.com/gke-nodepool: l4}
