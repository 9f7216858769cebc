"""A hub as its files describe it, whatever the platform."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpu_profiles.cluster.groups import Cluster
from gpu_profiles.located import Place
from gpu_profiles.profiles.settings import Settings
from gpu_profiles.readers.facts import Facts
from gpu_profiles.readers.overrides import Layer, SpawnerKind
from gpu_profiles.readers.profile_list import Profile
from gpu_profiles.readers.remarks import Remark

NEBARI, Z2JH, PACK, NODES = "nebari", "z2jh", "pack", "nodes"
BUNDLE_MARK = "# Written by `gpu-profiles bundle`."  # starts a file that holds nothing else


class Hub(NamedTuple):
    platform: str
    place: Place  # of the document, or of the z2jh values inside it
    cluster: Cluster
    remarks: Sequence[Remark]
    profiles: Sequence[Profile] = ()
    base: Layer = Layer({}, {})  # the settings that every profile starts from
    spawner: SpawnerKind = SpawnerKind()
    values: Mapping[str, Any] = {}  # z2jh's
    settings: Settings | None = None  # where GPUSpawner is on
    options: Mapping[str, Any] = {}  # GPUSpawner's, with the node groups of `cluster`
    home: str = "/home/jovyan"
    has_home: bool = True  # the platform mounts a volume there
    is_wrapped: bool = False  # a wrapper chart has values of its own, which the files do not show
    code: str = ""  # Python that the hub runs after reading its values
    undecided: Place | None = None  # code or a template that may change any pod
    facts: Facts = Facts()
