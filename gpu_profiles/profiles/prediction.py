"""From a pod spec to its fate: the groups it pins, what is added to it, and where it lands."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple, TypeVar

from gpu_profiles.cluster.demand import Demand, demand_of
from gpu_profiles.cluster.groups import Cluster, NodeGroup
from gpu_profiles.cluster.placement import Placement, placement_of
from gpu_profiles.cluster.selection import pinned_groups, selected_groups
from gpu_profiles.profiles.additions import Additions, additions_for, with_additions
from gpu_profiles.profiles.settings import Settings

Choice = TypeVar("Choice")
GROUP_TRAIT = "node_group"  # tells the spawner which group a generated profile is for


class Prediction(NamedTuple):
    spec: Mapping[str, Any]  # the finished one
    demand: Demand
    pinned: Sequence[NodeGroup]
    additions: Additions | None
    placement: Placement


def predict(
    spec: Mapping[str, Any],
    cluster: Cluster,
    inherited: Demand | None = None,
    settings: Settings | None = None,
    group_name: Any = None,
) -> Prediction:
    """`inherited` is the demand of a server with no profile. Without `settings`, GPUSpawner is off."""
    demand = demand_of(spec)
    pinned = pinned_groups(demand, cluster, inherited)
    if group_name and (own := [g for g in selected_groups(demand, cluster) if g.name == group_name]):
        pinned = own
    additions = None
    if settings:
        additions = additions_for(spec, pinned, settings)
        spec = with_additions(spec, additions)
        demand = demand_of(spec)
    return Prediction(spec, demand, pinned, additions, placement_of(demand, cluster, pinned))


def combinations(
    options: Sequence[Sequence[Choice]], defaults: Sequence[Choice], most: int
) -> Iterator[tuple[Choice, ...]]:
    """Every combination of choices; or, if there are more than `most`, each choice with the other defaults."""
    if prod(map(len, options)) <= most:
        yield from product(*options)
        return
    yield tuple(defaults)
    for index, choices in enumerate(options):
        others = (choice for choice in choices if choice is not defaults[index])
        yield from ((*defaults[:index], choice, *defaults[index + 1 :]) for choice in others)
