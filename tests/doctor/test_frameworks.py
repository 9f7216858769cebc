import sys

import pytest

from gpu_profiles.doctor import probes
from gpu_profiles.doctor.frameworks import FRAMEWORKS, Gpus, check_framework, code_for, install, probe
from gpu_profiles.doctor.processes import Outcome
from tests.doctor.helpers import OPERATOR, STAND_IN, USER, expect

PYTORCH, TENSORFLOW, JAX, CUPY = FRAMEWORKS
T4 = Gpus("nvidia", 1, (12, 4), [(7, 5)])
V100, B200 = Gpus("nvidia", 1, (13, 0), [(7, 0)]), Gpus("nvidia", 1, (12, 8), [(10, 0)])
AMD, NO_GPU = Gpus("amd", 1), Gpus("nvidia", 0)


def found(cuda="12.4", rocm=None, status=0, output="", **facts):
    return Outcome({"version": "2.9", "cuda": cuda, "rocm": rocm, **facts}, status, output)


def failed(error="RuntimeError: CUDA error", **facts):
    return found(status=1, error=error, stage="computing on device 0", **facts)


CASES = {
    "absent": (T4, Outcome({"absent": True}), "skip", "PyTorch is not installed"),
    "working": (T4, found(working=1), "pass", "PyTorch 2.9 computes on 1 GPU"),
    "working on ROCm": (AMD, found(None, "7.2", working=1, architectures=["gfx942"]), "pass", "1 GPU"),
    "CPU-only": (T4, found(None), "fail", "is a CPU-only build", USER, "pip install --force-reinstall torch", "cu126"),
    "CPU-only from conda": (T4, found(None, conda="/env"), "fail", "CPU-only", "conda install -p /env", "pytorch-gpu"),
    "CUDA on AMD": (AMD, found(), "fail", "another vendor's", "rocm"),
    "ROCm on NVIDIA": (T4, found(None, "7.2"), "fail", "another vendor's", "cu126"),
    "newer major": (T4, found("13.0"), "fail", "CUDA 13.0, but the driver supports only 12.4", OPERATOR, "cu126"),
    "newer minor": (T4, found("12.8", working=1), "pass", "CUDA 12.8 is newer than the driver's 12.4"),
    "newer minor is not to blame": (T4, failed(cuda="12.8", architectures=["sm_75"]), "fail", "RuntimeError"),
    "newer minor before CUDA 11": (T4._replace(cuda=(10, 1)), found("10.2"), "fail", "supports only 10.1"),
    "newer PTX": (T4, failed(cuda="12.8", architectures=["compute_70"]), "fail", "cannot compile its PTX"),
    "PTX only": (T4, found(working=1, architectures=["compute_70"]), "warn", "must compile its PTX"),
    "GPU too new": (B200, failed(architectures=["sm_80", "sm_90"]), "fail", "10.0: it is built for sm_80", "cu128"),
    "GPU too old": (V100, failed(cuda="13"), "fail", "capability 7.0: it is built for CUDA 13", "cu126"),
    "some GPUs": (T4._replace(total=2), found(working=1), "warn", "computes on 1 GPU of 2"),
    "libraries missing": (
        T4,
        found("unknown", output="Cannot dlopen some GPU libraries: error 2\n  at loader.cc:50\n"),
        "fail",
        "(CUDA build) finds no GPU, though the driver does: Cannot dlopen",
    ),
    "routine logs are no cause": (
        T4,
        found(output="I0000 00:00:1.2 7 port.cc:153] round-off errors may differ\n"),
        "fail",
        "though the driver does; its GPU libraries may be missing",
    ),
    "GPU full": (T4, failed("OutOfMemoryError: CUDA out of memory"), "fail", "device 0: OutOfM", "other kernels"),
    "killed": (T4, found(status=-9), "fail", "killed by SIGKILL", "memory ran out"),
    "hung": (T4, found(status=None, stage="finding devices"), "fail", "hung for 60 s while finding", "--timeout"),
    "CPU server": (NO_GPU, found(None, working=1), "skip", "(CPU-only build) computes on the CPU", "pip install"),
    "raises without a GPU": (NO_GPU, failed("ImportError: libcuda.so.1"), "warn", "ImportError"),
    "crashes without a GPU": (NO_GPU, found(status=-4), "fail", "SIGILL"),
}


