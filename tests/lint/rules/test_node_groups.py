from tests.support.linting import only, run_lint


def test_an_attached_gpu_that_is_not_known():
    result = run_lint("node_groups: {a: {instance: n1-standard-8, guest_accelerators: [{name: nvidia-telsa-t4}]}}")
    assert only(result, "unknown-instance-type").message.endswith("did you mean `nvidia-tesla-t4`?")
