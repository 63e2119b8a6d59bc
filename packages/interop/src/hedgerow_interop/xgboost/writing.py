"""A boosted model as XGBoost's JSON."""

import json
import re
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import LEAF, ExportError, Floats, HostArray, PortableModel
from hedgerow.toolkit.models import repeated, with_levels_joined

from ..common import (
    as_float32,
    category_sides,
    describe_outputs,
    feature_label,
    float32_output_fault,
    float32_thresholds,
)
from .categories import Vocabulary, vocabulary_of, write_vocabularies
from .numbering import NO_CHILD, renumbered
from .objectives import margin_of, score_near, write_objective

#: The release whose layout this follows.
_VERSION: Final = (3, 4, 0)

#: The parent of a root, in a tree with scalar leaves.
_NO_PARENT: Final = 2**31 - 1

#: JSON has no token for an infinity, but this becomes one in float32.
_OVERFLOWING: Final = 1e39

#: JSON spells these with escapes that XGBoost does not read back.
_UNREADABLE: Final = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")

_ESTIMATOR_TYPES: Final = {"regression": "regressor", "survival": "regressor", "ranking": "ranker"}


def to_xgboost(model: PortableModel) -> bytes:
    """Return the bytes of a JSON file from which XGBoost predicts as the model does."""
    if model.is_forest:
        raise ExportError("The xgboost format is for boosting. Export a forest as onnx.")
    if fault := float32_output_fault(model):
        raise ExportError(
            f"XGBoost predicts in float32, and {fault}. Export as onnx, or centre and rescale the "
            "target and train again."
        )
    n_outputs, n_trees = len(model.base_margin), len(model.trees)
    per_round = n_outputs // model.trees.values.shape[1]
    objective, names = write_objective(model), _feature_names(model)
    vocabularies = [vocabulary_of(model, index) for index in range(len(model.features))]
    base_score, leaves = _base_score_and_leaves(model)
    thresholds = float32_thresholds(model)
    multiclass = model.link == "softmax"
    estimator = {"_estimator_type": _ESTIMATOR_TYPES.get(model.task, "classifier")}
    booster = {
        "cats": write_vocabularies(vocabularies),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(n_trees)},
        "iteration_indptr": list(range(0, n_trees + 1, per_round)),
        "tree_info": [tree % per_round for tree in range(n_trees)],
        "trees": [_tree(model, at, thresholds, leaves, vocabularies) for at in range(n_trees)],
    }
    learner = {
        "attributes": {
            "hedgerow": json.dumps(describe_outputs(model)),
            "scikit_learn": json.dumps(estimator),
        },
        "feature_names": names,
        "feature_types": [
            "c" if len(levels) or len(codes) else "float" for levels, codes, _ in vocabularies
        ],
        "gradient_booster": {"model": booster, "name": "gbtree"},
        "learner_model_param": {
            "base_score": str(base_score),
            "boost_from_average": "0",
            "num_class": str(n_outputs if multiclass else 0),
            "num_feature": str(len(model.features)),
            "num_target": str(1 if multiclass else n_outputs),
        },
        "objective": objective,
    }
    document = {"learner": learner, "version": _VERSION}
    return json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def _feature_names(model: PortableModel) -> list[str]:
    names = [
        with_levels_joined(feature.name) for feature in model.features if feature.name is not None
    ]
    for index, name in enumerate(names):
        if _UNREADABLE.search(name):
            raise ExportError(
                f"XGBoost cannot read the control character in the name of "
                f"{feature_label(model, index)}. Rename it and train again."
            )
    if (twice := repeated(names)) is not None:
        raise ExportError(
            f"XGBoost would name several columns {twice!r}. Rename one and train again."
        )
    return names


