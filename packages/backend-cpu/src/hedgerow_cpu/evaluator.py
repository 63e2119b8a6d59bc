"""The CPU's split evaluator."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.interfaces import (
    FeatureBins,
    Floats,
    Histograms,
    Indices,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
)

from .histograms import CpuHistograms, gives_small_sums
from .kernels import categories, scores
from .kernels.search import search as search_kernel
from .memory import Scratch, aligned_zeros, odd_lines

_ALLOW_ALL = np.zeros((0, 0), bool)
NO_BOUNDS = np.zeros((0, 0, 0))
NO_SIGNS = np.zeros((0, 0), np.int8)
_NO_ROWS = None, None, None, 0
_NO_POOL = np.zeros((1, 0, 0), np.int64)

#: A random threshold is tried straight from the rows of a node with up to this many, and cells.
MOST_LISTED_ROWS, _LISTED_CELLS = 512, 2**14


class SearchedFeatures:
    """The features' bin arrays and sizes for the search kernel. They seldom change in a fit."""

    def __init__(self, bins: FeatureBins) -> None:
        self.bins = bins
        self.arrays = bins.features, bins.offsets, bins.categorical, bins.has_missing
        self.sizes = int(bins.sizes.max(initial=0)), len(bins)
        self.most_levels = int(bins.levels.max(initial=0))


class _Preparations(threading.local):
    """A cache of the latest kernel arguments, per thread: a forest grows trees side by side."""

    _features: SearchedFeatures | None = None
    _tree: tuple[Any, ...] = (None, None, None)

    def features(self, bins: FeatureBins) -> SearchedFeatures:
        if self._features is None or self._features.bins is not bins:
            self._features = SearchedFeatures(bins)
        return self._features

    def rules(self, search: SplitSearch, small_sums: bool) -> Floats:
        rules, units, flags = self._tree
        wanted = search.bounds is None, small_sums
        if rules is not search.rules or units is not search.units or flags != wanted:
            self._tree = search.rules, search.units, wanted
            self._packed = scores.pack_rules(search.rules, search.units, not wanted[0], small_sums)
        return self._packed


class CpuEvaluator(SplitEvaluator):
    changes_model = False

    def __init__(self) -> None:
        self._scratch, self._prepared = Scratch(), _Preparations()

    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        if not isinstance(histograms, CpuHistograms):
            pool, found = np.ascontiguousarray(histograms.to_array()), search.no_splits()
            source = len(pool), np.arange(len(pool), dtype=np.int32), pool, *_NO_ROWS
            run = self._searcher(histograms.bins, search, small_sums=False)
            run(source, 0, len(pool), slice(0, len(histograms.bins)), found)
            return found

        run = self._searcher(histograms.bins, search, histograms.has_small_sums)
        source = histograms.n_built, histograms.slots, histograms.pool, *_NO_ROWS
        # Best splits by block of features, since threads may search one node's blocks at once.
        by_block = {0: search.no_splits()}

        def visit(first: int, stop: int, block: slice) -> None:
            if block.start not in by_block:
                by_block.setdefault(block.start, search.no_splits())
            run(source, first, stop, block, by_block[block.start])

        histograms.complete(visit)
        return SplitCandidates.best_of(list(by_block.values()))

    def search_rows(
        self,
        nodes: slice,
        numbers: Indices,
        table: tuple[Any, ...],
        bins: FeatureBins,
        features: slice,
        search: SplitSearch,
        found: SplitCandidates,
    ) -> None:
        """Search a batch's `nodes` and some `features` from the rows, and improve `found`.

        `table` is the search kernel's arguments from `rows` to `first_feature`.
        """
        source = len(numbers), numbers, _NO_POOL, *table
        run = self._searcher(bins, search, gives_small_sums(table[0][-1]))
        run(source, nodes.start, nodes.stop, features, found)

    def _searcher(
        self, bins: FeatureBins, search: SplitSearch, small_sums: bool
    ) -> Callable[[tuple[Any, ...], int, int, slice, SplitCandidates], None]:
        """Return a thread-safe search, whose `source` is `n_built` to `first_feature`."""
        features, rules = self._prepared.features(bins), search.rules
        packed_rules = self._prepared.rules(search, small_sums)
        sorts = features.most_levels > rules.max_cat_to_onehot
        lanes = rules.n_outputs, len(search.units)
        limits = (
            search.totals,
            _ALLOW_ALL if search.allowed is None else search.allowed,
            NO_BOUNDS if search.bounds is None else search.bounds,
            NO_SIGNS if rules.monotone is None else rules.monotone,
        )

        def run(
            source: tuple[Any, ...], first: int, stop: int, block: slice, found: SplitCandidates
        ) -> None:
            memory = self._scratch.get(search_memory, *features.sizes, *lanes, sorts)
            shared = block.start, block.stop, features.arrays, packed_rules.copy(), *memory
            search_kernel(
                first, stop, *source, *limits, *shared, search.category_cost, found.records
            )

        return run


def search_memory(
    widest: int, n_features: int, n_outputs: int, n_lanes: int, sorts: bool
) -> tuple[Any, Any]:
    """Allocate one thread's `memory` and `sorting` arguments of `search_node`."""
    length = odd_lines(max(widest, n_outputs) + 1)
    n_listed = min(MOST_LISTED_ROWS + 8, _LISTED_CELLS // n_lanes)
    memory = (
        aligned_zeros((scores.N_SUMS, length), np.int64),
        aligned_zeros((categories.N_REALS, length), np.float64),
        np.empty(max(length, 256), np.int64),
        aligned_zeros((widest, n_lanes), np.int64),
        np.zeros(widest // 64 + 16, np.uint64),
        np.empty(n_features + 8),
        # The rest is for `kernels.thresholds`.
        aligned_zeros((3, n_lanes), np.int64),
        np.arange(2),
        np.empty(n_listed, np.int64),
        aligned_zeros((n_lanes + 1, n_listed), np.float64),
    )
    if not sorts:
        return memory, None
    lists = aligned_zeros((categories.N_LISTS, length), np.int64)
    return memory, (lists, aligned_zeros((n_outputs, length), np.float64), np.empty((2, n_outputs)))
