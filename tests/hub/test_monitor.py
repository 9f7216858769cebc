"""The watches, on a real API server."""

import asyncio
import logging
from types import SimpleNamespace

import pytest
from kubernetes_asyncio import client, config

from gpu_profiles.demo.control_plane import RBAC
from gpu_profiles.hub import monitor, watching
from gpu_profiles.hub.monitor import Monitor
from gpu_profiles.profiles.prediction import predict
from gpu_profiles.profiles.settings import read_settings
from tests.support.spawners import GROUPS

CLUSTER = read_settings({"node_groups": GROUPS}).cluster
POD = {"tolerations": [{"operator": "Exists"}], "containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]}


@pytest.fixture
async def api(plane):
    """With the hub's own permissions."""
    configuration = client.Configuration()
    await config.load_kube_config(str(plane.hub_kubeconfig), client_configuration=configuration)
    async with client.ApiClient(configuration) as connection:
        yield client.CoreV1Api(connection)


async def until(condition):
    async def wait():
        while not condition():
            await asyncio.sleep(0.02)

    await asyncio.wait_for(wait(), 60)


async def test_a_role_that_is_granted_later_is_noticed(plane, namespace, nodes, api, monkeypatch):
    monkeypatch.setattr(monitor, "_ASK_AGAIN_SECONDS", 0.05)
    monkeypatch.setattr(monitor, "_RETRY_SECONDS", (0,))
    monkeypatch.setattr(watching, "_PAGE", 1)
    nodes(GROUPS)
    watcher, prediction = Monitor(CLUSTER, logging.getLogger("hub")), predict(POD, CLUSTER)
    watcher.start(api, namespace)
    try:
        await until(lambda: watcher.census)
        await asyncio.sleep(0.2)  # it asks again meanwhile, in vain
        assert watcher.availability(prediction).state == "unknown"
        plane.let_hub_see_nodes()
        await until(lambda: watcher.availability(prediction) == ("ready", 5, True))
    finally:
        watcher._task.cancel()
        for kind in ("clusterrolebindings", "clusterroles"):
            plane.api.delete(f"{RBAC}/{kind}/gpu-profiles-availability")


async def test_a_watch_that_has_expired_asks_for_a_new_list():
    """A real API server takes minutes to forget a version, so this is its answer alone."""
    body, changes = asyncio.StreamReader(), []
    body.feed_data(b'{"type": "ERROR", "object": {"kind": "Status", "reason": "Expired", "code": 410}}\n')

    async def list_pods(**query):
        return SimpleNamespace(status=200, content=body, close=body.feed_eof)

    await watching.follow(list_pods, "1", lambda *change: changes.append(change))
    assert (changes, body.at_eof()) == ([], True)


async def test_an_outage_is_logged_once(monkeypatch, caplog):
    monkeypatch.setattr(monitor, "_RETRY_SECONDS", (0,))
    calls = []

    class Unreachable:
        async def list_node(self, **query):
            calls.append(query)
            raise OSError("refused")

        list_pod_for_all_namespaces = list_node

    watcher = Monitor(CLUSTER, logging.getLogger("hub"))
    watcher.start(Unreachable(), "hub")
    await until(lambda: len(calls) > 3)
    watcher._task.cancel()
    assert caplog.text.count("availability is unknown") == 1


def test_what_is_kept_up_to_date_is_bounded(monkeypatch):
    monkeypatch.setattr(monitor, "_MOST_TRACKED", 2)
    watcher = Monitor(CLUSTER, logging.getLogger("hub"))
    assert {watcher.availability(predict(POD, CLUSTER)).state for _ in range(5)} == {"unknown"}
    assert len(watcher._tracked) == 2
