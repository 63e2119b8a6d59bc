"""What must hold of a model from a file before a kernel may read it."""

import numpy as np

from hedgerow.interfaces import LEAF, MAX_FOREST_TREES, Sums, Trees

from .fitted import FittedModel


def check_model(model: FittedModel) -> None:
    """Raise `ValueError` with the first fault."""
    targets, scaling, best = model.targets, model.scaling, model.best_iteration
    n_outputs = len(model.base_margin)
    classes = targets.classes if targets.task == "multiclass" else None
    expected = targets.n_columns if classes is None else len(classes)
    sizes = {expected * model.outputs_per_target, len(scaling.centre), len(scaling.scale)}
    together = model.is_forest or model.parameters["multi_strategy"] == "multi_output_tree"
    _require(
        sizes == {n_outputs} and model.trees.values.shape[1] == (n_outputs if together else 1) > 0,
        "its numbers of outputs disagree",
    )
    _require(len(model.trees) == model.n_rounds * model.trees_per_round > 0, "a round is not whole")
    numbers = (model.base_margin, scaling.centre, scaling.scale, model.trees.values)
    _require(all(np.isfinite(some).all() for some in numbers), "it has values that are not finite")
    _require(
        best is None or (type(best) is int and 0 <= best < model.n_rounds),
        "its best round is not one of its rounds",
    )
    if model.is_forest:
        votes_fit = len(model.trees) <= MAX_FOREST_TREES and (abs(model.trees.values) <= 1).all()
        _require(votes_fit and best is None, "its trees are not a forest's")
    _check_trees(model.trees, model.schema.n_categories)


def _check_trees(trees: Trees, n_categories: Sums) -> None:
    by_node = (trees.left, trees.threshold, trees.missing_left, trees.n_words)
    lengths = {len(array) for array in (trees.feature, trees.gain, trees.cover, *by_node)}
    _require(
        (trees.n_nodes > 0).all() and lengths == {trees.node_offsets[-1]},
        "its numbers of nodes disagree",
    )
    _require(len(trees.values) == trees.leaf_offsets[-1], "its numbers of leaves disagree")
    _require(
        ((trees.feature >= LEAF) & (trees.feature < len(n_categories))).all(),
        "a split names a feature that does not exist",
    )
    _require(not np.isnan(trees.threshold).any(), "a threshold is not a number")
    _require((trees.missing_left.view(np.uint8) <= 1).all(), "a direction is not 0 or 1")

    split = np.flatnonzero(trees.feature != LEAF)
    tree = np.repeat(np.arange(len(trees)), trees.n_nodes)[split]
    left = trees.node_offsets[tree] + trees.left[split]
    _require(
        ((left > split) & (left + 1 < trees.node_offsets[tree + 1])).all(),
        "a child lies before its parent or outside its tree",
    )
    reached = np.concatenate((trees.node_offsets[:-1], left, left + 1))
    _require(
        (np.bincount(reached, minlength=len(trees.feature)) == 1).all(),
        "a node has no parent or several",
    )

    levels = np.zeros(len(trees.feature), np.int64)
    levels[split] = n_categories[trees.feature[split]]
    _require(
        ((trees.n_words >= (levels > 0)) & (trees.n_words <= levels // 64 + (levels > 0))).all()
        and len(trees.bitsets) == trees.word_offsets[-1],
        "a bitset does not fit its feature",
    )


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
