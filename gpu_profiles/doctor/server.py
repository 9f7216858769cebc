"""The server under examination, and what the spawner promised it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple


class Server(NamedTuple):
    environ: Mapping[str, str]
    python: str
    timeout: float
    root: str = ""

    def exists(self, path: str) -> bool:
        return os.path.exists(self.root + path)

    def read(self, path: str) -> str:
        try:
            with open(self.root + path, errors="replace") as file:
                return file.read().strip()
        except OSError:
            return ""

    def files(self, folder: str, pattern: str) -> list[str]:
        try:
            names = os.listdir(self.root + folder)
        except OSError:
            return []
        return [f"{folder}/{name}" for name in sorted(names) if re.fullmatch(pattern, name)]

    def promised(self, name: str) -> str:
        return self.environ.get(f"GPU_PROFILES_{name}", "")


def number(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,20}", text) else None
