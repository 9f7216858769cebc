"""Runs in a child process: one rank, training a small BERT-style encoder to fill in masked tokens."""

from __future__ import annotations

import os
import socket
import sys
import time
from datetime import timedelta
from typing import Any
from zlib import crc32

import torch
from torch import distributed, nn

from gpu_profiles.doctor.checks import user
from gpu_profiles.doctor.child import report

_WORDS, _LENGTH, _WIDTH, _BATCH = 64, 32, 64, 32
_MASK = _WORDS


def _encoder() -> Any:
    def add_positions(module: Any, _tokens: Any, embedded: Any) -> Any:
        return embedded + module.positions

    embedding = nn.Embedding(_WORDS + 1, _WIDTH)
    embedding.positions = nn.Parameter(torch.randn(_LENGTH, _WIDTH) * 0.1)
    embedding.register_forward_hook(add_positions)
    layers = [nn.TransformerEncoderLayer(_WIDTH, 4, 4 * _WIDTH, 0.0, "gelu", batch_first=True) for _ in range(2)]
    return nn.Sequential(embedding, nn.LayerNorm(_WIDTH), *layers, nn.Linear(_WIDTH, _WORDS))


def _batch(device: str) -> tuple[Any, Any]:
    # A sentence draws on the four words of one topic, so its other words give away a masked one.
    tokens = torch.randint(_WORDS // 4, (_BATCH, 1)) * 4 + torch.randint(4, (_BATCH, _LENGTH))
    masked = torch.rand(tokens.shape) < 0.15
    return tokens.masked_fill(masked, _MASK).to(device), tokens.masked_fill(~masked, -100).to(device)


def _join(backend: str, file: str, rank: int, world_size: int, timeout: timedelta) -> None:
    environ = os.environ
    loopback = environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost")
    if file or loopback or environ.get("LOCAL_WORLD_SIZE") == str(world_size):
        environ["GLOO_SOCKET_IFNAME"] = environ["NCCL_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    store = None
    if file:
        store = distributed.FileStore(file, world_size)
    elif loopback and environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        # Whatever its address, a store listens on every interface unless it is handed a socket.
        address = ("127.0.0.1", int(environ["MASTER_PORT"]))
        listener = {} if rank else {"master_listen_fd": socket.create_server(address).detach()}
        store = distributed.TCPStore(*address, world_size, rank == 0, timeout, **listener)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size, timeout=timeout)


def work(cpu: bool, steps: int, file: str, timeout: float, rank: int, local_rank: int, world_size: int) -> None:
    device = "cpu"
    if not cpu:
        report(stage="choosing its GPU")
        if local_rank >= torch.cuda.device_count():
            report(remedy=user("start at most $GPUS_PER_NODE ranks on a node, or add --cpu to train on CPUs."))
            raise LookupError(f"local rank {local_rank} has no GPU; PyTorch finds {torch.cuda.device_count()} here")
        device = f"cuda:{local_rank}"
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    report(stage="joining the other ranks")
    # Longer than the doctor's own limit, whose message is clearer.
    _join("gloo" if cpu else "nccl", file, rank, world_size, timedelta(seconds=2 * timeout + 30))

    report(stage="sharing the first weights")
    torch.manual_seed(rank)  # ranks differ in first weights and in data, so only communication makes them agree
    model = nn.parallel.DistributedDataParallel(_encoder().to(device), None if cpu else [local_rank])
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    losses, started = [], 0.0
    for step in range(1, steps + 1):
        report(stage=f"computing step {step}")
        tokens, answers = _batch(device)
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), answers.flatten())
        losses.append(loss.item())
        report(stage=f"exchanging the gradients of step {step}")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if not cpu:
            torch.cuda.synchronize()
        started = started or time.perf_counter()  # the first step loads kernels, and is not timed
    seconds = time.perf_counter() - started

    report(stage="comparing the weights")
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    checksum = crc32(bytes(weights.view(torch.uint8).tolist()))
    row = [local_rank, seconds, (steps - 1) * _BATCH, losses[0], sum(losses[-5:]) / 5, checksum]
    own = torch.tensor(row, dtype=torch.float64, device=device)
    rows = [torch.empty_like(own) for _ in range(world_size)]
    distributed.all_gather(rows, own)
    report(results=[each.tolist() for each in rows])
    distributed.barrier()
    distributed.destroy_process_group()
