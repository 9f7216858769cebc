"""What a pod needs added before it can use its accelerators, or be kept from other people's.

Additions remove nothing and keep every value that is already set, so a second pass adds nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpu_profiles.cluster.demand import Demand, container_requests, demand_of
from gpu_profiles.cluster.groups import NodeGroup
from gpu_profiles.cluster.quantities import GIB, MIB, amount, kubernetes_memory
from gpu_profiles.cluster.selection import selected_groups
from gpu_profiles.cluster.taints import Taint
from gpu_profiles.hardware.vendors import MIG_PREFIX, NVIDIA, SHARED_GPU, VENDORS, Vendor, vendor_of
from gpu_profiles.located import Map, Seq, dig, mapping, merged, sequence
from gpu_profiles.profiles.manifest import mount_index, notebook_of, variable_index
from gpu_profiles.profiles.settings import PodOptions, Settings
from gpu_profiles.profiles.sizes import is_shared, smallest_resource

SHM_PATH = "/dev/shm"
SHM_VOLUME = "dev-shm"
HIDE_GPUS = {vendor.visible_devices_variable: "void" for vendor in VENDORS.values() if vendor.visible_devices_variable}
DOCTOR_KEY, DOCTOR_PATH = "gpu-profiles-doctor", "/usr/local/bin/gpu-profiles"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SHM_PER_DEVICE = 2 * GIB  # for a pod with no memory limit


class Additions(NamedTuple):
    limits: Mapping[str, int]
    tolerations: Sequence[dict[str, str]]
    shm_volume: dict[str, Any] | None
    environment: Mapping[str, str]
    runtime_class: str
    annotations: Mapping[str, str]  # for the pod's metadata, where a value that is set also stays

    @property
    def shm_mount(self) -> dict[str, str] | None:
        return {"name": self.shm_volume["name"], "mountPath": SHM_PATH} if self.shm_volume else None

    def summary(self) -> list[str]:
        size = dig(self.shm_volume, "emptyDir", "sizeLimit")
        return [
            *(f"the limit {name}={count}" for name, count in self.limits.items()),
            *(f"a toleration for {toleration['key']}" for toleration in self.tolerations),
            *([f"{size} of {SHM_PATH}"] if size else []),
            *(f"{name}={value}" for name, value in self.environment.items()),
            *(f"the annotation {name}" for name in self.annotations),
            *([f"the runtime class {self.runtime_class}"] if self.runtime_class else []),
        ]


def share_of_devices(demand: Demand, groups: Sequence[NodeGroup]) -> dict[str, int]:
    """The devices that go with a pod's share of the CPU and memory of the nodes it is pinned to."""
    if not groups or not all(group.offers_accelerators and group.devices for group in groups):
        return {}
    resource = smallest_resource(groups[0])
    if any(resource not in group.devices for group in groups):
        return {}
    if any(is_shared(group, resource) for group in groups):
        return {resource: 1}
    counts = []
    for node in (node for group in groups for node in group.node_types):
        known = [name for name in ("cpu", "memory") if name in node.offers and node.offers[name].likely]
        share = max((demand.requests.get(name, 0) / node.offers[name].likely for name in known), default=0)
        counts.append(round(min(share, 1) * node.devices[resource]))
    return {resource: max(1, min(counts))}


def _missing_limits(spec: Mapping[str, Any], demand: Demand, pinned: Sequence[NodeGroup]) -> dict[str, int]:
    notebook = notebook_of(spec)
    limits = mapping(dig(notebook, "resources", "limits"))
    mentioned = {name: count for name, count in container_requests(notebook).items() if vendor_of(name)}
    if mentioned or demand.devices or spec.get("resourceClaims"):
        return {name: count for name, count in mentioned.items() if name not in limits}
    return share_of_devices(demand, pinned)


def _missing_tolerations(
    demand: Demand, vendors: Sequence[Vendor], groups: Sequence[NodeGroup], pinned: Sequence[NodeGroup]
) -> list[dict[str, str]]:
    taints = [Taint(vendor.resource, "", "NoSchedule") for vendor in vendors]
    taints += [taint for group in groups for taint in group.taints if taint.marks_accelerator]
    if pinned:
        # With several groups pinned, a taint that only some have still reserves those.
        taints += [taint for taint in pinned[0].taints if all(taint in group.taints for group in pinned)]
    added: list[dict[str, str]] = []
    for taint in taints:
        if taint.blocks and not taint.tolerated_by([*demand.tolerations, *added]):
            added.append(taint.toleration())
    return added


def memory_limit(container: Mapping[str, Any]) -> int:
    try:
        return amount("memory", dig(container, "resources", "limits", "memory"))
    except ValueError:
        return 0


def shm_size(container: Mapping[str, Any], devices: int, setting: float = PodOptions().shared_memory) -> int:
    limit = memory_limit(container)
    if setting > 1:
        size = min(int(setting), limit or int(setting))
    elif limit:
        # NCCL fails on several GPUs with 1 GiB or less.
        size = max(int(limit * setting), min(limit, 2 * GIB) if devices > 1 else 0)
    else:
        size = max(int(container_requests(container).get("memory", 0) * setting), devices * _SHM_PER_DEVICE)
    return max(MIB, size - size % (GIB if size >= 4 * GIB and setting <= 1 else MIB))


