"""Random draws from a counter hash, so that no draw depends on who makes it, or when."""

from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Final

import numpy as np

from hedgerow._params.config import TreeConfig
from hedgerow.interfaces import INDEX, WORD, Flags, Growth, HostArray, Indices, TreeBackend, Words
from hedgerow.interfaces.numerics import draw, exp


class Purpose(IntEnum):
    ROWS = 0
    TREE_FEATURES = 1
    LEVEL_FEATURES = 2
    NODES = 3
    SKETCH = 4
    BOOTSTRAP = 5
    VALIDATION = 6
    PILOTS = 7
    STATISTICS = 8
    TEXTS = 9


_SIDES: Final = np.arange(2, dtype=WORD)


@lru_cache(16)
def _seed_keys(seed: int) -> Words:
    return draw(WORD(seed), np.arange(len(Purpose)))


def tree_keys(seed: int, tree: int | HostArray) -> Words:
    """Return a key for each `Purpose`: a row of them for each of (trees, 1) numbers."""
    return draw(_seed_keys(seed), tree)


def child_keys(keys: Words) -> Words:
    """Return the keys of the left and right child of each node in turn: hashes of their paths."""
    return draw(keys[:, None], _SIDES).ravel()


def sample_limits(fraction: float) -> Words:
    """Return the limits by which `sample_rows` takes a row with this chance, under one."""
    return np.array([int(fraction * 2.0**64)], WORD)


def poisson_limits(mean: float, most: int) -> Words:
    """Return the limits by which `sample_rows` draws Poisson counts of up to `most`."""
    chances = [float(exp(np.array([-mean]))[0])]
    for count in range(1, most + 1):
        chances.append(chances[-1] * mean / count)
    tails = reversed(list(accumulate(reversed(chances[1:]))))
    return np.array([int(tail * 2.0**64) for tail in tails], WORD)


class FeatureSampler:
    """The features of one tree, then of each level among those, then of each node.

    A node takes its level's features in the order of their draws, which never tie. `attempts` are
    the parts of that order that it tries in turn, until it finds a split.
    """

    def __init__(self, backend: TreeBackend, growth: Growth, n_features: int, keys: Words) -> None:
        self._backend = backend
        self._n_features = n_features
        self._level_count = growth.level_features
        self._level_key = keys[Purpose.LEVEL_FEATURES]
        everything = np.arange(n_features, dtype=INDEX)
        self.features = self._first(keys[[Purpose.TREE_FEATURES]], everything, growth.tree_features)
        self.attempts = [range(*pair) for pair in pairwise([0, *growth.node_features])]

    @property
    def node_share(self) -> float:
        """How much of the tree's histogram a node needs at first."""
        return len(self.attempts[0]) / len(self.features)

    def allowed(self, depths: Indices, node_keys: Words, attempt: range) -> Flags | None:
        """Flag the features that each node may try, or return None for all of the tree's."""
        if len(attempt) == len(self.features):
            return None
        # Counters 0 and 1 under a node's key are its children's.
        keys = draw(node_keys, 2)
        if self._level_count == self._n_features:
            return self._backend.draw_features(keys, self.features, attempt)
        allowed = np.zeros((len(keys), self._n_features), bool)
        for depth in set(depths.tolist()):
            level = self._first(draw(self._level_key, depth), self.features, self._level_count)
            own = (depths == depth).nonzero()[0]
            allowed[np.ix_(own, level)] = self._backend.draw_features(keys[own], level, attempt)
        return allowed

    def _first(self, key: Words, features: Indices, count: int) -> Indices:
        """Return the features with the smallest draws, in their own order."""
        if count == len(features):
            return features
        return features.compress(self._backend.draw_features(key, features, range(count))[0])


def feature_counts(config: TreeConfig, n_features: int) -> tuple[int, int, tuple[int, ...]]:
    """Return how many features a tree and a level draw, and a node has tried after each attempt."""
    tree = _count(config.colsample_bytree, n_features)
    level = _count(config.colsample_bylevel, tree)
    ends = [min(_count(config.colsample_bynode, level), config.node_features or level)]
    while config.node_features and ends[-1] < level:
        ends.append(min(2 * ends[-1], level))
    return tree, level, tuple(ends)


def _count(fraction: float, of: int) -> int:
    return max(1, int(fraction * of + 1e-9))
