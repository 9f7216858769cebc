"""`--train`: starts the ranks of a short training run, and judges what they report."""

from __future__ import annotations

from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gpu_profiles.doctor.checks import FAIL, PASS, SKIP, BadInput, Check, operator, user
from gpu_profiles.doctor.frameworks import PYTORCH, Gpus, install, remedy_for
from gpu_profiles.doctor.processes import Outcome, task, watch
from gpu_profiles.doctor.server import Server, number
from gpu_profiles.phrases import counted

_DEBUG = user("run it again with NCCL_P2P_DISABLE=1. ") + operator("check the links between the GPUs if that cures it.")


class Plan(NamedTuple):
    cpu: bool
    processes: int | None
    steps: int


class Place(NamedTuple):
    rank: int
    local_rank: int
    world_size: int


class Result(NamedTuple):
    local_rank: float
    seconds: float
    samples: float
    first_loss: float
    last_loss: float
    checksum: float  # of the weights


def launched_place(server: Server) -> Place | None:
    """This process's place in a run that torchrun started."""
    if "LOCAL_RANK" not in server.environ:
        return None
    values = []
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_PORT"):
        if (value := number(server.environ.get(name, ""))) is None:
            raise BadInput(f"LOCAL_RANK is set, as under torchrun, but {name} is not a whole number")
        values.append(value)
    if values[0] >= values[2] or not server.environ.get("MASTER_ADDR"):
        raise BadInput("under torchrun, RANK must be below WORLD_SIZE and MASTER_ADDR must be set")
    return Place(*values[:3])


def judge(results: Sequence[Result], cpu: bool) -> list[Check]:
    checks = []
    for rank, result in enumerate(results):
        device = "the CPU" if cpu else f"GPU {result.local_rank:g}"
        message = (
            f"local rank {result.local_rank:g} on {device}: {result.seconds:.2f} s, "
            f"{result.samples / result.seconds:.0f} samples/s, loss {result.first_loss:.2f} to {result.last_loss:.2f}"
        )
        if result.last_loss < result.first_loss * 0.9:  # more than noise; false for NaN
            checks.append(Check(f"rank-{rank}", PASS, message))
        else:
            remedy = operator("check the node's hardware, if a fresh install of PyTorch does the same.")
            checks.append(Check(f"rank-{rank}", FAIL, f"{message}; it should fall by a tenth", remedy))
    if odd := [str(rank) for rank, result in enumerate(results) if result.checksum != results[0].checksum]:
        return [*checks, Check("weights", FAIL, f"the weights of rank {', '.join(odd)} differ from rank 0's", _DEBUG)]
    if len(results) == 1:
        return [*checks, Check("weights", SKIP, "there is only one rank")]
    return [*checks, Check("weights", PASS, f"all {len(results)} ranks ended with equal weights")]


def _failure(server: Server, outcomes: dict[int, Outcome], gpus: Gpus, general: str) -> Check | None:
    troubled = {rank: outcome for rank, outcome in outcomes.items() if outcome.trouble(server.timeout)}
    if not troubled:
        return None
    # When a rank dies, its peers fail too. The cause is the one that went without a word, or else the first.
    ended = [(each.facts.get("failed_at", 0), rank) for rank, each in troubled.items() if each.status is not None]
    if not ended:
        message = "; ".join(f"rank {rank} {outcome.trouble(server.timeout)}" for rank, outcome in troubled.items())
        return Check("training", FAIL, message, user("try a longer --timeout. ") + general)
    rank = min(ended)[1]
    outcome = troubled[rank]
    if "No module named 'torch'" in outcome.last_words:
        return Check("training", FAIL, "--train needs PyTorch", install(PYTORCH, gpus, server.python))
    if "/dev/shm" in outcome.last_words or outcome.status == -7:  # SIGBUS
        general = operator("enlarge /dev/shm.")
    remedy = outcome.facts.get("remedy") or remedy_for(outcome) or general
    return Check("training", FAIL, f"rank {rank} {outcome.trouble(server.timeout)}", remedy)


def train(server: Server, plan: Plan, gpus: Gpus) -> list[Check]:
    launched = launched_place(server)
    count = plan.processes or (2 if plan.cpu else gpus.total)
    if not (launched or plan.cpu or 0 < count <= gpus.total):
        message = f"each rank needs a GPU of its own, and the server has {counted(gpus.total, 'GPU')}"
        fewer = f"give --processes {gpus.total}, or " if gpus.total else ""
        return [Check("training", FAIL, message, user(f"{fewer}add --cpu to train on CPUs."))]
    places = [launched] if launched else [Place(rank, rank, count) for rank in range(count)]
    with TemporaryDirectory() as folder:
        # Ranks that the doctor starts meet in a file, so no port is opened for that.
        settings = {"file": "" if launched else f"{folder}/store", "timeout": server.timeout}
        commands = [
            task(server.python, "rank", cpu=plan.cpu, steps=plan.steps, **settings, **place._asdict())
            for place in places
        ]
        outcomes = watch(commands, server.environ, server.timeout)
    general = user("check PyTorch by running the doctor without --train.") if plan.cpu else _DEBUG
    if launched:
        general = user("read the other ranks' output, and check that all nodes run and can reach MASTER_ADDR.")
    if failure := _failure(server, {place.rank: outcome for place, outcome in zip(places, outcomes)}, gpus, general):
        return [failure]
    results = [Result(*row) for row in outcomes[0].facts["results"]]
    message = f"{counted(len(results), 'rank')} trained for {plan.steps} steps over {'gloo' if plan.cpu else 'NCCL'}"
    return [Check("training", PASS, message), *judge(results, plan.cpu)]
