"""Helm values that carry the hub side of this package into a stock hub image."""

from __future__ import annotations

import io
import lzma
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from gpu_profiles.deploy.restrictions import options_for
from gpu_profiles.editing.edits import edited
from gpu_profiles.located import Path, dig, mapping, plain
from gpu_profiles.profiles.additions import DOCTOR_KEY, DOCTOR_PATH
from gpu_profiles.readers.hub import NEBARI, NODES, Hub
from gpu_profiles.readers.nebari.releases import GPU_IMAGE, release_of
from gpu_profiles.readers.recognise import load
from gpu_profiles.readers.remarks import Edit
from gpu_profiles.readers.source import Source

ARCHIVE_PATH = "/usr/local/etc/jupyterhub/gpu-profiles.zip.xz"
SNIPPET_KEY = "zz-gpu-profiles"  # the chart runs snippets in order, and this one has to be last
_HUB_SIDE = ("__init__.py", "located.py", "phrases.py", "hardware", "cluster", "profiles", "hub")
_DOCTOR = ("__init__.py", "doctor")
_DOCTOR_MAIN = b"import sys\n\nfrom gpu_profiles.doctor.command import run\n\nsys.exit(run(sys.argv[1:]))\n"
# These go from the copy when they go from its source. Any other key that only the copy has is the operator's.
_SOURCE_KEYS = (
    "instance",
    "guest_accelerators",
    "min_nodes",
    "max_nodes",
    "labels",
    "implied_labels",
    "taints",
    "spot",
)

_SNIPPET = f"""\
# Written by `gpu-profiles bundle`.
def enable_gpu_profiles():
    import atexit, lzma, sys, tempfile
    from importlib.metadata import version

    found = version("jupyterhub-kubespawner")
    if sys.version_info < (3, 9) or tuple(map(int, found.split(".")[:2])) < (6, 2):
        raise RuntimeError(f"it needs Python 3.9 and KubeSpawner 6.2, and this hub has KubeSpawner {{found}}")
    package = tempfile.NamedTemporaryFile(suffix="-gpu-profiles.zip")
    atexit.register(package.close)
    with lzma.open("{ARCHIVE_PATH}") as packed:
        package.write(packed.read())
    package.flush()
    sys.path.insert(0, package.name)
    from gpu_profiles import configure

    configure(c)
%s
try:
    enable_gpu_profiles()
except Exception as error:
    print(f"gpu-profiles is off, and the hub is left as it was: {{error!r}}", flush=True)
"""
_NAMING_THE_SECRET = '    from z2jh import get_name\n\n    c.GPUSpawner.doctor_secret = get_name("singleuser")\n'


def _contents(entry: Any, name: str) -> Iterator[tuple[str, bytes]]:
    if entry.is_dir():
        for child in entry.iterdir():
            yield from _contents(child, f"{name}/{child.name}")
    elif name.endswith((".py", ".csv", ".html", ".css")):
        yield name, entry.read_bytes().replace(b"\r\n", b"\n")


def _zip(
    parts: tuple[str, ...], compression: int, extra: Sequence[tuple[str, bytes]] = (), heading: bytes = b""
) -> bytes:
    members = [each for part in parts for each in _contents(files("gpu_profiles") / part, f"gpu_profiles/{part}")]
    buffer = io.BytesIO(heading)
    with ZipFile(buffer, "a") as archive:
        for name, content in sorted([*members, *extra]):
            member = ZipInfo(name)  # dated 1980, so that the bytes are the same each time
            member.create_system = 3
            archive.writestr(member, content, compression, compresslevel=9)
    return buffer.getvalue()


def _hub_archive() -> str:
    # Compressed as a whole, it is a quarter smaller than file by file.
    return b64encode(lzma.compress(_zip(_HUB_SIDE, ZIP_STORED))).decode()


def _doctor_archive() -> str:
    return b64encode(_zip(_DOCTOR, ZIP_DEFLATED, [("__main__.py", _DOCTOR_MAIN)], b"#!/usr/bin/env python3\n")).decode()


