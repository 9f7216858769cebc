"""EC2 instance types, from the table that scripts/update_aws_catalog.py writes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache

from gpu_profiles.hardware.instance import Accelerator, Instance
from gpu_profiles.hardware.vendors import VENDORS


@cache
def _table() -> str:
    # Through the loader, so that this also works from a zip file.
    data: bytes = __loader__.get_data(os.path.join(os.path.dirname(__file__), "aws.csv"))  # type: ignore[name-defined]
    return data.decode()


def _instance(row: str) -> Instance:
    name, vcpus, memory, arch, max_pods, efa, vendor, model, count, device_memory = row.split(",")
    instance = Instance(name, "aws", int(vcpus), int(memory), arch, efa_interfaces=int(efa), max_pods=int(max_pods))
    if vendor in VENDORS:
        devices = int(count) if count.isdigit() else float(count)
        return instance._replace(accelerator=Accelerator(vendor, model, devices, int(device_memory)))
    return instance._replace(other_device=model or None)


def find(name: str) -> Instance | None:
    # Searching the text is several times quicker than parsing all of it.
    table = _table()
    start = table.find(f"\n{name},") + 1
    if not start or "." not in name or "," in name or name.startswith("#"):
        return None
    return _instance(table[start : table.index("\n", start)])


@cache
def instances() -> Sequence[Instance]:
    return tuple(_instance(row) for row in _table().splitlines() if not row.startswith("#"))
