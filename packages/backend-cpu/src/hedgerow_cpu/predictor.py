"""Prediction on blocks of rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Final, TypeAlias

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import (
    INDEX,
    LEAF,
    Array,
    Features,
    HostArray,
    Indices,
    Predictor,
    Sums,
    Trees,
)

from .blocks import SWEPT_ROWS, Block, UsedColumns, rounded_down
from .kernels import prediction
from .kernels.strips import STRIP_ROWS, WORD_ROWS
from .threads import GRAIN, Threads
from .tops import Tops

#: Cells (rows times features and outputs) of a block that stays cached while small trees pass.
_BLOCK_CELLS: Final = 2**16

#: The most cells in a block. Large trees want large blocks: then it is the tree that must stay
#: cached.
_MOST_CELLS: Final = 2**20

#: Rows times trees that are walked before their leaves are used.
_REACHED_CELLS: Final = 2**18

#: A thread takes up to this many blocks at once, and fills one buffer with each in turn.
_BLOCKS_IN_TASK: Final = 8

#: A callback for a slice of rows, one of trees, and where they end, (trees, padded rows): as the
#: bytes of `Tops.sweep`, or as the numbers of nodes.
_Receiver: TypeAlias = Callable[[slice, slice, HostArray], None]


class CpuPredictor(Predictor):
    def __init__(self, trees: Trees, threads: Threads) -> None:
        self._threads, self._trees, self._used = threads, trees, UsedColumns(trees)
        self._values = np.ascontiguousarray(trees.values)
        self._nodes: dict[np.dtype[Any], HostArray] = {}
        self._has_splits = trees.n_nodes > 1

    def add_margins(self, features: Features, margins: Array) -> None:
        self._sum_leaves(features, margins)

    def add_votes(self, features: Features, votes: Array) -> None:
        self._sum_leaves(features, votes)

    def descend(self, features: Features, nodes: Array) -> None:
        def keep(rows: slice, some: slice, reached: HostArray) -> None:
            n_rows = rows.stop - rows.start
            if reached.dtype == np.uint8:
                reached = self._tops.nodes(reached, n_rows, some)
            nodes[rows, some] = reached[:, :n_rows].T

        self._walk(features, 0, keep, nodes if nodes.any() else None)

    @cached_property
    def _tops(self) -> Tops:
        return Tops(self._trees, self._used)

    @cached_property
    def _values_by_exit(self) -> tuple[Sums | None, HostArray]:
        """The leaf values with each exit's row of them, or None if they are in the exits' order."""
        leaves = self._tops.leaves
        if self._values.shape[1] > 1:
            return leaves, self._values
        return None, self._values.take(leaves, axis=0, mode="clip")

    def _sum_leaves(self, features: Features, totals: Array) -> None:
        if type(features) is np.ndarray and (n_rows := len(features)) < SWEPT_ROWS:
            trees, columns = self._trees, self._used.numbers
            prediction.sum_for_few_rows(
                np.array(features, order="C"),
                np.empty((2 * len(columns), n_rows), features.dtype),
                np.zeros(len(self._has_splits) * n_rows + prediction.LOCKSTEP_ROWS, INDEX),
                totals,
                columns,
                self._nodes_for(features.dtype),
                trees.word_offsets,
                trees.bitsets,
                trees.node_offsets,
                self._has_splits,
                trees.leaf_offsets,
                self._values,
            )
            return

        def add(rows: slice, some: slice, reached: HostArray) -> None:
            if reached.dtype == np.uint8:
                firsts, (leaves, values) = self._tops.exit_offsets, self._values_by_exit
            else:
                firsts, leaves = self._trees.node_offsets, self._trees.leaf_offsets
                values = self._values
            prediction.sum_leaves(reached, firsts[some], leaves, values, totals[rows])

        self._walk(features, totals.shape[1], add, None)

    def _walk(
        self, features: Features, n_outputs: int, receive: _Receiver, starts: Indices | None
    ) -> None:
        """Take every row down every tree, from its node in `starts` or else from the root."""
        n_rows, n_trees = features.shape[0], len(self._trees)
        if not n_rows or not n_trees:
            return
        sparse = not isinstance(features, np.ndarray) and issparse(features)
        features = features if sparse else np.asarray(features)
        tops = self._tops if starts is None and n_rows >= SWEPT_ROWS else None
        if tops is None or tops.are_deep.any():
            # Once, before the threads want them.
            self._nodes_for(features.dtype)
        step, tasks = self._plan(n_rows, n_outputs, sparse)
        trees_at_once = max(1, _REACHED_CELLS // step // 4) * 4

        def run(task: range) -> None:
            for rows, block in self._used.blocks(features, task, step):
                ranks = tops.ranks(block) if tops and block.lines.shape[1] >= SWEPT_ROWS else None
                for first in range(0, n_trees, trees_at_once):
                    some = slice(first, min(first + trees_at_once, n_trees))
                    own_starts = None if starts is None else starts[rows, some]
                    receive(rows, some, self._reach(block, ranks, some, own_starts))

        self._threads.map(run, tasks)

    def _reach(self, block: Block, ranks: HostArray | None, some: slice, starts: Any) -> HostArray:
        if ranks is not None:
            reached, unfinished = self._tops.sweep(block, ranks, some), self._tops.are_deep[some]
            if not unfinished.any():
                return reached
            reached = self._tops.nodes(reached, block.n_rows, some)
        else:
            reached = np.zeros((some.stop - some.start, block.n_rows), INDEX)
            unfinished = self._has_splits[some]
            if starts is not None:
                reached[...] = starts.T
        trees, moving = self._trees, np.empty(prediction.LOCKSTEP_ROWS, np.uint32)
        nodes = self._nodes_for(block.lines.dtype), trees.word_offsets, trees.bitsets
        step = prediction.step_down if block.n_rows >= SWEPT_ROWS else prediction.step_across
        step(*block, *nodes, trees.node_offsets[some], unfinished, moving, reached)
        return reached

    def _plan(self, n_rows: int, n_outputs: int, sparse: bool) -> tuple[int, list[range]]:
        """Choose the number of rows in a block, and the runs of rows that threads take."""
        if n_rows <= WORD_ROWS:
            return n_rows, [range(n_rows)]
        n_trees, width = len(self._trees), max(1, len(self._used) + n_outputs)
        # Filling a sparse block touches little of it.
        wanted = n_rows if sparse else len(self._trees.feature) // n_trees
        most_rows = max(_BLOCK_CELLS // width, min(wanted, _MOST_CELLS // width), WORD_ROWS)
        unit = STRIP_ROWS if STRIP_ROWS * width <= _MOST_CELLS else WORD_ROWS
        work = n_rows * (width + n_trees * (8 + n_outputs))
        n_threads = min(self._threads.count, max(1, work // GRAIN))
        blocks_each = -(-n_rows // (most_rows * n_threads))
        step = -(-n_rows // (blocks_each * n_threads * unit)) * unit
        run = step * (blocks_each if n_threads == 1 else min(_BLOCKS_IN_TASK, blocks_each // 8 + 1))
        return step, [range(start, min(start + run, n_rows)) for start in range(0, n_rows, run)]

    def _nodes_for(self, dtype: np.dtype[Any]) -> HostArray:
        if (nodes := self._nodes.get(dtype)) is None:
            nodes = self._nodes[dtype] = _link(self._trees, self._used, dtype)
        return nodes


def _link(trees: Trees, used: UsedColumns, dtype: np.dtype[Any]) -> HostArray:
    nodes = np.empty(len(trees.feature), prediction.node_type(dtype))
    thresholds, lines, left = nodes["threshold"], nodes["line"], nodes["left"]
    thresholds[...] = rounded_down(trees.threshold, dtype)
    lines[...] = 2 * used.places(trees.feature) + trees.missing_left
    lines[trees.n_words > 0] += prediction.CATEGORICAL
    left[...] = trees.left

    leaves = np.flatnonzero(trees.feature == LEAF)
    n_leaves = np.diff(trees.leaf_offsets[trees.node_offsets])
    # Line 1 has no NaN, so nothing in it goes right.
    thresholds[leaves], lines[leaves] = np.inf, 1
    left[leaves] = leaves - trees.node_offsets[:-1].repeat(n_leaves)
    return nodes
