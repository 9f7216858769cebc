"""/dev/shm and the memory limit."""

from __future__ import annotations

import os
import re
from shutil import disk_usage

from gpu_profiles.doctor.checks import FAIL, PASS, SKIP, WARN, Check, operator, size_text, user
from gpu_profiles.doctor.server import Server, number
from gpu_profiles.phrases import counted

_DEFAULT_SHM, _GIB = 64 * 2**20, 2**30
# For cgroup v2 and v1: its line in /proc/self/cgroup, its mount, and the files with the limit and the kills.
_CGROUPS = (
    ("0::", "/sys/fs/cgroup", "memory.max", "memory.events"),
    (":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.oom_control"),
)


def check_shared_memory(server: Server, gpus: int) -> Check:
    name, path = "shared-memory", server.root + "/dev/shm"
    enlarge = operator("mount an emptyDir with medium: Memory there, as GPUSpawner's shared_memory does.")
    if not os.access(path, os.W_OK):
        return Check(name, FAIL if gpus else WARN, "/dev/shm is missing or read-only", enlarge)
    total, _, free = disk_usage(path)
    if not total:
        return Check(name, PASS, "/dev/shm has no size limit")
    message = f"/dev/shm has {size_text(total)}"
    if gpus > 1 and total <= _GIB:
        message += f"; on {gpus} GPUs, NCCL and data loaders need more than 1 GiB"
        return Check(name, FAIL if total <= _DEFAULT_SHM else WARN, message, enlarge)
    if total <= _DEFAULT_SHM:
        remedy = user("set num_workers=0 for now. ") + enlarge
        return Check(name, WARN, f"{message}; data loader workers will die with a bus error", remedy)
    if free < total / 10:
        remedy = user("shut down old kernels, and delete the files that they left there.")
        return Check(name, WARN, f"{message}, but only {size_text(free)} is free", remedy)
    return Check(name, PASS, message)


def check_memory_limit(server: Server, gpus: int) -> Check:
    name, limits = "memory-limit", []
    for marker, mount, limit_file, kills_file in _CGROUPS:
        own = re.search(f"{marker}(/.*)", server.read("/proc/self/cgroup"))
        parts = own[1].split("/") if own else [""]
        for depth in range(len(parts)):  # a limit on any ancestor binds too
            folder = mount + "/".join(parts[: depth + 1])
            if text := server.read(f"{folder}/{limit_file}"):
                limits.append((number(text) or 2**63, -depth, folder, kills_file))
    if not limits:
        return Check(name, SKIP, "no memory cgroup can be read")
    limit, _, folder, kills_file = min(limits)
    if limit >= 2**62:
        return Check(name, PASS, "the server has no memory limit")
    lines = server.read(f"{folder}/memory.stat") + "\n" + server.read(f"{folder}/{kills_file}")
    counters = {key: int(value) for key, value in re.findall(r"^(?:total_)?(\w+) (\d+)$", lines, re.MULTILINE)}
    used = sum(counters.get(key, 0) for key in ("anon", "rss", "shmem"))  # file cache gives way when needed
    message = f"{size_text(used)} of {size_text(limit)} is in use, /dev/shm included"
    if kills := counters.get("oom_kill"):
        message += f"; the limit has caused {counted(kills, 'out-of-memory kill')}"
    elif limit < 2 * _GIB * gpus:
        message += "; a framework needs about 2 GiB for each GPU"
    elif used < limit * 0.9:
        return Check(name, PASS, message)
    return Check(name, WARN, message, user("shut down other kernels, or choose a profile with more memory."))
