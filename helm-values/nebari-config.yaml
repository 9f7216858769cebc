# The parts of a nebari-config.yaml that concern GPUs. Add the GPU profiles with one of these:
#
#   gpu-profiles generate nebari-config.yaml --write   # plain profiles
#   gpu-profiles bundle nebari-config.yaml --write     # the spawner, with its page, caps and refusals
project_name: lab
provider: aws
nebari_version: 2025.10.1
amazon_web_services:
  region: us-west-2
  kubernetes_version: "1.31"
  node_groups:
    general: {instance: m5.2xlarge, min_nodes: 1, max_nodes: 1}
    user: {instance: m5.xlarge, min_nodes: 0, max_nodes: 5}
    worker: {instance: m5.xlarge, min_nodes: 0, max_nodes: 5}
    t4:
      instance: g4dn.12xlarge
      min_nodes: 0
      max_nodes: 4
      gpu: true  # picks the machine image with the driver, and installs the device plugin
profiles:
  jupyterlab:
    - display_name: Small
      description: Everyday work
      default: true
      kubespawner_override: {cpu_limit: 2, cpu_guarantee: 1, mem_limit: 8G, mem_guarantee: 4G}
