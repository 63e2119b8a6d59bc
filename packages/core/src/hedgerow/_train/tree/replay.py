"""Adding finished trees to the margins of binned rows, by making their splits again."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._model import contiguous
from hedgerow._model.levels import levels
from hedgerow.interfaces import (
    INDEX,
    LEAF,
    Array,
    BinnedRows,
    Cuts,
    DataError,
    FeatureBins,
    Floats,
    HostArray,
    Indices,
    SplitCandidates,
    Sums,
    Trees,
)

#: The splits of this many trees are turned into bins together.
_TREES_AT_ONCE: Final = 32


class Replay:
    """Takes binned rows down finished trees. If a threshold is no cut, it bins the values anew."""

    def __init__(self, layout: Layout, data: Rows, rows: BinnedRows | None = None) -> None:
        self._layout, self._data, self._rows = layout, data, rows
        self._reader = data.read_values(layout) if data.table is None else None
        self._edges = _edge_keys(data.table.cuts) if data.table else None

    def add_trees(self, trees: Trees, margins: Array) -> None:
        for _ in self.add_in_turn(trees, margins):
            pass

    def add_in_turn(self, trees: Trees, margins: Array) -> Iterator[None]:
        """Add the trees to the margins, and yield after each round."""
        backend, (cuts, edges, rows) = self._layout.backend, self._bins_for(trees)
        width, n_outputs = trees.values.shape[1], margins.shape[1]
        for first in range(0, len(trees), _TREES_AT_ONCE):
            some = trees.between(first, min(first + _TREES_AT_ONCE, len(trees)))
            splits, values = _splits_of(some, cuts, edges), some.node_values()
            for at, (begin, end) in enumerate(pairwise(some.node_offsets.tolist())):
                nodes, order = self._descend(some, at, splits.take(slice(begin, end)), rows)
                output, own = (first + at) * width % n_outputs, values[begin:end]
                with contiguous(backend, margins, slice(output, output + width)) as columns:
                    backend.add_leaves(columns, nodes, own if order is None else own[order])
                if output + width == n_outputs:
                    yield

    def row_nodes(self, tree: Trees) -> Array:
        """Return the number of the leaf that each row reaches in one tree."""
        backend, (cuts, edges, rows) = self._layout.backend, self._bins_for(tree)
        nodes, order = self._descend(tree, 0, _splits_of(tree, cuts, edges), rows)
        return nodes if order is None else backend.xp.take(backend.to_device(order), nodes)

    def _descend(
        self, trees: Trees, at: int, splits: SplitCandidates, rows: BinnedRows
    ) -> tuple[Array, Indices | None]:
        """Return each row's node in one tree, and its number for each if they are numbered anew."""
        has_columns = self._layout.column_ranks.size == 1
        left = trees.left[trees.node_offsets[at] : trees.node_offsets[at + 1]]
        if has_columns and (reached := rows.descend(left, splits)) is not None:
            return reached, None
        n_rows, tree = len(self._data.labels), trees.between(at, at + 1)
        xp, by_level, first = self._layout.backend.xp, levels(tree), 0
        rows.start_tree(xp.zeros((n_rows, 2), dtype=xp.float32), np.ones(2), 1, 16, None)
        for nodes in by_level[:-1]:
            inner = np.flatnonzero(tree.feature[nodes] != LEAF)
            parents, first = (first + inner).astype(INDEX), first + len(nodes)
            self._layout.partition(rows, parents, first, splits.take(nodes[inner]))
        order = np.concatenate(by_level)
        leaves = np.flatnonzero(tree.feature[order] == LEAF).astype(INDEX)
        return rows.row_nodes(leaves), order.astype(INDEX)

    def _bins_for(self, trees: Trees) -> tuple[Cuts, HostArray, BinnedRows]:
        layout, data, edges = self._layout, self._data, self._edges
        numeric = (trees.feature != LEAF) & (trees.n_words == 0)
        wanted = _keys(trees.feature[numeric], trees.threshold[numeric])
        if data.table and edges is not None and (edges[edges.searchsorted(wanted)] == wanted).all():
            self._rows = self._rows or data.table.new_rows(layout.backend)
            return data.table.cuts, edges, self._rows
        if data.source is None:
            with layout.ranks.together():
                raise DataError(
                    "init_model splits at other cuts than this Dataset has, and a Dataset keeps no "
                    "values. Make it with like=the Dataset that trained the model, or pass X and y."
                )
        reader = self._reader or data.read_values(layout)
        cuts = _cuts_at(wanted, reader.schema.n_categories)
        with layout.ranks.together():
            table = reader.bin(cuts)
        return cuts, _edge_keys(cuts), table.new_rows(layout.backend)


def _keys(features: HostArray, values: Floats | float) -> HostArray:
    """Return complex keys, which sort by feature and then by value, for one search over all."""
    keys = features.astype(np.complex128)
    keys.imag = values
    return keys


def _edge_keys(cuts: Cuts) -> HostArray:
    return _keys(cuts.bins.features.repeat(cuts.bins.sizes), np.fmin(cuts.upper_edges, np.inf))


def _cuts_at(thresholds: HostArray, n_categories: Sums) -> Cuts:
    """Return cuts with these keys for edges, and a bin for every feature's missing values."""
    keys = np.union1d(thresholds, _keys(np.flatnonzero(n_categories == 0), np.inf))
    features, count = keys.real.astype(np.intp), len(n_categories)
    others = np.cumulative_sum(n_categories + 1, include_initial=True)
    offsets = others + features.searchsorted(np.arange(count + 1))
    edges = np.full(offsets[-1], np.nan)
    edges[others[features] + np.arange(len(keys))] = keys.imag
    numbers = np.arange(count, dtype=INDEX)
    return Cuts(FeatureBins(numbers, offsets, n_categories > 0, np.ones(count, bool)), edges)


def _splits_of(tree: Trees, cuts: Cuts, edges: HostArray) -> SplitCandidates:
    """Return a record for each node. Those of the leaves mean nothing."""
    splits = SplitCandidates.none(len(tree.feature), 2, cuts.category_words)
    splits.feature[:], splits.missing_left[:] = tree.feature, tree.missing_left
    found = edges.searchsorted(_keys(tree.feature, tree.threshold))
    splits.bin[:] = found - cuts.bins.offsets[tree.feature]
    if len(tree.bitsets):
        nodes = np.arange(len(tree.feature)).repeat(tree.n_words)
        words = np.arange(len(nodes)) - tree.word_offsets[nodes]
        fits = words < cuts.category_words
        splits.categories[nodes[fits], words[fits]] = tree.bitsets[fits]
    return splits
