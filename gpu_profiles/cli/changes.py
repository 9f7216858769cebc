"""Show or save a changed file."""

from __future__ import annotations

import re
import sys
from difflib import unified_diff

from gpu_profiles.cli import CannotRun
from gpu_profiles.lint.fixes import write_atomically
from gpu_profiles.readers.source import STDIN, Source
from gpu_profiles.terminal import Palette, printable


def print_diff(before: Source, after: Source) -> None:
    paint = Palette.of(sys.stdout)
    lines = [re.findall(r"[^\n]*\n|[^\n]+", source.text) for source in (before, after)]
    # No context lines: they may hold passwords.
    for line in unified_diff(lines[0], lines[1], printable(before.name), printable(after.name), n=0):
        body = line.rstrip("\r\n")
        shown = "\t".join(map(printable, body.split("\t")))
        ending = line[len(body) :] or "\n\\ No newline at end of file\n"
        sys.stdout.write(paint(shown, {"+": "green", "-": "red"}.get(line[0], "cyan")) + ending)


def save(before: Source, after: Source) -> None:
    if before.name == STDIN:
        sys.stdout.buffer.write(after.encode())
    elif after.text != before.text:
        try:
            write_atomically(after)
        except OSError as error:
            raise CannotRun(f"{before.name}: cannot write: {(error.strerror or str(error)).lower()}") from None
