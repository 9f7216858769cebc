"""Say what a rule means, with a wrong and a right example. Without a rule, list them all.

Examples:
  gpu-profiles explain gpu-count-exceeds-node
  gpu-profiles explain
"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from textwrap import fill, indent
from typing import Any

from gpu_profiles.cli import CLEAN, CannotRun, add_format_argument
from gpu_profiles.lint.config import no_such_rule
from gpu_profiles.lint.rule import EXAMPLE_NODES, Rule
from gpu_profiles.lint.rules import RULES
from gpu_profiles.terminal import table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rule", nargs="?", metavar="RULE", help="its name, as in a finding")
    add_format_argument(parser, "text", "json")


def traits_of(rule: Rule) -> str:
    return ", ".join(
        [rule.severity, *(["fixable"] if rule.fixable else []), *(["off unless enabled"] if rule.optional else [])]
    )


def _record(rule: Rule) -> dict[str, Any]:
    return {
        "rule": rule.name,
        "severity": rule.severity,
        "fixable": rule.fixable,
        "optional": rule.optional,
        "explanation": "\n\n".join(rule.paragraphs),
        "wrong": rule.example.version("wrong"),
        "right": rule.example.version("right"),
        "nodes": EXAMPLE_NODES if rule.example.with_nodes else None,
    }


def _text(rule: Rule) -> str:
    parts = [f"{rule.name} ({traits_of(rule)})", *(fill(paragraph, 88) for paragraph in rule.paragraphs)]
    examples = {f"{version.capitalize()}:": rule.example.version(version) for version in ("wrong", "right")}
    if rule.example.with_nodes:
        examples["Both with these node groups:"] = EXAMPLE_NODES
    return "\n\n".join([*parts, *(f"{title}\n\n{indent(text, '    ').rstrip()}" for title, text in examples.items())])


def main(options: Namespace) -> int:
    if options.rule and options.rule not in RULES:
        raise CannotRun(no_such_rule(options.rule))
    if options.format == "json":
        print(
            json.dumps(_record(RULES[options.rule]) if options.rule else list(map(_record, RULES.values())), indent=2)
        )
    elif options.rule:
        print(_text(RULES[options.rule]))
    else:
        print(table([(rule.name, rule.severity, rule.paragraphs[0]) for rule in RULES.values()]), end="")
    return CLEAN
