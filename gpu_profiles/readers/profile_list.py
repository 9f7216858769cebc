"""Read a KubeSpawner `profile_list`: profiles, their options, and the choices of each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from gpu_profiles.located import Map, Opaque, Place, Seq, mapping, merged, place_of
from gpu_profiles.phrases import kind_of, nearest
from gpu_profiles.readers import traits
from gpu_profiles.readers.overrides import OVERRIDE, RAISES, Layer, SpawnerKind, read_override, trait_meant, with_entry
from gpu_profiles.readers.remarks import Edit, Remark
from gpu_profiles.readers.scalars import helm_order

TYPED = "unlisted-choice"
_KEYS = {
    "profile": ("display_name", "slug", "description", "default", OVERRIDE, "profile_options"),
    "option": ("display_name", "choices", "unlisted_choice"),
    "choice": ("display_name", "default", OVERRIDE),
}


class Choice(NamedTuple):
    option: str
    key: str
    data: Mapping[str, Any]
    place: Place | None
    layer: Layer


class Option(NamedTuple):
    key: str
    place: Place | None  # of its choices
    choices: Sequence[Choice]  # in the order in which the hub gets them

    @property
    def default(self) -> Choice:
        return next((choice for choice in self.choices if choice.data.get("default")), self.choices[0])


class Profile(NamedTuple):
    name: str
    data: Mapping[str, Any]
    place: Place | None
    layer: Layer
    options: Sequence[Option] = ()
    kind: str = "profile"  # or `Dask profile`, or `default server` for a hub without profiles
    is_written: bool = True  # rather than generated, or one of the platform's defaults

    def __str__(self) -> str:
        return "the default server" if self.kind == "default server" else f'{self.kind} "{self.name}"'

    @property
    def is_dask(self) -> bool:
        return self.kind == "Dask profile"

    @property
    def name_place(self) -> Place | None:
        return place_of(self.data, "display_name") or self.place


def _malformed(what: str, wanted: str, value: Any, place: Place | None) -> Remark:
    return Remark(
        "malformed-profile", f"{what} must be {wanted}, not {kind_of(value)}", place, f"write {wanted}", note=RAISES
    )


def _broken(slip: Remark, layer: Layer | None = None) -> Layer:
    layer = layer or Layer({}, {})
    return layer._replace(slips=[*layer.slips, slip], raises=True)


def _typed(value: Any) -> Any:
    """An unlisted choice's override, with what the user types marked as not known."""
    if isinstance(value, str):
        return Opaque(value) if "{value}" in value else value
    if not isinstance(value, (dict, list)):
        return value
    result: Any = Map(value) if isinstance(value, dict) else Seq(value)
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        result[key] = _typed(value[key])
    return result


