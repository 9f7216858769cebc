"""Write HCL as `terraform fmt` lays it out, with other people's text kept as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Union


class Expression(str):
    """HCL of our own, written as it is. Any other string is quoted."""


Scalar = Union[str, int, bool]
Value = Union[Scalar, Sequence[Scalar], Mapping[str, Scalar]]


def quoted(text: str) -> str:
    def escaped(character: str) -> str:
        if character in '"\\':
            return f"\\{character}"
        if 0xD800 <= ord(character) <= 0xDFFF:
            return "\\ufffd"
        return character if " " <= character <= "~" else f"\\U{ord(character):08x}"

    return '"' + "".join(map(escaped, text)).replace("${", "$${").replace("%{", "%%{") + '"'


def _inline(value: Value) -> str:
    if isinstance(value, str):
        return value if isinstance(value, Expression) else quoted(value)
    if isinstance(value, int):
        return str(value).lower()
    return f"[{', '.join(map(_inline, value))}]"


def _aligned(pairs: Sequence[tuple[str, str]]) -> list[str]:
    width = max((len(name) for name, _ in pairs), default=0)
    return [f"{name:<{width}} = {text}" for name, text in pairs]


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]


def block(heading: str, attributes: Mapping[str, Value], *blocks: Sequence[str]) -> list[str]:
    """The lines of a block: its one-line attributes, its maps, and the blocks inside it."""
    maps = {name: value for name, value in attributes.items() if isinstance(value, Mapping)}
    parts: list[Sequence[str]] = [_aligned([(k, _inline(v)) for k, v in attributes.items() if k not in maps])]
    for name, entries in maps.items():
        lines = _aligned([(_inline(key), _inline(value)) for key, value in entries.items()])
        parts.append([f"{name} = {{", *_indented(lines), "}"] if lines else [])
    body = [line for part in (*parts, *blocks) if part for line in ("", *part)][1:]
    return [f"{heading} {{", *_indented(body), "}"]
