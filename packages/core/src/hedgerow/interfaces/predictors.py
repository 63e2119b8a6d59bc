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
            nodes = self._roots + (
                np.zeros((len(block), 1), int) if starts is None else starts[rows]
            )
            yield rows, self._walk(block, nodes)

    def _walk(self, block: HostArray, nodes: Sums) -> Sums:
        # A record's time is mostly that of the calls, and `take` costs half of what indexing does.
        trees, flat, cells = self._trees, nodes.reshape(-1), block.astype(np.float64).ravel()
        moving, reached = np.arange(len(flat)), flat
        while len(going := ((features := trees.feature.take(reached)) != LEAF).nonzero()[0]):
            if len(going) < len(moving):
                moving, reached, features = (own.take(going) for own in (moving, reached, features))
            places = (
                features if len(block) == 1 else moving // len(trees) * block.shape[1] + features
            )
            values = cells.take(places)
            left = values <= trees.threshold.take(reached)
            if len(trees.bitsets) and len(sets := trees.n_words.take(reached).nonzero()[0]):
                left[sets] = self._are_in_sets(values.take(sets), reached.take(sets))
            left |= np.isnan(values) & trees.missing_left.take(reached)
            flat[moving] = reached = trees.left_node.take(reached) + ~left
        return nodes

    def _are_in_sets(self, categories: HostArray, splits: Sums) -> HostArray:
        trees = self._trees
        known = (categories >= 0) & (categories < 64.0 * trees.n_words.take(splits))
        codes = np.where(known, categories, 0).astype(np.int64)
        words = trees.bitsets.take(trees.word_offsets.take(splits) + codes // 64)
        return np.asarray(known & (words >> (codes % 64).astype(np.uint64) & 1).astype(bool))
