import pytest

from tests.support.linting import loud, only, run_lint, verdicts

NODES = "node_groups: {a: {instance: m5.large}}"


def linted(keys):
    return run_lint(f"singleuser: {{profileList: [{{display_name: A, {keys}}}]}}", NODES)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("profile_options: []", "`profile_options` must be a map, not a list"),
        ("profile_options: {a: 1}", "an option must be a map, not a number"),
        ("profile_options: {a: {choices: [b]}}", "`choices` must be a map, not a list"),
        ("profile_options: {a: {choices: {}}}", "the option `a` has no choices"),
        ("profile_options: {a: {choices: {b: c}}}", "a choice must be a map, not text"),
        ("profile_options: {a: {choises: {b: {}}}}", "`choises` is not a key of an option"),
    ],
)
def test_a_shape_that_kubespawner_cannot_use(keys, message):
    result = linted(keys)
    assert ([each.message for each in result.findings], verdicts(result)) == ([message], ["cannot-start"])


@pytest.mark.parametrize(
    "keys",
    [
        "kubespawner_override: '${a}'",
        "profile_options: '${a}'",
        "profile_options: {a: '${a}'}",
        "profile_options: {a: {choices: '${a}'}}",
        "profile_options: {a: {choices: {b: '${a}'}}}",
    ],
)
def test_a_templated_part_leaves_the_verdict_open(keys):
    result = linted(keys)
    assert (loud(result), verdicts(result)) == ([], ["unknown"])


def test_a_misspelt_override_is_checked_as_it_was_meant():
    result = linted("kubespawner_overide: {mem_guarantee: 99G}")
    assert only(result, "unknown-setting").help == "did you mean `kubespawner_override`?"
    assert only(result, "request-exceeds-node")


def test_a_misspelt_name_is_one_finding():
    result = run_lint("singleuser: {profileList: [{display-name: A}]}", NODES)
    assert ([each.help for each in result.findings], verdicts(result)) == (
        ["did you mean `display_name`?"],
        ["cannot-start"],
    )


def test_a_setting_on_an_option_and_another_tool_s_key():
    result = linted("icon: a, profile_options: {a: {mem_limit: 1G, choices: {b: {}}}}")
    assert [each.help for each in result.findings] == ["move it into a choice's `kubespawner_override`"]


def test_what_the_user_types_is_not_known():
    typed = "{enabled: true, kubespawner_override: {node_selector: {pool: '{value}'}, args: ['{value}', 1]}}"
    result = linted(f"profile_options: {{a: {{choices: {{b: {{}}}}, unlisted_choice: {typed}}}}}")
    assert (loud(result), verdicts(result)) == ([], ["starts", "unknown"])


def test_an_option_that_two_profiles_share_is_reported_once():
    text = """
    singleuser:
      profileList:
        - {display_name: A, profile_options: {a: &a {choices: {b: {kubespawner_override: {mem_limit: 2Gi}}}}}}
        - {display_name: B, profile_options: {a: *a}}
    """
    assert only(run_lint(text), "invalid-memory").notes[-1] == 'this also affects "B"'


def test_a_map_of_profiles_is_read_in_order_of_key():
    text = "hub: {config: {KubeSpawner: {profile_list: {b: {display_name: B}, a: {display_name: A}, c: null}}}}"
    assert [outcome.profile.name for _, outcome in run_lint(text).outcomes] == ["A", "B"]
