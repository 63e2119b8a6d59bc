"""A tree while it grows."""

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    LEAF,
    VALUE,
    WORD,
    Cuts,
    Floats,
    GrownTrees,
    HostArray,
    Indices,
    SplitCandidates,
    SplitRules,
    Trees,
)
from hedgerow.interfaces.numerics import ordered_sum

from .sampling import child_keys
from .search import Nodes


class GrowingTree:
    """The splits made so far. Nodes are numbered in the order in which they are made."""

    def __init__(self, root: Nodes, units: Floats, cuts: Cuts) -> None:
        self.n_nodes = 1
        self._units = units
        self._totals = [root.totals]
        self._parents = [root.ids[:0]]
        self._records = [SplitCandidates.none(0, len(units), cuts.category_words).records]

    def split(self, parents: Nodes, splits: SplitCandidates) -> Nodes:
        """Record the splits, and return the left and right child of each in turn."""
        totals, left_sums = parents.totals.repeat(2, axis=0), splits.left_sums
        totals[0::2] = left_sums
        totals[1::2] -= left_sums
        ids = np.arange(self.n_nodes, self.n_nodes + len(totals), dtype=INDEX)
        self.n_nodes += len(ids)
        self._totals.append(totals)
        self._parents.append(parents.ids)
        self._records.append(splits.records)
        return Nodes(ids, child_keys(parents.keys), totals, parents.depths.repeat(2) + 1)

    def leaves(self) -> Indices:
        is_leaf = np.ones(self.n_nodes, bool)
        is_leaf[np.concatenate(self._parents)] = False
        return is_leaf.nonzero()[0].astype(INDEX)

    def finish(self, kept: list[int] | None) -> tuple[GrownTrees, Indices | None]:
        """Return the tree of the `kept` splits, as if only they had been made, and in that order.

        With it comes the new number of each node, or of the leaf that takes its rows, unless `kept`
        is None, which stands for all splits.
        """
        parents, records = np.concatenate(self._parents), np.concatenate(self._records)
        totals = np.concatenate(self._totals)
        numbers = None
        if kept is not None:
            order = np.array(kept, INDEX)
            remaining = np.concatenate(([0], (2 * order[:, None] + [1, 2]).ravel()))
            numbers = np.zeros(self.n_nodes, INDEX)
            numbers[remaining] = np.arange(len(remaining))
            for undone in np.setdiff1d(np.arange(len(parents)), order).tolist():
                numbers[2 * undone + 1 : 2 * undone + 3] = numbers[parents[undone]]
            parents, records, totals = numbers[parents[order]], records[order], totals[remaining]
        left = np.zeros(len(totals), INDEX)
        left[parents] = np.arange(1, len(totals), 2)
        splits = SplitCandidates(records[parents.argsort()], len(self._units))
        n_nodes = np.array([len(totals)], INDEX)
        return GrownTrees(n_nodes, left, splits, totals, self._units[None]), numbers


def as_trees(grown: GrownTrees, cuts: Cuts, rules: SplitRules) -> Trees:
    """Turn grown trees' bins into thresholds. Without values, the leaves have no outputs."""
    splits, bins, parents = grown.splits, cuts.bins, grown.left.nonzero()[0]

    def by_node(own: HostArray, dtype: type, at_leaves: int = 0) -> HostArray:
        every: HostArray = np.empty(len(grown.left), dtype)
        every.fill(at_leaves)
        every[parents] = own
        return every

    edges = cuts.upper_edges[bins.offsets[splits.feature] + splits.bin]
    n_words, bitsets = np.zeros(len(grown.left), INDEX), np.zeros(0, WORD)
    if cuts.category_words:
        categorical = bins.categorical[splits.feature]
        edges[categorical] = 0.0
        # A bitset ends at its last nonzero word, and has one at least.
        numbers = np.arange(1, cuts.category_words + 1)
        used = np.maximum(((splits.categories != 0) * numbers).max(axis=1), categorical)
        n_words[parents], bitsets = used, splits.categories[numbers <= used[:, None]]
    lanes = rules.hessian_lanes
    hessians = grown.totals[:, lanes] * grown.units[:, lanes].repeat(grown.n_nodes, axis=0)
    no_values = np.zeros((len(grown.left) - len(parents), 0), VALUE)
    return Trees(
        n_nodes=grown.n_nodes.copy(),
        feature=by_node(splits.feature, INDEX, LEAF),
        left=grown.left.copy(),
        threshold=by_node(edges, np.float64),
        missing_left=by_node(splits.missing_left, bool),
        n_words=n_words,
        gain=by_node(splits.gain, np.float64),
        cover=ordered_sum(hessians) / hessians.shape[1],
        bitsets=bitsets,
        values=no_values if grown.values is None else grown.values.copy(),
    )
