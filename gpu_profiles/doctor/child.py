"""The start and end of a child process. It reports each fact at once, in case it never gets further."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import suppress
from importlib import import_module


def report(**facts: object) -> None:
    os.write(int(os.environ["GPU_PROFILES_REPORT_FD"]), f"{json.dumps(facts, default=str)}\n".encode())


def main(parent: str, module: str, arguments: str) -> None:
    report(stage="starting")
    with suppress(ImportError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL: end with the doctor, however it ends
    if os.getppid() != int(parent):
        with suppress(PermissionError):
            os.kill(int(parent), 0)  # raises if it has ended already
    status = 0
    try:
        import_module(f"gpu_profiles.doctor.{module}").work(**json.loads(arguments))
        report(done=True)
    except Exception as error:
        report(error=f"{type(error).__name__}: {error}", failed_at=time.monotonic())
        status = 1
    sys.stderr.flush()
    os._exit(status)  # frameworks are slow to shut down, and after an error may never do so
