"""Amounts of resources. CPU is counted in millicores, memory in bytes, and devices in ones."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import Any

from gpu_profiles.hardware.vendors import noun_for
from gpu_profiles.phrases import counted

MIB = 2**20
GIB = 2**30

_QUANTITY = re.compile(r"([+-]?)(\d{0,30})(?:\.(\d{0,30}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,2}))?", re.A)
_POWER_OF_TEN = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


@lru_cache(maxsize=1024)
def _thousandths(text: str) -> int:
    parts = _QUANTITY.fullmatch(text.strip())
    if not parts or not (parts[2] or parts[3]):
        raise ValueError(f"{text!r} is not a Kubernetes quantity, such as 2, 500m or 16Gi")
    sign, whole, fraction, binary, decimal, exponent = parts.groups("")
    digits: int = int(sign + whole + fraction) * (1024 ** ("KMGTPE".index(binary) + 1) if binary else 1)
    power = 3 - len(fraction) + _POWER_OF_TEN.get(decimal, 0) + int(exponent or 0)
    scale: int = 10 ** abs(power)
    return digits * scale if power >= 0 else -(-digits // scale)


def thousandths(quantity: Any) -> int:
    """A Kubernetes quantity in thousandths, rounded up as the API server does. Raises ValueError."""
    if isinstance(quantity, bool) or not isinstance(quantity, (str, int, float)):
        raise ValueError("a quantity is a number or text, such as 2, 500m or 16Gi")
    return _thousandths(str(quantity))


def amount(resource: str, quantity: Any) -> int:
    return thousandths(quantity) if resource == "cpu" else -(-thousandths(quantity) // 1000)


def hub_bytes(value: Any) -> int:
    """Memory as JupyterHub reads it: bytes, or K, M, G or T as powers of 1024. Raises ValueError."""
    if isinstance(value, (int, float)):
        number = value
    elif isinstance(value, str) and value[-1:] in tuple("KMGT"):
        number = float(value[:-1]) * 1024 ** ("KMGT".index(value[-1]) + 1)
    else:
        raise ValueError(f"{value!r} is not a JupyterHub memory size")
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is not finite")
    return int(number)


def hub_memory(size: int) -> str:
    """Bytes in JupyterHub's notation, rounded down to a MiB."""
    return f"{size / GIB:g}G" if size % (GIB // 2) == 0 and size < 2**46 else f"{size // MIB}M"


def kubernetes_memory(size: int) -> str:
    return f"{size // GIB}Gi" if size % GIB == 0 else f"{size // MIB}Mi"


def cpus(millicores: int) -> float:
    return millicores // 1000 if millicores % 1000 == 0 else millicores / 1000


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def size_text(size: int) -> str:
    """`14.7 GiB`, `512 MiB`."""
    unit, name = (GIB, "GiB") if size >= GIB else (MIB, "MiB") if size >= MIB else (1, "bytes")
    return f"{size / unit:.{1 if size >= 20 * unit else 2}f}".rstrip("0").rstrip(".") + f" {name}"


def describe(resource: str, number: int) -> str:
    """`3.92 CPUs`, `14.7 GiB of memory`, `4 GPUs`."""
    if resource == "cpu":
        return counted(cpus(number), "CPU")
    if is_bytes(resource):
        return f"{size_text(number)} of {resource}"
    return counted(number, noun_for(resource))


def figure(resource: str, number: int) -> str:
    """The bare figure, for when the resource has just been named."""
    return size_text(number) if is_bytes(resource) else f"{cpus(number) if resource == 'cpu' else number:g}"


def rounded_down(resource: str, number: int) -> int:
    """A tidy amount of CPU or memory that is no larger, and at most a few percent smaller."""
    steps = (1000, 500, 100, 50, 10, 1) if resource == "cpu" else (GIB, GIB // 2, 128 * MIB, 32 * MIB, MIB)
    step = next((step for step in steps if number >= 20 * step), steps[-1])
    return max(0, number - number % step)
