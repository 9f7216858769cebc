import pytest

from gpu_profiles.doctor import memory
from tests.doctor.helpers import OPERATOR, USER, expect

MIB, GIB = 2**20, 2**30
V2, V1 = "/sys/fs/cgroup", "/sys/fs/cgroup/memory"


@pytest.mark.parametrize(
    ("total", "free", "gpus", "expected"),
    [
        (64 * MIB, 64 * MIB, 1, ("warn", "64 MiB; data loader workers will die with a bus error", USER, OPERATOR)),
        (64 * MIB, 64 * MIB, 2, ("fail", "NCCL", OPERATOR, "medium: Memory")),
        (GIB, GIB, 2, ("warn", "more than 1 GiB")),
        (GIB, GIB, 1, ("pass", "has 1 GiB")),
        (2 * GIB, GIB, 8, ("pass", "has 2 GiB")),
        (8 * GIB, 100 * MIB, 1, ("warn", "only 100 MiB is free", USER)),
        (0, 0, 2, ("pass", "no size limit")),
    ],
)
def test_the_size_of_shared_memory(server, monkeypatch, total, free, gpus, expected):
    monkeypatch.setattr(memory, "disk_usage", lambda path: (total, total - free, free))
    expect(memory.check_shared_memory(server(["/dev/shm/file"]), gpus), *expected)


def test_no_shared_memory(server):
    expect(memory.check_shared_memory(server(), 1), "fail", "missing or read-only")


LIMITS = {
    "no cgroup": ({}, "skip", "no memory cgroup"),
    "no limit": ({f"{V2}/memory.max": "max\n"}, "pass", "no memory limit"),
    "no limit in v1": ({f"{V1}/memory.limit_in_bytes": "9223372036854771712"}, "pass", "no memory limit"),
    "full of cache": (
        {f"{V2}/memory.max": str(8 * GIB), f"{V2}/memory.stat": f"anon {GIB}\nfile {7 * GIB}\nshmem 0"},
        "pass",
        "1 GiB of 8 GiB",
    ),
    "nearly full": (
        {f"{V2}/memory.max": str(8 * GIB), f"{V2}/memory.stat": f"anon {4 * GIB}\nshmem {7 * GIB // 2}"},
        "warn",
        "7.5 GiB of 8 GiB",
    ),
    "kills": ({f"{V2}/memory.max": str(8 * GIB), f"{V2}/memory.events": "oom 5\noom_kill 2"}, "warn", "2 out-of-"),
    "kills in v1": (
        {
            f"{V1}/memory.limit_in_bytes": str(8 * GIB),
            f"{V1}/memory.stat": f"rss 1\ntotal_rss {GIB}",
            f"{V1}/memory.oom_control": "oom_kill_disable 0\noom_kill 1",
        },
        "warn",
        "1 GiB of 8 GiB is in use, /dev/shm included; the limit has caused 1 out-of-memory kill",
    ),
    "small, and on the pod": (
        {"/proc/self/cgroup": "0::/pod/notebook", f"{V2}/pod/memory.max": str(3 * GIB)}
        | {f"{V2}/pod/notebook/memory.max": "max"},
        "warn",
        "3 GiB is in use, /dev/shm included; a framework needs about 2 GiB for each GPU",
    ),
}


@pytest.mark.parametrize("case", LIMITS)
def test_the_memory_limit(server, case):
    files, *expected = LIMITS[case]
    expect(memory.check_memory_limit(server(files), 2), *expected)
