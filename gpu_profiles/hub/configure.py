"""Add GPUSpawner to a hub that already has a spawner class and profiles of its own."""

from __future__ import annotations

import logging
from typing import Any

from jupyterhub.app import JupyterHub
from kubespawner import KubeSpawner

from gpu_profiles.hub.spawner import GPUSpawner

log = logging.getLogger("JupyterHub")


def _spawner_class(c: Any) -> type:
    if "spawner_class" not in c.JupyterHub:
        return GPUSpawner
    # The hub's own trait knows every way of naming a class.
    found: type = JupyterHub.spawner_class.validate(None, c.JupyterHub.spawner_class)
    return found


def configure(c: Any) -> None:
    """Turn GPUSpawner on, keeping the deployment's spawner class, profiles and hooks.

    Call it after the rest of the hub's configuration. Calling it again does no harm.
    """
    current = _spawner_class(c)
    if not issubclass(current, KubeSpawner):
        log.error("gpu-profiles: %s is not a KubeSpawner, so the hub is left as it was.", current.__name__)
    elif issubclass(current, GPUSpawner):
        c.JupyterHub.spawner_class = current
    elif current is KubeSpawner:
        c.JupyterHub.spawner_class = GPUSpawner
    else:
        c.JupyterHub.spawner_class = type(f"GPU{current.__name__}", (GPUSpawner, current), {"__module__": __name__})
