"""The rows of the growing tree: their quantised gradients, their nodes and the histogram pool."""

import weakref
from collections.abc import Callable, Sequence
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
    NewtonRounds,
    RowSearch,
    SplitCandidates,
    SplitEvaluator,
    SplitRules,
    SplitSearch,
    Sums,
    Words,
)

from .builders import Summands
from .evaluator import CpuEvaluator
from .fused_rounds import FusedRounds
from .fused_trees import FusedTrees, slots_within
from .histograms import CpuHistograms, Schedule
from .kernels import columns, partition
from .memory import aligned_empty
from .objectives import compiled_lanes
from .paging import spans_by_page
from .periods import accumulate
from .row_arrays import RowArrays
from .tables import BinStore
from .threads import Threads

#: Moving a row costs about as much as this many simple cells.
_ROW_COST = 6

#: Searching one feature of a node costs about as much as summing this many more rows.
_NODE_COST = 32

#: Bytes for the slots in which threads sum their part of a node.
_SPARE_BYTES = 128 * 2**20

#: The route of a column that holds 1 for left.
_AS_MARKED = np.array([0, 1], np.uint8)


class CpuRows(RowArrays, BinnedRows):
    """Runs the steps of the core's grower on the CPU, and offers it the fused paths."""

    def __init__(
        self,
        table: BinStore,
        n_rows: int,
        bins: FeatureBins,
        first_feature: int,
        threads: Threads,
    ) -> None:
        super().__init__(table, n_rows, bins, threads)
        self._first_feature, self._widest = first_feature, int(bins.sizes.max(initial=0))
        self._memory: HostArray = np.empty(0, np.int64)
        self._schedule: Schedule | None = None
        self._fused: dict[Any, FusedTrees] = {}
        self._rounds: FusedRounds | None = None

    def for_threads(self, threads: Threads) -> "CpuRows":
        """Return the state for another tree on the same table, which these threads will grow."""
        return CpuRows(self.table, self._n_rows, self.bins, self._first_feature, threads)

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
            schedule = self._schedule = Schedule.of(self.table, plan.bins, self._n_lanes, least)
        summands = Summands(self.order, self.spans, self.gradients, self._pool)
        return CpuHistograms(plan, schedule, summands, self._spare_slots, self.threads)

    def row_search(self, evaluator: SplitEvaluator) -> RowSearch | None:
        if self.table.pages.release:
            return None  # A node's rows lie on every page.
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
        rounds: NewtonRounds,
        keys: Words,
        rates: Floats,
    ) -> GrownTrees | None:
        if self._rounds is None or self._rounds.rounds is not rounds:
            n_lanes = compiled_lanes(rounds.objective, rounds.weights, rounds.rules.n_outputs)
            if n_lanes is None:
                return None
            trees = self._fused_trees(evaluator, growth, rounds.rules, n_lanes, rounds.bounds)
            if trees is None:
                return None
            self._rounds = FusedRounds(trees, rounds, n_lanes)
        return self._rounds.boost(keys, rates)

    def descend(self, left: Indices, splits: SplitCandidates) -> Array | None:
        pages = self.table.pages
        if pages.release or (pages.n_pages > 1 and self.table.by_column is None):
            return None
        spans, bins, table = self.spans_for(len(left)), self.bins, self.routed()
        tree = left, splits.records, splits.LEFT_SUMS + splits.n_lanes
        kinds = bins.offsets, bins.categorical, bins.has_missing

        def descend(shard: int) -> None:
            rows, route = self.shards[shard], np.empty(self._widest + 2, np.uint8)
            own = rows.start, rows.stop, self.order, spans[shard]
            partition.descend(*own, *tree, *kinds, route, self.spare, *table)

        self._each_shard(descend, self._n_rows)
        return self.spare.view(np.int32)

    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        return np.packbits(self._mark(nodes, splits), bitorder="little").view("<u8")

    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        self.spans_for(first_child + 2 * len(nodes))
        if decisions is None and self.table.by_column is not None and not self.table.pages.release:
            by_column, (n_rows, *routing) = self.table.by_column, self._routing(nodes, splits)
        else:
            if decisions is None:
                marks = self._mark(nodes, splits)
            else:
                marks = np.unpackbits(decisions.view(np.uint8), bitorder="little")
            by_column, routing = marks[None], [np.zeros((len(nodes), 2), np.int64), _AS_MARKED]
            n_rows = int(self._count(nodes).sum())

        def split(shard: int) -> None:
            spans, spare = self.spans[shard], self.spare[self.shards[shard]]
            partition.partition(self.order, spans, nodes, first_child, by_column, *routing, spare)

        self._each_shard(split, n_rows)
        counts = np.empty((len(nodes), 2), np.int64)
        partition.count_children(self.spans, first_child, counts)
        return counts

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

        def search_some(some: slice) -> None:
            table = rows, *self.table.searched(), self._first_feature
            evaluator.search_rows(some, nodes, table, bins, search, found)

        if self.threads.count == 1:
            search_some(slice(0, len(nodes)))
            return found
        costs = np.cumsum(self._count(nodes) + _NODE_COST)
        n_runs = min(len(nodes), 4 * self.threads.count)
        ends = np.searchsorted(costs, np.arange(1, n_runs) * costs[-1] / n_runs)
        runs = [slice(*run) for run in pairwise([0, *ends.tolist(), len(nodes)])]
        self.threads.map(search_some, runs, int(costs[-1]) * len(bins) * self._n_lanes)
        return found

    def _routing(self, nodes: Indices, splits: SplitCandidates) -> tuple[int, Sums, HostArray]:
        """Return the nodes' row count, and the `places` and `routes` that tell a bin's side."""
        bins, places = self.bins, np.empty((len(nodes), 2), np.int64)
        # Pages past the last table are never touched.
        routes = np.empty(len(nodes) * self._widest, np.uint8)
        kinds = self._first_feature, bins.offsets, bins.categorical, bins.has_missing
        records = splits.records, splits.LEFT_SUMS + splits.n_lanes
        n_rows = partition.fill_routes(self.spans, nodes, *records, *kinds, places, routes)
        return n_rows, places, routes

    def _mark(self, nodes: Indices, splits: SplitCandidates) -> HostArray:
        """Return a byte for each row, in whole words: 1 if it is in `nodes` and goes left."""
        marks = np.zeros(-(-self._n_rows // 64) * 64, np.uint8)
        n_rows, *routing = self._routing(nodes, splits)

        def mark(spans: Sums, numbers: Indices) -> None:
            self._each_shard(
                lambda shard: self.table.mark(self.order, spans[shard], numbers, *routing, marks),
                n_rows,
            )

        edges = self.table.pages.edges(self._n_rows, len(nodes), n_rows)
        if edges is None:
            mark(self.spans, nodes)
        else:
            for spans in spans_by_page(self.order, self.spans, nodes, edges):
                mark(spans, np.arange(len(nodes), dtype=nodes.dtype))
                if release := self.table.pages.release:
                    release()
        return marks

    def _count(self, nodes: Indices) -> Sums:
        counts = np.empty(len(nodes), np.int64)
        partition.count_sampled(self.spans, nodes, counts)
        return counts

    def _each_shard(self, function: Callable[[int], None], n_rows: int) -> None:
        """Call `function` for each shard, on threads if `n_rows` rows are enough to pay for it."""
        self.threads.map(function, range(len(self.shards)), n_rows * _ROW_COST)
