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
_NO_BOUNDS = np.zeros((0, 0, 0))
_NO_SIGNS = np.zeros((0, 0), np.int8)
_NO_ROWS = None, None, None, 0, np.zeros((0, 0), np.int64), np.zeros(0, np.uint64)


class _Features:
    """The features' bin arrays and sizes for the search kernel. They seldom change in a fit."""

    def __init__(self, bins: FeatureBins) -> None:
        self.bins = bins
        self.arrays = bins.features, bins.offsets, bins.categorical, bins.has_missing
        self.widest = int(bins.sizes.max(initial=0))
        self.most_levels = int((bins.sizes - bins.has_missing)[bins.categorical].max(initial=0))


class _Preparations(threading.local):
    """A cache of the latest kernel arguments, per thread: a forest grows trees side by side."""

    _features: _Features | None = None
    _tree: tuple[Any, ...] = (None, None, None)

    def features(self, bins: FeatureBins) -> _Features:
        if self._features is None or self._features.bins is not bins:
            self._features = _Features(bins)
        return self._features

    def rules(self, search: SplitSearch, small_sums: bool) -> Floats:
        rules, units, flags = self._tree
        wanted = search.bounds is None, small_sums
        if rules is not search.rules or units is not search.units or flags != wanted:
            self._tree = search.rules, search.units, wanted
            self._packed = scores.pack_rules(search, small_sums)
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
        search: SplitSearch,
        found: SplitCandidates,
    ) -> None:
        """Search a batch's `nodes` straight from their rows, and write the splits into `found`.

        `table` is the search kernel's arguments from `rows` to `first_feature`.
        """
        widest, gradients = self._prepared.features(bins).widest, table[0][-1]
        sums = np.zeros((widest, len(search.units)), np.int64)
        source = len(numbers), numbers, None, *table, sums, np.zeros(widest // 64 + 1, np.uint64)
        run = self._searcher(bins, search, gives_small_sums(gradients))
        run(source, nodes.start, nodes.stop, slice(0, len(bins)), found)

    def _searcher(
        self, bins: FeatureBins, search: SplitSearch, small_sums: bool
    ) -> Callable[[tuple[Any, ...], int, int, slice, SplitCandidates], None]:
        """A thread-safe call of the search kernel. Its `source` is `n_built` to `seen`."""
        features, rules = self._prepared.features(bins), search.rules
        packed_rules = self._prepared.rules(search, small_sums)
        sorts = features.most_levels > rules.max_cat_to_onehot
        limits = (
            search.totals,
            _ALLOW_ALL if search.allowed is None else search.allowed,
            _NO_BOUNDS if search.bounds is None else search.bounds,
            _NO_SIGNS if rules.monotone is None else rules.monotone,
        )

        def run(
            source: tuple[Any, ...], first: int, stop: int, block: slice, found: SplitCandidates
        ) -> None:
            memory, sorting = self._scratch.get(_memory, features.widest, rules.n_outputs, sorts)
            search_kernel(
                first,
                stop,
                *source,
                *limits,
                block.start,
                block.stop,
                *features.arrays,
                packed_rules.copy(),
                *memory,
                sorting and (*sorting, search.category_cost),
                found.records,
            )

        return run


def _memory(widest: int, n_outputs: int, sorts: bool) -> tuple[Any, Any]:
    length = odd_lines(max(widest, n_outputs) + 1)
    memory = (
        aligned_zeros((scores.N_SUMS, length), np.int64),
        aligned_zeros((categories.N_REALS, length), np.float64),
        np.empty(max(length, 256), np.int64),
    )
    if not sorts:
        return memory, None
    lists = aligned_zeros((categories.N_LISTS, length), np.int64)
    return memory, (lists, aligned_zeros((n_outputs, length), np.float64), np.empty((2, n_outputs)))
