import csv
from pathlib import Path
from statistics import median

import pytest

from gpu_profiles import find_instance
from gpu_profiles.hardware.allocatable import DAEMONSETS, memory_mib, millicores

with open(Path(__file__).parents[1] / "data/measured-nodes.csv") as file:
    MEASURED = [(find_instance(row["instance"], row["provider"]), row) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("name", "memory", "cpu"),
    [
        ("g4dn.xlarge", (14481, 15054, 15464), 3920),
        ("p4d.24xlarge", (1082712, 1124000, 1153491), 95690),
        ("n1-standard-4", (12049, 12350, 12956), 3920),
        ("Standard_NC4as_T4_v3", (22549, 25722, 27635), 3860),
    ],
)
def test_worked_examples(name, memory, cpu):
    assert memory_mib(find_instance(name)) == memory
    assert millicores(find_instance(name)) == (cpu, cpu, cpu)


def test_no_measured_node_is_above_high_and_its_cpu_is_exact():
    assert len(MEASURED) == 74
    for instance, row in MEASURED:
        assert int(row["allocatable_memory_mib"]) <= memory_mib(instance).high
        assert row["allocatable_cpu"] in ("", f"{millicores(instance).estimate / 1000:g}")


def test_generated_sizes_fit_every_measured_node_with_a_usual_pod_limit():
    too_small = [
        instance.name
        for instance, row in MEASURED
        if int(row["allocatable_memory_mib"]) < memory_mib(instance).low - DAEMONSETS[instance.provider].memory_mib
    ]
    assert too_small == ["c5n.xlarge"]


@pytest.mark.parametrize(("provider", "typical", "worst"), [("aws", 1.2, 9.3), ("gcp", 0.1, 0.2), ("azure", 7.1, 29.8)])
def test_the_error_that_the_docs_state(provider, typical, worst):
    errors = [
        100 * abs(memory_mib(instance).estimate / int(row["allocatable_memory_mib"]) - 1)
        for instance, row in MEASURED
        if instance.provider == provider
    ]
    assert (round(median(errors), 1), round(max(errors), 1)) == (typical, worst)
