"""Scheduling a plan's histograms over threads, in pieces that stay in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

import numpy as np

from hedgerow.interfaces import Array, FeatureBins, HistogramPlan, Histograms, Sums

from .kernels import histogram
from .tables import BinnedTable, Builder, Summands, vector_width
from .threads import GRAIN, Threads

#: Bins times vector lanes of a block of features: its int32 sums fill most of a core's L2 cache.
_BLOCK_CELLS: Final = 2**17

#: Searching one lane of a bin costs about as much as this many simple cells.
_SEARCH_COST: Final = 3


def feature_blocks(bins: FeatureBins, n_lanes: int) -> list[slice]:
    """Runs of features with about equal numbers of bins."""
    count = -(-bins.n_bins * vector_width(n_lanes) // _BLOCK_CELLS)
    if count <= 1:
        return [slice(0, len(bins))] * count
    bounds = np.unique(np.searchsorted(bins.offsets, np.arange(count + 1) * bins.n_bins // count))
    return [slice(*ends) for ends in pairwise(bounds.tolist())]


@dataclass(frozen=True)
class Schedule:
    """What depends on a plan's features alone, and so serves a whole tree."""

    bins: FeatureBins
    blocks: list[slice]
    builders: list[Builder]  #: one for each block, or one for all if the table is not divisible
    row_cost: float

    @classmethod
    def of(cls, table: BinnedTable, bins: FeatureBins, n_lanes: int) -> "Schedule":
        blocks = feature_blocks(bins, n_lanes)
        parts = blocks if table.divisible else [slice(0, len(bins))][: len(blocks)]
        builders = [table.builder(bins.take(part), int(bins.offsets[part.start])) for part in parts]
        return cls(bins, blocks, builders, table.entries_per_row(bins) * (2 + n_lanes / 4))


class CpuHistograms(Histograms):
    """Where the nodes share out evenly, each piece is built, subtracted and searched in one go.

    Otherwise the rows are first cut evenly over the threads. A thread that starts in the middle of
    a node sums into one of `spare_slots`, which is then added to the node's.
    """

    def __init__(
        self,
        plan: HistogramPlan,
        schedule: Schedule,
        summands: Summands,
        sizes: Sums,
        spare_slots: range,
        threads: Threads,
    ) -> None:
        self.bins, self.blocks = plan.bins, schedule.blocks
        self.pool, self.slots = summands.pool, plan.slots
        self._plan, self._schedule, self._summands = plan, schedule, summands
        self._spare_slots, self._threads = spare_slots, threads
        self._tasks = np.zeros((len(sizes), 4), np.int64)
        self._tasks[:, 0], self._tasks[:, 2], self._tasks[:, 3] = (
            plan.built,
            sizes,
            plan.built_slots,
        )
        self._built = False

    def built_parts(self, bounds: Sums) -> list[Array]:
        self._build_by_rows()
        ends = pairwise(self.bins.offsets[bounds].tolist())
        return [self.pool[self._plan.built_slots, begin:end] for begin, end in ends]

    def adopt(self, owned: slice, sums: Array) -> None:
        # From here on a slot holds just the owned bins, as its parent's did.
        self.bins = self.bins.take(owned)
        self.blocks = feature_blocks(self.bins, self.pool.shape[2])
        self.pool[self._plan.built_slots, : self.bins.n_bins] = sums

    def to_array(self) -> Sums:
        self.complete(lambda block, nodes: None)
        return self.pool[self.slots, : self.bins.n_bins]

    def complete(self, visit: Callable[[int, Sums], None]) -> None:
        """Finish the plan, and call ``visit(block, nodes of the batch)`` as each piece is ready."""
        plan, threads, n_lanes = self._plan, self._threads, self.pool.shape[2]
        n_built, n_pairs, n_blocks = len(plan.built), len(plan.parent_slots), len(self.blocks)
        if n_blocks == 0:
            return
        node_cost = 2 * _SEARCH_COST * self.bins.n_bins * n_lanes
        costs = [node_cost + size * self._schedule.row_cost for size in self._tasks[:, 2].tolist()]
        total = sum(costs)
        even = (
            max(costs) / n_blocks <= max(GRAIN, total / (4 * threads.count)) or threads.count == 1
        )
        if not self._built and not (even and len(self._schedule.builders) == n_blocks):
            self._build_by_rows()
        if self._built:
            costs, total = [node_cost] * n_built, node_cost * n_built

        def finish(place: tuple[int, int, int]) -> None:
            block, first, stop = place
            if not self._built:
                self._schedule.builders[block](self._tasks[first:stop], self._summands)
            nodes = list(range(first, stop))
            if first < n_pairs:
                features, paired = self.blocks[block], slice(first, min(stop, n_pairs))
                histogram.subtract(
                    self.pool.reshape(len(self.pool), -1),
                    plan.parent_slots[paired],
                    plan.built_slots[paired],
                    self.bins.offsets[features.start] * n_lanes,
                    self.bins.offsets[features.stop] * n_lanes,
                )
                nodes += range(n_built + paired.start, n_built + paired.stop)
            visit(block, np.array(nodes))

        # Long enough to pay for a call, and short enough to share out and to stay in the cache.
        piece = max(2 * GRAIN, min(8 * GRAIN, total / (n_blocks * threads.count)))
        runs = _runs_costing(costs, piece * n_blocks)
        threads.map(finish, [(block, *run) for run in runs for block in range(n_blocks)], total)

    def _build_by_rows(self) -> None:
        builders, tasks = self._schedule.builders, self._tasks.tolist()
        n_rows = sum(task[2] for task in tasks)
        work = n_rows * self._schedule.row_cost
        n_parts = max(1, min(len(self._spare_slots) + 1, int(work // GRAIN), n_rows))
        parts: list[list[tuple[int, ...]]] = [[] for _ in range(n_parts)]
        additions, passed = [], 0
        for node, _, size, slot in tasks:
            first, target = 0, slot
            part = min(n_parts - 1, ((passed + 1) * n_parts - 1) // max(n_rows, 1))
            while (stop := n_rows * (part + 1) // n_parts - passed) < size:
                parts[part].append((node, first, stop, target))
                first, target, part = stop, self._spare_slots[part], part + 1
                additions.append((slot, target))
            parts[part].append((node, first, size, target))
            passed += size
        pieces = [(build, np.array(part)) for build in builders for part in parts if part]
        self._threads.map(lambda piece: piece[0](piece[1], self._summands), pieces, work)
        for slot, spare in additions:
            self.pool[slot] += self.pool[spare]
        self._built = True


def _runs_costing(costs: list[float], least: float) -> list[tuple[int, int]]:
    """Consecutive runs that each cost at least that much, but for the last."""
    bounds, total = [0], 0.0
    for index, cost in enumerate(costs, 1):
        total += cost
        if total >= least or index == len(costs):
            bounds.append(index)
            total = 0.0
    return list(pairwise(bounds))
