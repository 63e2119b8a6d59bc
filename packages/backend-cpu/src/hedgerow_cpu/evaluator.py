"""The CPU's split evaluator."""

from collections.abc import Callable

import numpy as np

from hedgerow.interfaces import (
    FeatureBins,
    Histograms,
    SplitCandidates,
    SplitEvaluator,
    SplitRules,
    SplitSearch,
    Sums,
)

from .histograms import CpuHistograms
from .kernels import scan
from .kernels import search as kernels
from .threads import Scratch

_ALLOW_ALL = np.zeros((0, 0), bool)
_NO_BOUNDS = np.zeros((0, 0, 0))
_NO_SIGNS = np.zeros((0, 0), np.int8)


class _Preparation:
    """What the kernels need of the features and the rules, which seldom change between calls."""

    def __init__(self, bins: FeatureBins, blocks: list[slice], rules: SplitRules) -> None:
        self.bins, self.blocks, self.rules = bins, blocks, rules
        self.packed_rules = scan.pack_rules(rules)
        self.features = bins.features, bins.offsets, bins.categorical, bins.has_missing
        sorts = bins.categorical & (bins.sizes - bins.has_missing > rules.max_cat_to_onehot)
        self.scanned = [block.start + np.flatnonzero(~sorts[block]) for block in blocks]
        self.sorted = [block.start + np.flatnonzero(sorts[block]) for block in blocks]
        # An odd number of cache lines, so that the working rows do not evict each other.
        self.row_length = (int(bins.sizes.max(initial=0)) // 16 + 1) * 16 + 8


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

        ready = self._prepare(histograms.bins, blocks, search.rules)
        allowed = _ALLOW_ALL if search.allowed is None else search.allowed
        bounds = _NO_BOUNDS if search.bounds is None else search.bounds
        signs = _NO_SIGNS if search.rules.monotone is None else search.rules.monotone
        found = [
            SplitCandidates.none(len(slots), len(search.units), search.category_words)
            for _ in range(max(len(blocks), 1))
        ]

        def rows(name: str, count: int, dtype: type) -> Sums:
            size = count * ready.row_length
            return self._scratch.get(name, size, dtype)[:size].reshape(count, -1)

        def search_block(block: int, nodes: Sums) -> None:
            batch = pool, slots, nodes, search.totals, allowed, bounds, signs
            rest = (
                *ready.features,
                search.units,
                ready.packed_rules.copy(),
                rows("reals", scan.N_REAL_ROWS, np.float64),
                rows("integers", scan.N_INTEGER_ROWS, np.int64),
                found[block].records,
            )
            if len(ready.scanned[block]):
                kernels.search_bins(*batch, ready.scanned[block], *rest)
            if len(ready.sorted[block]):
                n_outputs = search.rules.n_outputs
                extra = rows("departures", n_outputs, np.float64), np.empty((2, n_outputs))
                kernels.search_partitions(
                    *batch, ready.sorted[block], *rest, *extra, search.category_cost
                )

        complete(search_block)
        return SplitCandidates.best_of(found)

    def _prepare(self, bins: FeatureBins, blocks: list[slice], rules: SplitRules) -> _Preparation:
        last = self._last
        if (
            last is None
            or last.bins is not bins
            or last.rules is not rules
            or last.blocks != blocks
        ):
            last = self._last = _Preparation(bins, blocks, rules)
        return last
