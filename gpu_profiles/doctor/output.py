"""Checks as text that is safe to show in a terminal and to paste into a support request."""

from __future__ import annotations

import re
from collections.abc import Mapping

from gpu_profiles.doctor.checks import Check
from gpu_profiles.terminal import printable

_HIDDEN = "[hidden]"
_SECRET_WORD = "token|secret|passw|passphrase|_pass|_pwd|key|credential|auth|cookie|signature"
_SECRET_SHAPES = re.compile(
    rf"(?<=://)[^/\s]+(?=@)|((?:{_SECRET_WORD}|sig)\w{{0,20}}=|bearer |authorization: \w+ )[^\s&]+"
    r"|\b(?:hf_|gh[pousr]_|sk-|AKIA|ASIA|eyJ)[\w.-]{16,}",
    re.IGNORECASE,
)
_HARMLESS = "VERSION|_DEVICES$|^GPU_PROFILES_|^CONDA_DEFAULT_ENV$|USER$"  # these turn up in messages and paths
_LONGEST = 700


def _secrets(environ: Mapping[str, str]) -> set[str]:
    found = set()
    for name, value in environ.items():
        # Under any name, a long mix of letters and digits may be a key.
        opaque = re.match(r"(?=.*\d)(?=.*[A-Za-z])[^/]\S{11}", value)
        if re.search(_SECRET_WORD, name, re.IGNORECASE) or (opaque and not re.search(_HARMLESS, name)):
            found |= {value, repr(value)[1:-1], *map(str.strip, value.splitlines())}
    return {secret for secret in found if len(secret) > 5}


def safe(text: str, environ: Mapping[str, str]) -> str:
    """One line, without secrets, terminal escapes or CI runners' commands."""
    for secret in sorted(_secrets(environ), key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    text = " ".join(_SECRET_SHAPES.sub(lambda match: (match[1] or "") + _HIDDEN, text).split())
    if len(text) > _LONGEST:
        text = f"{text[:_LONGEST]}..."
    return printable(text)


def cleaned(check: Check, environ: Mapping[str, str]) -> Check:
    return check._replace(message=safe(check.message, environ), help=safe(check.help, environ))


def as_text(check: Check) -> str:
    return f"{check.status}  {check.name:<16} {check.message}" + (f"\n{'':23}{check.help}" if check.help else "")
