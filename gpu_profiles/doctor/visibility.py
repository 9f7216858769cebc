"""The variables that hide devices from programs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpu_profiles.doctor.checks import FAIL, PASS, WARN, Check, counted, user
from gpu_profiles.doctor.devices import Devices
from gpu_profiles.doctor.server import Server, number

_NAME = "visible-devices"


def _selected(mask: str, devices: list[int], uuids: Sequence[str]) -> list[int]:
    """The runtime reads the list up to the first entry that names no device."""
    chosen: list[int] = []
    for entry in map(str.strip, mask.split(",")):
        index = number(entry)
        if entry.startswith("GPU-") and uuids:
            index = next((n for n, uuid in enumerate(uuids) if uuid.startswith(entry[4:].replace("-", ""))), None)
        elif entry.startswith(("GPU-", "MIG-")):
            index = len(chosen)  # no way to look it up, so the frameworks' checks decide
        if index is None or index >= len(devices) or devices[index] in chosen:
            break
        chosen.append(devices[index])
    return chosen


def _masks(server: Server, vendor: str) -> list[str]:
    names = ["CUDA_VISIBLE_DEVICES"]
    if vendor == "amd":  # HIP's variable stands in for CUDA's, and picks from what ROCR's leaves
        names = [
            "ROCR_VISIBLE_DEVICES",
            *(["HIP_VISIBLE_DEVICES"] if "HIP_VISIBLE_DEVICES" in server.environ else names),
        ]
    return [name for name in names if name in server.environ and vendor in ("nvidia", "amd")]


def usable(server: Server, devices: Devices, uuids: Sequence[str]) -> list[int]:
    left = list(range(devices.total))
    for name in _masks(server, devices.vendor):
        left = _selected(server.environ[name], left, uuids)
    return left


def _unset(names: Sequence[str]) -> str:
    return user(f"run: unset {' '.join(names)} (in a notebook, remove the line that sets it and restart the kernel).")


def _check_cores(server: Server, devices: Devices) -> Check:
    name = "NEURON_RT_VISIBLE_CORES"
    if name not in server.environ:
        return Check(_NAME, PASS, "no variable hides a core")
    mask = server.environ[name]
    ranges = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", mask)
    left = sum(max(0, int(last or first) - int(first) + 1) for first, last in ranges)
    held = number(server.promised("COUNT")) if server.promised("RESOURCE").endswith("core") else devices.cores
    message = f"{name}={mask} leaves {counted(left, 'core')}"
    if not left or left < (held or 0):
        return Check(_NAME, WARN if left else FAIL, message + (f" of {held}" if held else ""), _unset([name]))
    return Check(_NAME, PASS, message)


def check_visibility(server: Server, devices: Devices, left: int) -> Check:
    if devices.vendor == "aws":
        return _check_cores(server, devices)
    masks = _masks(server, devices.vendor)
    if left < devices.total:
        settings = " with ".join(f"{name}={server.environ[name]}" for name in masks)
        message = f"{settings} hides {devices.total - left} of {counted(devices.total, 'GPU')}"
        return Check(_NAME, WARN if left else FAIL, message, _unset(masks))
    per_node = server.environ.get("GPUS_PER_NODE")
    if per_node is not None and not 0 < (number(per_node) or 0) <= left:
        message = f"GPUS_PER_NODE={per_node}, but programs can use {counted(left, 'GPU')}"
        return Check(_NAME, WARN, message, user(f"run: export GPUS_PER_NODE={left}"))
    return Check(_NAME, PASS, "no variable hides a device")
