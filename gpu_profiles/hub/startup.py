"""Check the configuration once, when the hub starts rather than when someone first spawns."""

from __future__ import annotations

import sys
from functools import wraps
from typing import Any
from weakref import finalize

from traitlets.config import LoggingConfigurable

from gpu_profiles.hub.deployment import Deployment
from gpu_profiles.located import plain
from gpu_profiles.profiles.generate import Profile, combine
from gpu_profiles.profiles.manifest import POD_TRAITS
from gpu_profiles.profiles.settings import OPTIONS

# By the id of a hub's config, which cannot be hashed. An entry goes when its config does.
_deployments: dict[int, list[Deployment]] = {}


def profiles_in(profile_list: Any) -> list[Profile]:
    """A `profile_list` as a list: from KubeSpawner 7.1 it may be a dict."""
    if isinstance(profile_list, dict):
        return [profile_list[key] for key in sorted(profile_list)]
    return list(profile_list or ())


def deployment_of(spawner: Any) -> Deployment:
    """The state that a spawner shares with all that are configured like it. Raises ValueError if `strict` says so."""
    options = {name: getattr(spawner, name) for name in OPTIONS}
    base = {name: getattr(spawner, name) for name in POD_TRAITS}
    key = id(spawner.config)
    if key not in _deployments:
        _deployments[key] = []
        finalize(spawner.config, _deployments.pop, key, None)
    known = _deployments[key]
    deployment = next((each for each in known if each.options == options and each.base == base), None)
    if deployment is None:
        deployment = Deployment(plain(options), plain(base), spawner.log)
        known[:] = [deployment, *known[:7]]
    if deployment.settings.strict and deployment.settings.problems:
        raise ValueError(f"GPUSpawner.{deployment.settings.problems[0]}")
    return deployment


def _check(hub: Any, base_class: type) -> None:
    spawner_class: Any = hub.spawner_class
    if not issubclass(spawner_class, base_class):
        return
    # A real spawner needs a user and a cluster; this one only has to load its configuration.
    probe: Any = spawner_class.__new__(spawner_class)
    try:
        LoggingConfigurable.__init__(probe, config=hub.config, log=hub.log)
    except Exception as error:
        hub.log.error("gpu-profiles: the spawner's configuration cannot be loaded: %s", error)
        return
    try:
        deployment = deployment_of(probe)
    except ValueError as error:
        hub.log.critical("gpu-profiles: stopping, because GPUSpawner.strict is set: %s", error)
        sys.exit(1)
    written = [] if callable(probe.profile_list) else profiles_in(probe.profile_list)
    deployment.review(combine(written, deployment.generated, deployment.settings) if written else deployment.generated)


def check_when_hub_starts(base_class: type) -> None:
    """JupyterHub has no start-up hook for spawners, so the check joins one of its own start-up steps."""
    hub_class = getattr(sys.modules.get("jupyterhub.app"), "JupyterHub", None)
    step = getattr(hub_class, "init_handlers", None)
    if hub_class is None or step is None:
        return  # this process is no hub; the first spawner checks instead

    @wraps(step)
    def check_first(hub: Any) -> Any:
        _check(hub, base_class)
        return step(hub)

    hub_class.init_handlers = check_first
