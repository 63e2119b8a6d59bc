"""Keeping ``min_samples_leaf`` under ``cat_statistics``.

A tree grows on statistics that leave out each row's fold, but is stored with the sets of categories
that all folds give. Those send some training rows elsewhere, so the leaves are counted again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._train.tree.leaves import leaf_sums
from hedgerow._train.tree.pruning import without_small_leaves
from hedgerow._train.tree.replay import Replay
from hedgerow._train.tree.search import SplitContext
from hedgerow.interfaces import INDEX, LEAF, Array, Floats, Indices, Trees

from .category_statistics import CategoryStatistics


@dataclass(frozen=True)
class LeafSizes:
    """Grows trees whose stored form has enough training rows in every leaf."""

    statistics: CategoryStatistics
    rows: Rows
    as_stored: Replay  #: on the user's columns
    as_grown: Replay  #: on the table with the statistics

    def grow(
        self, grow: Callable[[SplitContext], tuple[Trees, Indices, Array]], context: SplitContext
    ) -> tuple[Trees, Indices, Array]:
        """Return what `grow` does, less the splits that make too small a leaf. Covers are stale."""
        least = context.rules.min_child_rows
        while True:
            tree, leaves, _ = grow(context)
            if len(leaves) > 1:
                tree = without_small_leaves(tree, self._stored_rows(tree, leaves), least)
            if len(leaves) == 1 or len(tree.feature) > 1:
                leaves = np.flatnonzero(tree.feature == LEAF).astype(INDEX)
                return tree, leaves, self.as_grown.row_nodes(tree)
            # With no split left, the gradients would stay, and every later round find this tree.
            stricter = replace(context.rules, min_child_rows=2 * context.rules.min_child_rows)
            context = replace(context, rules=stricter)

    def _stored_rows(self, tree: Trees, leaves: Indices) -> Floats:
        """Return how many rows that have a weight reach each leaf of the stored tree."""
        rows, xp = self.rows, self.rows.ops.xp
        counted = xp.ones((len(rows.labels), 1), dtype=xp.float32)
        if rows.weights is not None:
            counted = xp.astype(xp.any(rows.weights > 0, axis=1, keepdims=True), xp.float32)
        row_nodes = self.as_stored.row_nodes(self.statistics.as_sets(tree))
        return leaf_sums(rows, counted, np.ones(1), row_nodes, leaves)[:, 0]
