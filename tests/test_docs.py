"""The manual's examples work. A YAML block whose first line is `# NAME` is a file for the commands below it."""

import doctest
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gpu_profiles.cli import command_parser
from gpu_profiles.cli.inputs import one_hub
from gpu_profiles.cluster.declaration import GROUP_KEYS
from gpu_profiles.demo.scenario import scenario_of
from gpu_profiles.profiles.settings import PROFILE_KEYS, read_settings

ROOT = Path(__file__).parents[1]
REFERENCES = runpy.run_path(str(ROOT / "scripts/write_references.py"))["pages"]()
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if page not in REFERENCES]
# Their commands need a GPU server, or the reader's own cluster.
PARSED_ONLY = ("users.md", "node-sources.md")


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page.read_text())


def commands(block):
    """Each run of gpu-profiles: its arguments, the file that takes its output, and the output that is shown."""
    for line, shown in re.findall(r"(?m)^\$ (?:.*\| )?gpu-profiles (.*)\n((?:(?!\$ ).*\n)*)", block):
        command, _, target = line.partition(" > ")
        yield shlex.split(command, comments=True), target, shown


def check_command(cli, arguments, target, shown):
    if arguments[0] == "demo":  # tests/demo starts one
        scenario = scenario_of(one_hub(command_parser("demo").parse_intermixed_args(arguments[1:])))
        assert read_settings(scenario.config["GPUSpawner"]).problems == []
        return
    done = cli(*arguments)
    assert done.status == (1 if shown.startswith("error") else 0), done.out + done.err
    assert done.out == shown if shown else done.out + done.err
    if target:
        Path(target).write_text(done.out)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search(r"```yaml|\$ gpu-profiles", page.read_text())], ids=lambda p: p.name
)
def test_the_examples(cli, page):
    shutil.copytree(ROOT / "tests/data/cases", "tests/data/cases")
    for language, block in blocks(page):
        if language == "yaml":
            assert YAML(typ="safe").load(block)
            if name := re.match(r"# (\S+)\n", block):
                Path(name[1]).write_text(block)
        for arguments, target, shown in commands(block) if language == "console" else ():
            if page.name in PARSED_ONLY:
                assert command_parser(arguments[0]).parse_intermixed_args(arguments[1:])
            else:
                check_command(cli, arguments, target, shown)
    # A node file may only add to another file's groups, so those that the config names are linted together.
    config = Path(".gpu-profiles.yaml")
    named = YAML(typ="safe").load(config)["nodes"] if config.exists() else []
    for file in Path().glob("[!.]*.yaml"):
        if file.name not in named:
            done = cli("lint", "--strict", "--ignore", "gpu-count-below-node", file)
            assert done.status == 0, done.out + done.err


def test_the_python_example():
    assert doctest.testfile(str(ROOT / "docs/api.md"), module_relative=False) == (0, 4)


@pytest.mark.parametrize("page", REFERENCES, ids=lambda page: page.name)
def test_the_reference_is_current(page):
    assert page.read_text() == REFERENCES[page], "run scripts/write_references.py"


def test_every_key_of_a_node_group_is_described():
    text = (ROOT / "docs/node-groups.md").read_text()
    assert [key for key in (*GROUP_KEYS, *PROFILE_KEYS) if f"`{key}`" not in text] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())}
    assert [path for path in linked if not path.exists()] == []
    assert set(ROOT.glob("docs/*.md")) - linked == {ROOT / "docs/index.md"}
