"""The nodes and pods that the hub can see, reduced to what availability needs."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from gpu_profiles.cluster.demand import NODE_NAME, Demand, demand_of
from gpu_profiles.cluster.groups import Cluster, NodeType, Offer
from gpu_profiles.cluster.placement import placement_of
from gpu_profiles.cluster.quantities import amount
from gpu_profiles.cluster.selection import meets, pinned_groups
from gpu_profiles.cluster.taints import Taint
from gpu_profiles.hub.pods import has_finished
from gpu_profiles.located import dig, mapping, sequence
from gpu_profiles.profiles.targeting import requirements_for

_MOST_CACHED = 2000


class Node(NamedTuple):
    group: str | None
    kind: NodeType  # its real labels and allocatable
    taints: list[Taint]
    is_open: bool  # ready, and not cordoned


class Pod(NamedTuple):
    node: str | None
    group: str | None  # known only for the hub's own servers
    requests: Mapping[str, int]


def _is_server(pod: Mapping[str, Any]) -> bool:
    return bool(dig(pod, "metadata", "labels", "component") == "singleuser-server")


class Census:
    def __init__(self, cluster: Cluster, sees_nodes: bool) -> None:
        self.cluster = cluster
        self.sees_nodes = sees_nodes
        self.nodes: dict[str, Node] = {}
        self.used: dict[str, Counter[str]] = {}  # by node
        self.hosts: dict[str, Counter[str]] = {}  # by group: the nodes that the hub's servers show it to have
        self.waiting: dict[str, dict[str, Pod]] = {}  # by group
        self.version = 0
        self._pods: dict[str, Pod] = {}
        self._groups_of: dict[str, str | None] = {}
        # The group with the most labels first, in case another's are among them.
        marks = [(group.name, requirements_for(group, cluster)) for group in cluster.groups]
        self._marks = sorted((each for each in marks if each[1]), key=lambda each: -len(each[1]))

    def on_node(self, node: Any, gone: bool) -> None:
        name = node["metadata"]["name"]
        before = self.nodes.pop(name, None)
        if not gone:
            offers = {}
            for resource, quantity in mapping(dig(node, "status", "allocatable")).items():
                with suppress(ValueError):
                    offers[resource] = Offer.exactly(amount(resource, quantity))
            labels = {
                sys.intern(key): sys.intern(value) for key, value in mapping(node["metadata"].get("labels")).items()
            }
            kind = NodeType(name, None, None, {**labels, NODE_NAME: name}, (), offers, True)
            ready = any(
                each["type"] == "Ready" and each["status"] == "True"
                for each in sequence(dig(node, "status", "conditions"))
            )
            self.nodes[name] = Node(
                next((group for group, marks in self._marks if all(meets(kind, mark) for mark in marks)), None),
                kind,
                [
                    Taint(each["key"], each.get("value", ""), each["effect"])
                    for each in sequence(dig(node, "spec", "taints"))
                ],
                ready and not dig(node, "spec", "unschedulable"),
            )
        self.version += self.nodes.get(name) != before

    def _group_for(self, demand: Demand) -> str | None:
        key = repr(demand)
        if key not in self._groups_of:
            if len(self._groups_of) > _MOST_CACHED:
                self._groups_of.clear()
            pinned = pinned_groups(demand, self.cluster)
            groups = [fit.group for fit in placement_of(demand, self.cluster, pinned).landings]
            self._groups_of[key] = groups[0].name if len(groups) == 1 and (pinned or self.cluster.complete) else None
        return self._groups_of[key]

    def _count(self, uid: str, pod: Pod, sign: int) -> None:
        if pod.node:
            used = self.used.setdefault(pod.node, Counter())
            used.update({name: sign * number for name, number in {**pod.requests, "pods": 1}.items()})
            if pod.group:
                self.hosts.setdefault(pod.group, Counter())[pod.node] += sign
                if not self.hosts[pod.group][pod.node]:
                    del self.hosts[pod.group][pod.node]
            if not used["pods"]:
                del self.used[pod.node]
        elif pod.group and sign > 0:
            self.waiting.setdefault(pod.group, {})[uid] = pod
        elif pod.group:
            del self.waiting[pod.group][uid]

    def on_pod(self, pod: Any, gone: bool) -> None:
        uid, now = pod["metadata"]["uid"], None
        # A pod with a negative priority, such as a placeholder, gives way to any server.
        if not gone and not has_finished(pod) and pod["spec"].get("priority", 0) >= 0:
            demand = demand_of(pod["spec"])
            now = Pod(
                pod["spec"].get("nodeName"), self._group_for(demand) if _is_server(pod) else None, demand.requests
            )
        before = self._pods.pop(uid, None)
        if before:
            self._count(uid, before, -1)
        if now:
            self._pods[uid] = now
            self._count(uid, now, 1)
        self.version += now != before