class ProfileReader:
    def __init__(self, spawner: SpawnerKind, render: Callable[[Layer], Layer] | None = None) -> None:
        """`render` is what the platform does to a profile's own override before KubeSpawner sees it."""
        self.spawner = spawner
        self.render = render
        self._options: dict[tuple[str, int], tuple[Option | None, Layer]] = {}  # aliases repeat them

    def _stray_keys(self, level: str, data: Mapping[str, Any], layer: Layer) -> Layer:
        """Keys that KubeSpawner passes over. Other tools add their own, so only recognisable ones count."""
        for key, value in data.items():
            if key in _KEYS[level] or key in ("description", "slug", "allowed_groups", "access", "groups", "users"):
                continue
            place = place_of(data, key)
            remark = Remark("misplaced-setting", "", place, note="KubeSpawner ignores it without a word", at_key=True)
            meant: Mapping[str, Any] = {}
            if trait := (key if key in traits.ALL else trait_meant(key)) or (key == OVERRIDE and key):
                remark = remark._replace(
                    message=f"`{key}` has no effect here", help=f"move it into a choice's `{OVERRIDE}`"
                )
                if level != "option":
                    vacant = place and place.parent and trait == key and key not in mapping(data.get(OVERRIDE))
                    edits = (
                        [Edit("move", place.parent, (OVERRIDE, key), place)]
                        if place and place.parent and vacant
                        else []
                    )
                    remark = remark._replace(
                        message=f"`{key}` has no effect beside `{OVERRIDE}`",
                        help=f"move it under `{OVERRIDE}:`",
                        edits=edits,
                    )
                    meant = with_entry({}, (trait,), value, place)
            elif (guess := nearest(key.replace("-", "_"), _KEYS[level], 0.85)) and guess not in data:
                remark = remark._replace(
                    rule="unknown-setting",
                    message=f"`{key}` is not a key of a {level}".replace(" a o", " an o"),
                    help=f"did you mean `{guess}`?",
                )
                meant = mapping(value) if guess == OVERRIDE else {}
            else:
                continue
            meant = merged(read_override(meant, self.spawner).meant, layer.meant, null_deletes=False)
            layer = layer._replace(meant=meant, slips=[*layer.slips, remark])
        return layer

    def _layer(self, level: str, data: Mapping[str, Any], prepare: Callable[[Any], Any] | None = None) -> Layer:
        override, place = data.get(OVERRIDE, {}), place_of(data, OVERRIDE)
        if isinstance(override, Opaque):
            layer = Layer({}, {}, opaque=place)
        elif isinstance(override, dict):
            layer = read_override(prepare(override) if prepare else override, self.spawner)
        else:
            layer = _broken(_malformed(f"`{OVERRIDE}`", "a map", override, place))
        return self._stray_keys(level, data, layer)

    def _choice(self, option: str, key: str, choices: Mapping[str, Any]) -> Choice:
        data, place = choices[key], place_of(choices, key)
        if isinstance(data, dict):
            return Choice(option, key, data, place, self._layer("choice", data))
        layer = (
            Layer({}, {}, opaque=place)
            if isinstance(data, Opaque)
            else _broken(_malformed("a choice", "a map", data, place))
        )
        return Choice(option, key, {}, place, layer)

    def _option(self, key: str, data: Any, place: Place | None, sort: bool) -> tuple[Option | None, Layer]:
        """The option, and what it means for the profile as a whole."""
        listed = data.get("choices") if isinstance(data, dict) else data
        if isinstance(listed, Opaque):
            return None, Layer({}, {}, opaque=place)
        if not isinstance(data, dict):
            return None, _broken(_malformed("an option", "a map", data, place))
        whole = self._stray_keys("option", data, Layer({}, {}))
        if not isinstance(listed, dict) and "choices" in data:
            return None, _broken(_malformed("`choices`", "a map", listed, place_of(data, "choices")), whole)
        choices = (
            [self._choice(key, name, listed) for name in (sorted(listed, key=helm_order) if sort else listed)]
            if listed
            else []
        )
        unlisted = mapping(data.get("unlisted_choice"))
        # A typed image changes nothing that can be checked.
        if unlisted.get("enabled") and not (choices and set(mapping(unlisted.get(OVERRIDE))) <= {"image"}):
            layer = self._layer("choice", {OVERRIDE: mapping(unlisted.get(OVERRIDE))}, _typed)
            choices.append(Choice(key, TYPED, unlisted, place_of(data, "unlisted_choice"), layer))
        if not choices:
            help = "add a choice, or enable `unlisted_choice`"
            slip = Remark("malformed-profile", f"the option `{key}` has no choices", place, help, note=RAISES)
            return None, whole._replace(raises=True) if whole.slips else _broken(slip)
        return Option(key, place_of(data, "choices") or place, choices), whole

    def profile(self, data: Mapping[str, Any], place: Place | None, *, is_written: bool = True) -> Profile:
        layer, options = self._layer("profile", data), []
        if self.render:
            layer = self.render(layer)
        if "display_name" not in data:
            slip = Remark("malformed-profile", "this profile has no `display_name`", place, "give it one", note=RAISES)
            layer = (
                layer._replace(raises=True)
                if any("`display_name`" in s.help for s in layer.slips)
                else _broken(slip, layer)
            )
        given, given_place = data.get("profile_options", {}), place_of(data, "profile_options")
        if isinstance(given, Opaque):
            layer = layer._replace(opaque=given_place)
        elif not isinstance(given, dict):
            layer = _broken(_malformed("`profile_options`", "a map", given, given_place), layer)
        for key in sorted(mapping(given), key=helm_order) if is_written else given:
            identity = key, id(given[key])
            if identity not in self._options or not isinstance(given[key], Map):
                self._options[identity] = self._option(key, given[key], place_of(given, key), is_written)
            option, whole = self._options[identity]
            options += [option] if option else []
            if whole.slips or whole.opaque:
                layer = layer._replace(
                    slips=[*layer.slips, *whole.slips],
                    raises=layer.raises or whole.raises,
                    opaque=layer.opaque or whole.opaque,
                )
        return Profile(str(data.get("display_name", "")), data, place, layer, options, is_written=is_written)

    def profiles(self, value: Any, place: Place | None) -> list[Profile]:
        """The profiles of a list, or of the dict that KubeSpawner 7.1 also takes."""
        if (
            isinstance(value, dict)
            and self.spawner.version >= (7, 1)
            and all(isinstance(v, (dict, type(None))) for v in value.values())
        ):
            keys: Sequence[Any] = sorted(key for key in value if value[key] is not None)
        elif isinstance(value, list):
            keys = range(len(value))
        else:
            return [] if value is None else [self._unreadable("the profile list", "a list", value, place)]
        return [
            self.profile(value[key], place_of(value, key) or place)
            if isinstance(value[key], dict)
            else self._unreadable("a profile", "a map", value[key], place_of(value, key))
            for key in keys
        ]

    def _unreadable(self, what: str, wanted: str, value: Any, place: Place | None) -> Profile:
        layer = (
            Layer({}, {}, opaque=place)
            if isinstance(value, Opaque)
            else _broken(_malformed(what, wanted, value, place))
        )
        return Profile("?", {}, place, layer)
