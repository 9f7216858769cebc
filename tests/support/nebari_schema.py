"""Runs in an environment that has Nebari. Reads configs as JSON, and prints what its hub would be given.

Only the models for profiles and node groups are used: the one for the whole file calls the cloud.
"""

import json
import sys
from pathlib import Path

import _nebari
from _nebari.stages import infrastructure, kubernetes_services
from pydantic import ValidationError

GROUPS = {
    "amazon_web_services": infrastructure.AWSNodeGroup,
    "google_cloud_platform": infrastructure.GCPNodeGroup,
    "azure": infrastructure.AzureNodeGroup,
}


def deployed(config):
    (section,) = set(GROUPS) & set(config)
    try:
        groups = {name: GROUPS[section](**group) for name, group in config[section]["node_groups"].items()}
        profiles = kubernetes_services.Profiles(**config.get("profiles", {}))
        overrides = kubernetes_services.JupyterHub(**config.get("jupyterhub", {})).overrides
    except ValidationError as error:
        return {"refused": str(error)}
    infrastructure.set_missing_taints_to_default_taints(groups)
    tolerations = [kubernetes_services.Toleration.from_taint(taint) for taint in groups["user"].taints]
    return {
        "renderer": str(next(Path(_nebari.__file__).parent.rglob("03-profiles.py"))),
        "profiles": profiles.model_dump(mode="json")["jupyterlab"],
        "tolerations": [each.model_dump(mode="json") for each in tolerations],
        "taints": {name: [taint.model_dump(mode="json") for taint in group.taints] for name, group in groups.items()},
        "overrides": overrides,
    }


print(json.dumps([deployed(config) for config in json.load(sys.stdin)]))
