from contextlib import ExitStack

import pytest

from gpu_profiles.demo.hub import hub
from gpu_profiles.demo.kubelet import Kubelet, running
from gpu_profiles.demo.nodes import node_manifest
from gpu_profiles.profiles.settings import read_settings
from tests.support.scheduling import add_nodes


@pytest.fixture
def nodes(plane, namespace):
    """Adds one node for each of some declared groups."""
    return lambda groups: add_nodes(
        plane.api, [node_manifest(group) for group in read_settings({"node_groups": groups}).cluster.groups]
    )


@pytest.fixture
def kubelet(plane, namespace, tmp_path):
    with running(Kubelet(plane.api, namespace, tmp_path / "pods")) as stand_in:
        yield stand_in


@pytest.fixture
def start_hub(plane, namespace, kubelet, tmp_path):
    """Starts a real hub. Starting another replaces it, and keeps its database."""
    with ExitStack() as stack:

        def start(config=(), **options):
            stack.close()
            return stack.enter_context(hub(plane, namespace, tmp_path / "hub", dict(config), **options))

        yield start
    print((tmp_path / "hub/jupyterhub.log").read_text()[-6000:])
