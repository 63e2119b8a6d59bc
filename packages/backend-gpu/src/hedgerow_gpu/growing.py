"""Whole trees on the device, a level of all the trees of a batch at a time.

The device keeps the nodes and makes their children, so the host only launches. It sizes each
launch for a level that is full, and waits to learn the true size only where that would be large.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Final, NamedTuple

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    SUM,
    Array,
    GrownTrees,
    Growth,
    SplitCandidates,
    SplitSearch,
    Sums,
)

from .batch_plan import FeatureDraws, PoolPlan
from .binning import Bins
from .builders import Builder, SplitGradients
from .device import WARP, Device, ceil_div
from .nodes import BUILT, COUNT, ROWS, SLOT, START, TOTALS, TREE, nodes_to_search
from .partition import move_rows
from .searches import Criteria, RowSource, Searcher, pack_rules
from .sources import CHILDREN_THREADS, PARTITION_ROWS
from .spans import Spans, span_table
from .transfers import download
from .tuning import Tuning

#: Tables of a shallow tree's levels are cut from one block of zeros, of this many words.
_ZEROED_WORDS: Final = 2**15


@dataclass(frozen=True)
class TreeBatch:
    """Trees on one table that grow together, and the device's means to grow them."""

    device: Device
    tuning: Tuning
    bins: Bins
    growth: Growth
    roots: Sequence[SplitSearch]
    pure: bool
    draws: FeatureDraws
    gradients: SplitGradients
    order: Array  #: (trees, 2 * rows), with each root's rows in the first half
    plan: PoolPlan
    pool: Array
    builder: Builder
    searcher: Searcher


class _Level(NamedTuple):
    """The nodes of one depth. Each table is (items, trees, words), and may have spare rows."""

    nodes: Array
    spans: Spans  #: of each node, for the partition
    built: Spans  #: of the nodes whose histograms are summed from their rows
    first_slot: int  #: of those


def grow(batch: TreeBatch) -> list[tuple[GrownTrees, Sums]]:
    """Grow the trees, and return each with its nodes' starts and counts in its rows' order."""
    return list(_Growing(batch).run())


