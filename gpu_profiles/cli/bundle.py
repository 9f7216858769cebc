"""Print Helm values that put GPUSpawner into a stock hub image, with the node groups of a file.

Examples:
  gpu-profiles bundle nodes.yaml > gpu-profiles.yaml
  gpu-profiles bundle nebari-config.yaml --doctor --write
  gpu-profiles bundle values.yaml --nodes cluster.yaml
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from gpu_profiles.cli import CLEAN, CannotRun, complain
from gpu_profiles.cli.changes import add_writing_arguments, file_to_write, finish_writing, sound_hub
from gpu_profiles.cli.inputs import add_input_arguments, config_for, read_all, shared_inputs
from gpu_profiles.deploy.bundle import bundle_values, kept_notices, values_root, written_into
from gpu_profiles.deploy.plan import has_block
from gpu_profiles.editing import yaml_text
from gpu_profiles.editing.splices import CannotEdit
from gpu_profiles.located import dig, nested
from gpu_profiles.profiles.additions import DOCTOR_KEY
from gpu_profiles.readers.hub import BUNDLE_MARK, NODES

_HEADING = f"{BUNDLE_MARK} Run it again after upgrading gpu-profiles or changing node groups or options.\n"


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--doctor", action="store_true", help="also put `gpu-profiles doctor` into every user's server")
    add_writing_arguments(parser)


def main(options: Namespace) -> int:
    if len(options.files) + bool(options.values) > 1:
        raise CannotRun("give one file, or several Helm values files with -f")
    inputs = shared_inputs(options, config_for(options))
    inputs = inputs._replace(files=read_all(options.files) or ([] if options.values else inputs.nodes[:1]))
    hub = sound_hub(inputs) if inputs.files or inputs.layers else None
    if hub and hub.spawner.version < (6, 2):
        raise CannotRun(
            "this Nebari release has KubeSpawner 4.2, and the spawner needs 6.2: "
            "use `gpu-profiles generate`, or upgrade to 2025.3.1"
        )
    notices: list[str] = []
    has_doctor = bool(hub and dig(hub.values, "singleuser", "extraFiles", DOCTOR_KEY))
    for source in filter(has_block, [*inputs.files, *inputs.layers]):
        notices.append(f"{source.name} has profiles from `generate`; delete that block, or users see them twice")
    values = bundle_values(hub, options.doctor or has_doctor, notices)
    for notice in notices:
        complain(notice)
    if not (options.write or options.check):
        print(_HEADING + yaml_text.dump(nested(values_root(hub), values)), end="")
        return CLEAN
    source = file_to_write(
        [*inputs.files, *inputs.layers], bool(hub and hub.platform != NODES), "a Nebari config or Helm values"
    )
    assert hub
    for notice in kept_notices(hub, values) if inputs.nodes else ():
        complain(notice)
    try:
        return finish_writing(options, source, written_into(source, hub, values))
    except CannotEdit as error:
        raise CannotRun(f"{source.name} is left as it is: {error}") from None
