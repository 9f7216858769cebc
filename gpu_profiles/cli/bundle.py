"""Print Helm values that put GPUSpawner into a stock hub image, with the node groups of a file.

--write and --check take the file to hold them or, among several given with -f, the one that holds only a bundle.

Examples:
  gpu-profiles bundle nebari-config.yaml --doctor --write
  gpu-profiles bundle values.yaml --nodes cluster.yaml > gpu-profiles.yaml
  gpu-profiles bundle -f values.yaml -f gpu-profiles.yaml --nodes cluster.yaml --write
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from gpu_profiles.cli import CLEAN, CannotRun, complain
from gpu_profiles.cli.changes import (
    add_writing_arguments,
    file_to_write,
    finish_writing,
    mention_shortfalls,
    sound_hub,
)
from gpu_profiles.cli.inputs import ONE_HUB, add_input_arguments, config_for, read_all, shared_inputs
from gpu_profiles.deploy.bundle import bundle_values, kept_notices, values_root, written_into
from gpu_profiles.editing import yaml_text
from gpu_profiles.editing.splices import CannotEdit
from gpu_profiles.lint.run import Inputs
from gpu_profiles.located import dig, nested
from gpu_profiles.profiles.additions import DOCTOR_KEY
from gpu_profiles.readers.hub import BUNDLE_MARK, NODES, Hub, generated_span
from gpu_profiles.readers.source import Source

_HEADING = f"{BUNDLE_MARK} Run it again after upgrading gpu-profiles or changing node groups or options.\n"


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--doctor", action="store_true", help="also put `gpu-profiles doctor` into every user's server")
    add_writing_arguments(parser)


def _inputs(options: Namespace) -> tuple[Inputs, Source | None]:
    """What the bundle is made from, and the earlier one that it replaces whole."""
    if len(options.files) + bool(options.values) > 1:
        raise CannotRun(ONE_HUB)
    inputs = shared_inputs(options, config_for(options))
    earlier = next((source for source in inputs.layers if source.text.startswith(BUNDLE_MARK)), None)
    if earlier and inputs.nodes and len(inputs.layers) > 1:
        return inputs._replace(layers=[source for source in inputs.layers if source is not earlier]), earlier
    if earlier:  # without its sources, it keeps the groups that it has
        return inputs._replace(layers=[earlier]), None
    return inputs._replace(files=read_all(options.files) or ([] if options.values else inputs.nodes[:1])), None


def _hub(inputs: Inputs) -> Hub | None:
    if not (inputs.files or inputs.layers):
        return None
    hub = sound_hub(inputs)
    if hub.spawner.version < (6, 2):
        raise CannotRun(
            "this Nebari release has KubeSpawner 4.2, and the spawner needs 6.2: "
            "use `gpu-profiles generate`, or upgrade to 2025.3.1"
        )
    mention_shortfalls(hub)
    for source in filter(generated_span, [*inputs.files, *inputs.layers]):
        complain(f"{source.name} has profiles from `generate`; delete that block, or users see them twice")
    return hub


def main(options: Namespace) -> int:
    inputs, earlier = _inputs(options)
    hub, notices = _hub(inputs), list[str]()
    has_doctor = (earlier and DOCTOR_KEY in earlier.text) or (
        hub and dig(hub.values, "singleuser", "extraFiles", DOCTOR_KEY)
    )
    values = bundle_values(hub, options.doctor or bool(has_doctor), notices)
    for notice in notices:
        complain(notice)
    own_file = _HEADING + yaml_text.dump(nested(values_root(hub), values))
    if not (options.write or options.check):
        print(own_file, end="")
        return CLEAN
    if earlier:
        return finish_writing(options, earlier, earlier.with_text(own_file.replace("\n", earlier.newline)))

    is_suitable = bool(hub and hub.platform != NODES)
    source = file_to_write([*inputs.files, *inputs.layers], is_suitable, "a Nebari config or Helm values")
    assert hub
    for notice in kept_notices(hub, values) if inputs.nodes else ():
        complain(notice)
    if options.check and BUNDLE_MARK not in source.text:
        complain(f"{source.name} holds no bundle; for one in a file of its own, give both files with -f")
    try:
        return finish_writing(options, source, written_into(source, hub, values))
    except CannotEdit as error:
        raise CannotRun(f"{source.name} is left as it is: {error}") from None
