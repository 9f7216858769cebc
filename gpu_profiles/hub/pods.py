"""Read and extend the pod that KubeSpawner built.

Its parts are API models where they came from a trait, and plain dicts where they came from
`extra_pod_config` or `extra_container_config`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from kubernetes_asyncio import client
from kubespawner.utils import get_k8s_model

from gpu_profiles.profiles.additions import Additions


def as_json(value: Any) -> Any:
    """Models and dicts alike, in the API's JSON shape."""
    if isinstance(value, (list, tuple)):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if not hasattr(value, "attribute_map"):
        return value
    fields = ((key, getattr(value, name)) for name, key in value.attribute_map.items())
    return {key: as_json(item) for key, item in fields if item is not None}


def _get(target: Any, attribute: str, key: str) -> Any:
    return target.get(key) if isinstance(target, dict) else getattr(target, attribute)


def _set(target: Any, attribute: str, key: str, value: Any) -> None:
    if isinstance(target, dict):
        target[key] = value
    else:
        setattr(target, attribute, value)


def _extend(target: Any, attribute: str, key: str, model: type, items: Iterable[Mapping[str, Any]]) -> None:
    present = list(_get(target, attribute, key) or ())
    # A `modify_pod_hook` expects the list to hold one kind of thing, as it did before.
    as_dicts = bool(present) and isinstance(present[0], dict)
    if added := [dict(item) if as_dicts else get_k8s_model(model, dict(item)) for item in items]:
        _set(target, attribute, key, present + added)


def add_to(pod: Any, additions: Additions) -> None:
    notebook = pod.spec.containers[0]
    if additions.limits:
        resources = _get(notebook, "resources", "resources") or client.V1ResourceRequirements()
        counts = {name: str(count) for name, count in additions.limits.items()}
        _set(resources, "limits", "limits", {**(_get(resources, "limits", "limits") or {}), **counts})
        _set(notebook, "resources", "resources", resources)
    variables = [{"name": name, "value": value} for name, value in additions.environment.items()]
    _extend(notebook, "env", "env", client.V1EnvVar, variables)
    _extend(pod.spec, "tolerations", "tolerations", client.V1Toleration, additions.tolerations)
    if additions.shm_volume and additions.shm_mount:
        _extend(pod.spec, "volumes", "volumes", client.V1Volume, [additions.shm_volume])
        _extend(notebook, "volume_mounts", "volumeMounts", client.V1VolumeMount, [additions.shm_mount])
    if additions.annotations:
        pod.metadata.annotations = {**additions.annotations, **(pod.metadata.annotations or {})}
    if additions.runtime_class:
        pod.spec.runtime_class_name = additions.runtime_class


def remove_variables(pod: Any, variables: Mapping[str, str]) -> None:
    notebook = pod.spec.containers[0]
    kept = [
        each
        for each in _get(notebook, "env", "env") or ()
        if (_get(each, "name", "name"), _get(each, "value", "value")) not in variables.items()
    ]
    _set(notebook, "env", "env", kept)