def shm_volume(spec: Mapping[str, Any], size: int | None) -> dict[str, Any]:
    taken, name = [dig(volume, "name") for volume in sequence(spec.get("volumes"))], SHM_VOLUME
    while name in taken:
        name += "-gpu"
    return {"name": name, "emptyDir": {"medium": "Memory", **({"sizeLimit": kubernetes_memory(size)} if size else {})}}


def needs_shm(spec: Mapping[str, Any], groups: Sequence[NodeGroup]) -> bool:
    # Under MPS the device plugin mounts its own, and with hostIPC the node's is used.
    mps = any(group.uses_mps for group in groups)
    return not (mps or spec.get("hostIPC") or mount_index(notebook_of(spec), SHM_PATH) is not None)


def _description(resource: str, count: int, groups: Sequence[NodeGroup]) -> dict[str, str]:
    """What a server is promised. The model and the sharing are left out where its node is not known."""
    nodes = [node for group in groups for node in group.node_types]
    models = {node.accelerator.model if node.accelerator else None for node in nodes}
    modes = {group.sharing.mode if group.sharing else "none" for group in groups}
    if resource.startswith(MIG_PREFIX):
        modes = {"mig"}
    # Several slices may all be on one GPU, and a process can use only one of them.
    sliced = resource == SHARED_GPU or (bool(modes) and "none" not in modes)
    variables = {
        "GPUS_PER_NODE": "1" if sliced else str(count),
        "GPU_PROFILES_VENDOR": next(key for key, vendor in VENDORS.items() if vendor is vendor_of(resource)),
        "GPU_PROFILES_RESOURCE": resource,
        "GPU_PROFILES_COUNT": str(count),
        "GPU_PROFILES_MODEL": "" if None in models else ",".join(sorted(filter(None, models))),
        "GPU_PROFILES_SHARING": modes.pop() if len(modes) == 1 else "",
    }
    return {name: value for name, value in variables.items() if value}


def _pod_options_for(groups: Sequence[NodeGroup], settings: Settings) -> PodOptions:
    """The groups' own settings, where all the groups that the pod may land on agree."""
    each = {settings.group_pod_options.get(group.name, settings.pod_options) for group in groups}
    return each.pop() if len(each) == 1 else settings.pod_options


def additions_for(spec: Mapping[str, Any], pinned: Sequence[NodeGroup], settings: Settings) -> Additions:
    demand, notebook = demand_of(spec), notebook_of(spec)
    limits = _missing_limits(spec, demand, pinned) if settings.pod_options.add_gpu_limits else {}
    devices = {**demand.devices, **{name: count for name, count in limits.items() if count}}
    vendors = [vendor for vendor in VENDORS.values() if any(vendor_of(name) is vendor for name in devices)]
    groups = [
        group
        for group in (pinned or selected_groups(demand, settings.cluster) if devices else ())
        if any(name in node.offers for node in group.node_types for name in devices)
    ]
    pod_options = _pod_options_for(groups, settings)

    environment: dict[str, str] = {}
    if not devices and pod_options.hide_unrequested_gpus and not spec.get("resourceClaims"):
        environment.update(HIDE_GPUS)
    for vendor in vendors:
        if vendor.capabilities_variable and pod_options.driver_capabilities:
            environment[vendor.capabilities_variable] = pod_options.driver_capabilities

    held = {name: count for name, count in {**container_requests(notebook), **limits}.items() if name in devices}
    if len(held) == 1 and pod_options.describe_gpus:
        environment.update(_description(*held.popitem(), groups))

    volume = None
    if devices and pod_options.shared_memory and needs_shm(spec, groups):
        volume = shm_volume(spec, shm_size(notebook, sum(devices.values()), pod_options.shared_memory))
    # A runtime class for the whole hub is NVIDIA's; other vendors get only their own group's.
    applies = NVIDIA in vendors or (devices and pod_options.runtime_class != settings.pod_options.runtime_class)
    return Additions(
        limits,
        _missing_tolerations(demand, vendors, groups, pinned) if pod_options.add_tolerations else [],
        volume,
        {name: value for name, value in environment.items() if variable_index(notebook, name) is None},
        pod_options.runtime_class if applies and not spec.get("runtimeClassName") else "",
        {DO_NOT_DISRUPT: "true"} if devices and pod_options.prevent_eviction else {},
    )


def with_additions(spec: Mapping[str, Any], additions: Additions) -> Map:
    """A copy of a pod spec with the additions made."""

    def extend(target: Map, field: str, items: Sequence[Any]) -> None:
        if items:
            target[field] = Seq(sequence(target.get(field)), items)

    result, notebook = Map(spec), Map(notebook_of(spec))
    if additions.limits:
        notebook["resources"] = merged(mapping(notebook.get("resources")), {"limits": additions.limits})
    extend(notebook, "env", [{"name": name, "value": value} for name, value in additions.environment.items()])
    extend(result, "tolerations", additions.tolerations)
    if additions.shm_volume:
        extend(result, "volumes", [additions.shm_volume])
        extend(notebook, "volumeMounts", [additions.shm_mount])
    if additions.runtime_class:
        result["runtimeClassName"] = additions.runtime_class
    result["containers"] = Seq(sequence(spec.get("containers")) or [None])
    result["containers"][0] = notebook
    return result
