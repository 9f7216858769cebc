"""Text for a terminal: colour, tables, and other people's text made harmless."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TextIO

_CODES = {"bold": "1", "red": "1;31", "green": "1;32", "yellow": "1;33", "blue": "1;34", "cyan": "1;36"}


def printable(text: str) -> str:
    """Text on one line, with escapes and CI runners' commands disarmed."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
    # Runners take `##[` and `##vso[` for a command anywhere in a line.
    return text.replace("##[", "## [").replace("##vso[", "## vso[")


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(each) else 2 if east_asian_width(each) in "WF" else 1 for each in text)


class Palette:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    @classmethod
    def of(cls, stream: TextIO) -> Palette:
        if os.environ.get("NO_COLOR"):
            return cls(False)
        return cls(bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb"))

    def __call__(self, text: str, style: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.enabled else text


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells)]
    lines = ("  ".join(cell + " " * (size - width(cell)) for cell, size in zip(row, widths)).rstrip() for row in cells)
    return "".join(f"{line.replace('::', ': :', 1) if line.startswith('::') else line}\n" for line in lines)
