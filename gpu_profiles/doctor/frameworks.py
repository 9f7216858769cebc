"""Whether a framework works on the GPUs, and if not, why."""

from __future__ import annotations

import re
from typing import Any

from gpu_profiles.doctor.builds import OLDEST_GPU, Framework, Gpus, code_for, dotted, install, version
from gpu_profiles.doctor.checks import FAIL, PASS, RESTART, SKIP, WARN, Check, counted, operator, user
from gpu_profiles.doctor.processes import Outcome, task, watch
from gpu_profiles.doctor.server import Server

# Left alone, TensorFlow and JAX take most of a GPU's memory from whatever is running on it.
_FRUGAL = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def probe(server: Server, framework: Framework, gpus: Gpus) -> Outcome:
    command = task(
        server.python, "probes", subject=framework.module, gpu=bool(gpus.total), conda_name=framework.conda_name
    )
    return watch([command], {**server.environ, **_FRUGAL}, server.timeout)[0]


def remedy_for(outcome: Outcome) -> str:
    """For the failures whose cause lies outside the framework."""
    if outcome.status is None:
        return user("try a longer --timeout, as first imports are slow. ") + RESTART
    if outcome.status == -9:
        return user("shut down other kernels or choose a larger profile: SIGKILL usually means memory ran out.")
    if re.search("out.?of.?memory|ALLOC_FAILED|RESOURCE_EXHAUSTED|busy or unavailable", outcome.last_words, re.I):
        return user("shut down other kernels that hold the GPU; a shared GPU may be full of other people's work.")
    return ""


def _misfit(facts: dict[str, Any], gpus: Gpus) -> str:
    """Why this build cannot run on these GPUs, if that shows in the build itself."""
    wanted, other = ("rocm", "cuda") if gpus.vendor == "amd" else ("cuda", "rocm")
    if wanted not in facts:
        return ""
    if not facts[wanted]:
        return "is built for another vendor's GPUs" if facts[other] else "is a CPU-only build"
    built, architectures = version(facts["cuda"]), facts.get("architectures")
    if not (gpus.cuda and built):
        return ""
    too_new = f"is built for CUDA {dotted(built)}, but the driver supports only {dotted(gpus.cuda)}"
    # From CUDA 11, machine code runs on any driver of its major version. PTX does not.
    if built > gpus.cuda and (built[0] > gpus.cuda[0] or built[0] < 11):
        return too_new
    for capability in gpus.capabilities:
        code = code_for(capability, architectures) if architectures else "sm"
        if not code or capability < OLDEST_GPU.get(built[0], ()):
            held = " ".join(architectures or [f"CUDA {built[0]}"])
            return f"has no code for compute capability {dotted(capability)}: it is built for {held}"
        if code == "compute" and built > gpus.cuda:
            return f"{too_new}, and so cannot compile its PTX"
    return ""


def check_framework(server: Server, framework: Framework, gpus: Gpus, outcome: Outcome) -> Check:
    name, facts = framework.title.lower(), outcome.facts
    if facts.get("absent"):
        return Check(name, SKIP, f"{framework.title} is not installed")
    title = f"{framework.title} {facts.get('version', '')}".strip()
    build = f"CUDA {facts['cuda']}" if facts.get("cuda") else "ROCm" if facts.get("rocm") else "CPU-only"
    reinstall = install(framework, gpus, server.python, facts.get("conda", ""))
    trouble, working = outcome.trouble(server.timeout), facts.get("working", 0)
    if not gpus.total:
        if trouble:  # some GPU builds raise without a GPU, but none should crash or hang
            return Check(
                name, WARN if "error" in facts else FAIL, f"{title} {trouble}", remedy_for(outcome) or reinstall
            )
        message = f"{title} ({build} build) {'computes on the CPU' if working else 'loads'}; there is no GPU to try"
        return Check(name, SKIP, message, f"For a GPU: {reinstall}" if build == "CPU-only" else "")
    if trouble or not working:
        if misfit := _misfit(facts, gpus):
            upgrade = operator("upgrade the driver, or change the build yourself. ") if "driver" in misfit else ""
            return Check(name, FAIL, f"{title} {misfit}", upgrade + reinstall)
        for variable in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
            if name == "jax" and server.environ.get(variable) == "cpu":
                return Check(name, FAIL, f"{variable}=cpu keeps {title} off the GPU", user(f"run: unset {variable}"))
        said = f": {outcome.last_words}" if outcome.last_words else ""
        trouble = trouble or f"({build} build) finds no GPU, though the driver does{said}"
        return Check(name, FAIL, f"{title} {trouble}", remedy_for(outcome) or reinstall)
    message = f"{title} computes on {counted(working, 'GPU')}"
    if working < gpus.total:
        return Check(name, WARN, f"{message} of {gpus.total}", reinstall)
    if any(code_for(each, facts.get("architectures", ())) == "compute" for each in gpus.capabilities):
        return Check(name, WARN, f"{message}, but must compile its PTX first, which can take minutes", reinstall)
    if gpus.cuda and version(facts.get("cuda")) > gpus.cuda:
        message += f"; {build} is newer than the driver's {dotted(gpus.cuda)}, so run-time compilation may fail"
    return Check(name, PASS, message)
