"""Which trees the device can grow by itself, with how many histograms, and on which features."""

from typing import NamedTuple, Self

import numpy as np

from hedgerow.interfaces import Flags, Growth, TreeBackend, Words
from hedgerow.interfaces.numerics import draw

from .tuning import Tuning

#: Among a tree's keys.
_TREE_FEATURES, _LEVEL_FEATURES = 1, 2


def grows_by_whole_levels(growth: Growth, n_rows: int) -> bool:
    """Return whether every node with a split is split, whatever its path and level's gains."""
    has_room = growth.max_leaves >= min(n_rows, 1 << min(growth.max_depth, 32))
    return has_room and not growth.best_first and growth.groups is None


class PoolPlan(NamedTuple):
    """One tree's share of the pool. Levels take its two ends in turn."""

    #: The children of a node of more rows get histograms. Others are searched from their rows.
    pooled_rows: int
    most_pairs: int  #: of such children, on one level
    n_slots: int

    @classmethod
    def of(cls, tuning: Tuning, growth: Growth, n_rows: int, slot_bytes: int) -> Self | None:
        """Plan the pool, or return None if the budget leaves large nodes without a histogram."""
        widest = 1 << min(growth.max_depth - 1, 32)
        pooled_rows = 0 if widest <= tuning.unread_nodes else tuning.row_search_rows
        while pooled_rows <= tuning.most_row_search_rows:
            most = n_rows // (pooled_rows + 1)
            # The root stands for a pair.
            last_two = (min(max(widest // share, 1), most) for share in (2, 4))
            plan = cls(pooled_rows, most, 2 * sum(last_two))
            if plan.n_slots * slot_bytes <= growth.histogram_budget:
                return plan
            pooled_rows = max(2 * pooled_rows, tuning.row_search_rows, 1)
        return None


class FeatureDraws:
    """The features of each tree of a batch, and of its levels. Nodes draw theirs on the device."""

    def __init__(self, backend: TreeBackend, growth: Growth, n_features: int, keys: Words) -> None:
        """Draw each tree's features. `keys` is (trees, 4), as in `BinnedRows.grow_trees`."""
        self._backend, self._growth, self._keys = backend, growth, keys
        self._of_trees = np.ones((len(keys), n_features), bool)
        if growth.tree_features < n_features:
            self._of_trees = self._first(keys[:, _TREE_FEATURES], growth.tree_features)
        #: The numbers of those that any tree has.
        self.features = np.flatnonzero(self._of_trees.any(axis=0))

    @property
    def vary_by_level(self) -> bool:
        return self._growth.level_features < self._growth.tree_features

    def allowed(self, depth: int) -> Flags | None:
        """Flag the (trees, `features`) that a level may use, or return None for all."""
        allowed = self._of_trees
        if self.vary_by_level:
            keys = draw(self._keys[:, _LEVEL_FEATURES], depth)
            allowed = self._first(keys, self._growth.level_features)
        allowed = allowed[:, self.features]
        return None if allowed.all() else allowed

    def _first(self, keys: Words, count: int) -> Flags:
        """Flag the `count` features of each tree that have the smallest draws."""
        chosen = np.zeros_like(self._of_trees)
        for key, among, own in zip(keys[:, None], self._of_trees, chosen, strict=True):
            numbers = np.flatnonzero(among).astype(np.int32)
            own[numbers] = self._backend.draw_features(key, numbers, range(count))[0]
        return chosen
