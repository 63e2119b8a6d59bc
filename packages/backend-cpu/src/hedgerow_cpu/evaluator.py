"""The CPU's split evaluator."""

import threading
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
from .kernels import categories, scores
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
        self.units, self.bounded = search.units, search.bounds is not None
        self.packed_rules = scores.pack_rules(search)
        self.features = bins.features, bins.offsets, bins.categorical, bins.has_missing
        levels = (bins.sizes - bins.has_missing)[bins.categorical]
        self.sorts = bool((levels > search.rules.max_cat_to_onehot).any())
        self.widest = int(bins.sizes.max(initial=0))
        # An odd number of cache lines, so that the working rows do not evict each other.
        self.row_length = (max(self.widest, search.rules.n_outputs) // 16 + 1) * 16 + 8

    def serves(self, bins: FeatureBins, search: SplitSearch) -> bool:
        same = bins is self.bins and search.rules is self.rules and search.units is self.units
        return same and self.bounded == (search.bounds is not None)


class CpuEvaluator(SplitEvaluator):
    changes_model = False

    def __init__(self) -> None:
        self._scratch = Scratch()
        # By thread, since a forest's threads are at different trees.
        self._last = threading.local()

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
            sorting = (
                rows("lists", categories.N_LISTS, np.int64),
                rows("departures", n_outputs, np.float64),
                np.empty((2, n_outputs)),
                search.category_cost,
            )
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
            ready.packed_rules.copy(),
            np.zeros((scores.N_SUMS, ready.row_length), np.int64),
            rows("reals", categories.N_REALS, np.float64),
            np.empty(max(ready.row_length, 256), np.int64),
            sorting,
            found.records,
        )

    def _prepare(self, bins: FeatureBins, search: SplitSearch) -> _Preparation:
        last: _Preparation | None = getattr(self._last, "preparation", None)
        if last is None or not last.serves(bins, search):
            last = self._last.preparation = _Preparation(bins, search)
        return last
