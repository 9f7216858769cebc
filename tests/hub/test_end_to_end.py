"""A real hub, proxy, API server and scheduler. The kubelet is a stand-in, and there are no GPUs."""

import os
import signal

import pytest

from gpu_profiles.demo.programs import DemoFailed
from tests.support.scheduling import decision, eventually
from tests.support.spawners import GROUPS, gpus, mounted, tolerated, variables
from tests.support.visitors import Visitor

CPU = {"cpu": {"instance": "m5.xlarge", "labels": {"pool": "cpu"}}}
TOO_MANY = {
    "display_name": "Too many",
    "kubespawner_override": {"node_selector": {"pool": "t4"}, "extra_resource_limits": {"nvidia.com/gpu": 4}},
}
REASON = "asks for 4 GPUs, but the nodes of t4 have 1"


def pod_named(plane, namespace, name):
    return eventually(lambda: plane.api.items(f"namespaces/{namespace}/pods?fieldSelector=metadata.name%3D{name}"))[0]


def test_from_the_form_to_jupyterlab_until_the_node_is_full(plane, namespace, nodes, start_hub):
    nodes({**CPU, **GROUPS})
    hub = start_hub({"GPUSpawner": {"node_groups": GROUPS}})
    ada = Visitor(hub, "ada")
    assert "NVIDIA T4, 16 GB (t4x4)" in ada.get("/hub/spawn").text

    ada.choose("group-t4x4", size="1x")
    assert list(ada.progress())[-1]["ready"]
    assert "<title>JupyterLab</title>" in ada.get("/user/ada/lab").text
    pod = pod_named(plane, namespace, "jupyter-ada")
    assert (pod["spec"]["nodeName"], gpus(pod)) == ("t4x4-1", 1)
    assert {"nvidia.com/gpu", "hub.jupyter.org/dedicated"} <= set(tolerated(pod))
    assert variables(pod)["NVIDIA_DRIVER_CAPABILITIES"] == "compute,utility"
    assert mounted(pod)["/dev/shm"]["emptyDir"]["medium"] == "Memory"
    assert mounted(pod)["/home/jovyan"]["persistentVolumeClaim"]["claimName"] == "claim-ada"

    for name in ("second", "third", "fourth", "fifth"):
        Visitor(hub, name).choose("group-t4x4", size="1x")
        pod_named(plane, namespace, f"jupyter-{name}")
        if name != "fifth":  # its volume may be bound a moment after it is made
            eventually(lambda name=name: decision(plane.api, namespace, f"jupyter-{name}") == "t4x4-1")
    eventually(lambda: "Insufficient nvidia.com/gpu" in str(pod_named(plane, namespace, "jupyter-fifth")["status"]))
    assert decision(plane.api, namespace, "jupyter-fifth") is None


def test_an_impossible_profile_fails_at_once_and_costs_nobody_else(plane, namespace, nodes, start_hub, kubelet):
    nodes({**CPU, **GROUPS})
    spawner = {"profile_list": [{"display_name": "Small"}, TOO_MANY], "consecutive_failure_limit": 2}
    hub = start_hub({"KubeSpawner": spawner, "GPUSpawner": {"node_groups": {**GROUPS, "bad": {"taints": 3}}}})
    log = hub.process.log.read_text()
    assert f'profile "Too many" cannot start: it {REASON}' in log
    assert "GPUSpawner.node_groups.bad: needs `instance`" in log

    ada = Visitor(hub, "ada")
    assert REASON in ada.choose("too-many") + str(list(ada.progress()))
    for _ in range(3):
        assert REASON in ada.spawn(profile="too-many")["message"]
    assert plane.api.items(f"namespaces/{namespace}/pods") == []

    assert ada.spawn(profile="small")["ready"]
    pod = pod_named(plane, namespace, "jupyter-ada")
    assert (pod["spec"]["nodeName"], gpus(pod), "nodeSelector" in pod["spec"]) == ("cpu-1", 0, False)
    assert "Aborting" not in hub.process.log.read_text()

    ada.api("DELETE", "users/ada/server")
    eventually(lambda: not (plane.api.items(f"namespaces/{namespace}/pods") or kubelet.servers))


def test_strict_stops_the_hub(start_hub):
    with pytest.raises(DemoFailed, match=r"strict is set: GPUSpawner.node_groups.bad.instance: must be text"):
        start_hub({"GPUSpawner": {"strict": True, "node_groups": {"bad": {"instance": 3}}}})


def test_modify_pod_hook_has_the_last_word(plane, namespace, nodes, start_hub):
    nodes(GROUPS)
    code = """
def hook(spawner, pod):
    pod.spec.node_selector = {"pool": "t4x4"}
    pod.spec.containers[0].resources.limits["nvidia.com/gpu"] = spawner.user_options["count"]
    return pod

c.KubeSpawner.modify_pod_hook = hook
"""
    spawner = {"profile_list": [{"display_name": "Small"}, TOO_MANY]}
    hub = start_hub({"KubeSpawner": spawner, "GPUSpawner": {"node_groups": GROUPS}}, code=code)
    assert "asks for 5 GPUs" in Visitor(hub, "ada").spawn(profile="small", count=5)["message"]
    for name, profile in (("rescued", "too-many"), ("upgraded", "small")):
        Visitor(hub, name).api("POST", f"users/{name}/server", {"profile": profile, "count": 2})
        pod = pod_named(plane, namespace, f"jupyter-{name}")
        assert (gpus(pod), "NVIDIA_VISIBLE_DEVICES" in variables(pod)) == (2, False)


def test_a_server_that_dies_is_reported_stopped(plane, namespace, nodes, start_hub, kubelet):
    nodes(GROUPS)
    ada = Visitor(start_hub({"KubeSpawner": {"poll_interval": 1}, "GPUSpawner": {"node_groups": GROUPS}}), "ada")
    assert ada.spawn(profile="group-t4")["ready"]
    (server,) = kubelet.servers.values()
    os.kill(server.pid, signal.SIGKILL)
    eventually(lambda: not ada.api("GET", "users/ada").json()["servers"])
