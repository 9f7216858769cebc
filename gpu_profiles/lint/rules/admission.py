"""Pods that the API server rejects."""

from __future__ import annotations

from collections.abc import Iterator

from gpu_profiles.cluster.admission import Rejection
from gpu_profiles.lint.rule import in_override, rule
from gpu_profiles.lint.rules.volumes import lost_home
from gpu_profiles.located import Place, dig, locate
from gpu_profiles.readers.remarks import ERROR, Edit, Remark, setting
from gpu_profiles.readers.survey import Server, Survey


def _rejected(survey: Survey, name: str, *kinds: str) -> Iterator[tuple[Server, Rejection, Remark]]:
    for server in survey.servers:
        for rejection in server.rejections:
            if rejection.kind in kinds:
                place = (
                    locate(server.spec, *rejection.path) or locate(server.spec, *rejection.other_path) or server.where()
                )
                message = f"{server.subject(place)} {rejection.reason}"
                note = "Kubernetes rejects the pod, so every spawn fails"
                yield server, rejection, Remark(name, message, place, note=note, profile=server.profile.name)


@rule(
    ERROR,
    in_override("""
        mem_guarantee: 8G
        mem_limit: 4G  # wrong
        mem_limit: 8G  # right
    """),
    predicts=True,
)
def guarantee_above_limit(survey: Survey) -> Iterator[Remark]:
    """A guarantee is larger than its limit or, for a device, different from it.

    One of the two may be inherited: z2jh guarantees 1G of memory unless told otherwise, and Nebari limits
    a server to 1 CPU and 1G.
    """
    for server, rejection, remark in _rejected(survey, "guarantee-above-limit", "above-limit"):
        limit, guarantee = locate(server.spec, *rejection.other_path), locate(server.spec, *rejection.path)
        exact = rejection.path[-1] not in ("cpu", "memory", "ephemeral-storage")
        help = "make the two equal, or set only the limit" if exact else "raise the limit, or lower the guarantee"
        if not (limit and guarantee):
            help += f"; the {'guarantee' if limit else 'limit'} is the platform's default, so set it in the profile"
        yield remark._replace(help=help, related=[(limit, "the limit")] if guarantee else [])


def _limits_beside(guarantee: Place | None, resource: str, count: object) -> list[Edit]:
    section = guarantee.parent if guarantee else None
    twins = {"extra_resource_guarantees": "extra_resource_limits", "guarantees": "limits", "requests": "limits"}
    if not section or section.key not in twins:
        return []
    return setting(section.parent, count, twins[section.key], resource)


@rule(
    ERROR,
    in_override("""
        extra_resource_guarantees: {nvidia.com/gpu: 1}
        extra_resource_limits: {nvidia.com/gpu: 1}  # right
    """),
    fixable=True,
    predicts=True,
)
def gpu_guarantee_without_limit(survey: Survey) -> Iterator[Remark]:
    """A device is guaranteed, but has no limit.

    Kubernetes hands out devices only through a limit. The limit alone is enough: it is also the guarantee.
    """
    for server, rejection, remark in _rejected(survey, "gpu-guarantee-without-limit", "no-limit"):
        resource, count = str(rejection.path[-1]), dig(server.spec, *rejection.path)
        help = f"add `{resource}: {count}` to the limits (`extra_resource_limits` in a profile)"
        yield remark._replace(help=help, edits=_limits_beside(remark.place, resource, count))


@rule(
    ERROR,
    in_override("""
        extra_resource_limits: {nvidia.com/gpu: 0.5}  # wrong
        extra_resource_limits: {nvidia.com/gpu: 1}  # right
    """),
)
def fractional_gpu(survey: Survey) -> Iterator[Remark]:
    """A profile asks for part of a device.

    To share a GPU, let the device plugin offer it several times (time-slicing, MPS or MIG), and ask for 1.
    """
    help = "ask for 1; to share a GPU, turn on time-slicing, MPS or MIG for the node group"
    return (remark._replace(help=help) for _, _, remark in _rejected(survey, "fractional-gpu", "fraction"))


@rule(
    ERROR,
    in_override("""
        environment: {OMP_NUM_THREADS: 4}  # wrong
        environment: {OMP_NUM_THREADS: "4"}  # right
    """),
    fixable=True,
)
def value_not_text(survey: Survey) -> Iterator[Remark]:
    """An environment variable, a selector or a toleration has a number or a boolean as its value.

    Helm also reads an unquoted `yes`, `no`, `on`, `off`, `y` or `n` as a boolean.
    """
    for _, rejection, remark in _rejected(survey, "value-not-text", "not-text"):
        place = remark.place
        scalar = place and isinstance(place.value, (int, float))
        edits = setting(place, place.source.text[place.start : place.end]) if place and scalar else []
        # The value of a variable may be a secret, so only its key is shown.
        yield remark._replace(
            help="put the value in quotes", edits=edits, note="every spawn fails", at_key="env" in rejection.path
        )


@rule(
    ERROR,
    in_override("""
        tolerations:
          - {key: team, operator: Exists, value: vision}  # wrong
          - {key: team, operator: Equal, value: vision}  # right
    """),
    predicts=True,
)
def invalid_pod(survey: Survey) -> Iterator[Remark]:
    """The pod has a toleration, label, quantity, volume or mount that Kubernetes does not accept."""
    for server, rejection, remark in _rejected(survey, "invalid-pod", "invalid", "no-volume"):
        if rejection.kind == "invalid":
            yield remark._replace(help="correct the value")
        elif not lost_home(survey, server):
            yield remark._replace(
                help="add a volume of that name, or remove the mount",
                related=[(locate(server.spec, "volumes"), "the pod's volumes")],
            )
