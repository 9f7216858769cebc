"""The labels that Karpenter and EKS Auto Mode derive from an instance type."""

from __future__ import annotations

import re

from gpu_profiles.hardware.instance import Instance

PREFIXES = {"karpenter": "karpenter.k8s.aws/instance-", "eks-auto-mode": "eks.amazonaws.com/instance-"}
_EC2_NAMES = {"RTX PRO 6000": "RTX PRO Server 6000"}


def instance_labels(instance: Instance, provisioner: str) -> dict[str, str | None]:
    family, _, size = instance.name.partition(".")
    parts = re.match(r"([a-z]+)(?:-\d+tb)?(\d+)", family)
    found: dict[str, object] = {"family": family, "size": size, "cpu": instance.vcpus, "memory": instance.memory_mib}
    found.update({"category": parts and parts[1], "generation": parts and parts[2], "gpu-memory": None})
    for kind in ("gpu", "accelerator"):
        found.update(dict.fromkeys(f"{kind}-{key}" for key in ("name", "manufacturer", "count")))
    if device := instance.accelerator:
        kind, model = "accelerator" if device.vendor == "aws" else "gpu", device.model or ""
        found[f"{kind}-name"] = _EC2_NAMES.get(model, model).lower().replace(" ", "-")
        found[f"{kind}-manufacturer"] = device.vendor.replace("intel", "habana")
        found[f"{kind}-count"] = int(device.count)  # EC2 reports a fraction of a GPU as 0
        found["gpu-memory"] = device.memory_mib if kind == "gpu" else None
    return {PREFIXES[provisioner] + key: None if value is None else str(value) for key, value in found.items()}
