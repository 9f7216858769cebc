"""What a check finds, and who can act on it."""

from __future__ import annotations

from typing import NamedTuple

PASS, WARN, FAIL, SKIP = "pass", "warn", "fail", "skip"


class Check(NamedTuple):
    name: str
    status: str
    message: str
    help: str = ""


class BadInput(Exception):
    pass


def user(action: str) -> str:
    return f"You can {action}"


def operator(action: str) -> str:
    return f"Ask the hub's operator to {action}"


def size_text(size: int) -> str:
    return f"{round(size / 2**30, 1):g} GiB" if size >= 2**30 else f"{size >> 20} MiB"


RESTART = user("stop the server and start it again. ") + operator("check the node if that does not help.")