def _base_score_and_leaves(model: PortableModel) -> tuple[np.float32, HostArray]:
    """Return the base score and the leaves, in the user's units.

    There is one score for all outputs, since releases before 3.1 silently misread a list of them.
    The first round's leaves add the rest of the base margin.
    """
    trees, base = model.trees, model.base_margin * model.scale + model.centre
    score = score_near(model.link, base[0] if len(base) == 1 else 0.0)
    width = trees.values.shape[1]
    tree = np.arange(len(trees)).repeat(trees.n_nodes)[trees.feature == LEAF]
    per_round = len(base) // width
    leaves: Floats = trees.values * model.scale.reshape(per_round, width)[tree % per_round]
    first = tree < per_round
    leaves[first] += (base - margin_of(model.link, score)).reshape(per_round, width)[tree[first]]
    if np.isinf(rounded := as_float32(leaves)).any():
        raise ExportError("A leaf is too large for float32. Rescale the targets and train again.")
    return score, rounded


def _tree(
    model: PortableModel,
    index: int,
    thresholds: HostArray,
    leaves: HostArray,
    vocabularies: Sequence[Vocabulary],
) -> dict[str, Any]:
    """Return one tree as JSON, where a value goes left if below the condition or not in the set."""
    trees, width = model.trees, leaves.shape[1]
    own = slice(*trees.node_offsets[index : index + 2])
    # No condition sends every number left, but one sends them all right.
    swapped, sent_right = thresholds[own] == np.inf, {}
    with np.errstate(over="ignore"):
        conditions = np.nextafter(thresholds[own], np.float32(np.inf))
    conditions[swapped] = -np.inf
    for node in np.flatnonzero(trees.n_words[own]).tolist():
        sides, others_left = category_sides(model, own.start + node)
        swapped[node], conditions[node] = not others_left, 0
        sent_right[node] = vocabularies[trees.feature[own][node]].codes_of(sides != others_left)
    old_left = np.where(trees.feature[own] == LEAF, NO_CHILD, trees.left[own])
    order, left = renumbered(old_left, old_left + 1, swapped)

    nodes, is_leaf = own.start + order, left == NO_CHILD
    splits = np.flatnonzero(~is_leaf)
    parents = np.full(len(order), _NO_PARENT if width == 1 else -1)
    parents[left[splits]] = parents[left[splits] + 1] = splits
    values = np.zeros((len(order), width), np.float32)
    values[is_leaf] = leaves[trees.leaf_offsets[nodes[is_leaf]]]
    categorical = np.flatnonzero(trees.n_words[nodes])
    sets = [sent_right[node] for node in order[categorical].tolist()]
    sizes = list(map(len, sets))
    # A vector leaf has its row of `leaf_weights` in place of a right child.
    leaf_rows = NO_CHILD if width == 1 else np.cumsum(is_leaf) - 1
    return {
        "base_weights": _floats(values),
        "categories": [code for codes in sets for code in codes],
        "categories_nodes": categorical.tolist(),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
        "default_left": (trees.missing_left[nodes] != swapped[order]).astype(int).tolist(),
        "id": index,
        **({} if width == 1 else {"leaf_weights": _floats(values[is_leaf])}),
        "left_children": left.tolist(),
        "loss_changes": _floats(trees.gain[nodes]),
        "parents": parents.tolist(),
        "right_children": np.where(is_leaf, leaf_rows, left + 1).tolist(),
        "split_conditions": _floats(np.where(is_leaf, values[:, 0], conditions[order])),
        "split_indices": np.maximum(trees.feature[nodes], 0).tolist(),
        "split_type": (trees.n_words[nodes] > 0).astype(int).tolist(),
        "sum_hessian": _floats(trees.cover[nodes] * width),
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(len(model.features)),
            "num_nodes": str(len(order)),
            "size_leaf_vector": str(width),
        },
    }


def _floats(values: HostArray) -> Any:
    """Return a flat list that prints with the fewest digits that give each float32 back."""
    shortest = as_float32(values).ravel().astype("S").astype(np.float64)
    return np.clip(shortest, -_OVERFLOWING, _OVERFLOWING).tolist()
