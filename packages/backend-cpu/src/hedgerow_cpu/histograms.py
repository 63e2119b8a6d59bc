"""Scheduling a plan's histograms over threads, in pieces that stay in the cache."""

from collections.abc import Callable
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np

from hedgerow.interfaces import Array, FeatureBins, HistogramPlan, Histograms, HostArray, Sums

from .builders import build_memory, memory_sizes
from .kernels import building, histogram
from .paging import sampled_before
from .row_arrays import RowArrays
from .threads import GRAIN, Threads

#: The bins of a block of features. Wider blocks share the fetching of a row among more features.
BLOCK_BINS: Final = 2**14

#: Searching one lane of a bin costs about as much as this many simple cells.
_SEARCH_COST: Final = 3


def gives_small_sums(gradients: HostArray) -> bool:
    """Return whether sums of these gradients stay under 2**51 for any number of rows."""
    return gradients.itemsize == 2


def _feature_blocks(bins: FeatureBins, least: int) -> list[slice]:
    """Split the features into runs with about equal numbers of bins, `least` runs if possible."""
    count = max(-(-bins.n_bins // BLOCK_BINS), least)
    if count == 1 or len(bins) == 0:
        return [slice(0, len(bins))][: len(bins)]
    bounds = np.unique(np.searchsorted(bins.offsets, np.arange(count + 1) * bins.n_bins // count))
    return [slice(*ends) for ends in pairwise(bounds.tolist())]


class Summands(NamedTuple):
    """A tree's row order and quantised gradients, and the pool that its histograms go into."""

    order: HostArray
    spans: Sums
    gradients: HostArray  #: flat (rows, lanes), int16 or int32, and then some zeros
    pool: Sums  #: (slots, bins, lanes)


class Schedule:
    """The feature blocks and their histogram builders, reused by trees with the same features."""

    def __init__(self, rows: RowArrays, bins: FeatureBins, n_lanes: int, least: int) -> None:
        """Make `least` or more blocks, if there are enough features."""
        self.bins, self.n_lanes, self.pages = bins, n_lanes, rows.table.pages
        self.blocks = _feature_blocks(bins, least)
        self.row_cost = rows.table.entries_per_row(bins) * (1.5 + n_lanes / 4)
        # Half of a sparse table's features would cost as much as all, so it has one builder.
        parts = [slice(0, len(bins))][: len(bins)] if rows.table.entries else self.blocks
        self.builders = [_builder(rows, bins.take(p), int(bins.offsets[p.start])) for p in parts]


def _builder(
    rows: RowArrays, bins: FeatureBins, first_bin: int
) -> Callable[[Sums, Summands], None]:
    """Return a function that builds some tasks' histograms, from `first_bin` on in a slot."""
    cells, scratch, columns = rows.cells, rows.scratch, bins.features - rows.first_feature
    column_offsets = np.full(len(cells[-1]) if rows.table.entries else 0, -1)
    if rows.table.entries:
        column_offsets[columns] = bins.offsets[:-1]
    features, sizes = (columns, first_bin + bins.offsets, column_offsets), memory_sizes(cells, bins)

    def build(tasks: Sums, summands: Summands) -> None:
        memory = scratch.get(build_memory, *sizes, summands.pool.shape[2], summands.gradients.dtype)
        building.build(tasks, tuple(summands), cells, features, (0, 1), *memory.values())

    return build


class CpuHistograms(Histograms):
    """The histograms of a batch of nodes, built on threads when they are first needed.

    If the nodes divide evenly among the threads, each piece is built, subtracted and searched in
    one go. Otherwise the rows are first cut evenly over the threads. A thread that starts in the
    middle of a node sums into one of `spare_slots`, which is then added to the node's.
    """

    def __init__(
        self,
        plan: HistogramPlan,
        schedule: Schedule,
        summands: Summands,
        spare_slots: range,
        threads: Threads,
    ) -> None:
        self.bins, self.pool, self.slots = plan.bins, summands.pool, plan.slots
        self.n_built, self.has_small_sums = len(plan.built), gives_small_sums(summands.gradients)
        self._plan, self._schedule, self._summands = plan, schedule, summands
        self._spare_slots, self._threads = spare_slots, threads
        self._tasks = np.empty((self.n_built, 4), np.int64)
        histogram.whole_tasks(summands.spans, plan.built, plan.built_slots, self._tasks)
        self._built = False
        self._page_edges = None
        if schedule.pages.n_pages > 1:
            node_rows = int(self._tasks[:, histogram.STOP].sum())
            self._page_edges = schedule.pages.edges(len(summands.order), self.n_built, node_rows)

    def built_parts(self, bounds: Sums) -> list[Array]:
        self._build_by_rows()
        ends = pairwise(self.bins.offsets[bounds].tolist())
        return [self.pool[self._plan.built_slots, begin:end] for begin, end in ends]

    def adopt(self, owned: slice, sums: Array) -> None:
        # From here on a slot holds just the owned bins, as its parent's did.
        self.bins = self.bins.take(owned)
        self.pool[self._plan.built_slots, : self.bins.n_bins] = sums

    def to_array(self) -> Sums:
        if not self._built:
            self._build_by_rows()
        pool, plan = self.pool[:, : self.bins.n_bins], self._plan
        pool[plan.parent_slots] -= pool[plan.built_slots[: len(plan.parent_slots)]]
        return pool[self.slots]

    def complete(self, visit: Callable[[int, int, slice], None]) -> None:
        """Build the histograms, and call ``visit(first, stop, block)`` as each piece is ready.

        A piece is a run of built nodes and a block of features. `visit` must subtract the nodes
        from their parents.
        """
        schedule, n_threads = self._schedule, self._threads.count
        blocks = schedule.blocks
        if len(self.bins) == 0:
            return
        if self._page_edges is not None and not self._built:
            self._build_by_rows()
        node_cost = 2 * _SEARCH_COST * self.bins.n_bins * schedule.n_lanes
        sizes = self._tasks[:, histogram.STOP].tolist()
        costs = [node_cost + size * schedule.row_cost for size in sizes]
        total = sum(costs)
        if total < 4 * GRAIN and len(blocks) == 1 and not self._built:
            schedule.builders[0](self._tasks, self._summands)
            visit(0, len(costs), blocks[0])
            return
        even = n_threads == 1 or max(costs) / len(blocks) <= max(GRAIN, total / (3 * n_threads))
        if not self._built and not (even and len(schedule.builders) == len(blocks)):
            self._build_by_rows()
        if self._built:
            costs, total = [node_cost] * len(costs), node_cost * len(costs)
            wanted = min(-(-n_threads // len(costs)), node_cost // (2 * GRAIN))
            blocks = _feature_blocks(self.bins, max(wanted, 1))

        def finish(piece: tuple[int, int, int]) -> None:
            first, stop, block = piece
            if not self._built:
                schedule.builders[block](self._tasks[first:stop], self._summands)
            visit(first, stop, blocks[block])

        # Long enough to pay for a call, and short enough to share out and to stay in the cache.
        least = max(2 * GRAIN, min(8 * GRAIN, total / (len(blocks) * n_threads))) * len(blocks)
        pieces = [(*run, at) for run in _runs_costing(costs, least) for at in range(len(blocks))]
        self._threads.map(finish, pieces, total)

    def _build_by_rows(self) -> None:
        if self._page_edges is None:
            self._build(self._tasks.tolist())
        else:
            self._build_by_pages(self._page_edges)
        self._built = True

    def _build_by_pages(self, edges: HostArray) -> None:
        (order, spans, *_), nodes, slots = self._summands, self._plan.built, self._plan.built_slots
        pool = self.pool[:, : self.bins.n_bins]
        totals = np.zeros((self.n_built, *pool.shape[1:]), pool.dtype)
        for firsts, stops in pairwise(sampled_before(order, spans, nodes, edges)):
            filled = np.flatnonzero(stops > firsts)
            self._build(np.column_stack((nodes, firsts, stops, slots))[filled].tolist())
            for at in filled.tolist():
                totals[at] += pool[slots[at]]
            if release := self._schedule.pages.release:
                release()
        pool[slots] = totals

    def _build(self, tasks: list[list[int]]) -> None:
        builders = self._schedule.builders
        n_rows = sum(stop - start for _, start, stop, _ in tasks)
        work = n_rows * self._schedule.row_cost
        n_parts = max(1, min(len(self._spare_slots) + 1, int(work // GRAIN), n_rows))
        parts: list[list[tuple[int, ...]]] = [[] for _ in range(n_parts)]
        additions, passed = [], 0
        for node, start, end, slot in tasks:
            first, target = start, slot
            part = min(n_parts - 1, ((passed + 1) * n_parts - 1) // max(n_rows, 1))
            while (stop := start + n_rows * (part + 1) // n_parts - passed) < end:
                parts[part].append((node, first, stop, target))
                first, target, part = stop, self._spare_slots[part], part + 1
                additions.append((slot, target))
            parts[part].append((node, first, end, target))
            passed += end - start
        pieces = [(build, np.array(part)) for build in builders for part in parts if part]
        self._threads.map(lambda piece: piece[0](piece[1], self._summands), pieces, work)

        def add(bins: slice) -> None:
            for slot, spare in additions:
                self.pool[slot, bins] += self.pool[spare, bins]

        self._threads.over_rows(add, (self.bins.n_bins, 3 * len(additions) * self.pool.shape[2]))


def _runs_costing(costs: list[float], least: float) -> list[tuple[int, int]]:
    """Return (first, stop) of runs that cost `least` or more, but for the last; costliest first."""
    runs, first, total = [], 0, 0.0
    for stop, cost in enumerate(costs, 1):
        total += cost
        if total >= least or stop == len(costs):
            runs.append((-total, first, stop))
            first, total = stop, 0.0
    return [run[1:] for run in sorted(runs)]
