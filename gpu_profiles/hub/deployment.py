"""What all the spawners of one hub share: checked settings, generated profiles, and what has been logged."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from logging import ERROR, INFO, WARNING, Logger
from typing import Any

from gpu_profiles.cluster.demand import demand_of
from gpu_profiles.cluster.placement import CERTAIN, DOUBTFUL, LIKELY
from gpu_profiles.located import find_opaque, mapping
from gpu_profiles.phrases import listed
from gpu_profiles.profiles.generate import Profile, cautions, generate_profiles, group_of, slug_of
from gpu_profiles.profiles.manifest import PLACEMENT_TRAITS, build_spec, overridden
from gpu_profiles.profiles.prediction import GROUP_TRAIT, Prediction, combinations, predict
from gpu_profiles.profiles.settings import read_settings

_MOST_COMBINATIONS = 200  # of one profile, for the log; every spawn is checked whatever this is


def objection(prediction: Prediction) -> tuple[int, str] | None:
    """How sure it is that the pod cannot start, and a clause that says why."""
    placement = prediction.placement
    if placement.level not in (DOUBTFUL, LIKELY, CERTAIN):
        return None
    if placement.fits:
        obstacles = placement.fits[0].obstacles
        return placement.level, listed(each.reason for each in obstacles if each.level >= placement.level)
    wanted = listed(f"`{each}`" for each in prediction.demand.requirements)
    if prediction.demand.terms:
        wanted = " and ".join(filter(None, [wanted, "its node affinity"]))
    return CERTAIN, f"needs {wanted}, which no node group matches"


class Deployment:
    def __init__(self, options: Mapping[str, Any], base: Mapping[str, Any], log: Logger) -> None:
        """`options` are GPUSpawner's own, and `base` the hub-wide settings that shape a pod."""
        self.options = options
        self.base = base
        self.log = log
        self.settings = read_settings(options)
        self.inherited = demand_of(build_spec(base))
        self._reviewed: set[str] = set()
        for problem in self.settings.problems:
            log.error("gpu-profiles: GPUSpawner.%s. This entry is left out.", problem)
        for _, caution, remedy in cautions(self.settings):
            log.warning("gpu-profiles: %s; %s.", caution, remedy)

    @cached_property
    def generated(self) -> list[Profile]:
        return generate_profiles(self.settings, self.base)

    def predict(self, spec: Mapping[str, Any], group_name: Any = None, *, add: bool = True) -> Prediction:
        return predict(spec, self.settings.cluster, self.inherited, self.settings if add else None, group_name)

    def predict_profile(self, *overrides: Any) -> Prediction | None:
        """The fate of a profile with some choices made; None if code decides part of it."""
        traits = self.base
        for override in overrides:
            traits = overridden(traits, mapping(override))
        if any(find_opaque(traits.get(name)) is not None for name in PLACEMENT_TRAITS):
            return None
        return self.predict(build_spec(traits), traits.get(GROUP_TRAIT))

    def _remarks(self, profile: Profile) -> Iterator[tuple[int, str]]:
        options = [
            list(mapping(mapping(each).get("choices")).values())
            for each in mapping(profile.get("profile_options")).values()
        ]
        options = [choices for choices in options if choices]
        added: list[str] = []
        for choices in islice(
            combinations(options, [each[0] for each in options], _MOST_COMBINATIONS), _MOST_COMBINATIONS
        ):
            prediction = self.predict_profile(
                *(mapping(each).get("kubespawner_override") for each in (profile, *choices))
            )
            if prediction and prediction.additions:
                added += prediction.additions.summary()
            if prediction and (found := objection(prediction)):
                yield (
                    (ERROR, f"cannot start: it {found[1]}")
                    if found[0] == CERTAIN
                    else (WARNING, f"may not start: it {found[1]}")
                )
        if added and not group_of(profile):
            yield INFO, f"gets {listed(added, most=12)}"

    def review(self, profiles: Sequence[Profile]) -> None:
        """Log, once for each profile, what is added to it and what keeps it from starting."""
        for profile in map(dict, map(mapping, profiles)):
            if (slug := slug_of(profile)) not in self._reviewed:
                self._reviewed.add(slug)
                for level, remark in dict.fromkeys(self._remarks(profile)):
                    self.log.log(level, 'gpu-profiles: profile "%s" %s', profile.get("display_name"), remark)
