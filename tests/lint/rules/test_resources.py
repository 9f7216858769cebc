from tests.support.linting import loud
from tests.support.values import hub, profile


def test_a_near_miss_that_a_group_declares_is_no_misspelling():
    nodes = "node_groups: {a: {allocatable: {cpu: 4, memory: 8Gi, nvidia.com/gpus: 1}}}"
    assert loud(hub(profile(base={"extra_resource_limits": {"nvidia.com/gpus": 1}}), nodes=nodes)) == []
