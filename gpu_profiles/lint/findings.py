"""Run the rules on a hub, and turn their remarks into findings: one for each cause."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from gpu_profiles.lint.ignores import Ignores
from gpu_profiles.lint.rules import RULES
from gpu_profiles.located import Place
from gpu_profiles.phrases import listed
from gpu_profiles.readers.hub import Hub, is_from_generate
from gpu_profiles.readers.remarks import ERROR, NOTE, WARNING, Edit, Remark
from gpu_profiles.readers.source import Source
from gpu_profiles.readers.survey import Outcome, Survey

RANK = {NOTE: 0, WARNING: 1, ERROR: 2}


class Mark(NamedTuple):
    """A stretch of a file that a finding points at."""

    source: Source
    start: int
    end: int
    label: str
    place: Place | None

    @property
    def position(self) -> tuple[int, int]:
        return self.source.position(self.start)


class Finding(NamedTuple):
    rule: str
    severity: str
    message: str
    help: str
    notes: Sequence[str]
    mark: Mark
    related: Sequence[Mark]
    edits: Sequence[Edit]


class Report(NamedTuple):
    hub: Hub
    sources: Sequence[Source]
    findings: Sequence[Finding]
    outcomes: Sequence[Outcome]

    @property
    def file(self) -> str:
        return str(self.hub.place.source.name)


def mark_of(place: Place, label: str = "", at_key: bool = False) -> Mark:
    """A scalar is marked at its value; a map or a list at its key, or at its first entry."""
    is_container = isinstance(place.value, (dict, list)) or place.start == place.end
    if (at_key or is_container) and place.key_end > place.key_start:
        return Mark(place.source, place.key_start, place.key_end, label, place)
    if is_container and place.value and not place.aliased:
        first = next((each for each in place.value.places.values() if each.parent is place), None)
        if first:
            return mark_of(first, label, at_key=True)
    return Mark(place.source, place.start, place.end if not is_container else place.start + 1, label, place)


def _remarks(survey: Survey, enabled: Collection[str]) -> Iterator[Remark]:
    hub = survey.hub
    yield from hub.remarks
    yield from hub.base.slips
    for profile in hub.profiles:
        for layer in (profile.layer, *(choice.layer for option in profile.options for choice in option.choices)):
            for slip in layer.slips:
                yield slip._replace(profile=profile.name)
    for rule in RULES.values():
        if rule.check and rule.name in enabled:
            for remark in rule.check(survey):
                uncertain = rule.predicts and hub.undecided and (remark.severity or rule.severity) == ERROR
                yield remark._replace(severity=WARNING) if uncertain else remark


def _finding(remarks: Sequence[Remark], hub: Hub) -> Finding:
    def severity(remark: Remark) -> str:
        return remark.severity or RULES[remark.rule].severity

    first = max(remarks, key=lambda remark: RANK[severity(remark)])
    mark = mark_of(first.place, first.label, first.at_key) if first.place else Mark(hub.place.source, 0, 0, "", None)
    related = [mark_of(place, label) for place, label in first.related if place]
    for other in remarks:
        if other.place and other.place is not first.place:
            related.append(mark_of(other.place, "and here", other.at_key))
        if other is not first:
            related += [mark_of(place, label) for place, label in other.related if place]
    distinct: dict[tuple[int, int], Mark] = {(id(mark.source), mark.start): mark}
    for each in related:
        distinct.setdefault((id(each.source), each.start), each)
    others = [f'"{name}"' for name in dict.fromkeys(each.profile for each in remarks) if name and name != first.profile]
    notes = [first.note, f"this also affects {listed(others)}" if others and first.profile else ""]
    edits = {(edit.action, id(edit.place), edit.path): edit for each in remarks for edit in each.edits}
    help = first.help
    if is_from_generate(mark.place) and severity(first) != NOTE and first.rule != "generated-twice":
        help = f"`generate` wrote this, so first run `gpu-profiles generate FILE --write`; if it stays, {help}"
    return Finding(
        first.rule,
        severity(first),
        first.message,
        help,
        list(filter(None, notes)),
        mark,
        list(distinct.values())[1:],
        list(edits.values()),
    )


def check(hub: Hub, enabled: Collection[str], sources: Sequence[Source], nodes: Sequence[Source]) -> Report:
    """`sources` are the hub's own files. A comment in one of them, or in a node file, may silence a finding."""
    survey, ignores = Survey(hub), Ignores([*sources, *nodes])
    causes: dict[tuple[str, Hashable], list[Remark]] = {}
    for remark in (*_remarks(survey, enabled), *ignores.remarks):
        if remark.rule in enabled and not (
            remark.place and ignores.silences(remark.rule, *mark_of(remark.place, at_key=remark.at_key)[:2])
        ):
            causes.setdefault((remark.rule, remark.cause or remark.place or remark.message), []).append(remark)
    findings = [_finding(remarks, hub) for remarks in causes.values()]
    findings.sort(
        key=lambda each: (each.mark.source is not hub.place.source, each.mark.source.name, each.mark.start, each.rule)
    )
    return Report(hub, sources, findings, survey.outcomes)
