"""Read and extend the pod that KubeSpawner built.

Its parts are API models where they came from a trait, and plain dicts where they came from
`extra_pod_config` or `extra_container_config`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from kubernetes_asyncio import client

from gpu_profiles.cluster.demand import REQUIRED_TERMS, Requirement
from gpu_profiles.located import dig, merged, nested, plain
from gpu_profiles.profiles.additions import DOCTOR_KEY, DOCTOR_PATH, SHM_VOLUME, Additions

FINISHED_PHASES = ("Succeeded", "Failed")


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


def spec_of(pod: Any) -> dict[str, Any]:
    """The parts of a pod's spec that decide where it lands and what it needs added."""

    def container(each: Any) -> dict[str, Any]:
        return {
            "resources": as_json(_get(each, "resources")),
            "restartPolicy": _get(each, "restartPolicy"),
        }

    spec, notebook = pod.spec, pod.spec.containers[0]
    containers = [container(each) for each in spec.containers]
    names = (_get(each, "name") for each in _get(notebook, "env") or ())
    containers[0]["env"] = [{"name": name} for name in names if str(name).startswith(("NVIDIA_", "GPU"))]
    containers[0]["volumeMounts"] = [
        {"mountPath": _get(each, "mountPath")} for each in _get(notebook, "volumeMounts") or ()
    ]
    return {
        "containers": containers,
        "initContainers": [container(each) for each in spec.init_containers or ()],
        "volumes": [
            {"name": name} for each in spec.volumes or () if (name := str(_get(each, "name"))).startswith(SHM_VOLUME)
        ],
        "nodeSelector": spec.node_selector,
        "affinity": as_json(spec.affinity),
        "tolerations": as_json(spec.tolerations),
        "hostIPC": spec.host_ipc,
        "runtimeClassName": spec.runtime_class_name,
        "resourceClaims": as_json(getattr(spec, "resource_claims", None)),
    }


@cache
def _attribute(key: str) -> str:
    """What a model calls a field of the API."""
    return re.sub("([A-Z])", r"_\1", key).lower()


def _get(target: Any, key: str) -> Any:
    return target.get(key) if isinstance(target, dict) else getattr(target, _attribute(key), None)


def _set(target: Any, key: str, value: Any) -> None:
    if isinstance(target, dict):
        target[key] = value
    else:
        setattr(target, _attribute(key), value)


def _extend(target: Any, key: str, model: type, items: Iterable[Mapping[str, Any]]) -> None:
    present, added = list(_get(target, key) or ()), [plain(dict(item)) for item in items]
    # A `modify_pod_hook` expects the list to hold one kind of thing, as it did before.
    if not (present and isinstance(present[0], dict)):
        added = [model(**{_attribute(name): value for name, value in item.items()}) for item in added]
    if added:
        _set(target, key, present + added)


def has_finished(pod: Mapping[str, Any]) -> bool:
    return dig(pod, "status", "phase") in FINISHED_PHASES


def add_to(pod: Any, additions: Additions) -> None:
    notebook = pod.spec.containers[0]
    if additions.limits:
        resources = _get(notebook, "resources") or client.V1ResourceRequirements()
        counts = {name: str(count) for name, count in additions.limits.items()}
        _set(resources, "limits", {**(_get(resources, "limits") or {}), **counts})
        _set(notebook, "resources", resources)
    variables = [{"name": name, "value": value} for name, value in additions.environment.items()]
    _extend(notebook, "env", client.V1EnvVar, variables)
    _extend(pod.spec, "tolerations", client.V1Toleration, additions.tolerations)
    if additions.shm_volume and additions.shm_mount:
        _extend(pod.spec, "volumes", client.V1Volume, [additions.shm_volume])
        _extend(notebook, "volumeMounts", client.V1VolumeMount, [additions.shm_mount])
    if additions.annotations:
        pod.metadata.annotations = {**additions.annotations, **(pod.metadata.annotations or {})}
    if additions.runtime_class:
        pod.spec.runtime_class_name = additions.runtime_class


def mount_doctor(pod: Any, secret: str) -> None:
    """Nebari and the pack drop the chart's own mounts of `singleuser.extraFiles`."""
    notebook = pod.spec.containers[0]
    if all(_get(each, "mountPath") != DOCTOR_PATH for each in _get(notebook, "volumeMounts") or ()):
        source = {
            "secretName": secret,
            "optional": True,
            "items": [{"key": DOCTOR_KEY, "path": DOCTOR_KEY, "mode": 0o755}],
        }
        _extend(pod.spec, "volumes", client.V1Volume, [{"name": DOCTOR_KEY, "secret": source}])
        mount = {"name": DOCTOR_KEY, "mountPath": DOCTOR_PATH, "subPath": DOCTOR_KEY}
        _extend(notebook, "volumeMounts", client.V1VolumeMount, [mount])


def remove_variables(pod: Any, variables: Mapping[str, str]) -> None:
    notebook = pod.spec.containers[0]
    kept = [
        each
        for each in _get(notebook, "env") or ()
        if (_get(each, "name"), _get(each, "value")) not in variables.items()
    ]
    _set(notebook, "env", kept)


def require(pod: Any, requirements: Sequence[Requirement]) -> None:
    """Narrow a pod's node affinity. Its terms are alternatives, so each gets the requirements."""
    if not requirements:
        return
    affinity = as_json(pod.spec.affinity) or {}
    added = [{"key": each.key, "operator": each.operator, "values": list(each.values)} for each in requirements]
    narrowed = [
        {**term, "matchExpressions": [*term.get("matchExpressions", ()), *added]}
        for term in dig(affinity, *REQUIRED_TERMS[1:]) or [{}]
    ]
    pod.spec.affinity = plain(merged(affinity, nested(REQUIRED_TERMS[1:], narrowed)))
