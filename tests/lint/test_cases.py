import re
from pathlib import Path

import pytest

from gpu_profiles.lint.findings import RANK
from tests.support.linting import loud, run_lint

CASES = sorted(Path(__file__).parents[1].glob("data/cases/*/[!_]*.yaml"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")


def nodes_for(case):
    nodes = case.with_name("_nodes.yaml")
    return nodes.read_text() if nodes.exists() else None


@each_case
def test_one_fault_gives_one_finding_at_its_line(case):
    text = case.read_text()
    marks = {
        number: found[1]
        for number, line in enumerate(text.splitlines(), 1)
        if (found := re.search(r"# <- (\w+)$", line))
    }
    result = run_lint(text, nodes_for(case))
    if not marks:
        assert loud(result) == []
        assert {outcome.verdict for _, outcome in result.outcomes} == {"starts"}
        return
    finding, *others = [each for each in result.findings if each.severity != "note"]
    assert RANK[finding.severity] >= max(map(RANK.get, marks.values()))
    assert finding.mark.position[0] in marks
    assert finding.help
    assert [each.rule for each in others] == (
        ["gpu-limit-missing"] if case.stem == "gpu-flag-and-limit-missing" else []
    )
