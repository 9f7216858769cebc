"""Caps on the accelerators that one user, or one JupyterHub group, holds at a time.

The pods are the record, so the count survives a restart and follows a pod that fails or vanishes.
A spawn that has been let through, and whose pod has not been seen yet, holds a reservation.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from gpu_profiles.cluster.demand import demand_of
from gpu_profiles.hub.pods import has_finished
from gpu_profiles.located import mapping
from gpu_profiles.phrases import counted, listed
from gpu_profiles.profiles.settings import Caps, group_key


class Holding(NamedTuple):
    user: str
    server: str
    devices: int


def _held_by_pods(pods: Mapping[str, Any], users: Collection[str]) -> Iterator[tuple[str, Holding]]:
    for key, pod in pods.items():
        notes = mapping(pod["metadata"].get("annotations"))
        user = notes.get("hub.jupyter.org/username")
        if user in users and not has_finished(pod):
            devices = sum(demand_of(pod["spec"]).devices.values())
            yield key, Holding(str(user), notes.get("hub.jupyter.org/servername", ""), devices)


def _advice(own: list[Holding]) -> str:
    names = (f"{f'`{each.server}`' if each.server else 'your default server'} ({each.devices})" for each in own)
    return f" Stop {listed(names, 'or', most=20)} to free some." if own else ""


class Ledger:
    def __init__(self, caps: Caps) -> None:
        self.caps = caps
        self.reserved: dict[str, Holding] = {}  # by the pod's namespace/name

    def reserve(
        self, key: str, wanted: Holding, groups: Collection[Any], pods: Mapping[str, Any]
    ) -> tuple[str, str] | None:
        """Reserve devices for a pod, or say which cap forbids it and why. It never yields, so spawns cannot race."""
        limits = {group_key(name): cap for name, cap in self.caps.per_group.items()}
        members = {
            group.name: {user.name for user in group.users} for group in groups if group_key(group.name) in limits
        }
        everyone = {wanted.user}.union(*members.values())
        holdings = {**dict(_held_by_pods(pods, everyone)), **self.reserved}
        holdings.pop(key, None)  # a pod of the same name is replaced
        own = sorted(each for each in holdings.values() if each.user == wanted.user and each.devices)
        needs, held = f"This server needs {counted(wanted.devices, 'GPU')}", sum(each.devices for each in own)
        if self.caps.per_user is not None and held + wanted.devices > self.caps.per_user:
            return (
                "user_cap",
                f"{needs}, but you may hold {self.caps.per_user} at a time and you hold {held}.{_advice(own)}",
            )
        for name, users in members.items():
            cap, held = limits[group_key(name)], sum(each.devices for each in holdings.values() if each.user in users)
            if held + wanted.devices > cap:
                return (
                    "group_cap",
                    f"{needs}, but the group {name} may hold {cap} at a time and holds {held}.{_advice(own)}",
                )
        self.reserved[key] = wanted
        return None
