import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow._dataset.cuts import find_cuts
from hedgerow._dataset.order_statistics import GlobalOrder, SortedColumn, SortedColumns
from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import SingleRank
from hedgerow.testing import run_ranks
from hedgerow.testing.reference_backend import ReferenceBackend


def edges_of(values, max_bin):
    layout = Layout(ReferenceBackend(), SingleRank(), SingleRank(), range(1))
    present = np.sort(np.asarray(values, float)[~np.isnan(values)])
    batches = [(np.zeros(1, int), SortedColumns([SortedColumn(present)]))]
    return find_cuts(layout, batches, len(values), np.zeros(1, int), max_bin).upper_edges


@settings(max_examples=60)
@given(st.data(), st.sampled_from([32, 64]), st.booleans())
def test_selection_over_ranks_is_that_of_a_global_sort(data, width, implied_zeros):
    value = st.one_of(st.floats(allow_nan=False, width=width), st.sampled_from([0.0, -0.0, 1.0]))
    parts = data.draw(st.lists(st.lists(value, max_size=12), min_size=1, max_size=3).filter(any))
    expected = np.sort(np.concatenate(parts))

    def select(ranks):
        own = np.sort(np.array(parts[ranks.rank], f"float{width}"))
        stored = own[own != 0] if implied_zeros else own
        order = GlobalOrder([SortedColumn(stored, len(own) - len(stored))], ranks)
        column = np.zeros(len(expected), int)
        values = order.select(column, np.arange(1, len(expected) + 1))
        return values, *order.runs(column, values)

    for values, below, at_most in run_ranks(len(parts), select):
        assert np.array_equal(values, expected)
        assert np.array_equal(at_most, expected.searchsorted(expected, "right"))
        assert np.array_equal(below, expected.searchsorted(expected, "left"))


def test_distinct_values_get_equal_bins():
    assert edges_of(np.arange(1, 101), 4).tolist() == [25.5, 50.5, 75.5, np.inf]


def test_few_values_get_a_bin_each_however_rare():
    assert edges_of([0] * 10_000 + [1, 2] + [3] * 10_000, 4).tolist() == [0.5, 1.5, 2.5, np.inf]


def test_missing_values_take_one_of_the_bins():
    edges = edges_of([*range(1, 91), np.nan], 4)
    assert np.array_equal(edges, [30.5, 60.5, np.inf, np.nan], equal_nan=True)


def test_a_dominant_value_gets_one_bin():
    values = [*range(1, 11), *[50] * 80, *range(91, 101)]
    assert edges_of(values, 6).tolist() == [5.5, 30, 70.5, 95.5, np.inf]


@pytest.mark.parametrize("max_bin", [2, 3, 16, 256])
@pytest.mark.parametrize("power", [1, 2, 4])
def test_skewed_counts_use_most_bins_and_never_too_many(max_bin, power):
    values = np.floor(np.random.default_rng(0).exponential(size=200_000) ** power * 60 / power**2)
    edges = edges_of(values, max_bin)
    assert 0.65 * max_bin <= len(edges) <= max_bin
    assert not np.isin(edges, values).any()
    assert len(np.unique(edges.searchsorted(values))) == len(edges)
