"""Which build of a framework suits a driver and its GPUs, and how to install it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from shlex import quote
from typing import NamedTuple

from gpu_profiles.doctor.checks import operator, user

Version = tuple[int, ...]
_TORCH = "--force-reinstall torch --index-url https://download.pytorch.org/whl/"
# The oldest compute capability that the usual builds for each major version of CUDA run on.
OLDEST_GPU = {11: (3, 7), 12: (5, 0), 13: (7, 5)}


class Framework(NamedTuple):
    title: str
    module: str
    conda_name: str
    conda: str
    pip: dict[int, str]  # by major version of CUDA
    rocm: str


PYTORCH = Framework(
    "PyTorch",
    "torch",
    "pytorch",
    "pytorch-gpu",
    {11: _TORCH + "cu118", 12: _TORCH + "cu126", 13: _TORCH + "cu130"},
    _TORCH + "rocm7.2",
)
FRAMEWORKS = (
    PYTORCH,
    Framework(
        "TensorFlow",
        "tensorflow",
        "tensorflow",
        "tensorflow-gpu",
        {11: '"tensorflow[and-cuda]==2.14.*"', 12: '--upgrade "tensorflow[and-cuda]"'},
        "tensorflow-rocm",
    ),
    Framework(
        "JAX",
        "jax",
        "jaxlib",
        'jax "jaxlib=*=*cuda*"',
        {12: '--upgrade "jax[cuda12]"', 13: '--upgrade "jax[cuda13]"'},
        '--upgrade "jax[rocm7-local]"',
    ),
    Framework(
        "CuPy",
        "cupy",
        "cupy",
        "cupy",
        {11: "cupy-cuda11x", 12: '"cupy-cuda12x[ctk]"', 13: '"cupy-cuda13x[ctk]"'},
        "cupy-rocm-7-0",
    ),
)


class Gpus(NamedTuple):
    """What programs can use. The driver's CUDA version and the capabilities are known for NVIDIA only."""

    vendor: str
    total: int
    cuda: Version = ()
    capabilities: Sequence[Version] = ()


def version(text: object) -> Version:
    return tuple(map(int, re.findall(r"\d+", str(text))[:2]))


def dotted(parts: Version) -> str:
    return ".".join(map(str, parts))


def code_for(capability: Version, architectures: Sequence[str]) -> str:
    """The best code that a build has for a GPU: "sm" is machine code, "compute" is PTX, "" is none."""
    kinds = {""}
    for kind, major, minor, suffix in re.findall(r"(sm|compute)_(\d+)(\d)([af]?)", " ".join(architectures)):
        target = (int(major), int(minor))
        # Only plain PTX carries over to later major versions; an "a" target suits that one GPU alone.
        carries = target[0] == capability[0] or (kind == "compute" and not suffix)
        if target == capability or (target < capability and carries and suffix != "a"):
            kinds.add(kind)
    return max(kinds)


def install(framework: Framework, gpus: Gpus, python: str, conda_prefix: str = "") -> str:
    package = framework.rocm
    if gpus.vendor != "amd":
        majors = [major for major in framework.pip if (major,) <= (gpus.cuda or (12,))]
        if not majors:
            return operator(f"upgrade the driver: {framework.title} needs CUDA {min(framework.pip)} or later.")
        majors = [major for major in majors if all(each >= OLDEST_GPU[major] for each in gpus.capabilities)]
        if not majors:
            return user(f"choose a profile with a newer GPU: {framework.title} has dropped this one.")
        if conda_prefix:
            packages = f"{framework.conda} cuda-version={majors[-1]}"
            return user(f"run: conda install -p {quote(conda_prefix)} -c conda-forge {packages}")
        package = framework.pip[majors[-1]]
        if any(each >= (10, 0) for each in gpus.capabilities):
            package = package.replace("cu126", "cu128")  # the first with Blackwell
    remove = "uninstall the build you have, then " if framework.module in ("cupy", "jax") else ""
    return user(f"{remove}run: {quote(python)} -m pip install {package}")
