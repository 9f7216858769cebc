import pytest

from tests.support.linting import only
from tests.support.values import hub, profile


def on(group, resource="nvidia.com/gpu", count=1):
    return hub(profile(base={"extra_resource_limits": {resource: count}}), nodes=f"node_groups: {{a: {group}}}")


def test_a_pod_limit_strands_slices():
    result = on("{instance: g4dn.4xlarge, sharing: {time_slicing: 16}, machine: {max_pods: 12}}")
    assert only(result, "stranded-gpus").help == "raise the nodes' pod limit, which leaves room for 8 servers"


@pytest.mark.parametrize(
    ("group", "resource", "severity", "words"),
    [
        ("{instance: g4dn.xlarge, sharing: {time_slicing: 4}}", "nvidia.com/gpu", "warning", "no more GPU time"),
        ("{instance: g4dn.xlarge, sharing: {mps: 4}}", "nvidia.com/gpu", "error", "refuses more than one"),
        ("{instance: g2-standard-8, sharing: {time_slicing: 4}}", "nvidia.com/gpu", "error", "refuses more than one"),
        ("{instance: p4d.24xlarge, sharing: {mig: {1g.5gb: 7}}}", "nvidia.com/mig-1g.5gb", "warning", "only one"),
        ("{instance: inf2.24xlarge}", "aws.amazon.com/neuron", "note", "scheduler extension"),
    ],
)
def test_two_devices_where_one_is_all_that_counts(group, resource, severity, words):
    finding = only(on(group, resource, 2), "unusable-device-count")
    assert (finding.severity, words in finding.message) == (severity, True)


@pytest.mark.parametrize(
    ("override", "help"),
    [
        ({"extra_resource_limits": {"nvidia.com/gpu": 0}}, "remove the limit of 0"),
        ({"tolerations": [{"operator": "Exists"}]}, "tolerate `nvidia.com/gpu` only in GPU profiles"),
    ],
)
def test_what_lets_a_cpu_server_past_the_gpu_taint(override, help):
    (first, *_) = [each for each in hub(profile(base=override)).findings if each.rule == "cpu-server-on-gpu-node"]
    assert first.help.startswith(help)
