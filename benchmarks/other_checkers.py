"""Which faulty Nebari cases yamllint and `nebari validate` report, and how long each takes beside the linter.

python -m benchmarks.other_checkers
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from ruamel.yaml import YAML

from benchmarks.lint_speed import BIN, config
from tests.support.parts import nebari_python

CASES = Path(__file__).parent.parent / "tests/data/cases"
# Nebari asks the cloud which regions and types exist. Here nothing is asked, and those checks pass.
VALIDATE = """
import socket, sys
from unittest import mock

socket.socket.connect = socket.getaddrinfo = mock.Mock(side_effect=OSError("the network is off"))
from _nebari.provider.cloud import amazon_web_services as aws, google_cloud as gcp

class Every(list):
    def __contains__(self, item):
        return True

for cloud in (aws, gcp):
    for name in ("check_credentials", "regions", "zones", "instances", "kubernetes_versions", "kms_key_arns"):
        setattr(cloud, name, mock.Mock(return_value=Every(["1.31"])))
from _nebari.cli import create_cli

create_cli()(["validate", "--config", sys.argv[1]])
"""


def deployable(text, path):
    """Add what Nebari demands of every file and the cases leave out, and set the only version that it accepts."""
    data = YAML().load(text)
    data.setdefault("project_name", "benchmark")
    data["nebari_version"] = "2025.10.1"
    for provider, name in (("aws", "amazon_web_services"), ("gcp", "google_cloud_platform")):
        if name in data:
            data["provider"] = provider
            data[name].update(region="somewhere", kubernetes_version="1.31")
            data[name].update({"project": "benchmark"} if provider == "gcp" else {})
    for profile in data["profiles"].get("jupyterlab", ()):
        profile.setdefault("description", "A server")
    YAML().dump(data, path)
    return path


def fails(command, env):
    return subprocess.run(command, env=env, capture_output=True).returncode != 0


def main():
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        scratch = Path(folder, "nebari-config.yaml")
        lint, yamllint = [BIN / "gpu-profiles", "lint", "--strict"], [BIN / "yamllint", "-d", "relaxed"]
        validate = [nebari_python(), "-c", VALIDATE]

        deployable(config(300), scratch)
        commands = {"gpu-profiles lint": lint, "yamllint": yamllint, "nebari validate": validate}
        times = {name: [] for name in commands}
        for _ in range(6):  # the first round compiles bytecode
            for name, command in commands.items():
                start = time.perf_counter()
                if fails([*command, scratch], env):
                    sys.exit(f"{name} refuses a working file")
                times[name].append(time.perf_counter() - start)
        for name, seconds in times.items():
            print(f"{name:<18} {median(seconds[1:]):.3f} s on 300 lines")

        caught = {name: [] for name in commands}
        faulty = [case for case in sorted(CASES.glob("*/*.yaml")) if re.search(r"(?m)# <- \w+$", case.read_text())]
        for case in faulty:
            is_nebari = case.parent.name == "nebari"
            runs = {
                "gpu-profiles lint": [*lint, case, *([] if is_nebari else ["--nodes", case.with_name("_nodes.yaml")])],
                "yamllint": [*yamllint, case],
                "nebari validate": is_nebari and [*validate, deployable(case.read_text(), scratch)],
            }
            for name, command in runs.items():
                if command and fails(command, env):
                    caught[name].append(case.stem)
        print(f"{len(faulty)} faulty cases, {sum(case.parent.name == 'nebari' for case in faulty)} of them Nebari's")
        for name, names in caught.items():
            print(f"{name:<18} reports {len(names)}", *(names if name != "gpu-profiles lint" else ()))


if __name__ == "__main__":
    main()
