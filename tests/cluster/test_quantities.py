import pytest
from hypothesis import given
from hypothesis import strategies as st
from jupyterhub.traitlets import ByteSpecification
from traitlets import TraitError

from gpu_profiles.cluster.quantities import MIB, amount, hub_bytes, hub_memory, rounded_down


@pytest.mark.parametrize(
    ("resource", "quantity", "expected"),
    [
        ("cpu", "500m", 500),
        ("cpu", 3.92, 3920),
        ("cpu", 0.0001, 1),
        ("cpu", "1e1", 10000),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1G", 10**9),
        ("memory", "12k", 12000),
        ("nvidia.com/gpu", "1000m", 1),
    ],
)
def test_kubernetes_quantities(resource, quantity, expected):
    assert amount(resource, quantity) == expected


@pytest.mark.parametrize("quantity", ["", "Gi", "1GB", "1K", "1 Gi", "٣", True, None, [], float("inf")])
def test_what_is_no_quantity(quantity):
    with pytest.raises(ValueError, match="quantity"):
        amount("memory", quantity)


@given(st.from_regex(r"[0-9]{1,4}(\.[0-9])? ?(K|M|G|T|g|Gi|GB|)", fullmatch=True) | st.integers(0, 2**40))
def test_memory_is_read_as_jupyterhub_reads_it(value):
    try:
        expected = ByteSpecification().validate(None, value)
    except TraitError:
        with pytest.raises(ValueError):
            hub_bytes(value)
    else:
        assert hub_bytes(value) == expected


@given(st.integers(64 * MIB, 2**45))
def test_tidy_memory_is_a_little_smaller_and_reads_back(size):
    tidy = rounded_down("memory", size)
    assert 0.95 * size <= tidy <= size
    assert hub_bytes(hub_memory(tidy)) == tidy
