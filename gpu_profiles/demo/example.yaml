# The node groups that `gpu-profiles demo` shows when it is given no file.
provider: aws
node_groups:
  cpu:
    instance: m5.2xlarge
    min_nodes: 1
    max_nodes: 3
    labels: {pool: cpu}
  t4:
    instance: g4dn.12xlarge
    min_nodes: 1
    max_nodes: 2
    labels: {pool: t4}
    taints: ["nvidia.com/gpu=present:NoSchedule"]
  class:
    instance: g6.2xlarge
    min_nodes: 1
    max_nodes: 1
    labels: {pool: class}
    taints: ["nvidia.com/gpu=present:NoSchedule"]
    sharing: {time_slicing: 4}
