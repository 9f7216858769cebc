"""The copy of the node groups and options that `bundle` gives GPUSpawner, and how it differs from its sources.

Keys that only the copy has may be the operator's own, so they are told apart from those that have to change.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gpu_profiles.located import Path, dig, mapping, place_of, plain
from gpu_profiles.profiles.settings import OPTIONS, PROFILE_DEFAULTS
from gpu_profiles.readers.hub import COPY_MARK, NEBARI, NODES, Hub
from gpu_profiles.readers.nebari.releases import GPU_IMAGE, release_of
from gpu_profiles.readers.restrictions import options_for

# Readers fill these in, so they go from the copy when they go from its source.
_IMPORTED_KEYS = (
    *("instance", "guest_accelerators", "min_nodes", "max_nodes", "labels", "implied_labels", "possible_labels"),
    *("taints", "spot", "unknown"),
)


def holds_copy(hub: Hub) -> bool:
    return any(COPY_MARK in str(code) for code in mapping(dig(hub.values, "hub", "extraConfig")).values())


def _with_nebari_image(hub: Hub, own: Any) -> Any:
    """Nebari's ordinary image has no CUDA. A choice of the operator's stays, but Nebari's own follows its release."""
    images = dig(own, "images")
    if own is False or (images and not (len(images) == 1 and str(images[0]).startswith(f"{GPU_IMAGE}:"))):
        return own
    return {**mapping(own), "images": [release_of(hub.place.value).gpu_image]}


def wanted_copy(hub: Hub, notices: list[str]) -> dict[str, Any]:
    options = options_for(hub, notices)
    for key in (hub.spawner_section.keys() & options.keys()) - {"provider", "node_groups"}:
        if place_of(hub.declared, key):
            options[key] = plain(hub.declared[key])
        elif options[key] != hub.declared.get(key):
            del options[key]  # the hub's own, and a copy would hide a later change to it
    if hub.platform == NEBARI:
        options["gpu_profile"] = _with_nebari_image(hub, plain(hub.options.get("gpu_profile")))
    if hub.platform != NODES:
        options.pop("complete", None)  # a copy can fall behind, so it never refuses a pod for going elsewhere
    return options


def _is_merged(path: Path) -> bool:
    """Whether the map at a path is kept up to date key by key, rather than as a whole."""
    if path[:1] == ("node_groups",):
        return len(path) <= 2 or path[2:] == ("profile",)
    return not path or (len(path) == 1 and path[0] in PROFILE_DEFAULTS)


def _differences(wanted: Any, copy: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each path at which the two differ, with the wanted value; None where only the copy has one."""
    if isinstance(wanted, dict) and isinstance(copy, dict) and _is_merged(path):
        for key in dict.fromkeys([*wanted, *copy]):
            yield from _differences(wanted.get(key), copy.get(key), (*path, key))
    elif plain(wanted) != plain(copy):
        yield path, wanted


def _follows_source(path: Path) -> bool:
    return path[0] == "node_groups" and (len(path) == 2 or (len(path) == 3 and path[2] in _IMPORTED_KEYS))


def changes_to_copy(hub: Hub, wanted: Mapping[str, Any]) -> Iterator[tuple[Path, Any]]:
    """What brings the copy up to date; None for a key that has to go."""
    copy = hub.spawner_section
    for path, value in _differences(wanted, copy):
        # Whether a group has a profile at all is the operator's choice, unless a node file states it.
        is_filled_in = path[2:] == ("profile",) and not place_of(dig(hub.declared, *path[:2]), "profile")
        if _follows_source(path) or not (value is None or (is_filled_in and dig(copy, *path) is not None)):
            yield path, value


def only_in_copy(hub: Hub, wanted: Mapping[str, Any]) -> Iterator[Path]:
    for path, value in _differences(wanted, hub.spawner_section):
        if value is None and path[0] in OPTIONS and path != ("complete",) and not _follows_source(path):
            yield path
