from tests.support.linting import only, run_lint


def test_a_guarantee_from_an_anchor_gets_no_limit_beside_it():
    profile = "{display_name: A, kubespawner_override: {extra_resource_guarantees: {<<: *one}}}"
    result = run_lint(f"x-one: &one {{nvidia.com/gpu: 1}}\nsingleuser: {{profileList: [{profile}]}}")
    assert only(result, "gpu-guarantee-without-limit").edits == []
