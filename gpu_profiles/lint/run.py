"""Lint a set of files."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from gpu_profiles.lint.findings import Finding, Report, check
from gpu_profiles.lint.rules import RULES
from gpu_profiles.readers.hub import Hub
from gpu_profiles.readers.recognise import read_hubs, read_layered, read_nodes
from gpu_profiles.readers.source import Source, Unreadable
from gpu_profiles.readers.survey import Outcome

DEFAULT_RULES = frozenset(name for name, rule in RULES.items() if not rule.optional)


class Inputs(NamedTuple):
    files: Sequence[Source] = ()  # each on its own
    layers: Sequence[Source] = ()  # Helm values, together
    nodes: Sequence[Source] = ()
    complete: bool = True

    def hubs(self) -> Iterator[tuple[Hub | Unreadable, Sequence[Source]]]:
        """Each hub with the files that it came from, or why a file has none."""
        nodes = read_nodes(self.nodes)
        for sources in [*([each] for each in self.files), *([self.layers] if self.layers else [])]:
            try:
                layered = sources is self.layers
                hubs = (
                    [read_layered(sources, nodes, self.complete)]
                    if layered
                    else read_hubs(sources[0], nodes, self.complete)
                )
            except Unreadable as error:
                yield error, sources
            else:
                yield from ((hub, sources) for hub in hubs)


class Result(NamedTuple):
    reports: Sequence[Report]
    findings: Sequence[Finding]  # a node file that serves several hubs has each of its findings once
    failures: Sequence[Unreadable]

    @property
    def outcomes(self) -> list[tuple[str, Outcome]]:
        return [(report.file, outcome) for report in self.reports for outcome in report.outcomes]


def _result(reports: Sequence[Report], failures: Sequence[Unreadable]) -> Result:
    distinct = {
        (each.rule, each.message, each.mark.source.name, each.mark.start): each
        for report in reports
        for each in report.findings
    }
    return Result(reports, list(distinct.values()), failures)


def lint(inputs: Inputs, enabled: Collection[str] = DEFAULT_RULES) -> Result:
    """Raises Unreadable only for a node file; any other file's failure is in the result."""
    reports, failures = [], []
    for hub, sources in inputs.hubs():
        if isinstance(hub, Unreadable):
            failures.append(hub)
        else:
            reports.append(check(hub, enabled, sources, inputs.nodes))
    return _result(reports, failures)


def together(results: Sequence[Result]) -> Result:
    reports = [report for result in results for report in result.reports]
    return _result(reports, [failure for result in results for failure in result.failures])