def _with_nebari_image(hub: Hub, own: Any) -> Any:
    """Nebari's ordinary image has no CUDA. A choice of the operator's stays, but Nebari's own follows its release."""
    images = dig(own, "images")
    if own is False or (images and not (len(images) == 1 and str(images[0]).startswith(f"{GPU_IMAGE}:"))):
        return own
    return {**mapping(own), "images": [release_of(hub.place.value).gpu_image]}


def bundle_values(hub: Hub | None, with_doctor: bool, notices: list[str]) -> dict[str, Any]:
    """z2jh values. They hold the hub's node groups, unless its own values are where those come from."""
    values: dict[str, Any] = {"hub": {}}
    if hub and hub.cluster.groups and not (hub.settings and hub.settings.cluster is hub.cluster):
        options = options_for(hub, notices)
        if hub.platform == NEBARI:
            options["gpu_profile"] = _with_nebari_image(hub, options.get("gpu_profile"))
        # A copy can fall behind its source, so it never refuses a pod for going elsewhere.
        values["hub"]["config"] = {
            "GPUSpawner": options if hub.platform == NODES else {k: v for k, v in options.items() if k != "complete"}
        }
    values["hub"]["extraConfig"] = {SNIPPET_KEY: _SNIPPET % (_NAMING_THE_SECRET if with_doctor else "")}
    values["hub"]["extraFiles"] = {"gpu-profiles": {"mountPath": ARCHIVE_PATH, "binaryData": _hub_archive()}}
    if with_doctor:
        doctor = {"mountPath": DOCTOR_PATH, "mode": 0o755, "binaryData": _doctor_archive()}
        values["singleuser"] = {"extraFiles": {DOCTOR_KEY: doctor}}
    return values


def values_root(hub: Hub | None) -> Path:
    return (
        ()
        if hub is None or hub.platform == NODES
        else ("jupyterhub", "overrides")
        if hub.platform == NEBARI
        else hub.place.path
    )


def _group_changes(wanted: Mapping[str, Any], present: Mapping[str, Any]) -> Iterator[tuple[Path, Any]]:
    for name in dict.fromkeys([*wanted, *present]):
        if name not in wanted or not isinstance(present.get(name), dict):
            yield (name,), wanted.get(name)
            continue
        for key in dict.fromkeys([*wanted[name], *present[name]]):
            value = wanted[name].get(key)
            if key == "profile" and isinstance(present[name].get(key), dict):
                yield from (((name, key, inner), each) for inner, each in mapping(value).items())
            elif key in _SOURCE_KEYS or (value is not None and (key != "profile" or key not in present[name])):
                yield (name, key), value


def _changes(values: Mapping[str, Any], present: Any) -> Iterator[tuple[Path, Any]]:
    """Each path that the bundle owns, with its value; None for one that has to go."""
    section = ("hub", "config", "GPUSpawner")
    for key, value in mapping(dig(values, *section)).items():
        if key == "node_groups":
            groups = _group_changes(value, mapping(dig(present, *section, key)))
            yield from (((*section, key, *path), each) for path, each in groups)
        elif key == "gpu_profile" and isinstance(value, dict):
            yield from (((*section, key, name), each) for name, each in value.items())
        else:
            yield (*section, key), value
    for path in (
        ("hub", "extraConfig", SNIPPET_KEY),
        ("hub", "extraFiles", "gpu-profiles"),
        ("singleuser", "extraFiles", DOCTOR_KEY),
    ):
        if dig(values, *path) is not None:
            yield path, dig(values, *path)


def written_into(source: Source, hub: Hub, values: Mapping[str, Any]) -> Source:
    """The file with the bundle in it. Raises CannotEdit."""
    root = values_root(hub)
    document = next(each for each in reversed(load(source)) if each.place.start <= hub.place.start)
    present = plain(dig(document.data, *root))
    edits = [
        Edit("remove" if value is None else "set", document.place, (*root, *path), value)
        for path, value in _changes(values, present)
        if dig(present, *path) != value
    ]
    return edited(source, edits) if edits else source
