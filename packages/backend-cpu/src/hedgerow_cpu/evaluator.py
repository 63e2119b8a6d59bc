"""The CPU's split evaluator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.interfaces import (
    FeatureBins,
    Histograms,
    Indices,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
    Sums,
)

from .histograms import CpuHistograms
from .kernels import scan
from .kernels.search import search as search_kernel
from .threads import Scratch

_ALLOW_ALL = np.zeros((0, 0), bool)
_NO_BOUNDS = np.zeros((0, 0, 0))
_NO_SIGNS = np.zeros((0, 0), np.int8)
_NO_ROWS = None, None, None, 0, np.zeros((0, 0), np.int64), np.zeros(0, np.uint64)


class _Preparation:
    """What the kernel needs of the features and the rules, which seldom change between calls."""

    def __init__(self, bins: FeatureBins, search: SplitSearch) -> None:
        self.bins, self.rules = bins, search.rules
        self.packed_rules = scan.pack_rules(search.rules)
        self.features = bins.features, bins.offsets, bins.categorical, bins.has_missing
        levels = (bins.sizes - bins.has_missing)[bins.categorical]
        self.sorts = bool((levels > search.rules.max_cat_to_onehot).any())
        self.widest = int(bins.sizes.max(initial=0))
        # An odd number of cache lines, so that the working rows do not evict each other.
        self.row_length = (self.widest // 16 + 1) * 16 + 8


class CpuEvaluator(SplitEvaluator):
    changes_model = False

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._last: _Preparation | None = None

    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        complete: Callable[[Callable[[int, Sums], None]], None]
        if isinstance(histograms, CpuHistograms):
            pool, slots, blocks = histograms.pool, histograms.slots, histograms.blocks
            complete = histograms.complete
        else:
            pool = np.ascontiguousarray(histograms.to_array())
            slots, blocks = np.arange(len(pool), dtype=np.int32), [slice(0, len(histograms.bins))]
            complete = lambda visit: visit(0, np.arange(len(pool)))  # noqa: E731

        ready, source = self._prepare(histograms.bins, search), (slots, pool, *_NO_ROWS)
        found = [search.no_splits() for _ in range(max(len(blocks), 1))]
        complete(lambda at, nodes: self._run(nodes, source, ready, blocks[at], search, found[at]))
        return SplitCandidates.best_of(found)

    def search_rows(
        self,
        nodes: Sums,
        numbers: Indices,
        table: tuple[Any, ...],
        bins: FeatureBins,
        search: SplitSearch,
        found: SplitCandidates,
    ) -> None:
        """Fill in `nodes` of a batch. `table` is the kernel's `rows` up to its `first_feature`."""
        ready = self._prepare(bins, search)
        sums = np.zeros((ready.widest, len(search.units)), np.int64)
        source = numbers, None, *table, sums, np.zeros(ready.widest // 64 + 1, np.uint64)
        self._run(nodes, source, ready, slice(0, len(bins)), search, found)

    def _run(
        self,
        nodes: Sums,
        source: tuple[Any, ...],
        ready: _Preparation,
        block: slice,
        search: SplitSearch,
        found: SplitCandidates,
    ) -> None:
        def rows(name: str, count: int, dtype: type) -> Sums:
            size = count * ready.row_length
            return self._scratch.get(name, size, dtype)[:size].reshape(count, -1)

        sorting, n_outputs = None, search.rules.n_outputs
        if ready.sorts:
            departures = rows("departures", n_outputs, np.float64)
            sorting = departures, np.empty((2, n_outputs)), search.category_cost
        search_kernel(
            nodes,
            *source,
            search.totals,
            _ALLOW_ALL if search.allowed is None else search.allowed,
            _NO_BOUNDS if search.bounds is None else search.bounds,
            _NO_SIGNS if search.rules.monotone is None else search.rules.monotone,
            block.start,
            block.stop,
            *ready.features,
            search.units,
            ready.packed_rules.copy(),
            rows("reals", scan.N_REAL_ROWS, np.float64),
            rows("integers", scan.N_INTEGER_ROWS, np.int64),
            sorting,
            found.records,
        )

    def _prepare(self, bins: FeatureBins, search: SplitSearch) -> _Preparation:
        last = self._last
        if last is None or last.bins is not bins or last.rules is not search.rules:
            last = self._last = _Preparation(bins, search)
        return last
