# Values for Nebari's data science pack. Its hub image has no pip, so the spawner comes as a bundle:
#
#   gpu-profiles bundle pack.yaml --write
jupyterhub:
  custom:
    profiles:
      - slug: small-instance
        display_name: Small Instance
        default: true
        kubespawner_override: {cpu_limit: 1, cpu_guarantee: 0.5, mem_limit: 2G, mem_guarantee: 1G}
  hub:
    config:
      GPUSpawner:
        provider: aws
        cpu_profile: false  # the profile above serves
        node_groups:
          user:
            instance: m6i.xlarge
            max_nodes: 5
            labels: {pool: user}
          t4:
            instance: g4dn.xlarge
            max_nodes: 4
            labels: {pool: t4}
            taints: ["nvidia.com/gpu=true:NoSchedule"]
            profile:
              access: yaml  # judged by the pack, as for its own profiles
              groups: [gpu-access]
