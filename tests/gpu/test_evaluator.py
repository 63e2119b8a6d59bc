"""The split search, on histograms from elsewhere, against the reference evaluator's."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

from gpu.helpers import assert_same_bits, feature_bins, whole_number_cuts
from hedgerow.interfaces import FeatureBins, SplitRules, SplitSearch
from hedgerow.testing.reference_splits import ReferenceEvaluator
from hedgerow_gpu.evaluator import GpuEvaluator
from hedgerow_gpu.tuning import Tuning


@dataclass
class Given:
    bins: FeatureBins
    sums: np.ndarray

    def to_array(self):
        return self.sums


def draw_search(
    bins,
    n_outputs,
    n_hessians,
    sizes=(3000, 200, 12),
    steps=2**15,
    bounds=None,
    cost=0.0,
    **changes,
):
    """A node for each of `sizes` rows. With few `steps`, many gains and keys are equal."""
    random = np.random.default_rng([bins.n_bins, n_outputs])
    sums = np.zeros((len(sizes), bins.n_bins, n_outputs + n_hessians), np.int64)
    totals = []
    for histogram, n_rows in zip(sums, sizes, strict=True):
        gradients = random.integers(1 - steps, steps, (n_rows, n_outputs))
        lanes = np.hstack((gradients, random.integers(1, steps, (n_rows, n_hessians))))
        for offset, size in zip(bins.offsets, bins.sizes, strict=False):
            np.add.at(histogram, offset + random.integers(size, size=n_rows), lanes)
        totals.append(lanes.sum(axis=0))
    rules = SplitRules(1.0, np.zeros(n_outputs), None, 0, 1, 4, 64, 10, 1)
    units = 2.0 ** random.integers(2, size=sums.shape[2]) / steps
    words, keys = whole_number_cuts(bins).category_words, np.zeros(len(sizes), np.uint64)
    search = SplitSearch(
        replace(rules, **changes), units, np.array(totals), keys, None, bounds, cost, words
    )
    return Given(bins, sums), search


def bounds_for(n_outputs):
    """For three nodes. Those of the last do not hold zero."""
    middles = np.array([0, 0, 0.2])[:, None, None]
    return middles + np.array([[-1], [1]]) * np.linspace(0.15, 0.01, n_outputs)


def assert_same_splits(histograms, search, evaluator=None):
    found = (evaluator or GpuEvaluator()).evaluate(histograms, search)
    assert_same_bits(found.records, ReferenceEvaluator().evaluate(histograms, search).records)
    return found


MIXED = feature_bins(
    [255, 3, 4, 1, 20, 90, 700, 2],
    categorical=[0, 1, 1, 0, 1, 1, 0, 0],
    has_missing=[1, 0, 1, 1, 1, 0, 0, 0],
)
LANES = [(1, 1), (2, 1), (3, 3), (8, 1), (9, 9), (37, 1)]


@pytest.mark.parametrize(("n_outputs", "n_hessians"), LANES)
@pytest.mark.parametrize(
    "changes",
    [
        lambda n: {},
        lambda n: {"reg_lambda": 0, "min_child_weight": 0, "steps": 2},
        lambda n: {"reg_alpha": np.linspace(0.1, 2, n), "bounds": bounds_for(n)},
        lambda n: {"bounds": bounds_for(n), "monotone": np.resize(np.int8([1, -1, 0]), (8, n))},
        lambda n: {"cost": 0.05},
        lambda n: {"min_gain": 3.0, "min_child_weight": 20, "max_cat_threshold": 3},
    ],
    ids=["plain", "ties", "bounded", "monotone", "charged", "strict"],
)
def test_each_kind_of_feature(n_outputs, n_hessians, changes):
    histograms, search = draw_search(MIXED, n_outputs, n_hessians, **changes(n_outputs))
    assert assert_same_splits(histograms, search).gain[0] > 0
    # Each feature alone, so that the losers' splits are compared too.
    alone = np.tile(np.eye(len(MIXED), dtype=bool), (len(search.totals), 1))
    sums, totals = (
        np.repeat(some, len(MIXED), axis=0) for some in (histograms.sums, search.totals)
    )
    bounds = None if search.bounds is None else np.repeat(search.bounds, len(MIXED), axis=0)
    assert_same_splits(
        Given(MIXED, sums), replace(search, totals=totals, allowed=alone, bounds=bounds)
    )


@pytest.mark.parametrize(("n_outputs", "n_hessians"), [(1, 1), (5, 1), (3, 3)])
def test_one_evaluator_takes_more_and_more_categories(n_outputs, n_hessians):
    evaluator = GpuEvaluator()
    for n_categories in (5, 31, 32, 33, 63, 64, 65, 128, 129, 4500):
        bins = feature_bins([n_categories], categorical=True, has_missing=n_categories % 2)
        sizes = 6 * n_categories, n_categories
        drawn = draw_search(bins, n_outputs, n_hessians, sizes, max_cat_threshold=3000)
        assert assert_same_splits(*drawn, evaluator).categories[0].any()
    assert isinstance(pickle.loads(pickle.dumps(evaluator)), GpuEvaluator)


def test_more_outputs_than_threads():
    bins = feature_bins([12, 9], categorical=[1, 0])
    assert assert_same_splits(*draw_search(bins, 300, 300, sizes=(200,))).gain[0] > 0


def test_equal_features_give_the_lowest_even_past_one_block_of_threads():
    one, search = draw_search(feature_bins([6]), 1, 1)
    bins = replace(feature_bins([6] * 70), features=np.arange(5, 75, dtype=np.int32))
    allowed = np.tile(np.arange(75) >= 36, (3, 1))
    found = assert_same_splits(
        Given(bins, np.tile(one.sums, (1, 70, 1))), replace(search, allowed=allowed)
    )
    assert found.feature[0] == 36


def test_nodes_go_in_batches_when_scratch_memory_is_short():
    histograms, search = draw_search(MIXED, 2, 1)
    search = replace(search, allowed=np.random.default_rng(0).random((3, len(MIXED))) < 0.5)
    assert_same_splits(histograms, search, GpuEvaluator(Tuning(search_bytes=1)))


def test_nothing_to_split():
    histograms, search = draw_search(MIXED, 2, 1, sizes=(0, 1))
    assert not assert_same_splits(histograms, search).records.any()
    no_features = Given(MIXED.take(slice(0)), histograms.sums[:, :0])
    assert not assert_same_splits(no_features, search).records.any()
