import sys

from gpu_profiles.doctor.chain import examine
from gpu_profiles.doctor.server import Server
from gpu_profiles.hardware.vendors import VENDORS, Vendor
from tests.support.linting import only
from tests.support.spawners import config_of, gpus, make_spawner, pod_of, tolerated, variables
from tests.support.tools import as_text
from tests.support.values import hub, profile

NPU = "example.org/npu"
GROUPS = {"npu": {"labels": {"pool": "npu"}, "allocatable": {"cpu": 8, "memory": "32Gi", NPU: 2}}}


async def test_a_new_vendor_is_one_entry(monkeypatch, tmp_path):
    monkeypatch.setitem(VENDORS, "example", Vendor("Example", "NPU", NPU, r"/dev/npu\d+"))
    pod = await pod_of(make_spawner(config_of(node_groups=GROUPS)), profile="group-npu")
    assert (gpus(pod, NPU), tolerated(pod)[-1]) == (1, NPU)

    result = hub(profile(base={"extra_resource_limits": {NPU: 4}}), nodes=as_text({"node_groups": GROUPS}))
    assert "asks for 4 NPUs" in only(result, "gpu-count-exceeds-node").message

    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/npu0").touch()
    assert next(examine(Server(variables(pod), sys.executable, 60, str(tmp_path)))).message == "1 NPU, as promised"
