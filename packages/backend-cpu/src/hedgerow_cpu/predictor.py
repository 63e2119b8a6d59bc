"""Prediction on blocks of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import LEAF, Array, Features, HostArray, Indices, Predictor, Sums, Trees

from .kernels import prediction
from .kernels.compiling import fixed_if_narrow
from .threads import Threads, blocks_of

#: Features and outputs of one block, which stays in the cache while every tree passes over it.
_BLOCK_CELLS = 2**15


def used_columns(trees: Trees) -> tuple[Indices, Sums]:
    """The features that the trees read, which alone go in a block, and each node's place there."""
    split = trees.feature != LEAF
    used, positions = np.unique(trees.feature[split], return_inverse=True)
    columns = np.full(len(split), LEAF, np.int64)
    columns[split] = positions
    return used, columns


class CpuPredictor(Predictor):
    def __init__(self, trees: Trees, threads: Threads) -> None:
        self._threads = threads
        self._trees = trees
        self._used, columns = used_columns(trees)
        links, depths = np.empty_like(columns), np.zeros_like(columns)
        shapes = np.zeros((len(trees), 2), np.int64)
        structure = trees.left, trees.missing_left, trees.n_words
        prediction.link_nodes(trees.node_offsets, columns, *structure, links, depths, shapes)
        thresholds = np.where(columns != LEAF, trees.threshold, np.inf)
        self._nodes = (
            trees.node_offsets,
            thresholds,
            links,
            trees.word_offsets,
            trees.bitsets,
            shapes,
        )

    def add_margins(self, features: Features, margins: Array) -> None:
        self._sum_leaves(features, margins)

    def add_votes(self, features: Features, votes: Array) -> None:
        self._sum_leaves(features, votes)

    def _sum_leaves(self, features: Features, totals: Array) -> None:
        leaves = self._trees.leaf_offsets, self._trees.values, fixed_if_narrow(totals.shape[1])
        self._run(prediction.sum_leaves, features, leaves, totals)

    def descend(self, features: Features, nodes: Array) -> None:
        self._run(prediction.find_leaves, features, (), nodes)

    def _run(
        self,
        kernel: Callable[..., None],
        features: Features,
        arguments: tuple[Any, ...],
        result: HostArray,
    ) -> None:
        sparse, all_used = issparse(features), len(self._used) == features.shape[1]
        table: Features = features[:, self._used] if sparse else np.asarray(features)

        def run_block(rows: slice) -> None:
            block = table[rows]
            block = block.toarray() if sparse else block if all_used else block[:, self._used]
            reached = np.empty(prediction.LOCKSTEP_ROWS, np.int64)
            block = np.array(block, np.float64, order="C")
            kernel(block, *self._nodes, reached, *arguments, result[rows])

        width = len(self._used) + result.shape[1]
        # A few trees do too little with a block to pay for handing it out.
        cells = _BLOCK_CELLS * (4 if len(self._trees) < 8 else 1)
        step = max(prediction.LOCKSTEP_ROWS, cells // width)
        work = len(result) * (width + len(self._trees) * (16 + result.shape[1]))
        self._threads.map(run_block, blocks_of(len(result), step), work)
