"""GPUSpawner's options, checked: the same for the hub, the linter and the generator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpu_profiles.cluster.declaration import CLUSTER_KEYS, read_cluster
from gpu_profiles.cluster.fields import Field, Invalid, truth
from gpu_profiles.cluster.groups import Cluster, NodeGroup
from gpu_profiles.profiles.sizes import Size, sizes_for
from gpu_profiles.profiles.slugs import distinct_slug, kubespawner_slug

CAPABILITIES = ("all", "compute", "utility", "graphics", "video", "display", "compat32", "ngx")
PROFILE_KEYS = ("display_name", "description", "default", "sizes", "images", "kubespawner_override")


class Image(NamedTuple):
    key: str
    display_name: str
    image: str


class GroupProfile(NamedTuple):
    """What the operator wants of one group's profile."""

    group: NodeGroup
    display_name: str
    description: str
    default: bool
    sizes: Sequence[Size]
    images: Sequence[Image]
    override: Mapping[str, Any]


class Completion(NamedTuple):
    """What is added to pods. Each field is an option of the same name."""

    add_gpu_limits: bool = True
    add_tolerations: bool = True
    hide_unrequested_gpus: bool = True
    describe_gpus: bool = True
    prevent_eviction: bool = True
    shared_memory: float = 0.5  # of the pod's memory; above 1, a number of bytes
    driver_capabilities: str = "compute,utility"
    runtime_class: str = ""


class Settings(NamedTuple):
    cluster: Cluster
    profiles: Sequence[GroupProfile]
    completion: Completion
    group_completion: Mapping[str, Completion]
    strict: bool
    problems: Sequence[Invalid]  # whatever these concern was left out


OPTIONS = (*CLUSTER_KEYS, "cpu_profile", "gpu_profile", "strict", *Completion._fields)


def _switched_off(field: Field) -> bool:
    return truth(field.value) is False


def _capabilities(field: Field, default: str) -> str:
    if not field or _switched_off(field) or truth(field.value):
        return "" if _switched_off(field) else default
    words = (
        field.items()
        if isinstance(field.value, list)
        else [Field(w.strip(), field.path) for w in field.text().split(",")]
    )
    return ",".join(word.choice(CAPABILITIES) for word in words if word.value)


def _runtime_class(field: Field, default: str) -> str:
    return "" if _switched_off(field) else field.text(default)


def _shared_memory(field: Field, default: float) -> float:
    if not field or truth(field.value) is not None:
        return default if field.flag(True) else 0
    try:
        fraction = float(field.value)
    except (TypeError, ValueError):
        return field.quantity("memory")
    if not 0 <= fraction <= 1:
        raise field.invalid("must be a part of the pod's memory, such as 0.5, a size such as 8Gi, or false")
    return fraction


def _completion(root: Field, problems: list[Invalid]) -> Completion:
    readers: dict[str, Any] = {
        "shared_memory": _shared_memory,
        "driver_capabilities": _capabilities,
        "runtime_class": _runtime_class,
    }
    values = Completion()._asdict()
    for name, default in values.items():
        try:
            values[name] = readers.get(name, Field.flag)(root[name], default)
        except Invalid as problem:
            problems.append(problem)
    return Completion(**values)


def _images(field: Field) -> list[Image]:
    images: dict[str, Image] = {}
    for item in field.items():
        if isinstance(item.value, dict):
            item.mapping(("image", "display_name"))
            image, name = item["image"].text(), item["display_name"].text("")
        else:
            image, name = item.text(), ""
        # Saved choices name the key, so it outlives a change of tag where it can.
        short = image.rpartition("/")[2]
        key = kubespawner_slug(name or short.partition(":")[0])
        key = key if key and key not in images else distinct_slug(name + short)
        images[key] = Image(key, name or short, image)
    return list(images.values())


def _group_profile(group: NodeGroup, own: Field, shared: Field) -> GroupProfile | None:
    if _switched_off(own) or (not own and _switched_off(shared)):
        return None
    sources = [field for field in (own, shared) if field and truth(field.value) is None]
    for source in sources:
        source.mapping(PROFILE_KEYS)

    def setting(key: str) -> Field:
        return next((source[key] for source in sources if source[key]), Field(None))

    sizes = setting("sizes")
    return GroupProfile(
        group,
        setting("display_name").text(""),
        setting("description").text(""),
        setting("default").flag(),
        sizes_for(group, sizes, skip_too_large=sizes.path[:1] != ("node_groups",)),
        _images(setting("images")),
        setting("kubespawner_override").mapping(),
    )


def read_settings(config: Mapping[str, Any], complete: bool = False) -> Settings:
    """Never raises: what cannot be used is left out and listed in `problems`."""
    root = Field(config)
    cluster, problems = read_cluster(config, complete)
    completion = _completion(root, problems)
    groups, profiles, group_completion = [], [], {}
    for group in cluster.groups:
        field = Field(group.declaration, ("node_groups", group.name))
        shared = root["gpu_profile" if group.has_accelerators else "cpu_profile"]
        try:
            profile = _group_profile(group, field["profile"], shared)
            group_completion[group.name] = completion._replace(
                driver_capabilities=_capabilities(field["driver_capabilities"], completion.driver_capabilities),
                runtime_class=_runtime_class(field["runtime_class"], completion.runtime_class),
            )
        except Invalid as problem:
            if str(problem) not in map(str, problems):
                problems.append(problem)
            continue
        groups.append(group)
        if profile:
            profiles.append(profile)
    if len(groups) < len(cluster.groups):
        cluster = Cluster(groups)
    try:
        strict = root["strict"].flag()
    except Invalid as problem:
        strict = False
        problems.append(problem)
    return Settings(cluster, profiles, completion, group_completion, strict, problems)
