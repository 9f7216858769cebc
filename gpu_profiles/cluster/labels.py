"""The labels and taints that Kubernetes and the clouds put on nodes by themselves."""

from __future__ import annotations

from gpu_profiles.cluster.taints import Taint
from gpu_profiles.hardware.instance import Accelerator, Instance
from gpu_profiles.hardware.sharing import Sharing

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
INSTANCE_TYPE_LABELS = (INSTANCE_TYPE, "beta.kubernetes.io/instance-type")
ZONE = "topology.kubernetes.io/zone"
ARCH = "kubernetes.io/arch"
HOSTNAME = "kubernetes.io/hostname"
NODE_PURPOSE = "hub.jupyter.org/node-purpose"

EKS_GROUP = "eks.amazonaws.com/nodegroup"
EKS_CAPACITY_TYPE = "eks.amazonaws.com/capacityType"
KARPENTER_POOLS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
KARPENTER_CAPACITY_TYPE = "karpenter.sh/capacity-type"
GKE_POOL = "cloud.google.com/gke-nodepool"
GKE_SPOT = "cloud.google.com/gke-spot"
GKE_PREEMPTIBLE = "cloud.google.com/gke-preemptible"
GKE_ACCELERATOR = "cloud.google.com/gke-accelerator"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"
GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
AKS_POOL = "kubernetes.azure.com/agentpool"
AKS_POOLS = ("agentpool", AKS_POOL)
AKS_PRIORITY = "kubernetes.azure.com/scalesetpriority"
SPOT_LABELS = {
    EKS_CAPACITY_TYPE: "SPOT",
    KARPENTER_CAPACITY_TYPE: "spot",
    GKE_SPOT: "true",
    GKE_PREEMPTIBLE: "true",
    AKS_PRIORITY: "spot",
}

# Prefixes of labels that a node may carry although no file says so.
_ON_ANY_NODE = (
    "kubernetes.io/",
    "beta.kubernetes.io/",
    "node.kubernetes.io/",
    "topology.",
    "failure-domain.beta.kubernetes.io/",
    "feature.node.kubernetes.io/",
)
_ON_DEVICE_NODES = ("nvidia.com/", "amd.com/", "beta.amd.com/", "habana.ai/")
_BY_PROVISIONER = {
    "aws": ("eks.amazonaws.com/", "alpha.eksctl.io/", "karpenter.sh/", "karpenter.k8s.aws/"),
    "gcp": ("cloud.google.com/", "iam.gke.io/"),
    "azure": ("kubernetes.azure.com/", "agentpool", "karpenter.sh/", "karpenter.azure.com/"),
    "other": ("node-role.kubernetes.io/",),
}
# On AWS, knowing who makes the nodes rules out the others' labels.
PROVISIONERS = {
    "eks-managed": ("eks.amazonaws.com/", "alpha.eksctl.io/"),
    "self-managed": ("alpha.eksctl.io/",),
    "karpenter": ("karpenter.sh/", "karpenter.k8s.aws/"),
    "eks-auto-mode": ("karpenter.sh/", "eks.amazonaws.com/"),
}
# Labels that say nothing about which group a node belongs to.
_COMMON = (
    *(f"{prefix}kubernetes.io/{key}" for prefix in ("", "beta.") for key in ("os", "arch")),
    "topology.",
    "failure-domain.",
    NODE_PURPOSE,
    "cloud.google.com/machine-family",
    *SPOT_LABELS,
)


def is_common(label: str) -> bool:
    return label.startswith(_COMMON)


def unlisted_prefixes(provider: str, may_have_devices: bool, provisioner: str = "") -> tuple[str, ...]:
    own = PROVISIONERS.get(provisioner, _BY_PROVISIONER[provider])
    return _ON_ANY_NODE + own + (_ON_DEVICE_NODES if may_have_devices else ())


def provisioner_labels(provisioner: str, instance: Instance | None, names_pool: bool) -> dict[str, str | None]:
    if provisioner not in ("karpenter", "eks-auto-mode"):
        return {}
    from gpu_profiles.cluster.karpenter import instance_labels

    absent = dict.fromkeys((EKS_GROUP, *(KARPENTER_POOLS if names_pool else ())))
    return {**absent, **(instance_labels(instance, provisioner) if instance else {})}


def automatic_labels(
    provider: str, name: str | None, instance: Instance | None, accelerator: Accelerator | None, sharing: Sharing | None
) -> dict[str, str | None]:
    """The labels that are sure to be on such a node; None for one that is sure not to be."""
    labels: dict[str, str | None] = {"kubernetes.io/os": "linux", "beta.kubernetes.io/os": "linux"}
    if instance:
        labels[ARCH] = labels["beta.kubernetes.io/arch"] = instance.arch
    if name and provider != "other":
        labels.update(dict.fromkeys(INSTANCE_TYPE_LABELS, instance.name if instance else name))
    if provider == "gcp" and instance:
        labels.update(_gke_labels(instance, accelerator, sharing))
    if provider == "azure" and instance and (accelerator is None or accelerator.vendor == "nvidia"):
        labels["kubernetes.azure.com/accelerator"] = accelerator and "nvidia"
    return labels


def _gke_labels(instance: Instance, accelerator: Accelerator | None, sharing: Sharing | None) -> dict[str, str | None]:
    from gpu_profiles.hardware import gcp

    labels: dict[str, str | None] = {"cloud.google.com/machine-family": gcp.series_of(instance.name)}
    if accelerator is None:
        labels[GKE_ACCELERATOR] = None
    elif kind := gcp.accelerator_type(accelerator):
        labels[GKE_ACCELERATOR] = kind
    strategy = None
    if sharing and sharing.mode != "mig":
        strategy = "mps" if sharing.mode == "mps" else "time-sharing"
        labels[GKE_CLIENTS] = str(sharing.replicas)
    labels[GKE_SHARING] = strategy
    if sharing and sharing.single:
        labels[GKE_PARTITION] = next(iter(sharing.layout))
    return labels


def spot_labels(provider: str, spot: bool) -> dict[str, str | None]:
    # On AWS the label depends on who made the node, so only a reader that knows can add it.
    if provider == "gcp":
        return {GKE_SPOT: "true" if spot else None}
    if provider == "azure" and spot:
        return {AKS_PRIORITY: "spot"}
    return {}


def automatic_taints(provider: str, has_gpus: bool, spot: bool) -> list[Taint]:
    if provider == "gcp" and has_gpus:
        # GKE leaves it off only in a cluster that has GPU pools alone.
        return [Taint("nvidia.com/gpu", "present", "NoSchedule")]
    if provider == "azure" and spot:
        return [Taint(AKS_PRIORITY, "spot", "NoSchedule")]
    return []
