"""The spawn form. Only what is put together here reaches the page: never an override."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, Template
from markupsafe import Markup

from gpu_profiles.cluster.placement import CERTAIN
from gpu_profiles.cluster.quantities import cpus
from gpu_profiles.hub.availability import FULL, NEW_MACHINE, READY, UNKNOWN, Availability
from gpu_profiles.hub.deployment import objection
from gpu_profiles.located import mapping
from gpu_profiles.phrases import counted
from gpu_profiles.profiles import naming
from gpu_profiles.profiles.generate import Profile, group_of
from gpu_profiles.profiles.manifest import PLACEMENT_TRAITS
from gpu_profiles.profiles.prediction import Prediction

TEMPLATES = files("gpu_profiles.hub") / "templates"
OFF = "off"
_BEST_FIRST = (READY, NEW_MACHINE, UNKNOWN, FULL, OFF)
_SHORT_REASONS = {"resource": "larger than any machine here", "no-nodes": "its machines are switched off"}


class Status(NamedTuple):
    state: str
    text: str
    detail: str = ""  # for admins


class Viewer(NamedTuple):
    is_admin: bool
    saved: Mapping[str, Any]  # their last choices
    predict: Callable[..., Prediction | None]
    pods_may_change: bool  # a hook may yet save a pod that looks impossible
    availability: Callable[[Prediction], Availability]
    is_closed: Callable[[Prediction], bool]


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    style = Markup((TEMPLATES / "form.css").read_text(encoding="utf-8"))
    return environment.from_string((TEMPLATES / "gpu_form.html").read_text(encoding="utf-8"), {"style": style})


def _status(prediction: Prediction | None, viewer: Viewer) -> Status:
    if prediction is None:
        return Status(UNKNOWN, "Availability unknown")
    if (found := objection(prediction)) and found[0] == CERTAIN:
        if viewer.pods_may_change:
            return Status(UNKNOWN, "Availability unknown")
        kinds = [each.kind for fit in prediction.placement.fits[:1] for each in fit.obstacles if each.level == CERTAIN]
        reason = _SHORT_REASONS.get(next(iter(kinds), ""), "no machine here can run it")
        return Status(OFF, f"Cannot start: {reason}", f"It {found[1]}." if viewer.is_admin else "")
    if viewer.is_closed(prediction):
        return Status(OFF, "Reserved for other users")
    state, servers, is_exact = viewer.availability(prediction)
    texts = {
        READY: f"Ready now ({servers} free)" if is_exact else f"Likely ready now (up to {servers} free)",
        NEW_MACHINE: f"{'Starts' if is_exact else 'Likely starts'} a new machine (takes minutes)",
        FULL: "All in use",
        UNKNOWN: "Availability unknown",
    }
    return Status(state, texts[state])


def _facts(prediction: Prediction | None, *, with_size: bool) -> list[str]:
    if prediction is None:
        return []
    demand, groups = prediction.demand, [fit.group for fit in prediction.placement.landings] or list(prediction.pinned)
    accelerators = [each for group in groups for each in naming.accelerators_of(group)] if demand.devices else []
    facts = []
    if accelerators and len({each.vendor for each in accelerators}) == 1:
        memory = naming.device_memory(accelerators)
        facts += [naming.model_name(accelerators), f"{memory} accelerator memory" if memory else ""]
        shared = {bool(group.sharing) for group in groups}
        facts.append("" if len(shared) > 1 else "Shared GPU" if shared.pop() else "Not shared")
    if with_size:
        facts += [
            naming.devices_text(groups[0], *each) if accelerators else counted(each[1], "GPU")
            for each in demand.devices.items()
        ]
        facts.append(counted(cpus(demand.requests["cpu"]), "CPU") if "cpu" in demand.requests else "")
        facts.append(naming.ram_text(demand.requests["memory"]) if "memory" in demand.requests else "")
    facts.append("Spot machine" if groups and all(group.spot for group in groups) else "")
    return list(filter(None, facts))


def _override(entry: Any) -> Mapping[str, Any]:
    return mapping(mapping(entry).get("kubespawner_override"))


def _preselected(option: Mapping[str, Any], saved: Any) -> Any:
    choices = mapping(option.get("choices"))
    marked = (key for key, choice in choices.items() if choice.get("default"))
    return saved if isinstance(saved, str) and saved in choices else next(marked, next(iter(choices), None))


def _card(profile: Profile, viewer: Viewer) -> dict[str, Any]:
    saved = viewer.saved if viewer.saved.get("profile") == profile["slug"] else {}
    options = mapping(profile.get("profile_options"))
    picked = {key: _preselected(option, saved.get(key)) for key, option in options.items()}

    def predict(**others: Any) -> Prediction | None:
        chosen = {**picked, **others}
        return viewer.predict(
            _override(profile), *(_override(mapping(options[key].get("choices")).get(chosen[key])) for key in options)
        )

    shown = []
    for key, option in options.items():
        choices = mapping(option.get("choices"))
        is_size = any(not _override(choice).keys().isdisjoint(PLACEMENT_TRAITS) for choice in choices.values())
        predictions = {name: predict(**{key: name}) for name in choices} if is_size else {}
        statuses = {name: _status(prediction, viewer) for name, prediction in predictions.items()}
        usable = [name for name in statuses if statuses[name].state != OFF]
        if usable and picked[key] not in usable:
            picked[key] = usable[0]
        unlisted = mapping(option.get("unlisted_choice"))
        shown.append(
            {
                "key": key,
                "name": option.get("display_name", key),
                "choices": [
                    {
                        "key": name,
                        "name": choice.get("display_name", name),
                        "picked": name == picked[key],
                        "status": statuses.get(name),
                        # A generated size is named after these.
                        "facts": [] if group_of(profile) else _facts(predictions.get(name), with_size=True),
                    }
                    for name, choice in choices.items()
                ],
                "is_size": is_size,
                "unlisted": unlisted.get("enabled")
                and {**unlisted, "typed": saved.get(f"{key}--unlisted-choice") or ""},
            }
        )
    sizes = [choice for option in shown if option["is_size"] for choice in option["choices"]]
    # With several options, another combination may start although none of these does.
    open_ended = sum(option["is_size"] for option in shown) > 1 or any(
        option["unlisted"] and option["is_size"] for option in shown
    )
    for choice in sizes if open_ended else ():
        choice["status"] = (
            choice["status"]._replace(state=UNKNOWN) if choice["status"].state == OFF else choice["status"]
        )
    statuses_shown = [choice["status"] for choice in sizes] or [_status(predict(), viewer)]
    return {
        "slug": profile["slug"],
        "name": profile["display_name"],
        "description": Markup(profile.get("description") or ""),  # HTML, as in KubeSpawner's own form
        "facts": _facts(predict(), with_size=not sizes) if group_of(profile) or not sizes else [],
        "status": min(statuses_shown, key=lambda status: _BEST_FIRST.index(status.state)),
        "options": shown,
        "preference": (not saved, not profile.get("default")),
    }


def render_form(profiles: Sequence[Profile], viewer: Viewer) -> str:
    cards = [_card(profile, viewer) for profile in profiles]
    usable = [card for card in cards if card["status"].state != OFF]
    return _template().render(cards=cards, picked=min(usable, key=lambda card: card["preference"], default=None))
