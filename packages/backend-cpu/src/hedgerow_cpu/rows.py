"""The rows of the growing tree: their quantised gradients, their nodes and the histogram pool."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from hedgerow.interfaces import (
    Array,
    BinnedRows,
    FeatureBins,
    Floats,
    GrownTrees,
    Growth,
    HistogramPlan,
    Histograms,
    HostArray,
    Indices,
    PlainRounds,
    RowSearch,
    SplitCandidates,
    SplitEvaluator,
    SplitRules,
    SplitSearch,
    Sums,
    Words,
)

from .evaluator import CpuEvaluator
from .fused_rounds import FusedRounds, count_lanes
from .fused_trees import FusedTrees, slots_within
from .histograms import CpuHistograms, Schedule, Summands
from .kernels import columns, partition
from .memory import aligned_empty
from .paging import spans_by_page
from .periods import accumulate
from .row_arrays import RowArrays
from .tables import BinStore
from .threads import Threads, even_slices

#: Moving a row costs about as much as this many simple cells.
_ROW_COST = 6

#: Searching one feature of a node costs about as much as summing this many more rows.
_NODE_COST = 32

#: Bytes for the slots in which threads sum their part of a node.
_SPARE_BYTES = 128 * 2**20


class CpuRows(RowArrays, BinnedRows):
    """Runs the steps of the core's grower on the CPU, and offers it the fused paths."""

    def __init__(
        self, table: BinStore, n_rows: int, bins: FeatureBins, first_feature: int, threads: Threads
    ) -> None:
        super().__init__(table, n_rows, bins, first_feature, threads)
        self._widest = int(bins.sizes.max(initial=0))
        self._memory: HostArray = np.empty(0, np.int64)
        self._schedule: Schedule | None = None
        self._fused: dict[Any, FusedTrees] = {}
        self._rounds: FusedRounds | None = None

    def for_threads(self, threads: Threads) -> "CpuRows":
        """Return the state for another tree on the same table, which these threads will grow."""
        return CpuRows(self.table, self._n_rows, self.bins, self.first_feature, threads)

    def start_tree(
        self, gradients: Array, scales: Floats, n_outputs: int, bits: int, sample: Array | None
    ) -> Sums:
        self._n_lanes, limit = len(scales), 2.0 ** (bits - 1) - 1
        flat, steps = gradients.reshape(-1), self.gradients_for(gradients.size, bits)

        def quantise(cells: slice, totals: Sums) -> None:
            periods = np.empty((2, totals.shape[1]))
            columns.quantise(flat[cells], scales, n_outputs, limit, steps[cells], periods, totals)

        def start(shard: int) -> None:
            rows, flags = self.shards[shard], None if sample is None else sample.reshape(-1)
            sampled_end = partition.start_order(self.order, rows.start, rows.stop, flags)
            self.spans[shard, 0] = rows.start, sampled_end, rows.stop

        self._each_shard(start, self._n_rows // 4)
        return np.asarray(accumulate(self.threads, gradients.shape, quantise)[0])

    def reserve(self, n_slots: int, n_bins: int) -> None:
        slot_size = n_bins * self._n_lanes
        n_spare = min(self.threads.count - 1, _SPARE_BYTES // max(8 * slot_size, 1))
        self._spare_slots = range(n_slots, n_slots + n_spare)
        size = (n_slots + n_spare) * slot_size
        if len(self._memory) < size:
            self._memory = aligned_empty(size, np.int64)
        self._pool = self._memory[:size].reshape(n_slots + n_spare, n_bins, self._n_lanes)

    def histograms(self, plan: HistogramPlan) -> Histograms:
        schedule = self._schedule
        if schedule is None or schedule.bins is not plan.bins or schedule.n_lanes != self._n_lanes:
            # Threads that have no slot for a share of the rows take a share of the features.
            least = -(-self.threads.count // (len(self._spare_slots) + 1))
            schedule = self._schedule = Schedule(self, plan.bins, self._n_lanes, least)
        summands = Summands(self.order, self.spans, self.gradients, self._pool)
        return CpuHistograms(plan, schedule, summands, self._spare_slots, self.threads)

    def row_search(self, evaluator: SplitEvaluator) -> RowSearch | None:
        if self.table.pages.release and self.table.entries:
            return None  # A node's entries lie on every page.
        # A subclass may search in another way.
        return partial(self._search, evaluator) if type(evaluator) is CpuEvaluator else None

    def grow_trees(
        self,
        views: Sequence[BinnedRows],
        evaluator: SplitEvaluator,
        growth: Growth,
        roots: Sequence[SplitSearch],
        keys: Words,
        pure: bool,
    ) -> list[GrownTrees | None]:
        (root,) = roots  # A batch is one tree here: a forest gives each thread its own rows.
        trees = self._fused_trees(evaluator, growth, root.rules, len(root.units), root.bounds)
        return [trees.grow(root, keys[0], pure) if trees else None]

    def boost(
        self,
        evaluator: SplitEvaluator,
        growth: Growth,
        rounds: PlainRounds,
        keys: Words,
        rates: Floats,
    ) -> GrownTrees | None:
        if self._rounds is None or self._rounds.rounds is not rounds:
            n_lanes = count_lanes(rounds)
            if n_lanes is None:
                return None
            rules, width = rounds.rules, n_lanes + bool(rounds.rules.min_child_rows)
            trees = self._fused_trees(evaluator, growth, rules, width, rounds.bounds)
            if trees is None:
                return None
            self._rounds = FusedRounds(trees, rounds, n_lanes)
        return self._rounds.boost(keys, rates)

    def descend(self, left: Indices, splits: SplitCandidates) -> Array | None:
        pages = self.table.pages
        if pages.release or (pages.n_pages > 1 and self.table.by_column is None):
            return None
        spans, layout, table = self.spans_for(len(left)), self._layout(splits), self.routed()

        def descend(shard: int) -> None:
            rows = self.shards[shard]
            own = rows.start, rows.stop, self.order, spans[shard]
            partition.descend(*own, left, splits.records, layout, self._route(), self.spare, *table)

        self._each_shard(descend, self._n_rows)
        return self.spare.view(np.int32)

    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        return np.packbits(self._mark(nodes, splits), bitorder="little").view("<u8")

    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        self.spans_for(first_child + 2 * len(nodes))
        records, by_column, layout = None, self.table.by_column, self._layout(splits)
        if decisions is not None:
            by_column = np.unpackbits(decisions.view(np.uint8), bitorder="little")[None]
        elif by_column is None or self.table.pages.release:
            by_column = self._mark(nodes, splits)[None]
        else:
            records = splits.records

        def split(shard: int) -> None:
            spare = self.spare[self.shards[shard]]
            rows = self.order, self.spans[shard], nodes, first_child
            partition.partition(*rows, records, layout, self._route(), spare, by_column)

        self._each_shard(split, int(self._count(nodes).sum()) if self.shards[1:] else 0)
        children = np.arange(first_child, first_child + 2 * len(nodes), dtype=nodes.dtype)
        return self._count(children).reshape(-1, 2)

    def row_nodes(self, leaves: Indices) -> Array:
        nodes = self.spare.view(np.int32)
        self._each_shard(
            lambda shard: partition.label_rows(self.order, self.spans[shard], leaves, nodes),
            self._n_rows,
        )
        return nodes

    def _fused_trees(
        self,
        evaluator: SplitEvaluator,
        growth: Growth,
        rules: SplitRules,
        n_lanes: int,
        bounds: Any,
    ) -> FusedTrees | None:
        """Return the compiled grower, or None for another evaluator, pages or too small a pool."""
        is_plain = type(evaluator) is CpuEvaluator and self.table.pages.n_pages == 1
        if not is_plain or slots_within(self, growth, n_lanes) < 2:
            return None
        key = growth, n_lanes, rules.n_outputs, rules.min_child_rows, bounds is not None
        if key not in self._fused:
            self._fused = {
                key: FusedTrees(weakref.proxy(self), growth, rules, n_lanes, bounds is not None)
            }
        return self._fused[key]

    def _search(
        self, evaluator: CpuEvaluator, nodes: Indices, bins: FeatureBins, search: SplitSearch
    ) -> SplitCandidates:
        found, rows = search.no_splits(), (self.order, self.spans, self.gradients)

        runs, work = [slice(0, len(nodes))], 0
        if self.threads.count > 1:
            costs = np.cumsum(self._count(nodes) + _NODE_COST)
            n_runs = min(len(nodes), 4 * self.threads.count)
            ends = np.searchsorted(costs, np.arange(1, n_runs) * costs[-1] / n_runs)
            runs = [slice(*run) for run in pairwise([0, *ends.tolist(), len(nodes)])]
            work = int(costs[-1]) * len(bins) * self._n_lanes

        def search_some(features: slice, some: slice) -> None:
            table = rows, *self.table.searched(self.scratch), self.first_feature
            evaluator.search_rows(some, nodes, table, bins, features, search, found)

        for ends in self._pages_of_columns():
            features = slice(*bins.features.searchsorted(ends).tolist())
            self.threads.map(partial(search_some, features), runs, work)
        return found

    def _pages_of_columns(self) -> Iterator[tuple[int, int]]:
        """Yield the first and stop features of runs that a dense table may have mapped at once."""
        n_pages, release = self.table.pages
        if not release or self.table.by_column is None:
            yield 0, len(self.bins)
            return
        n_columns = len(self.table.by_column)
        for run in even_slices(n_columns, min(n_pages, n_columns) or 1):
            yield self.first_feature + run.start, self.first_feature + run.stop
            release()

    def _layout(self, splits: SplitCandidates) -> tuple[Any, ...]:
        """Return the `layout` by which `kernels.partition` reads these splits."""
        bins, first_word = self.bins, splits.LEFT_SUMS + splits.n_lanes
        return first_word, self.first_feature, bins.offsets, bins.categorical, bins.has_missing

    def _route(self) -> HostArray:
        """Return a thread's memory for the side to which a split sends each bin."""
        return np.empty(self._widest + 2, np.uint8)

    def _mark(self, nodes: Indices, splits: SplitCandidates) -> HostArray:
        """Return a byte for each row, in whole words: 1 if it is in `nodes` and goes left."""
        marks, table = np.zeros(-(-self._n_rows // 64) * 64, np.uint8), self.table
        n_rows, layout = int(self._count(nodes).sum()), self._layout(splits)

        def mark(spans: Sums, some: Indices, records: Sums, shard: int) -> None:
            rows, route = (self.order, spans[shard], some), self._route()
            partition.mark(*rows, records, layout, route, marks, table.by_column, table.entries)

        edges = table.pages.edges(self._n_rows, len(nodes), n_rows) if table.entries else None
        if edges is None:
            for first, stop in self._pages_of_columns():
                own = (splits.feature >= first) & (splits.feature < stop)
                self._each_shard(partial(mark, self.spans, nodes[own], splits.records[own]), n_rows)
            return marks
        numbers = np.arange(len(nodes), dtype=nodes.dtype)
        for spans in spans_by_page(self.order, self.spans, nodes, edges):
            self._each_shard(partial(mark, spans, numbers, splits.records), n_rows)
            if table.pages.release:
                table.pages.release()
        return marks

    def _count(self, nodes: Indices) -> Sums:
        counts = np.empty(len(nodes), np.int64)
        partition.count_sampled(self.spans, nodes, counts)
        return counts

    def _each_shard(self, function: Callable[[int], None], n_rows: int) -> None:
        """Call `function` for each shard, on threads if `n_rows` rows are enough to pay for it."""
        self.threads.map(function, range(len(self.shards)), n_rows * _ROW_COST)
