"""Prediction on one device: the interface, and a default in array code."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.sparse import issparse

from .arrays import ArrayOps
from .dtypes import Array, Features
from .trees import LEAF, VOTE_SCALE, Trees


class Predictor(ABC):
    """Trees made ready for one device. It may be used from several threads at once."""

    @abstractmethod
    def add_margins(self, features: Features, margins: Array) -> None:
        """Add each row's leaves to `margins`, (rows, outputs) float32, one tree after another."""

    @abstractmethod
    def add_votes(self, features: Features, votes: Array) -> None:
        """Add ``rint(float64(leaf) * VOTE_SCALE)`` to `votes`, (rows, outputs) int64, per tree."""

    @abstractmethod
    def descend(self, features: Features, nodes: Array) -> None:
        """Move `nodes`, (rows, trees) int32 numbers within each tree, down to their leaves."""


class ArrayPredictor(Predictor):
    """Slow, but it works on any device. It takes the rows past one split at a time."""

    def __init__(self, ops: ArrayOps, trees: Trees) -> None:
        self._ops, self._trees = ops, [trees.between(at, at + 1) for at in range(len(trees))]

    def add_margins(self, features: Features, margins: Array) -> None:
        for leaves in self._leaves(features):
            margins += leaves

    def add_votes(self, features: Features, votes: Array) -> None:
        xp = self._ops.xp
        for leaves in self._leaves(features):
            votes += xp.astype(xp.rint(xp.astype(leaves, xp.float64) * VOTE_SCALE), xp.int64)

    def descend(self, features: Features, nodes: Array) -> None:
        ops, xp = self._ops, self._ops.xp
        features = ops.to_device(features.toarray() if issparse(features) else features)
        for at, tree in enumerate(self._trees):
            for node in np.flatnonzero(tree.feature != LEAF).tolist():
                here = nodes[:, at] == node
                values = xp.astype(features[:, int(tree.feature[node])][here], xp.float64)
                missing, left = xp.isnan(values), values <= float(tree.threshold[node])
                if past_end := 64 * int(tree.n_words[node]):
                    codes = xp.where((values >= 0) & (values < past_end), values, float(past_end))
                    flags = ops.to_device(tree.categories_left(node, past_end + 1))
                    left = xp.take(flags, xp.astype(codes, xp.int64))
                left = xp.where(missing, bool(tree.missing_left[node]), left)
                nodes[:, at][here] = xp.astype(~left, xp.int32) + int(tree.left[node])

    def _leaves(self, features: Features) -> Iterator[Array]:
        """Each tree's values, (rows, outputs)."""
        ops, xp = self._ops, self._ops.xp
        nodes = xp.zeros((features.shape[0], len(self._trees)), dtype=xp.int32)
        self.descend(features, nodes)
        for at, tree in enumerate(self._trees):
            yield xp.take(ops.to_device(tree.node_values()), nodes[:, at], axis=0)
