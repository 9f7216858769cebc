"""GPUSpawner's options.

Each takes any value, because a trait that rejected one would fail every spawn, with or without a GPU.
`profiles.settings` checks them instead and leaves out only what is wrong.
"""

from __future__ import annotations

from inspect import cleandoc
from typing import Any

import traitlets
from traitlets.config import LoggingConfigurable

from gpu_profiles.profiles.settings import GPU_START_TIMEOUT, PodOptions

_DEFAULTS = PodOptions()


def _option(default: Any, help: str) -> Any:
    return traitlets.Any(default, help=cleandoc(help)).tag(config=True)


class GPUOptions(LoggingConfigurable):
    provider = _option(
        None, """`aws`, `gcp`, `azure` or `other`. Left unset, it follows from each group's instance type."""
    )
    node_groups = _option(
        None,
        """The cluster's node groups, by name. Each gets a profile, and pods are checked against them.

        Example: `{"t4": {"instance": "g4dn.xlarge", "labels": {"pool": "t4"}}}`
        """,
    )
    complete = _option(
        False,
        """Whether servers can run on no nodes but the declared ones.

        If so, a pod that no group can hold is refused. If not, only one that is pinned to a group is.
        """,
    )
    daemonsets = _option(
        None,
        """What DaemonSets take on each node; generated sizes leave it free. A group may set its own.

        Example: `{"cpu": "400m", "memory": "1Gi"}`
        """,
    )
    cpu_profile = _option(
        None,
        """Defaults for the `profile` of groups without accelerators, or false to give them none.

        Example: `{"sizes": [0.25, 0.5, 1]}`
        """,
    )
    gpu_profile = _option(
        None,
        """Defaults for the `profile` of groups with accelerators, or false to give them none.

        Example: `{"sizes": [1, 2], "images": ["quay.io/jupyter/pytorch-notebook:cuda12-2025-10-27"]}`
        """,
    )
    max_gpus_per_user = _option(
        None, """The most accelerators that one user may hold, across named servers. A slice of a GPU counts as one."""
    )
    max_gpus_per_group = _option(
        None,
        """The most accelerators that the members of a JupyterHub group may hold together.

        Example: `{"students": 8}`
        """,
    )
    gpu_start_timeout = _option(
        GPU_START_TIMEOUT,
        """Seconds to wait for an accelerator server whose node may have to be started, if above `start_timeout`.""",
    )
    doctor_secret = _option(
        "", """The Secret from which `gpu-profiles doctor` is mounted into every server. `bundle --doctor` sets it."""
    )
    strict = _option(False, """Stop the hub if an option is malformed, rather than leave that entry out.""")
    add_gpu_limits = _option(
        _DEFAULTS.add_gpu_limits,
        """Give a profile that is pinned to an accelerator group, and sets no limit, its share of the devices.

        A limit of 0 opts one profile out.
        """,
    )
    add_tolerations = _option(
        _DEFAULTS.add_tolerations,
        """Tolerate accelerator taints on pods that ask for a device, and a group's taints on pods that pin it.""",
    )
    hide_unrequested_gpus = _option(
        _DEFAULTS.hide_unrequested_gpus,
        """Set `NVIDIA_VISIBLE_DEVICES=void` on pods that ask for no device.

        CUDA images set it to `all`, which shows them the GPUs of everyone else on the node.
        """,
    )
    describe_gpus = _option(
        _DEFAULTS.describe_gpus,
        """Tell an accelerator server what it holds: `GPUS_PER_NODE`, and `GPU_PROFILES_*` for `doctor`.""",
    )
    prevent_eviction = _option(
        _DEFAULTS.prevent_eviction,
        """Annotate accelerator pods with `karpenter.sh/do-not-disrupt`, so that Karpenter does not evict them.""",
    )
    shared_memory = _option(
        _DEFAULTS.shared_memory,
        """The size of /dev/shm on accelerator pods: a part of their memory, a size such as `8Gi`, or false.""",
    )
    driver_capabilities = _option(
        _DEFAULTS.driver_capabilities,
        """`NVIDIA_DRIVER_CAPABILITIES` for NVIDIA pods, or false. A group may set its own.

        It overrides the value in the image. A value in a profile's `environment` is kept.
        """,
    )
    runtime_class = _option(
        _DEFAULTS.runtime_class,
        """The runtime class of NVIDIA pods, where NVIDIA's runtime is not the default. A group may set its own.

        Example: `"nvidia"` on k3s.
        """,
    )
