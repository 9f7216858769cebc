"""Child processes, watched so that a crash or a hang is a finding and nothing is left running."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import Any, NamedTuple

# A folder or a zip file. It is on the child's path for one import only, as it may hold another
# environment's packages. The working folder, where a `torch.py` may lie, is not on it at all.
_HOME = os.path.abspath(__file__ + "/../../..")
_START = (
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; import gpu_profiles; del sys.path[0]; "
    "from gpu_profiles.doctor.child import main; main(*sys.argv[2:])"
)
_CHATTER = re.compile(r"^(I\d{4} |.*: I tensorflow/|WARNING: All log messages|To enable the following).*\n?", re.M)


class Outcome(NamedTuple):
    facts: dict[str, Any]
    status: int | None = 0  # None if it had to be stopped
    output: str = ""

    @property
    def last_words(self) -> str:
        lines = _CHATTER.sub("", self.output).strip().split("\n")[-4:]  # a source location often follows the message
        telling = [line for line in lines if re.search("(?i)error|warning|fail|not ", line)]
        return str(self.facts.get("error") or (telling or lines)[-1])

    def trouble(self, timeout: float) -> str:
        """The end of a sentence about the process; empty if all went well."""
        stage = f" while {self.facts['stage']}" if "stage" in self.facts else ""
        if self.status is None:
            return f"hung for {timeout:g} s{stage}"
        if self.status < 0:
            name = next((each.name for each in signal.Signals if each == -self.status), f"signal {-self.status}")
            ending = f"was killed by {name}"
        elif "error" in self.facts:
            ending = "failed"
        elif self.status or ("stage" in self.facts and "done" not in self.facts):
            ending = f"exited with status {self.status}"
        else:
            return ""
        return ending + stage + (f": {self.last_words}" if self.last_words else "")


def task(python: str, module: str, **arguments: object) -> list[str]:
    """The command that calls `work` in one of the doctor's modules."""
    return [python, "-c", _START, _HOME, str(os.getpid()), module, json.dumps(arguments)]


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # stuck in a driver call, a process outlasts even SIGKILL
        process.wait(5)


def _text(descriptor: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


def _facts(lines: str) -> dict[str, Any]:
    # What follows the last newline was cut short.
    return {key: value for line in lines.split("\n")[:-1] for key, value in json.loads(line).items()}


def watch(commands: Sequence[Sequence[str]], environ: Mapping[str, str], timeout: float) -> list[Outcome]:
    """Run commands together until all end, one fails, or none reports a fact for `timeout` seconds."""
    with ExitStack() as stack:
        # Files, because a pipe fills up, and stays open for as long as any grandchild lives.
        facts, outputs = ([stack.enter_context(TemporaryFile()).fileno() for _ in commands] for _ in range(2))
        processes = []
        for command, report, output in zip(commands, facts, outputs):
            process = subprocess.Popen(
                command,
                env={**environ, "GPU_PROFILES_REPORT_FD": str(report)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[report],
                start_new_session=True,
            )
            stack.callback(_stop, process)
            processes.append(process)
        progress, deadline = -1, 0.0
        while True:
            statuses = [process.poll() for process in processes]
            reported = sum(os.fstat(report).st_size for report in facts)
            if reported > progress:
                progress, deadline = reported, time.monotonic() + timeout
            if any(statuses) or None not in statuses or time.monotonic() > deadline:
                return [
                    Outcome(_facts(_text(report)), status, _text(output))
                    for report, status, output in zip(facts, statuses, outputs)
                ]
            time.sleep(0.01)
