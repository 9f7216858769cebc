from gpu_profiles.lint.rules import RULES


def test_explain(cli):
    assert [line.split()[0] for line in cli("explain").out.splitlines()] == list(RULES)
    wrong, right = cli("explain", "invalid-cpu").out.split("Right:")
    assert ("cpu_guarantee: 500m\n" in wrong, "cpu_guarantee: 0.5\n" in right) == (True, True)
    assert cli("explain", "invalid-cpu", "--format", "json").json()["fixable"] is True


def test_an_example_names_the_node_groups_that_it_needs(cli):
    assert ["these node groups" in cli("explain", rule).out for rule in ("invalid-cpu", "gpu-flag-missing")] == [
        True,
        False,
    ]
