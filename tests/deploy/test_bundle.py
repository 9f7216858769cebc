import base64
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from traitlets.config import Config

from gpu_profiles.cluster.declaration import read_cluster
from gpu_profiles.demo.nodes import node_manifest
from gpu_profiles.deploy.bundle import ARCHIVE_PATH, SNIPPET_KEY
from tests.deploy.test_generate import NEBARI, NODES, load, write
from tests.support.linting import loud, only, run_lint
from tests.support.parts import conda_programs, environment
from tests.support.spawners import GROUPS, gpus, mounted
from tests.support.visitors import Visitor

EXAMPLES = [path for path in sorted(Path(__file__).parents[2].glob("helm-values/*.yaml")) if "rbac" not in path.name]


def test_it_is_small_and_the_same_each_time(cli):
    first = cli("bundle", NODES, "--doctor").out
    assert len(first.encode()) <= 150_000
    assert cli("bundle", NODES, "--doctor").out == first


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_each_example_lints_clean_with_the_bundle_written_into_it(cli, example):
    assert loud(run_lint(example.read_text())) == []
    assert cli("bundle", write(example.read_text()), "--check").status == 1
    assert [cli("bundle", "config.yaml", mode).status for mode in ("--write", "--check")] == [0, 0]
    result = run_lint(Path("config.yaml").read_text())
    assert loud(result) == []
    assert any(outcome.server.devices and outcome.verdict == "starts" for _, outcome in result.outcomes)


def test_a_stale_copy_is_reported_and_rewriting_keeps_the_operator_s_keys(cli):
    cli("bundle", write(NEBARI), "--write")
    own = "              profile: {display_name: Ours}  # kept\n"
    text = Path("config.yaml").read_text().replace("            t4:\n", "            t4:\n" + own)
    text = text.replace("      instance: g4dn.12xlarge", "      instance: g5.xlarge\n      taints: []", 1).replace(
        "    worker: {", "    extra: {", 1
    )
    assert "differs in the instance type and taints of t4" in only(run_lint(text), "stale-node-groups").message
    assert cli("bundle", write(text), "--write").status == 0
    after = Path("config.yaml").read_text()
    assert own in after
    assert "stale-node-groups" not in {rule for _, rule in loud(run_lint(after))}
    assert set(load(after)["jupyterhub"]["overrides"]["hub"]["config"]["GPUSpawner"]["node_groups"]) == {
        "general",
        "user",
        "extra",
        "t4",
    }


def test_an_old_nebari_is_pointed_to_generate(cli):
    done = cli("bundle", write(NEBARI.replace("2025.10.1", "2025.2.1")), "--write")
    assert done.status == 2
    assert "gpu-profiles generate" in done.err


def test_on_an_old_kubespawner_the_snippet_says_why_and_changes_nothing(cli, capsys):
    c, snippet = Config(), load(cli("bundle").out)["hub"]["extraConfig"][SNIPPET_KEY]
    with mock.patch("importlib.metadata.version", return_value="4.2.0"):
        exec(snippet, {"c": c})
    assert c == {}
    assert "this hub has KubeSpawner 4.2.0" in capsys.readouterr().out


def test_the_doctor_runs_from_its_file_alone(cli):
    Path("gpu-profiles").write_bytes(
        base64.b64decode(
            load(cli("bundle", "--doctor").out)["singleuser"]["extraFiles"]["gpu-profiles-doctor"]["binaryData"]
        )
    )
    done = subprocess.run(
        [sys.executable, "-I", "-S", "gpu-profiles", "doctor", "--format", "json"], capture_output=True, text=True
    )
    assert load(done.stdout)["checks"]


@pytest.mark.slow
def test_a_hub_on_nebari_s_runtime_starts_from_the_bundle_alone(cli, plane, namespace, nodes, start_hub, tmp_path):
    python = environment(
        "stock-hub",
        "jupyterhub==5.3.0",
        "jupyterhub-kubespawner==6.2.0",
        python=conda_programs("python=3.9") / "python",
    )
    assert subprocess.run([python, "-c", "import gpu_profiles"], capture_output=True).returncode == 1
    values = load(cli("bundle", write(str({"node_groups": GROUPS})), "--doctor").out)["hub"]
    archive = tmp_path / "archive"
    archive.write_bytes(base64.b64decode(values["extraFiles"]["gpu-profiles"]["binaryData"]))
    the_chart = "import sys, types\nsys.modules['z2jh'] = types.SimpleNamespace(get_name=str)\n"
    code = the_chart + values["extraConfig"][SNIPPET_KEY].replace(ARCHIVE_PATH, str(archive))
    nodes(GROUPS)
    hub = start_hub(
        {**values["config"], "JupyterHub": {"spawner_class": "kubespawner.KubeSpawner"}}, code=code, python=python
    )
    ada = Visitor(hub, "ada")
    assert "gp-card" in ada.get("/hub/spawn").text
    ada.api("POST", "users/ada/server", {"profile": "group-t4"})
    assert any("Starting Jupyter" in event["message"] for event in ada.progress())
    (pod,) = plane.api.items(f"namespaces/{namespace}/pods")
    assert (pod["spec"]["nodeName"], gpus(pod)) == ("t4-1", 1)
    assert mounted(pod)["/usr/local/bin/gpu-profiles"]["secret"]["secretName"] == "singleuser"


def test_a_bundle_in_its_own_file_goes_stale(cli):
    nodes = "node_groups:\n  t4: {instance: g4dn.xlarge, max_nodes: 2, labels: {pool: t4}}\n"
    Path("nodes.yaml").write_text(nodes)
    Path("bundle.yaml").write_text(cli("bundle", "nodes.yaml").out)
    assert "stale" not in cli("lint", "bundle.yaml", "--nodes", "nodes.yaml").out
    node = node_manifest(read_cluster(load(nodes))[0].groups[0])
    node["metadata"]["labels"]["further"] = "label"
    Path("live.json").write_text(json.dumps({"kind": "NodeList", "items": [node]}))
    assert "stale" not in cli("lint", "bundle.yaml", "--nodes", "nodes.yaml", "--nodes", "live.json").out
    Path("nodes.yaml").write_text(nodes.replace("max_nodes: 2", "max_nodes: 3"))
    assert "differs in the size limits of t4" in cli("lint", "bundle.yaml", "--nodes", "nodes.yaml").out
