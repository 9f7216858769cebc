"""Look up instance types. Each cloud's table is loaded when it is first needed."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import Protocol, cast

from gpu_profiles.hardware.instance import Instance

PROVIDERS = ("aws", "gcp", "azure")


class Cloud(Protocol):
    def find(self, name: str) -> Instance | None: ...
    def instances(self) -> Iterable[Instance]: ...


def _clouds(provider: str | None) -> Iterable[Cloud]:
    if provider is not None and provider not in PROVIDERS:
        raise ValueError(f"no catalog for provider {provider!r}; choose from {', '.join(PROVIDERS)}")
    for name in [provider] if provider else PROVIDERS:
        yield cast(Cloud, import_module(f"gpu_profiles.hardware.{name}"))


@lru_cache(maxsize=1024)
def find_instance(name: str, provider: str | None = None) -> Instance | None:
    """The instance type of that name, in one cloud or in any; None if the catalog lacks it."""
    return next(filter(None, (cloud.find(name) for cloud in _clouds(provider))), None)


def list_instances(
    provider: str | None = None,
    *,
    model: str | None = None,
    count: float | None = None,
    min_accelerator_memory_gb: float | None = None,
) -> list[Instance]:
    """The predefined instance types, or those whose accelerators match every filter given."""

    def wanted(instance: Instance) -> bool:
        found = instance.accelerator
        if found is None:
            return model is None and not count and min_accelerator_memory_gb is None
        name = (found.model or "").lower()
        return (
            (model is None or model.lower() == name or model.lower() in name.split())
            and (count is None or abs(found.count - count) < 0.01)
            and (found.memory_gb or 0) >= (min_accelerator_memory_gb or 0)
        )

    return [instance for cloud in _clouds(provider) for instance in cloud.instances() if wanted(instance)]


@lru_cache(maxsize=64)
def nearest_names(name: str, provider: str | None = None) -> tuple[str, ...]:
    """Up to three known names that look like a misspelt one, the likeliest first."""
    from difflib import get_close_matches

    names = {instance.name.lower(): instance.name for instance in list_instances(provider)}
    return tuple(names[match] for match in get_close_matches(name.lower()[:64], names, n=3, cutoff=0.75))
