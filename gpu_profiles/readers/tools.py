"""Which tool a document of node groups belongs to. The answer is the name of its reader in node_sources."""

from __future__ import annotations

from typing import Any

from gpu_profiles.located import dig, mapping, sequence

LIVE, LIST = "live.sightings", "list"
NIC_PROVIDERS = ("aws", "gcp", "azure", "hetzner", "local", "existing")
# API group, kind
_OBJECTS = {
    ("v1", "Node"): LIVE,
    ("eksctl.io", "ClusterConfig"): "eksctl",
    ("karpenter.sh", "NodePool"): "karpenter",
    ("karpenter.sh", "Provisioner"): "karpenter",
    ("karpenter.k8s.aws", "EC2NodeClass"): "karpenter",
    ("karpenter.k8s.aws", "AWSNodeTemplate"): "karpenter",
    ("eks.amazonaws.com", "NodeClass"): "karpenter",
    ("storage.k8s.io", "StorageClass"): "storage_classes",
}


def tool_of_item(item: Any, list_kind: Any = None) -> str | None:
    if not isinstance(item, dict):
        return None
    if list_kind == "NodeList":  # the API server leaves `kind` off the items
        return LIVE
    return _OBJECTS.get((str(item.get("apiVersion", "v1")).partition("/")[0], str(item.get("kind"))))


def tool_of(data: Any) -> str | None:
    if "terraform_version" in data and "format_version" in data:
        return "terraform.reader"
    if "project_name" in data and any(name in mapping(data.get("cluster")) for name in NIC_PROVIDERS):
        return "nic"
    if any(tool_of_item(item, data.get("kind")) for item in sequence(dig(data, "items"))):
        return LIST
    return tool_of_item(data)