class _Growing:
    def __init__(self, batch: TreeBatch) -> None:
        self._batch, self._device = batch, batch.device
        self._n_trees, self._n_rows = len(batch.roots), batch.bins.table.shape[0]
        self._n_lanes = batch.gradients.n_lanes
        # Of each pair, only the child with fewer rows is summed.
        self._chunk_rows = batch.builder.chunk_rows(self._n_trees * self._n_rows // 2)
        self._zeros: Array = None
        self._unread: list[Array] = []
        #: For each tree, parts of a table of its nodes, from the column `START` on.
        self._read: list[list[Sums]] = [[] for _ in batch.roots]

    def run(self) -> Iterator[tuple[GrownTrees, Sums]]:
        batch, max_depth = self._batch, self._batch.growth.max_depth
        level, criteria = self._roots()
        for depth in range(1, max_depth + 1):
            batch.growth.check_cancelled()
            self._split(level, criteria)
            level, tallies = self._children(level, criteria, depth)
            if depth < max_depth and len(level.nodes) > batch.tuning.unread_nodes:
                level = _trimmed(level, self._download(tallies)[-1])
                if len(level.nodes) == 0:
                    break
            if batch.draws.vary_by_level and depth < max_depth:
                (allowed,) = self._device.put_together(batch.draws.allowed(depth))
                criteria = criteria._replace(allowed=allowed)
        if len(level.nodes):
            self._unread.append(level.nodes[..., START:])
            self._download()
        return map(self._finished, range(self._n_trees))

    def _roots(self) -> tuple[_Level, Criteria]:
        batch, n_rows, trees = self._batch, self._n_rows, np.arange(self._n_trees)
        growth, is_pooled = batch.growth, n_rows > batch.plan.pooled_rows
        source = BUILT if is_pooled else ROWS
        nodes = np.stack([nodes_to_search(root, source) for root in batch.roots], axis=1)
        nodes[..., TREE] = nodes[..., SLOT] = trees
        nodes[..., START], nodes[..., COUNT] = 2 * n_rows * trees, n_rows
        ranges, chunk_rows = nodes[..., START:TOTALS], batch.builder.chunk_rows(len(trees) * n_rows)
        spans, n_chunks = span_table(ranges, nodes[..., START] + n_rows, PARTITION_ROWS)
        built, n_built_chunks = span_table(ranges, trees, chunk_rows)
        bounds = [root.bounds for root in batch.roots if root.bounds is not None]
        draws_features = growth.node_features[0] < growth.level_features
        nodes, spans, built, rules, allowed, limits, attempts = self._device.put_together(
            nodes,
            spans,
            built,
            np.stack([pack_rules(root) for root in batch.roots]),
            batch.draws.allowed(0),
            np.concatenate(bounds) if bounds else None,
            np.array(growth.node_features, INDEX) if draws_features else None,
        )
        summed = Spans(built[: int(is_pooled)], chunk_rows, n_built_chunks)
        draws = attempts, growth.node_features[0], growth.random_thresholds
        level = _Level(nodes, Spans(spans, PARTITION_ROWS, n_chunks), summed, 0)
        return level, Criteria(rules, allowed, limits, True, *draws)

    def _split(self, level: _Level, criteria: Criteria) -> None:
        """Find each node's best split, and move its rows by it."""
        batch, pool, rows = self._batch, None, None
        if n_built := level.built.count * self._n_trees:
            pool = batch.pool
            self._device.call(pool[level.first_slot : level.first_slot + n_built].fill, 0)
            batch.builder.build(batch.gradients, batch.order, level.built, pool)
        if pooled_rows := batch.plan.pooled_rows:
            usual_rows = min(self._n_rows // len(level.nodes), pooled_rows // 2)
            rows = RowSource(batch.bins, batch.gradients, batch.order, usual_rows)
        batch.searcher.search(level.nodes, criteria, pool, rows)
        move_rows(self._device, batch.bins, level.nodes, self._n_lanes, level.spans, batch.order)
        self._unread.append(level.nodes[..., START:])

    def _children(self, parents: _Level, criteria: Criteria, depth: int) -> tuple[_Level, Array]:
        """Make the next level as if it were full, and a `Tally` of what each tree needs of it."""
        batch, n_rows, (n_parents, n_trees, size) = self._batch, self._n_rows, parents.nodes.shape
        are_last = depth == batch.growth.max_depth
        n_pairs = 0 if are_last else min(2 * parents.built.count, n_parents, batch.plan.most_pairs)
        first_slot = len(batch.pool) - 2 * n_pairs * n_trees if depth % 2 else 0
        nodes = self._zeroed((2 * n_parents, n_trees, size))
        spans = self._zeroed((2 * n_parents, n_trees, 4))
        built = self._zeroed((n_pairs, n_trees, 4))
        # The tallies are as wide as the nodes that are downloaded with them.
        tallies = self._zeroed((1, n_trees, size - START))
        self._device.kernel("children", "add_children").launch(
            (1, n_trees),
            min(WARP * ceil_div(n_parents, WARP), CHILDREN_THREADS),
            criteria.rules,
            parents.nodes,
            n_parents,
            size,
            n_rows,
            are_last,
            batch.pure,
            batch.plan.pooled_rows,
            first_slot,
            n_pairs,
            self._chunk_rows,
            nodes,
            spans,
            built,
            tallies,
            tallies.shape[2],
        )
        # Each span may end in a chunk that is not full.
        moved = Spans(spans, PARTITION_ROWS, n_rows // PARTITION_ROWS + len(nodes))
        summed = Spans(built, self._chunk_rows, n_rows // 2 // self._chunk_rows + n_pairs)
        return _Level(nodes, moved, summed, first_slot), tallies

    def _zeroed(self, shape: tuple[int, ...]) -> Array:
        size = prod(shape)
        if self._zeros is None or self._zeros.size < size:
            self._zeros = self._device.zeros(size + _ZEROED_WORDS, SUM)
        own, self._zeros = self._zeros[:size], self._zeros[size:]
        return own.reshape(shape)

    def _download(self, *more: Array) -> Sums:
        """Fetch the finished levels in one copy, and return the rows of `more` that came along."""
        device = self._device
        table = download(device, device.call(device.cupy.concat, [*self._unread, *more]))
        self._unread, n_nodes = [], len(table) - len(more)
        for parts, nodes in zip(self._read, table[:n_nodes].swapaxes(0, 1), strict=True):
            parts.append(nodes[nodes[:, COUNT - START] > 0])
        return table[n_nodes:]

    def _finished(self, tree: int) -> tuple[GrownTrees, Sums]:
        nodes, self._read[tree] = np.concatenate(self._read[tree]), []
        ranges, totals, records = np.hsplit(nodes, np.cumsum([TOTALS - START, self._n_lanes]))
        parents = np.flatnonzero(records[:, SplitCandidates.GAIN])
        left = np.zeros(len(nodes), INDEX)
        left[parents] = np.arange(1, len(nodes), 2)
        splits = SplitCandidates(records[parents], self._n_lanes)
        units = self._batch.roots[tree].units[None]
        grown = GrownTrees(np.array([len(nodes)], INDEX), left, splits, totals, units)
        return grown, ranges - np.array([2 * self._n_rows * tree, 0], SUM)


def _trimmed(level: _Level, tallies: Sums) -> _Level:
    """Return the level without the nodes and chunks that no tree needs."""
    n_nodes, n_chunks, n_pairs, n_built_chunks = tallies[:, :4].max(axis=0).tolist()
    return level._replace(
        nodes=level.nodes[:n_nodes],
        spans=replace(level.spans, table=level.spans.table[:n_nodes], n_chunks=n_chunks),
        built=replace(level.built, table=level.built.table[:n_pairs], n_chunks=n_built_chunks),
    )
