import ast
import json
import signal
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from gpu_profiles import doctor, run_doctor
from tests.doctor.helpers import STAND_IN, promise

TORCHRUN = {"RANK": "3", "LOCAL_RANK": "1", "WORLD_SIZE": "4", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}


@pytest.fixture
def environ(monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.fixture
def no_gaudi(environ):
    """A promise that is quick to check, and broken on any machine that runs these tests."""
    environ(promise(1, "habana.ai/gaudi", "intel"))


def test_json_and_the_exit_status(cli, no_gaudi):
    done = cli("doctor", "--format", "json")
    checks = done.json()["checks"]
    assert (done.status, done.err) == (1, "")
    assert {tuple(check) for check in checks} == {("name", "status", "message", "help")}
    assert [check["name"] for check in checks if check["status"] == "fail"] == ["devices"]


def test_text(cli, no_gaudi):
    lines = cli("doctor").out.splitlines()
    assert lines[0].endswith(f"doctor, with {sys.executable}")
    assert lines[1:4] == [
        "fail  devices          the profile promised 1 of habana.ai/gaudi, but the server has none",
        "                       Ask the hub's operator to check the node's driver and device plugin.",
        "skip  driver           not tried, as the devices check failed",
    ]
    assert "1 failed" in lines[-1]


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ("--timeout 0", {}, "--timeout must be above 0"),
        ("--timeout nan", {}, "--timeout must be above 0"),
        ("--cpu", {}, "need --train"),
        ("--train --steps 5", {}, "--steps must be at least 20"),
        ("--train --processes 0", {}, "--processes must be from 1"),
        ("--python nowhere", {}, "--python nowhere is not a Python"),
        ("--python true", {}, "--python true is not a Python"),
        ("--train --processes 2", TORCHRUN, "--nproc-per-node"),
        ("--train", {"LOCAL_RANK": "0"}, "RANK is not a whole number"),
        ("--train", TORCHRUN | {"RANK": "4"}, "RANK must be below WORLD_SIZE"),
    ],
)
def test_bad_input(cli, environ, arguments, variables, message):
    environ(variables)
    done = cli("doctor", *arguments.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize("format", ["text", "json"])
def test_a_frameworks_error_brings_no_secret_or_escape(cli, environ, tmp_path, format):
    (tmp_path / "torch.py").write_text("import os; raise OSError('\\x1b[2J' + os.environ['JUPYTERHUB_API_TOKEN'])")
    environ({"PYTHONPATH": str(tmp_path), "JUPYTERHUB_API_TOKEN": "open-sesame"})
    done = cli("doctor", "--train", "--cpu", "--processes", 1, "--format", format)
    assert "\\x1b[2J[hidden]" in done.out
    assert "sesame" not in done.out + done.err


def test_a_rank_takes_the_gpu_of_its_local_rank_and_leaves_the_report_to_the_first(cli, environ, tmp_path):
    (tmp_path / "torch.py").write_text(STAND_IN)
    environ(TORCHRUN | {"PYTHONPATH": str(tmp_path)})
    done = cli("doctor", "--train")
    assert (done.status, done.out) == (1, "")
    assert "rank 3 failed while choosing its GPU: RuntimeError: bound to cuda:1" in done.err


def test_from_a_notebook_cell(capsys, no_gaudi):
    handler = signal.getsignal(signal.SIGTERM)
    assert [run_doctor("--help"), run_doctor(["--no-such-option"]), run_doctor()] == [0, 2, 1]
    assert signal.getsignal(signal.SIGTERM) == handler
    capsys.readouterr()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run_doctor, "doctor --format json").result() == 1
    assert json.loads(capsys.readouterr().out)["checks"][0]["name"] == "devices"


def test_from_a_zip_file_with_nothing_installed(zipapp, tmp_path, libcuda):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "jax.py").write_text(STAND_IN)
    done = subprocess.run(
        [tmp_path / "bare/bin/python", zipapp.name, "doctor", "--format", "json"],
        cwd=zipapp.parent,
        env={"LD_LIBRARY_PATH": libcuda, "FAKE_GPUS": "2", "PYTHONPATH": str(tmp_path), **promise(2)},
        capture_output=True,
    )
    statuses = {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}
    assert [statuses[name] for name in ("devices", "driver", "pytorch", "jax")] == ["pass", "pass", "skip", "pass"]
    assert (done.returncode, done.stderr) == (int(statuses["shared-memory"] == "fail"), b"")


def is_standard(name):
    spec = find_spec(name.split(".")[0])
    return spec and "site-packages" not in str(spec.origin) and spec.name != "gpu_profiles"


def test_only_a_rank_imports_more_than_the_standard_library():
    outside = set()
    for file in Path(doctor.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for name in [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]:
                    if not is_standard(name):
                        outside.add((file.stem, name))
    assert {each for each in outside if not each[1].startswith("gpu_profiles")} == {("rank", "torch")}


@pytest.mark.parametrize(
    ("interruption", "status", "said"),
    [
        (lambda: signal.raise_signal(signal.SIGTERM), 1, "stopped by SIGTERM"),
        (KeyboardInterrupt, 130, ""),
        (BrokenPipeError, 2, ""),
    ],
)
def test_an_interruption_is_an_exit_status(monkeypatch, capsys, interruption, status, said):
    def interrupted(*_):
        raise interruption()

    monkeypatch.setattr("gpu_profiles.doctor.command.examine", interrupted)
    assert run_doctor() == status
    assert said in capsys.readouterr().out
