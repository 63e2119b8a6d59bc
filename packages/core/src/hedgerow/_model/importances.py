"""How much each feature matters to the rounds that predict."""

import numpy as np

from hedgerow.interfaces import LEAF, Floats, Trees

from .fitted import FittedModel
from .prediction import by_output


def feature_importances(model: FittedModel) -> Floats:
    """(features,) each one's share of the gain."""
    trees = model.rounds(0, model.used_rounds)
    split = trees.feature != LEAF
    gains = np.bincount(trees.feature[split], trees.gain[split], len(model.schema))
    return _shares(gains.astype(np.float64))


def target_importances(model: FittedModel) -> Floats:
    """(targets, features) each feature's share of the variance of a target's leaves."""
    n_outputs = len(model.base_margin)
    variances = np.zeros((len(model.schema), n_outputs))
    for outputs, trees in by_output(model.rounds(0, model.used_rounds), n_outputs):
        _add_variances(trees, variances[:, outputs])
    return _shares(variances.T.reshape(-1, model.outputs_per_target, len(variances)).sum(axis=1))


def _add_variances(trees: Trees, variances: Floats) -> None:
    """Credit each split with the variance between its children, from the leaves upwards."""
    done = trees.feature == LEAF
    means = np.zeros((len(done), variances.shape[1]))
    means[done] = trees.values
    lefts = trees.node_offsets[:-1].repeat(trees.n_nodes) + trees.left
    while (waiting := np.flatnonzero(~done)).size:
        nodes = waiting[done[lefts[waiting]] & done[lefts[waiting] + 1]]
        left, right = lefts[nodes], lefts[nodes] + 1
        share = (trees.cover[left] / (trees.cover[left] + trees.cover[right]))[:, None]
        gaps = means[left] - means[right]
        means[nodes] = means[right] + share * gaps
        np.add.at(variances, trees.feature[nodes], trees.cover[right, None] * share * gaps * gaps)
        done[nodes] = True


def _shares(amounts: Floats) -> Floats:
    totals = amounts.sum(axis=-1, keepdims=True)
    return amounts / np.where(totals > 0, totals, 1.0)
