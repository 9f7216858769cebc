"""Look up instance types, by name or by their accelerators. Exit status 1 if a name is not known.

Examples:
  gpu-profiles instances g5.12xlarge n1-standard-8
  gpu-profiles instances --provider aws --model T4
  gpu-profiles instances --count 8 --min-accelerator-memory 80 --format json
"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from gpu_profiles.cli import CLEAN, FOUND_ERRORS, CannotRun, add_format_argument, complain
from gpu_profiles.cluster.quantities import MIB, size_text
from gpu_profiles.hardware import allocatable
from gpu_profiles.hardware.catalog import PROVIDERS, find_instance, list_instances, nearest_names
from gpu_profiles.hardware.instance import Instance
from gpu_profiles.hardware.vendors import VENDORS
from gpu_profiles.phrases import listed
from gpu_profiles.terminal import table

_MOST_SUGGESTIONS = 10  # each searches the whole catalog
_HEADINGS = ("NAME", "PROVIDER", "ARCH", "VCPUS", "MEMORY", "FOR PODS", "ACCELERATOR", "MEMORY EACH")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="an instance type")
    parser.add_argument("--provider", choices=PROVIDERS, help="the cloud (default: all)")
    parser.add_argument("--model", help="accelerator model, such as T4 or H100")
    parser.add_argument("--count", type=float, metavar="N", help="accelerators on one machine")
    parser.add_argument("--min-accelerator-memory", type=float, metavar="GB", help="on each accelerator")
    add_format_argument(parser, "text", "json")


def _record(instance: Instance) -> dict[str, Any]:
    return {
        **instance._asdict(),
        "accelerator": instance.accelerator and instance.accelerator._asdict(),
        "allocatable": {
            "cpu": allocatable.millicores(instance).estimate / 1000,
            "memory_mib": allocatable.memory_mib(instance)._asdict(),
        },
    }


def _row(instance: Instance) -> tuple[object, ...]:
    devices, memory = instance.other_device or "-", "-"
    if found := instance.accelerator:
        devices = f"{found.count_text} × {VENDORS[found.vendor].title} {found.model}"
        memory = f"{found.memory_gb or '?'} GB"
    offered = (
        f"{allocatable.millicores(instance).estimate / 1000:g} CPUs, "
        f"{size_text(allocatable.memory_mib(instance).estimate * MIB)}"
    )
    return (
        instance.name,
        instance.provider,
        instance.arch,
        instance.vcpus,
        size_text(instance.memory_mib * MIB),
        offered,
        devices,
        memory,
    )


def main(options: Namespace) -> int:
    filters = {
        "model": options.model,
        "count": options.count,
        "min_accelerator_memory_gb": options.min_accelerator_memory,
    }
    if options.names and any(value is not None for value in filters.values()):
        raise CannotRun("give names or filters, not both")
    named = {name: find_instance(name, options.provider) for name in options.names}
    unknown = [name for name, instance in named.items() if instance is None]
    for index, name in enumerate(unknown):
        guesses = nearest_names(name, options.provider) if index < _MOST_SUGGESTIONS else ()
        complain(f"unknown instance type {name}" + (f"; did you mean {listed(guesses, 'or')}?" if guesses else ""))
    found = list(filter(None, named.values())) if named else list_instances(options.provider, **filters)
    if options.format == "json":
        print(json.dumps(list(map(_record, found)), indent=2))
    elif found:
        print(table([_HEADINGS, *map(_row, found)]), end="")
    elif not named:
        models = sorted({str(each.accelerator.model) for each in list_instances(options.provider) if each.accelerator})
        is_known = not options.model or list_instances(options.provider, model=options.model)
        complain("no instance type matches" + ("" if is_known else f"; the models are {listed(models, most=99)}"))
    return FOUND_ERRORS if unknown else CLEAN
