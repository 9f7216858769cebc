"""Node groups from any source, brought to the keys of a node file and then read as one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gpu_profiles.cluster.fields import Invalid
from gpu_profiles.cluster.groups import Cluster, Defect, NodeGroup
from gpu_profiles.located import Map, Place, dotted, locate, merged, plain
from gpu_profiles.phrases import did_you_mean
from gpu_profiles.profiles.settings import OPTIONS, Settings, read_settings
from gpu_profiles.readers.documents import Document
from gpu_profiles.readers.remarks import Remark, not_checked


class Nodes(NamedTuple):
    config: Mapping[str, Any] = {}  # the keys of a node file
    inspections: Sequence[Callable[[NodeGroup], Iterable[Defect]]] = ()  # what the source knows beyond those
    remarks: Sequence[Remark] = ()

    def plus(self, other: Nodes) -> Nodes:
        """Both together. For a group that both have, the other's keys win."""
        return Nodes(
            merged(self.config, other.config, null_deletes=False),
            [*self.inspections, *other.inspections],
            [*self.remarks, *other.remarks],
        )


def unknown_options(config: Mapping[str, Any], known: Iterable[str] = OPTIONS) -> Iterator[Remark]:
    for key in config:
        if key not in known and not key.startswith(("x-", ".")):  # places to keep anchors
            message = f"`{key}` is not an option of gpu-profiles{did_you_mean(key, OPTIONS)}"
            yield Remark("invalid-node-group", message, locate(config, key), "correct or remove it", at_key=True)


def read_node_file(document: Document) -> Nodes:
    return Nodes(Map(document.data), remarks=list(unknown_options(document.data)))


def _remark(problem: Invalid, config: Mapping[str, Any], fallback: Place | None) -> Remark:
    place = locate(config, *problem.path) or fallback
    if problem.opaque:
        return not_checked(f"{dotted(problem.path)} is templated or encrypted", place)
    help = "correct it; until then this entry is left out, and what depends on it is not checked"
    return Remark("invalid-node-group", str(problem), place, help, at_key=problem.reason.startswith("unknown key"))


def resolve(nodes: Nodes, complete: bool, fallback: Place | None = None) -> tuple[Settings, list[Remark]]:
    """Read the groups. `complete` applies unless the source says itself whether it lists every group."""
    settings = read_settings(nodes.config, complete)
    remarks = [*nodes.remarks, *(_remark(problem, nodes.config, fallback) for problem in settings.problems)]
    if not nodes.inspections:
        return settings, remarks
    groups = [
        group._replace(defects=[defect for inspect in nodes.inspections for defect in inspect(group)])
        for group in settings.cluster.groups
    ]
    cluster = Cluster(groups, settings.cluster.complete)
    profiles = [wanted._replace(group=cluster.named[wanted.group.name]) for wanted in settings.profiles]
    return settings._replace(cluster=cluster, profiles=profiles), remarks


def portable(config: Mapping[str, Any], cluster: Cluster) -> dict[str, Any]:
    """GPUSpawner's options as plain data that says all that the source knew, without the groups left out."""
    groups = {}
    for group in cluster.groups:
        groups[group.name] = declared = plain(group.declaration)
        if group.has_accelerators and not group.offers_accelerators:
            none = {name: 0 for node in group.node_types for name in node.devices}
            declared.update(allocatable={**declared.get("allocatable", {}), **none}, profile=False)
    return {**{key: plain(config[key]) for key in OPTIONS if key in config}, "node_groups": groups}
