"""Nebari's own schema and profile renderer, from the package on PyPI."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from traitlets.config import Config

from gpu_profiles.located import dig
from tests.support.parts import nebari_python
from tests.support.spawners import user_named


def deployed(*configs):
    script = Path(__file__).with_name("nebari_schema.py")
    done = subprocess.run([nebari_python(), "-I", script], input=json.dumps(configs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def chart_values(deployment):
    return {
        "custom": {
            # Helm sorts the keys of maps.
            "profiles": json.loads(json.dumps(deployment["profiles"], sort_keys=True)),
            "node-taint-tolerations": deployment["tolerations"],
            "home-pvc": "home-pvc",
            "shared-pvc": "shared-pvc",
            "skel-mount": {"name": "skel"},
            "conda-store-pvc": "conda-store-pvc",
            "conda-store-mount": "/home/conda",
            "default-conda-store-namespace": "default",
            "extra-mounts": {},
            "initial-repositories": "[]",
        }
    }


def z2jh_module(values):
    """Stands in for the module through which the chart hands its values to the hub."""

    def get_config(key, default=None):
        found = dig(values, *key.split("."))
        return default if found is None else found

    return SimpleNamespace(get_config=get_config)


def hub_config(deployment, selector=(("dedicated", "user"),)):
    """The hub's config after Nebari's renderer has been loaded into it."""
    c = Config()
    c.KubeSpawner.update(cpu_limit=1, cpu_guarantee=1, mem_limit="1G", mem_guarantee="1G", environment={})
    c.KubeSpawner.node_selector = dict(selector)
    c.KubeSpawner.cmd = ["jupyterhub-singleuser"]
    c.KubeSpawner.tolerations = [
        {"key": key, "operator": "Equal", "value": "user", "effect": "NoSchedule"}
        for key in ("hub.jupyter.org/dedicated", "hub.jupyter.org_dedicated")
    ]
    with mock.patch.dict(sys.modules, z2jh=z2jh_module(chart_values(deployment))):
        exec(Path(deployment["renderer"]).read_text(), {"c": c})
    return c


def keycloak_user(name="ada", groups=("analyst",), profiles=()):
    paths = [f"/{group}" for group in groups]
    person = {"preferred_username": name, "groups": paths, "jupyterlab_profiles": list(profiles)}
    return user_named(name, auth_state={"oauth_user": person, "groups_with_permission_to_mount": paths})
