"""Generated profiles against the real scheduler."""

import pytest

from gpu_profiles.demo.nodes import node_manifest
from gpu_profiles.profiles.settings import read_settings
from tests.support.scheduling import add_nodes, schedule
from tests.support.spawners import GPU_TAINT, config_of, make_spawner, pod_of


@pytest.mark.parametrize(
    ("group", "servers"),
    [
        ({"instance": "g4dn.12xlarge"}, {"1x": 4}),
        ({"instance": "p5.48xlarge"}, {"4x": 1, "2x": 1, "1x": 2}),
        ({"instance": "p4d.24xlarge", "efa": True}, {"8x": 1}),
        ({"instance": ["g4dn.xlarge", "g5.2xlarge"], "labels": {}}, {"1x": 1}),
        ({"instance": "g4dn.2xlarge", "sharing": {"time_slicing": 6, "rename": True}}, {"1x": 6}),
        ({"instance": "g2-standard-24", "sharing": {"mps": 3}}, {"1x": 6}),
        ({"instance": "a2-highgpu-1g", "sharing": {"mig": {"1g.5gb": 7}, "strategy": "single"}}, {"1x": 7}),
        (
            {
                "instance": "n1-standard-16",
                "guest_accelerators": [{"name": "nvidia-tesla-t4", "count": 2}],
                "labels": {},
            },
            {"1x": 2},
        ),
        ({"instance": "Standard_NC64as_T4_v3", "spot": True}, {"2x": 2}),
        (
            {"instance": "Standard_NC24ads_A100_v4", "sharing": {"mig": {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}}},
            {"1x3g.40gb": 1, "1x2g.20gb": 1, "1x1g.10gb": 2},
        ),
        ({"instance": "g4ad.8xlarge", "taints": ["amd.com/gpu:NoSchedule"]}, {"1x": 2}),
        ({"instance": "inf2.24xlarge", "taints": ["aws.amazon.com/neuron=true:NoExecute"]}, {"1x": 6}),
        ({"instance": "dl1.24xlarge", "taints": ["team=a:NoSchedule"]}, {"4x": 2}),
        ({"allocatable": {"cpu": 63, "memory": "500Gi", "nvidia.com/gpu": 3}}, {"1x": 3}),
        ({"instance": "m5.xlarge", "taints": []}, {"0.25-node": 4}),
    ],
    ids=lambda value: str(value.get("instance", "")),
)
async def test_servers_fill_a_node_and_the_next_one_waits(plane, namespace, group, servers):
    groups = {"g": {"labels": {"pool": "g"}, "taints": [GPU_TAINT], **group}, "other": {"instance": "g6.48xlarge"}}
    own, other = read_settings({"node_groups": groups}).cluster.groups
    manifest = node_manifest(own)
    for resource, unit in (("cpu", "m"), ("memory", "")):  # the least that the model expects of a node
        manifest["status"]["allocatable"][resource] = f"{own.node_types[0].offers[resource].safe}{unit}"
    add_nodes(plane.api, [node_manifest(other), manifest])
    sizes = [size for size, count in servers.items() for _ in range(count)]
    nodes = []
    for number, size in enumerate([*sizes, sizes[-1]]):
        pod = await pod_of(make_spawner(config_of(node_groups=groups)), profile="group-g", size=size)
        nodes.append(schedule(plane.api, namespace, f"pod-{number}", pod["spec"]))
    assert nodes == ["g-1"] * len(sizes) + [None]
