"""A tree while it grows."""

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    LEAF,
    VALUE,
    WORD,
    Cuts,
    Flags,
    Floats,
    HostArray,
    Indices,
    SplitCandidates,
    SplitRules,
    Sums,
    Trees,
    Words,
)
from hedgerow.interfaces.numerics import ordered_sum

from .sampling import child_keys
from .search import Nodes


class GrowingTree:
    """The splits made so far. Nodes are numbered in the order in which they are made."""

    def __init__(self, root: Nodes, units: Floats, cuts: Cuts) -> None:
        self.n_nodes = 1
        self._units = units
        self._cuts = cuts
        self._totals = [root.totals]
        self._parents = [root.ids[:0]]
        self._records = [SplitCandidates.none(0, len(units), cuts.category_words).records]

    @property
    def n_leaves(self) -> int:
        return (self.n_nodes + 1) // 2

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
        return Nodes(ids, child_keys(parents.keys), totals, parents.depth + 1)

    def structure(self, rules: SplitRules) -> tuple[Trees, Indices]:
        """The tree, with no outputs in its leaves yet, and the numbers of those."""
        parents, bins = np.concatenate(self._parents, dtype=np.intp), self._cuts.bins
        splits = SplitCandidates(np.concatenate(self._records), len(self._units))

        def by_node(own: HostArray, dtype: type, at_leaves: int = 0) -> HostArray:
            every: HostArray = np.empty(self.n_nodes, dtype)
            every.fill(at_leaves)
            every[parents] = own
            return every

        edges = self._cuts.upper_edges[bins.offsets[splits.feature] + splits.bin]
        n_words, bitsets = np.zeros(self.n_nodes, INDEX), np.zeros(0, WORD)
        if self._cuts.category_words:
            categorical = bins.categorical[splits.feature]
            edges[categorical] = 0.0
            n_words[parents], bitsets = _bitsets(splits.categories, categorical, parents)
        lanes = rules.hessian_lanes
        hessians = np.concatenate(self._totals)[:, lanes] * self._units[lanes]
        tree = Trees(
            n_nodes=np.array([self.n_nodes], INDEX),
            feature=by_node(splits.feature, INDEX, LEAF),
            left=by_node(np.arange(1, self.n_nodes, 2), INDEX),
            threshold=by_node(edges, np.float64),
            missing_left=by_node(splits.missing_left, bool),
            n_words=n_words,
            gain=by_node(splits.gain, np.float64),
            cover=ordered_sum(hessians) / hessians.shape[1],
            bitsets=bitsets,
            values=np.zeros((self.n_leaves, 0), VALUE),
        )
        return tree, (tree.left == 0).nonzero()[0].astype(INDEX)


def _bitsets(categories: Words, categorical: Flags, nodes: Sums) -> tuple[Sums, Words]:
    """Each split's number of words, and the words in the order of the nodes."""
    # A bitset ends at its last nonzero word, and has one at least.
    numbers = np.arange(1, categories.shape[1] + 1)
    n_words = np.maximum(((categories != 0) * numbers).max(axis=1), categorical)
    order = nodes.argsort()
    return n_words, categories[order][numbers <= n_words[order, None]]
