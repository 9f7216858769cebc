"""Time GPUSpawner's form and pod beside KubeSpawner's, and the form on a large cluster.

The API server and etcd are real. The spawners run in this process, without a hub around them.

python benchmarks/hub_speed.py
"""

import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean, median
from types import SimpleNamespace

import psutil
from traitlets.config import Config

from gpu_profiles.demo.control_plane import control_plane
from gpu_profiles.demo.nodes import node_manifest
from gpu_profiles.demo.programs import fetch
from gpu_profiles.profiles.settings import read_settings

TYPES = ("m5.2xlarge", "g4dn.12xlarge", "g5.12xlarge", "g6.48xlarge", "p4d.24xlarge")
GROUPS = {f"g{n}": {"instance": name, "labels": {"pool": f"g{n}"}, "max_nodes": 500} for n, name in enumerate(TYPES)}
LIKE_Z2JH = {
    "volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": "claim-{username}"}}],
    "volume_mounts": [{"name": "home", "mountPath": "/home/jovyan"}],
    "tolerations": [{"key": f"hub.jupyter.org{mark}dedicated", "value": "user"} for mark in "/_"],
    "init_containers": [{"name": "block-cloud-metadata", "image": "network-tools"}],
    "namespace": "hub",
}


async def timed(action):
    start = time.perf_counter()
    await action()
    return time.perf_counter() - start


async def measure():
    from kubespawner import KubeSpawner

    from gpu_profiles import GPUSpawner

    def spawner(cls, config):
        made = cls(_mock=True, config=config, user=SimpleNamespace(name="ada", id=1, url="", groups=[]))
        made.user_options = {"profile": "group-g1", "size": "2x"}
        return made

    async def build_pod(made):
        await made.load_user_options()
        await made.get_pod_manifest()

    ours = Config({"KubeSpawner": LIKE_Z2JH, "GPUSpawner": {"node_groups": GROUPS}})
    first = spawner(GPUSpawner, ours)
    theirs = Config({"KubeSpawner": {**LIKE_Z2JH, "profile_list": first.profile_list}})
    await spawner(KubeSpawner, theirs).get_options_form()

    gc.collect()  # the collection that is due after importing KubeSpawner is not ours
    before, stall, end = psutil.Process().memory_info().rss, 0.0, float("inf")
    await first.get_options_form()
    while time.perf_counter() < end:  # through the first listing, and some watching after it
        stall = max(stall, await timed(lambda: asyncio.sleep(0.002)))
        if first._deployment.monitor.census:
            end = min(end, time.perf_counter() + 3)
    added = (psutil.Process().memory_info().rss - before) / 2**20
    assert "Ready now" in await first.get_options_form()

    rounds = []
    for number in range(300):
        pair = [spawner(GPUSpawner, ours), spawner(KubeSpawner, theirs)]
        turn = -1 if number % 2 else 1  # whichever goes second finds the processor's caches warm
        forms = [await timed(made.get_options_form) for made in pair[::turn]][::turn]
        pods = [await timed(partial(build_pod, made)) for made in pair[::turn]][::turn]
        rounds.append([*forms, *pods])
    form, their_form, pod, their_pod = (
        1000 * mean([median(column[::2]), median(column[1::2])]) for column in zip(*rounds)
    )
    print(f"  form {form:.2f} ms, KubeSpawner's {their_form:.2f} ms, ratio {form / their_form:.2f}")
    print(f"  pod  {pod:.2f} ms, KubeSpawner's {their_pod:.2f} ms, ratio {pod / their_pod:.2f}")
    print(f"  {added:.0f} MiB added, longest stall {1000 * stall:.0f} ms")


def add_node(api, group, number):
    name = api.create("nodes", node_manifest(group, number))["metadata"]["name"]
    container = {
        "name": "job",
        "image": "job",
        "env": [{"name": f"VARIABLE_{each}", "value": "x" * 40} for each in range(20)],
        "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}},
    }
    for each in range(10):
        api.create(
            "namespaces/hub/pods",
            {"metadata": {"name": f"{name}-{each}"}, "spec": {"nodeName": name, "containers": [container]}},
        )


def main():
    groups = read_settings({"node_groups": GROUPS}).cluster.groups
    with tempfile.TemporaryDirectory() as folder, control_plane(fetch(), Path(folder, "plane")) as plane:
        plane.add_namespace("hub")
        plane.let_hub_see_nodes()
        for made, nodes in ((0, 10), (10, 1000)):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda n: add_node(plane.api, groups[n % len(groups)], n), range(made, nodes)))
            print(f"{nodes} nodes and {10 * nodes} pods:", flush=True)
            subprocess.run(
                [sys.executable, __file__, "measure"],
                env={**os.environ, "KUBECONFIG": str(plane.hub_kubeconfig)},
                check=True,
            )


if __name__ == "__main__":
    asyncio.run(measure()) if sys.argv[1:] == ["measure"] else main()
