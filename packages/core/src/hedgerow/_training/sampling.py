"""Random draws from a counter hash, so that no draw depends on who makes it, or when."""

from enum import IntEnum

import numpy as np

from hedgerow.interfaces import WORD, Flags, Indices, Words
from hedgerow.interfaces.numerics import draw

from .settings import TreeSettings


class Purpose(IntEnum):
    ROWS = 0
    TREE_FEATURES = 1
    LEVEL_FEATURES = 2
    NODES = 3
    SKETCH = 4


def tree_keys(seed: int, tree: int) -> Words:
    """A key for each `Purpose`."""
    return draw(draw(WORD(seed), np.arange(len(Purpose))), tree)


def child_keys(keys: Words) -> Words:
    """The keys of the left and right child of each node in turn: hashes of their paths."""
    return draw(keys[:, None], np.arange(2)).ravel()


def row_limit(fraction: float) -> int:
    """The draw below which a row is in a sample of this fraction, which is under one."""
    return int(fraction * 2.0**64)


class FeatureSampler:
    """The features of one tree, then of each level among those, then of each node."""

    def __init__(self, settings: TreeSettings, n_features: int, keys: Words) -> None:
        self._settings = settings
        self._n_features = n_features
        self._level_key = keys[Purpose.LEVEL_FEATURES]
        self.features: Indices = np.arange(n_features, dtype=np.int32)
        if settings.colsample_bytree < 1:
            key = keys[Purpose.TREE_FEATURES, None]
            self.features = np.sort(_sample(key, self.features, settings.colsample_bytree)[0])

    def allowed(self, depth: int, node_keys: Words) -> Flags | None:
        """(nodes, all features), or None where each node may use all the tree's features."""
        settings = self._settings
        if settings.colsample_bylevel == settings.colsample_bynode == 1:
            return None
        level = _sample(draw(self._level_key, depth), self.features, settings.colsample_bylevel)[0]
        allowed = np.zeros((len(node_keys), self._n_features), bool)
        # Counters 0 and 1 under a node's key are its children's.
        chosen = _sample(draw(node_keys, 2), level, settings.colsample_bynode)
        np.put_along_axis(allowed, chosen, True, axis=1)
        return allowed


def _sample(keys: Words, features: Indices, fraction: float) -> Indices:
    """(keys, count): under each key, the features with the smallest draws, which never tie."""
    count = max(1, int(fraction * len(features) + 1e-9))
    return features[np.argpartition(draw(keys[:, None], features), count - 1, axis=1)[:, :count]]
