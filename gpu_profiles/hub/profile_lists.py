"""Put generated profiles into a deployment's `profile_list`, through its platform's own code where it has any."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from jupyterhub.utils import maybe_future

from gpu_profiles.located import mapping
from gpu_profiles.profiles.generate import ProfileDict, combine, is_generated, slug_of
from gpu_profiles.profiles.settings import Settings

Generated = Callable[[], tuple[Sequence[ProfileDict], Settings]]
_PLATFORM_KEY = "custom.profiles"


def as_list(profile_list: Any) -> list[ProfileDict]:
    """The profiles of a list, or of the dict that KubeSpawner 7.1 also takes."""
    if isinstance(profile_list, dict):
        return [profile_list[key] for key in sorted(profile_list)]
    return list(profile_list or ())


def with_slugs(profiles: Sequence[ProfileDict]) -> list[ProfileDict]:
    return [{**profile, "slug": slug_of(profile)} for profile in profiles]


def written_in(profile_list: Any) -> list[ProfileDict]:
    return [profile for profile in as_list(profile_list) if not is_generated(mapping(profile))]


def extended(profile_list: Any, generated: Generated) -> list[ProfileDict]:
    profiles, settings = generated()
    # Only Nebari's own code can judge `access`, so without it such a profile is shown to nobody.
    return combine(
        written_in(profile_list), [each for each in profiles if each.get("access", "all") == "all"], settings
    )


class _ValuesWithGenerated:
    """Stands in for the chart's `z2jh` module, from which Nebari's renderer reads its profiles at each call."""

    def __init__(self, module: Any, generated: Generated) -> None:
        self.module: Any = module.module if isinstance(module, _ValuesWithGenerated) else module
        self.generated = generated

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    def get_config(self, key: str, *args: Any, **kwargs: Any) -> Any:
        value = self.module.get_config(key, *args, **kwargs)
        return combine(written_in(value), *self.generated()) if key == _PLATFORM_KEY else value


def _feed_platform(function: Any, generated: Generated) -> bool:
    """Hand the generated profiles to Nebari or its pack, which add the home directory and judge `access`."""
    # The chart runs all config code in one namespace, so this also sees through an operator's wrapper.
    namespace = getattr(getattr(function, "func", function), "__globals__", {})
    if "render_profile" in namespace and "z2jh" in namespace:
        namespace["z2jh"] = _ValuesWithGenerated(namespace["z2jh"], generated)
    elif "_filter_profiles" in namespace and namespace.get("_profiles"):
        namespace["_profiles"] = combine(written_in(namespace["_profiles"]), *generated())
    else:
        return False
    return True


def extending(function: Any, generated: Generated) -> Callable[[Any], Awaitable[list[ProfileDict]]]:
    """A `profile_list` function that also gives the generated profiles."""
    function = getattr(function, "written", function)

    async def profile_list(spawner: Any) -> list[ProfileDict]:
        through_platform = _feed_platform(function, generated)
        profiles = await maybe_future(function(spawner))
        return list(profiles) if through_platform else extended(profiles, generated)

    profile_list.written = function  # type: ignore[attr-defined]
    return profile_list