@pytest.mark.parametrize("case", CASES)
def test_diagnosis(server, case):
    gpus, outcome, *expected = CASES[case]
    expect(check_framework(server(), PYTORCH, gpus, outcome), *expected)


def test_jax_told_to_stay_on_the_cpu(server):
    expect(check_framework(server(JAX_PLATFORMS="cpu"), JAX, T4, found("12")), "fail", "=cpu", "unset JAX_PLATFORMS")


@pytest.mark.parametrize(
    ("capability", "architectures", "code"),
    [
        ((8, 9), "sm_86", "sm"),
        ((8, 0), "sm_86 compute_86", ""),
        ((9, 0), "sm_86", ""),
        ((12, 0), "sm_90 compute_90", "compute"),
        ((12, 0), "sm_120 compute_90", "sm"),
        ((9, 0), "sm_90a", "sm"),
        ((10, 3), "sm_100a compute_100a", ""),
        ((10, 3), "sm_100f", "sm"),
        ((12, 0), "compute_100f", ""),
    ],
)
def test_which_code_runs_on_which_gpu(capability, architectures, code):
    assert code_for(capability, architectures.split()) == code


@pytest.mark.parametrize(
    ("framework", "gpus", "prefix", "expected"),
    [
        (PYTORCH, T4._replace(cuda=(13, 1)), "", "/whl/cu130"),
        (PYTORCH, T4._replace(cuda=(11, 4)), "", "/whl/cu118"),
        (TENSORFLOW, T4._replace(cuda=(13, 0)), "", "'/my env/python' -m pip install --upgrade \"tensorflow[and-cuda]"),
        (JAX, T4._replace(cuda=(13, 0)), "", "jax[cuda13]"),
        (JAX, V100, "", "jax[cuda12]"),
        (JAX, T4, "/env", '-c conda-forge jax "jaxlib=*=*cuda*" cuda-version=12'),
        (JAX, T4._replace(cuda=(11, 8)), "", f"{OPERATOR}upgrade the driver: JAX needs CUDA 12"),
        (JAX, T4._replace(capabilities=[(3, 7)]), "", "a newer GPU"),
        (CUPY, T4, "", "cupy-cuda12x"),
        (CUPY, AMD, "/env", "cupy-rocm"),
    ],
)
def test_the_install_command_suits_the_driver_and_the_gpu(framework, gpus, prefix, expected):
    assert expected in install(framework, gpus, "/my env/python", prefix)


def probed(server, tmp_path, framework, source, **environ):
    files = {f"/site/{framework.module}.py": source, "/site/jax_cuda12_plugin/__init__.py": ""}
    here, gpus = server(files, PYTHONPATH=f"{tmp_path}/site", **environ), T4._replace(total=2)
    return check_framework(here, framework, gpus, probe(here, framework, gpus))


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda framework: framework.module)
def test_a_wrong_answer_on_the_second_gpu(server, tmp_path, framework):
    check = probed(server, tmp_path, framework, STAND_IN, FAKE_FAULTY="1")
    expect(check, "fail", "1.2.3 failed while computing on device 1: ArithmeticError")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os; os.kill(os.getpid(), 11)", "was killed by SIGSEGV while being imported"),
        ("import sys; sys.exit()", "exited with status 0 while being imported"),
        ("print('{' * 200_000); import libcudnn", "ModuleNotFoundError: No module named 'libcudnn'"),
    ],
    ids=["crash", "exit", "noise"],
)
def test_a_framework_that_does_not_load(server, tmp_path, source, message):
    expect(probed(server, tmp_path, PYTORCH, source), "fail", message)


def test_neither_a_leftover_folder_nor_a_users_script_is_a_framework(server, tmp_path, monkeypatch):
    here = server({"/site/cupy/cache": "", "/cupy.py": "raise ValueError"}, PYTHONPATH=f"{tmp_path}/site")
    monkeypatch.chdir(tmp_path)
    assert probe(here, CUPY, T4).facts["absent"]


@pytest.mark.parametrize(("record", "conda"), [("pytorch-2.9-cpu_0", True), ("pytorch-lightning-2.5-py_0", False)])
def test_conda_is_advised_only_for_what_conda_installed(server, tmp_path, monkeypatch, record, conda):
    server([f"/conda-meta/{record}.json"])
    facts = {}
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(probes, "report", facts.update)
    probes.work("not_installed", conda_name="pytorch")
    assert facts["conda"] == (conda and str(tmp_path))
