import ast
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gpu_profiles
from gpu_profiles.doctor.server import Server
from tests.support.parts import missing


@pytest.fixture
def server(tmp_path):
    """Makes a server whose whole file system is `files`: paths, or a mapping from paths to their text."""

    def make(files=(), timeout=60, **environ):
        for name in files:
            path = tmp_path / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[name] if isinstance(files, dict) else "")
            path.chmod(0o755)
        return Server(environ, sys.executable, timeout, str(tmp_path))

    return make


@pytest.fixture(scope="session")
def libcuda(tmp_path_factory):
    """A folder with a stand-in for the driver library."""
    if sys.platform != "linux" or not shutil.which("cc"):
        missing("the stand-in for libcuda needs Linux and a C compiler")
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("libcuda.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source], check=True)
    return str(folder)


def _stripped(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree)


@pytest.fixture(scope="session")
def zipapp(tmp_path_factory):
    """The doctor as a server gets it: one zip file, without docstrings or comments."""
    package, path = Path(gpu_profiles.__file__).parent, tmp_path_factory.mktemp("zipapp") / "gpu-profiles"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in [package / "__init__.py", *package.glob("doctor/*.py")]:
            archive.writestr(str(file.relative_to(package.parent)), _stripped(file.read_text()))
        archive.writestr(
            "__main__.py", "import sys\nfrom gpu_profiles.doctor.command import run\nsys.exit(run(sys.argv[1:]))"
        )
    return path


@pytest.fixture(autouse=True)
def _outside_any_hub(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GPU_PROFILES_", "GPUS_", "NVIDIA_", "CUDA_")) or name.endswith("RANK"):
            monkeypatch.delenv(name)
