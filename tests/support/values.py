"""Build z2jh values around some profiles, and lint them."""

import json

from gpu_profiles.lint.rule import EXAMPLE_NODES
from gpu_profiles.located import merged
from tests.support.linting import run_lint

GPU = {"node_selector": {"pool": "t4"}, "extra_resource_limits": {"nvidia.com/gpu": 1}}
SMALL = {"display_name": "Small", "default": True}
HEALTHY = {
    "startTimeout": 1200,
    "storage": {
        "extraVolumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
        "extraVolumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    },
}


def hub(*profiles, nodes=EXAMPLE_NODES, singleuser=(), **options):
    values = {"singleuser": {**HEALTHY, "profileList": list(profiles), **dict(singleuser)}, **options.pop("values", {})}
    return run_lint(json.dumps(values, indent=1), nodes, **options)


def profile(name="Training", base=GPU, **override):
    return {"display_name": name, "kubespawner_override": merged(base, override)}


def with_choices(name, **options):
    choices = {
        option: {
            "display_name": option,
            "choices": {key: {"display_name": key, "kubespawner_override": override} for key, override in each.items()},
        }
        for option, each in options.items()
    }
    return {"display_name": name, "profile_options": choices}
