"""What must hold of a model from a file before a kernel may read it."""

from typing import Final

import numpy as np

from hedgerow._params.checking import check_threshold, checked
from hedgerow.interfaces import LEAF, MAX_FOREST_TREES, HostArray, ParameterError, Sums, Trees

from .fitted import FittedModel
from .parameters import ESTIMATOR_KINDS

#: No sum of float32 gradients comes near this, and no sum of such gains or covers overflows.
_MOST_STATISTIC: Final = 1e200


def check_model(model: FittedModel) -> None:
    """Raise `ValueError` with a model's first fault: `ParameterError` if that is a parameter."""
    kind = ESTIMATOR_KINDS[model.estimator]
    _require(
        model.targets.task in kind.tasks and model.aggregation == kind.aggregation,
        f"it holds a {model.targets.task} {model.estimator} that takes the {model.aggregation} of "
        "its trees, which is unknown to this release",
    )
    targets, scaling, best = model.targets, model.scaling, model.best_iteration
    n_outputs, averages = len(model.base_margin), model.aggregation == "mean"
    sizes = {targets.n_outputs * model.outputs_per_target, len(scaling.centre), len(scaling.scale)}
    together = averages or model.parameters["multi_strategy"] == "multi_output_tree"
    _require(
        sizes == {n_outputs} and model.trees.values.shape[1] == (n_outputs if together else 1) > 0,
        "its numbers of outputs disagree",
    )
    blend = model.blend
    is_list = isinstance(blend, list) and all(isinstance(member, dict) for member in blend)
    _require(is_list, "its blend is not a list of settings")
    _require(type(model.objective_outputs) is int, "its number of outputs is not whole")
    _require(len(model.trees) == model.n_rounds * model.trees_per_round > 0, "a round is not whole")
    numbers = (model.base_margin, scaling.centre, scaling.scale, model.trees.values)
    _require(all(_within(some, np.inf) for some in numbers), "it has values that are not finite")
    _require((scaling.scale > 0).all(), "a target's scale is not above zero")
    _require(
        not model.output_axis or (targets.task == "regression" and not averages),
        "it has several outputs for a target, but is no boosted regressor",
    )
    _require(
        all(
            len(curve) <= model.n_rounds for own in model.curves.values() for curve in own.values()
        ),
        "a curve is longer than its rounds",
    )
    _require(
        best is None or (type(best) is int and 0 <= best < model.n_rounds),
        "its best round is not one of its rounds",
    )
    if (steps := model.baseline) is not None:
        rises = _within(steps, np.inf) and (np.diff(steps, axis=0) >= 0).all()
        _require(steps.shape[1] == 2 and rises, "its baseline hazard does not rise with time")
    if averages:
        leaves = model.trees.values
        votes_fit = len(model.trees) <= MAX_FOREST_TREES and -1 <= leaves.min() <= leaves.max() <= 1
        plain = best is None and not model.base_margin.any()
        _require(votes_fit and plain, "its trees are not a forest's")
    if model.profile is not None:
        _require(model.profile.is_sound(model.schema, n_outputs), "its counts by bin are not sound")
    _check_trees(model.trees, model.schema.n_categories)
    _check_parameters(model, {*kind.defaults, "split_evaluator", "data_split"})


def _check_parameters(model: FittedModel, known: set[str]) -> None:
    for name, value in model.given_parameters().items():
        if name in known:
            checked(name, value)
        elif name != "objective_parameters" or not isinstance(value, dict):
            raise ParameterError(f"this release has no parameter {name!r} to load.")
    for name in model.loss_parameters.keys() & (model.resolved or {}).keys():
        checked(name, model.loss_parameters[name])
    check_threshold(model.loss_parameters.get("threshold", 0.5), model.targets)
    checked("derived_features", (model.resolved or {}).get("derived_features"))
    if (chosen := (model.resolved or {}).get("interaction_constraints")) is not None:
        _require(isinstance(chosen, dict), "its chosen constraints are not a mapping")
        checked("interaction_constraints", chosen)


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
    _require(
        _within(trees.gain, _MOST_STATISTIC) and _within(trees.cover, _MOST_STATISTIC),
        "a gain or a cover is out of range",
    )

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
    leaves = trees.feature == LEAF
    _require(not (trees.left[leaves].any() or trees.threshold[leaves].any()), "a leaf has a split")

    levels = np.zeros(len(trees.feature), np.int64)
    levels[split] = n_categories[trees.feature[split]]
    _require(
        ((trees.n_words >= (levels > 0)) & (trees.n_words <= levels // 64 + (levels > 0))).all()
        and len(trees.bitsets) == trees.word_offsets[-1],
        "a bitset does not fit its feature",
    )


def _within(numbers: HostArray, bound: float) -> bool:
    """Return whether all numbers lie within a bound, without copying them. NaN does not."""
    return bool(-bound < numbers.min(initial=0) and numbers.max(initial=0) < bound)


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
