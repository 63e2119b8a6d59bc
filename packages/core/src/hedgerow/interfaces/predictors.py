"""Prediction on one device: the interface, and a default in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Final

import numpy as np

from .arrays import ArrayOps
from .dtypes import Array, Features, HostArray, Sums, is_sparse
from .trees import LEAF, VOTE_SCALE, Trees

#: The default predictor holds about this many leaf values at once.
_BLOCK_CELLS: Final = 2**18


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


class PredictingBackend(ArrayOps):
    """A device that can predict. A `TreeBackend` can also train."""

    @property
    def is_current(self) -> bool:
        """False if the calling thread has since chosen another device, and needs a new back end."""
        return True

    def load_features(self, features: Features) -> Features:
        """Put features that will be read many times where the back end reads them fastest."""
        return features

    def predictor(self, trees: Trees) -> Predictor:
        """Make these trees ready for this device."""
        return NumpyPredictor(self, trees)


class NumpyBackend(PredictingBackend):
    """The host's own arrays, which need no compiler and no other package."""

    xp = np

    def to_device(self, array: Array) -> Array:
        return np.asarray(array)

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)


class NumpyPredictor(Predictor):
    """Takes a block of rows down all the trees at once, a level at a time, on the host."""

    def __init__(self, ops: ArrayOps, trees: Trees) -> None:
        self._ops, self._trees, self._roots = ops, trees, trees.node_offsets[:-1]

    def add_margins(self, features: Features, margins: Array) -> None:
        ops = self._ops
        for rows, leaves in self._leaves(features):
            values = self._values(leaves)
            values[:, 0] += ops.to_host(margins[rows])
            # A running sum, unlike `sum`, adds the trees strictly in order.
            margins[rows] = ops.to_device(np.ascontiguousarray(values.cumsum(axis=1)[:, -1]))

    def add_votes(self, features: Features, votes: Array) -> None:
        for rows, leaves in self._leaves(features):
            own = np.rint(self._values(leaves).astype(np.float64) * VOTE_SCALE).astype(np.int64)
            votes[rows] += self._ops.to_device(own.sum(axis=1))

    def descend(self, features: Features, nodes: Array) -> None:
        for rows, leaves in self._leaves(features, self._ops.to_host(nodes)):
            nodes[rows] = self._ops.to_device((leaves - self._roots).astype(np.int32))

    def _values(self, leaves: Sums) -> HostArray:
        return self._trees.values[self._trees.leaf_offsets[leaves]]

    def _leaves(
        self, features: Features, starts: HostArray | None = None
    ) -> Iterator[tuple[slice, Sums]]:
        """Yield runs of rows, each with its (rows, trees) leaves among all the nodes."""
        ops, trees, (n_rows, n_features) = self._ops, self._trees, features.shape
        step = max(1, _BLOCK_CELLS // max(len(trees) * trees.values.shape[1], n_features, 1))
        for start in range(0, n_rows if len(trees) else 0, step):
            block = features[rows := slice(start, start + step)]
            block = block.toarray() if is_sparse(block) else ops.to_host(ops.to_device(block))
            nodes = np.tile(self._roots, (len(block), 1))
            yield rows, self._walk(block, nodes if starts is None else nodes + starts[rows])

    def _walk(self, block: HostArray, nodes: Sums) -> Sums:
        trees, flat = self._trees, nodes.reshape(-1)
        moving = np.flatnonzero(trees.feature[flat] != LEAF)
        while len(moving):
            splits = flat[moving]
            values = block[moving // len(trees), trees.feature[splits]].astype(np.float64)
            left = values <= trees.threshold[splits]
            if len(trees.bitsets):
                n_bits = 64 * trees.n_words[splits].astype(np.int64)
                left[n_bits > 0] = False
                known = np.flatnonzero((values >= 0) & (values < n_bits))
                codes = values[known].astype(np.int64)
                words = trees.bitsets[trees.word_offsets[splits[known]] + codes // 64]
                left[known] = words >> (codes % 64).astype(np.uint64) & 1
            left = np.where(np.isnan(values), trees.missing_left[splits], left)
            flat[moving] = children = trees.left_node[splits] + ~left
            moving = moving[trees.feature[children] != LEAF]
        return nodes
