"""A tree while it grows."""

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    LEAF,
    VALUE,
    Cuts,
    Floats,
    Indices,
    SplitCandidates,
    SplitRules,
    Trees,
)
from hedgerow.interfaces.numerics import ordered_sum

from .sampling import child_keys
from .search import Nodes


class Draft:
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
        ids = np.arange(self.n_nodes, self.n_nodes + 2 * len(splits), dtype=INDEX)
        totals = np.empty((len(ids), splits.n_lanes), np.int64)
        totals[0::2] = splits.left_sums
        totals[1::2] = parents.totals - splits.left_sums
        self.n_nodes += len(ids)
        self._totals.append(totals)
        self._parents.append(parents.ids)
        self._records.append(splits.records)
        return Nodes(ids, child_keys(parents.keys), totals, parents.depth + 1)

    def leaves(self) -> Indices:
        is_leaf = np.ones(self.n_nodes, bool)
        is_leaf[np.concatenate(self._parents)] = False
        return is_leaf.nonzero()[0].astype(INDEX)

    def structure(self, rules: SplitRules) -> Trees:
        """The tree, with no outputs in its leaves yet."""
        parents = np.concatenate(self._parents)
        records = np.zeros((self.n_nodes, self._records[0].shape[1]), np.int64)
        records[parents] = np.concatenate(self._records)
        splits = SplitCandidates(records, len(self._units))
        left = np.zeros(self.n_nodes, INDEX)
        left[parents] = np.arange(1, self.n_nodes, 2)

        edges = self._cuts.upper_edges[self._cuts.bins.offsets[splits.feature] + splits.bin]
        numeric = (left > 0) & ~self._cuts.bins.categorical[splits.feature]
        # A bitset ends at its last nonzero word, and has one at least.
        word_numbers = np.arange(1, splits.categories.shape[1] + 1)
        n_words = ((splits.categories != 0) * word_numbers).max(axis=1, initial=0)
        n_words = np.maximum(n_words, (left > 0) & ~numeric)
        hessians = (np.concatenate(self._totals) * self._units)[:, rules.hessian_lanes]
        return Trees(
            n_nodes=np.array([self.n_nodes], INDEX),
            feature=np.where(left > 0, splits.feature, LEAF).astype(INDEX),
            left=left,
            threshold=np.where(numeric, edges, 0.0),
            missing_left=splits.missing_left != 0,
            n_words=n_words.astype(INDEX),
            gain=splits.gain.copy(),
            cover=ordered_sum(hessians) / hessians.shape[1],
            bitsets=splits.categories[word_numbers <= n_words[:, None]],
            values=np.zeros((self.n_leaves, 0), VALUE),
        )
