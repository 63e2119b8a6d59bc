"""Random draws from a counter hash, so that no draw depends on who makes it, or when."""

from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Final

import numpy as np

from hedgerow._params.config import TreeConfig
from hedgerow.interfaces import INDEX, WORD, Flags, Indices, Words
from hedgerow.interfaces.numerics import draw, exp


class Purpose(IntEnum):
    ROWS = 0
    TREE_FEATURES = 1
    LEVEL_FEATURES = 2
    NODES = 3
    SKETCH = 4
    BOOTSTRAP = 5


_SIDES: Final = np.arange(2, dtype=WORD)


@lru_cache(16)
def _seed_keys(seed: int) -> Words:
    return draw(WORD(seed), np.arange(len(Purpose)))


def tree_keys(seed: int, tree: int) -> Words:
    """A key for each `Purpose`."""
    return draw(_seed_keys(seed), tree)


def child_keys(keys: Words) -> Words:
    """The keys of the left and right child of each node in turn: hashes of their paths."""
    return draw(keys[:, None], _SIDES).ravel()


def sample_limits(fraction: float) -> Words:
    """For `sample_rows`, so that a row counts once with this chance, which is under one."""
    return np.array([int(fraction * 2.0**64)], WORD)


def poisson_limits(mean: float, most: int) -> Words:
    """For `sample_rows`: the chance of a count above 0, above 1, and so on."""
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

    def __init__(self, config: TreeConfig, n_features: int, keys: Words) -> None:
        self._n_features = n_features
        self._level_key = keys[Purpose.LEVEL_FEATURES]
        everything = np.arange(n_features, dtype=INDEX)
        count = _count(config.colsample_bytree, n_features)
        self.features = _smallest(keys[Purpose.TREE_FEATURES], everything, count)
        self._level_count = level = _count(config.colsample_bylevel, count)
        ends = [min(_count(config.colsample_bynode, level), config.node_features or level)]
        while config.node_features and ends[-1] < level:
            ends.append(min(2 * ends[-1], level))
        self.attempts = [range(*pair) for pair in pairwise([0, *ends])]

    @property
    def node_share(self) -> float:
        """How much of the tree's histogram a node needs at first."""
        return len(self.attempts[0]) / len(self.features)

    def allowed(self, depth: int, node_keys: Words, attempt: range) -> Flags | None:
        """(nodes, all features), or None where each node may use all the tree's features."""
        if len(attempt) == len(self.features):
            return None
        level = self.features
        if self._level_count < len(level):
            level = _smallest(draw(self._level_key, depth)[0], level, self._level_count)
        # Counters 0 and 1 under a node's key are its children's.
        draws = draw(draw(node_keys, 2)[:, None], level)
        ordered = np.sort(draws, axis=1)
        chosen: Flags = draws <= ordered[:, attempt.stop - 1, None]
        if attempt.start:
            chosen &= draws >= ordered[:, attempt.start, None]
        if len(level) == self._n_features:
            return chosen
        allowed = np.zeros((len(node_keys), self._n_features), bool)
        allowed[:, level] = chosen
        return allowed


def _count(fraction: float, of: int) -> int:
    return max(1, int(fraction * of + 1e-9))


def _smallest(key: np.uint64, features: Indices, count: int) -> Indices:
    """The features with the smallest draws, in their own order."""
    if count == len(features):
        return features
    return np.sort(features[np.argpartition(draw(key, features), count - 1)[:count]])
