"""Each tree's first 255 splits, its top, laid out so that 256 rows pass through them at once.

A row leaves a top at an exit, which is a leaf unless the tree has more splits.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import INDEX, LEAF, HostArray, Indices, Sums, Trees

from .blocks import Block, UsedColumns, rounded_down
from .kernels import sweeping
from .kernels.prediction import CATEGORICAL
from .kernels.strips import EDGE_GROUP, STRIP_ROWS
from .memory import aligned_empty

#: A byte ranks a value among this many edges, and labels the exits of this many nodes.
_MOST_EDGES, _MOST_NODES = 255, 511


class Tops:
    def __init__(self, trees: Trees, used: UsedColumns) -> None:
        self._trees, roots = trees, trees.node_offsets
        numbers = np.flatnonzero((trees.feature != LEAF) & (trees.left + 1 < _MOST_NODES))
        self._splits = np.zeros(len(numbers), sweeping.SPLIT)
        self._splits["number"], self._split_offsets = numbers, numbers.searchsorted(roots)
        #: Whether a tree goes on below its top.
        self.are_deep = trees.n_nodes > _MOST_NODES
        #: Where each tree's exits start, in arrays with a place for each exit.
        self.exit_offsets = self._split_offsets + np.arange(len(roots))
        self._exits = np.empty(self.exit_offsets[-1], INDEX)
        work = np.empty((2, _MOST_NODES), np.int64)
        sweeping.label_exits(
            trees.left, roots, self._split_offsets, self._splits, work, self._exits
        )
        #: Each exit's row of the trees' values, if it is a leaf.
        self.leaves = trees.leaf_offsets[
            self._exits + roots[:-1].repeat(np.diff(self.exit_offsets))
        ]
        self._rank_thresholds(numbers, used)
        self._edges_by_type: dict[np.dtype[Any], HostArray] = {}

    def ranks(self, block: Block) -> HostArray:
        """Return a block's values as ranks, (strips, lines, rows)."""
        dtype = block.lines.dtype
        if (edges := self._edges_by_type.get(dtype)) is None:
            edges = self._edges_by_type[dtype] = rounded_down(self._edges, dtype)
        shape = -(-block.n_rows // STRIP_ROWS), 2 * len(self._columns), STRIP_ROWS
        ranks = aligned_empty(shape[0] * shape[1] * shape[2], np.dtype(np.int8)).reshape(shape)
        sweeping.rank_values(*block, self._columns, self._edge_offsets, edges, ranks)
        return ranks

    def sweep(self, block: Block, ranks: HostArray, some: slice) -> HostArray:
        """Return the labels of the exits by which a block leaves these trees, as (trees, rows)."""
        trees = self._trees
        reached = np.empty((some.stop - some.start, len(ranks) * STRIP_ROWS), np.uint8)
        splits = self._split_offsets[some.start :], self._splits
        sweeping.sweep(*block, ranks, trees.word_offsets, trees.bitsets, *splits, reached)
        return reached

    def nodes(self, labels: HostArray, n_rows: int, some: slice) -> Indices:
        """Return the numbers of the exits' nodes within their trees, for what `sweep` gave."""
        nodes = np.empty((len(labels), n_rows), INDEX)
        sweeping.look_up(labels, self.exit_offsets[some], self._exits, nodes)
        return nodes

    def _rank_thresholds(self, numbers: Sums, used: UsedColumns) -> None:
        """Deal each column's distinct thresholds out to lines, and point the splits at them."""
        trees, splits = self._trees, self._splits
        columns, thresholds = used.places(trees.feature[numbers]), trees.threshold[numbers]
        splits["line"] = CATEGORICAL + 2 * columns + trees.missing_left[numbers]
        numeric = np.flatnonzero(trees.n_words[numbers] == 0)
        numeric = numeric[np.lexsort((thresholds[numeric], columns[numeric]))]
        columns, thresholds = columns[numeric], thresholds[numeric]

        is_new = np.ones(len(numeric), bool)
        is_new[1:] = (columns[1:] != columns[:-1]) | (thresholds[1:] != thresholds[:-1])
        edge_of, columns, edges = is_new.cumsum() - 1, columns[is_new], thresholds[is_new]
        places = (np.arange(len(columns)) - columns.searchsorted(columns)) % _MOST_EDGES
        lines, self._columns = (places == 0).cumsum() - 1, columns[places == 0]
        splits["line"][numeric] = 2 * lines[edge_of] + trees.missing_left[numbers[numeric]]
        splits["last_left"][numeric] = places[edge_of] + sweeping.LOWEST_RANK

        counts = np.bincount(lines)
        are_searched = counts > sweeping.COUNTED_EDGES
        counts[are_searched] = EDGE_GROUP + EDGE_GROUP**2
        self._edge_offsets = starts = np.cumulative_sum(counts, include_initial=True)
        self._edges = np.full(starts[-1], np.inf)
        self._edges[starts[lines] + EDGE_GROUP * are_searched[lines] + places] = edges
        ends = are_searched[lines] & (places % EDGE_GROUP == EDGE_GROUP - 1)
        self._edges[starts[lines[ends]] + places[ends] // EDGE_GROUP] = edges[ends]
