"""Fitted trees on the device."""

from collections.abc import Callable
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import LEAF, SUM, VALUE, Array, Features, Predictor, Trees

from .arrays import GpuOps
from .device import ceil_div
from .sources import PREDICTED_OUTPUTS
from .tables import Table

#: The `Node` of `prediction.cu`.
_NODE: Final = np.dtype(
    [
        ("feature", np.int32),
        ("left", np.int32),
        ("missing_left", np.int32),
        ("n_words", np.int32),
        ("threshold", np.float64),
        ("place", np.int64),
    ]
)


class GpuPredictor(Predictor):
    def __init__(self, ops: GpuOps, trees: Trees, table_of: Callable[[Features], Table]) -> None:
        nodes = np.empty(len(trees.feature), _NODE)
        for name in ("feature", "left", "missing_left", "n_words", "threshold"):
            nodes[name] = getattr(trees, name)
        is_leaf = trees.feature == LEAF
        nodes["place"] = np.where(is_leaf, trees.leaf_offsets[:-1], trees.word_offsets[:-1])
        self._device, self._table_of = ops.device, table_of
        self._trees = (
            ops.to_device(nodes.view(SUM)),
            ops.to_device(trees.node_offsets),
            len(trees),
            ops.to_device(trees.bitsets),
        )
        self._values = ops.to_device(trees.values)
        # Other threads may predict on other streams.
        self._device.synchronize()

    def add_margins(self, features: Features, margins: Array) -> None:
        self._sum_leaves(features, margins)

    def add_votes(self, features: Features, votes: Array) -> None:
        self._sum_leaves(features, votes)

    def descend(self, features: Features, nodes: Array) -> None:
        self._walk("descend", features, np.dtype(VALUE), nodes.shape[1], nodes)

    def _sum_leaves(self, features: Features, totals: Array) -> None:
        n_outputs = totals.shape[1]
        threads_on_row = ceil_div(n_outputs, PREDICTED_OUTPUTS)
        leaves = self._values, n_outputs, totals
        self._walk("sum_leaves", features, totals.dtype, threads_on_row, *leaves)

    def _walk(
        self, kernel: str, features: Features, total: np.dtype[Any], threads_on_row: int, *rest: Any
    ) -> None:
        table = self._table_of(features)
        n_rows = table.shape[0]
        self._device.kernel("prediction", kernel, Cell=table.cells.dtype, Total=total).stride(
            n_rows * threads_on_row, *table.arguments, n_rows, *self._trees, *rest
        )
