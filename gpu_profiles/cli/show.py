"""List each profile: what it asks for, where it lands, and how many fit on a node.

For node groups alone, these are the profiles that GPUSpawner would make of them.
With --profile, also say why each other group refuses it, and print its pod.

Examples:
  gpu-profiles show nebari-config.yaml
  gpu-profiles show values.yaml --nodes nodes.yaml --profile Training --choice size=large
"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from gpu_profiles.cli import CLEAN, CannotRun, add_format_argument, complain
from gpu_profiles.cli.inputs import NO_GROUPS, add_input_arguments, add_partial_argument, mention_left_out, one_hub
from gpu_profiles.cluster.placement import fit, servers_per_node
from gpu_profiles.cluster.quantities import cpus, describe, size_text
from gpu_profiles.editing.yaml_text import dump
from gpu_profiles.lint.reporters.json import outcome_record
from gpu_profiles.located import plain
from gpu_profiles.phrases import listed
from gpu_profiles.profiles.generate import slug_of
from gpu_profiles.readers.hub import NODES
from gpu_profiles.readers.survey import Outcome, Server, Survey
from gpu_profiles.readers.z2jh import with_plain_hub
from gpu_profiles.terminal import printable, table

_SHOWN_VARIABLES = ("NVIDIA_", "CUDA_", "GPU", "NCCL_", "FI_")  # any other may be a secret


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    add_partial_argument(parser)
    parser.add_argument("--profile", metavar="NAME", help="one profile in detail, by name or slug")
    parser.add_argument(
        "--choice",
        action="append",
        default=[],
        metavar="OPTION=CHOICE",
        help="instead of that option's default; repeatable",
    )
    add_format_argument(parser, "text", "json")


def _per_node(outcome: Outcome) -> dict[str, int | None]:
    actual = outcome.server.actual
    return {
        each.group.name: min(filter(None, (servers_per_node(actual.demand, node) for node in each.nodes)), default=None)
        for each in actual.placement.landings
        if each.group.name in outcome.group_names
    }


def _record(survey: Survey, outcome: Outcome) -> dict[str, Any]:
    requests = {
        name: cpus(number) if name == "cpu" else number
        for name, number in outcome.server.actual.demand.requests.items()
    }
    return {
        **outcome_record(survey.hub.place.source.name, outcome),
        "requests": requests,
        "servers_per_node": _per_node(outcome),
    }


def _table(outcomes: Sequence[Outcome]) -> str:
    rows: list[Sequence[object]] = [
        ("PROFILE", "CHOICES", "CPU", "MEMORY", "DEVICES", "VERDICT", "LANDS ON (SERVERS PER NODE)")
    ]
    for outcome in outcomes:
        demand = outcome.server.actual.demand
        rows.append(
            (
                outcome.profile.name + (" (Dask)" if outcome.profile.is_dask else ""),
                ", ".join(f"{choice.option}={choice.key}" for choice in outcome.choices) or "-",
                cpus(demand.requests["cpu"]) if "cpu" in demand.requests else "-",
                size_text(demand.requests["memory"]) if "memory" in demand.requests else "-",
                ", ".join(describe(*each) for each in demand.devices.items()) or "-",
                outcome.verdict,
                ", ".join(f"{name} ({count or '?'})" for name, count in _per_node(outcome).items()) or "-",
            )
        )
    return table(rows)


def _chosen(survey: Survey, name: str, picks: Sequence[str]) -> Outcome:
    profiles = survey.hub.profiles
    profile = next((each for each in profiles if each.name == name), None)
    profile = profile or next(
        (each for each in profiles if name.lower() in (each.name.lower(), slug_of(each.data))), None
    )
    if profile is None:
        raise CannotRun(
            f"there is no profile {name!r}; "
            f"there are {listed((repr(each.name) for each in profiles), most=20) or 'none'}"
        )
    choices = {option.key: option.default for option in profile.options}
    offered = {f"{option.key}={choice.key}": choice for option in profile.options for choice in option.choices}
    for pick in picks:
        if pick not in offered:
            raise CannotRun(f"{profile} has no choice {pick!r}; it has {listed(offered, most=20) or 'none'}")
        choices[offered[pick].option] = offered[pick]
    return Outcome(profile, list(choices.values()), Server(survey, profile, list(choices.values())))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "value" in value and "name" in value and not str(value["name"]).startswith(_SHOWN_VARIABLES):
        value = {**value, "value": "(not shown)"}
    cleaned = {key: _without_secrets(item) for key, item in value.items()}
    return {key: item for key, item in cleaned.items() if item not in (None, [], {}) or key == "emptyDir"}


def _details(survey: Survey, outcome: Outcome) -> dict[str, Any]:
    server = outcome.server
    fits = [fit(server.actual.demand, group) for group in survey.hub.cluster.groups]
    return {
        "problems": [
            *(slip.message for layer in server.layers for slip in layer.slips),
            *(f"it {each.reason}" for each in server.rejections),
        ],
        "obstacles": {
            each.group.name: [obstacle.reason for obstacle in each.obstacles] for each in fits if each.obstacles
        },
        "pod": {"spec": _without_secrets(plain(server.actual.spec))},
    }


def main(options: Namespace) -> int:
    if options.choice and not options.profile:
        raise CannotRun("--choice goes with --profile")
    hub = one_hub(options)
    survey = Survey(with_plain_hub(hub) if hub.platform == NODES else hub)
    outcomes = [_chosen(survey, options.profile, options.choice)] if options.profile else survey.outcomes
    details = _details(survey, outcomes[0]) if options.profile else {}
    mention_left_out(hub)
    if not hub.cluster.groups:
        complain(NO_GROUPS)
    if options.format == "json":
        print(json.dumps({"profiles": [{**_record(survey, each), **details} for each in outcomes]}, indent=2))
        return CLEAN
    print(_table(outcomes), end="")
    if details:
        refusals = [f"{name}: it {listed(reasons)}" for name, reasons in details["obstacles"].items()]
        for title, lines in (("Problems", details["problems"]), ("Obstacles on each node group", refusals)):
            if lines:
                print(f"\n{title}:", *(f"  - {printable(line)}" for line in lines), sep="\n")
        print("\nThe parts of its pod that bear on placement, devices and volumes:\n")
        print(*map(printable, dump(details["pod"]).splitlines()), sep="\n")
    return CLEAN
