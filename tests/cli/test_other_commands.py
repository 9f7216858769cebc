import pytest

from gpu_profiles import __version__
from gpu_profiles.cli import COMMANDS
from gpu_profiles.lint.rules import RULES
from tests.lint.test_cases import CASES

CHOICES = next(case for case in CASES if case.stem == "clean-choices")
HUB = (CHOICES, "--nodes", CHOICES.with_name("_nodes.yaml"))


def test_version_and_help(cli):
    assert cli("--version").out == f"gpu-profiles {__version__}\n"
    assert [cli().status, cli("lnt").status] == [2, 2]
    for command in COMMANDS:
        assert f"examples:\n  gpu-profiles {command}" in cli(command, "--help").out


def test_instances_by_name(cli):
    done = cli("instances", "g4dn.xlarge", "g4dn.xlarg", "--provider", "aws", "--format", "json")
    (record,) = done.json()
    assert record["accelerator"] == {"vendor": "nvidia", "model": "T4", "count": 1, "memory_mib": 16384}
    assert record["allocatable"] == {"cpu": 3.92, "memory_mib": {"low": 14481, "estimate": 15054, "high": 15464}}
    assert done.status == 1
    assert "unknown instance type g4dn.xlarg; did you mean g4dn.xlarge" in done.err


def test_instances_by_filter(cli):
    rows = cli("instances", "--provider", "gcp", "--model", "l4", "--count", "2").out.splitlines()
    assert rows[1].split() == [
        "g2-standard-24",
        "gcp",
        "amd64",
        "24",
        "96",
        "GiB",
        "23.87",
        "CPUs,",
        "86.8",
        "GiB",
        "2",
        "×",
        "NVIDIA",
        "L4",
        "24",
        "GB",
    ]
    assert len(rows) == 2
    assert "the models are" in cli("instances", "--model", "t5").err


def test_explain(cli):
    assert [line.split()[0] for line in cli("explain").out.splitlines()] == list(RULES)
    wrong, right = cli("explain", "invalid-cpu").out.split("Right:")
    assert ("cpu_guarantee: 500m\n" in wrong, "cpu_guarantee: 0.5\n" in right) == (True, True)
    assert cli("explain", "invalid-cpu", "--format", "json").json()["fixable"] is True


def test_show_lists_where_each_choice_lands(cli):
    assert [line.split() for line in cli("show", *HUB).out.splitlines()[1:]] == [
        ["Notebook", "machine=gpu", "-", "1", "GiB", "1", "GPU", "starts", "t4", "(1)"],
        ["Notebook", "machine=plain", "-", "1", "GiB", "-", "starts", "cpu", "(14)"],
    ]


def test_show_one_profile(cli):
    arguments = ("show", *HUB, "--profile", "notebook", "--choice", "machine=gpu")
    (record,) = cli(*arguments, "--format", "json").json()["profiles"]
    assert record["obstacles"]["cpu"] == ["needs `pool=t4`, which the nodes of cpu lack"]
    assert record["pod"]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 1}
    assert "  - cpu: it needs `pool=t4`" in cli(*arguments).out


def test_show_hides_the_values_of_variables(cli):
    out = cli("show", "-", "--profile", "default server", stdin="singleuser: {extraEnv: {TOKEN: hunter2}}").out
    assert "TOKEN" in out
    assert "hunter2" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--profile", "x"], "there are 'Notebook'"),
        (["--profile", "Notebook", "--choice", "a=b"], "it has machine=gpu and machine=plain"),
    ],
)
def test_show_names_what_there_is(cli, arguments, message):
    done = cli("show", *HUB, *arguments)
    assert done.status == 2
    assert message in done.err
