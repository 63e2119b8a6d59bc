"""Synthetic histograms and rules, to call a split evaluator without a back end."""

from dataclasses import dataclass, replace
from typing import Any, Final, NoReturn, Self

import numpy as np

from hedgerow.interfaces import (
    FeatureBins,
    Floats,
    Histograms,
    HostArray,
    SplitCandidates,
    SplitEvaluator,
    SplitRules,
    SplitSearch,
    Sums,
)

from .samples import feature_bins, whole_number_cuts

#: Numeric features, and categorical ones with few (one-hot), more and many categories.
MIXED: Final = feature_bins(
    [255, 3, 4, 1, 20, 90, 700, 2],
    categorical=[0, 1, 1, 0, 1, 1, 0, 0],
    has_missing=[1, 0, 1, 1, 1, 0, 0, 0],
)


class _Given(Histograms):
    def __init__(self, bins: FeatureBins, sums: Sums) -> None:
        self.bins, self._sums, self.n_reads = bins, sums, 0

    def built_parts(self, bounds: Sums) -> NoReturn:
        raise AssertionError("built_parts is for the layout, not for an evaluator.")

    def adopt(self, owned: slice, sums: Sums) -> NoReturn:
        raise AssertionError("adopt is for the layout, not for an evaluator.")

    def to_array(self) -> Sums:
        self.n_reads += 1
        return self._sums


@dataclass(frozen=True)
class Batch:
    """The histograms and search settings of some nodes to split."""

    bins: FeatureBins
    sums: Sums  #: (nodes, bins, lanes)
    search: SplitSearch

    def evaluate(self, evaluator: SplitEvaluator) -> SplitCandidates:
        sums, totals = self.sums.copy(), self.search.totals.copy()
        histograms = _Given(self.bins, sums)
        found = evaluator.evaluate(histograms, replace(self.search, totals=totals))
        assert histograms.n_reads == 1, "to_array completes the plan: call it exactly once."
        # A back end may hand out its pool itself, from which it will subtract the children.
        assert np.array_equal(sums, self.sums), "The evaluator changed the histograms."
        assert np.array_equal(totals, self.search.totals), "The evaluator changed the totals."
        return found

    def having(self, **changes: Any) -> Self:
        return replace(self, search=replace(self.search, **changes))

    def of_nodes(self, nodes: HostArray) -> Self:
        return replace(self, sums=self.sums[nodes], search=self.search.take(nodes))

    def of_features(self, first: int, stop: int) -> Self:
        sums = self.sums[:, self.bins.offsets[first] : self.bins.offsets[stop]]
        return replace(self, bins=self.bins.take(slice(first, stop)), sums=sums)

    def one_feature_a_node(self) -> Self:
        """Copy each node once per feature, allowing only that one, to see every feature's split."""
        n_nodes, n_features = len(self.sums), len(self.bins)
        alone = np.tile(np.eye(n_features, dtype=bool), (n_nodes, 1))
        return self.of_nodes(np.arange(n_nodes).repeat(n_features)).having(allowed=alone)


def draw_batch(
    bins: FeatureBins,
    n_outputs: int,
    n_hessians: int,
    sizes: tuple[int, ...] = (3000, 200, 40, 12),
    steps: int = 2**15,
    bounded: bool = False,
    category_cost: float = 0.0,
    **changes: Any,
) -> Batch:
    """Draw a batch with a node of each of `sizes` rows. With few `steps`, many gains tie."""
    random = np.random.default_rng([bins.n_bins, n_outputs])
    n_counts = int("min_child_rows" in changes)
    sums = np.zeros((len(sizes), bins.n_bins, n_outputs + n_hessians + n_counts), np.int64)
    totals = np.zeros((len(sizes), sums.shape[2]), np.int64)
    for node, n_rows in enumerate(sizes):
        gradients = random.integers(1 - steps, steps, (n_rows, n_outputs))
        hessians = random.integers(1, steps, (n_rows, n_hessians))
        lanes = np.hstack((gradients, hessians, np.ones((n_rows, n_counts), np.int64)))
        for offset, size in zip(bins.offsets, bins.sizes, strict=False):
            np.add.at(sums[node], offset + random.integers(size, size=n_rows), lanes)
        totals[node] = lanes.sum(axis=0)
    rules = SplitRules(
        reg_lambda=1.0,
        reg_alpha=np.zeros(n_outputs),
        monotone=None,
        min_gain=0.0,
        min_child_weight=1.0,
        max_cat_to_onehot=4,
        max_cat_threshold=64,
        cat_smooth=10.0,
        min_cat_weight=1.0,
    )
    units = 2.0 ** random.integers(2, size=n_outputs + n_hessians) / steps
    search = SplitSearch(
        rules=replace(rules, **changes),
        units=np.append(units, np.ones(n_counts)),
        totals=totals,
        keys=random.integers(2**64, size=len(sizes), dtype=np.uint64),
        allowed=None,
        bounds=_bounds(len(sizes), n_outputs) if bounded else None,
        category_cost=category_cost,
        category_words=whole_number_cuts(bins).category_words,
    )
    return Batch(bins, sums, search)


def _bounds(n_nodes: int, n_outputs: int) -> Floats:
    """Return bounds on the steps, (nodes, 2, outputs). The last node's bounds exclude zero."""
    middles = np.append(np.zeros(n_nodes - 1), 0.2)[:, None, None]
    return np.asarray(middles + np.array([[-1], [1]]) * np.linspace(0.15, 0.01, n_outputs))
