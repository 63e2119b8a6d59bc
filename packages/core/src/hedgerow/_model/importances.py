"""How much each input column matters to the rounds that predict, with its derived features."""

from typing import Final

import numpy as np

from hedgerow.interfaces import LEAF, Floats, Trees

from .fitted import FittedModel
from .levels import levels
from .prediction import by_output

#: Leaf values that are worked on at once, since a forest's may fill much of the memory.
_BATCH_CELLS: Final = 2**20


def feature_importances(model: FittedModel) -> Floats:
    """Return each column's share of the gain, (columns,)."""
    trees = model.rounds(0, model.used_rounds)
    split = trees.feature != LEAF
    gains = np.bincount(trees.feature[split], trees.gain[split], len(model.schema.features))
    return _shares(model.schema.by_column(gains.astype(np.float64)))


def target_importances(model: FittedModel) -> Floats:
    """Return each column's share of the variance of a target's leaves, (targets, columns)."""
    n_outputs = len(model.base_margin)
    variances = np.zeros((len(model.schema.features), n_outputs))
    for outputs, trees in by_output(model.rounds(0, model.used_rounds), n_outputs):
        step = max(1, _BATCH_CELLS * len(trees) // trees.values.size)
        for first in range(0, len(trees), step):
            batch = trees.between(first, min(first + step, len(trees)))
            _add_variances(batch, variances[:, outputs])
    variances = model.schema.by_column(variances)
    return _shares(variances.T.reshape(-1, model.outputs_per_target, len(variances)).sum(axis=1))


def _add_variances(trees: Trees, variances: Floats) -> None:
    """Credit each split with the variance between its children, from the leaves upwards."""
    below = np.zeros((0, variances.shape[1]))
    for nodes in reversed(levels(trees)):
        is_leaf = trees.feature[nodes] == LEAF
        splits, gaps = nodes[~is_leaf], below[0::2] - below[1::2]
        share = trees.left_share[splits, None]
        means = np.empty((len(nodes), variances.shape[1]))
        means[is_leaf] = trees.values[trees.leaf_offsets[nodes[is_leaf]]]
        means[~is_leaf] = below[1::2] + share * gaps
        right_cover = trees.cover[trees.left_node[splits] + 1, None]
        np.add.at(variances, trees.feature[splits], right_cover * share * gaps * gaps)
        below = means


def _shares(amounts: Floats) -> Floats:
    totals = amounts.sum(axis=-1, keepdims=True)
    return amounts / np.where(totals > 0, totals, 1.0)
