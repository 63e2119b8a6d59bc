"""A model from a LightGBM file.

The readers raise `ValueError` for what is malformed, and `NotImplementedError` for what is sound
but has no counterpart here.
"""

from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import LEAF, HostArray, Trees
from hedgerow.toolkit.models import TargetScaling, default_parameters

from ..common import as_float32
from .document import parse
from .features import read_features
from .objectives import read_objective

_ESTIMATORS: Final = {"regression": "BoostingRegressor", "ranking": "BoostingRanker"}


def read_lightgbm(content: bytes, like: Any) -> Model:
    """Return the model in a LightGBM file. `like` is None, or a frame with its columns."""
    document = parse(content)
    n_outputs, n_trees = document.count("num_tree_per_iteration"), len(document.trees)
    if not n_outputs or n_trees % n_outputs or n_outputs != document.count("num_class"):
        raise ValueError(f"its {n_trees:,} trees are not whole rounds of one for each class")
    counterpart = read_objective(document, n_outputs)
    schema, trees = read_features(document, like)
    trees = replace(trees, values=trees.values * counterpart.steepness)
    base_margin, trees = _with_base_apart(trees, n_outputs, b"average_output" in document.header)

    estimator = _ESTIMATORS.get(counterpart.targets.task, "BoostingClassifier")
    strategy = "one_output_per_tree" if n_outputs > 1 else "multi_output_tree"
    return Model(
        estimator=estimator,
        aggregation="sum",
        parameters=default_parameters(estimator)
        | counterpart.parameters
        | {"multi_strategy": strategy},
        schema=schema,
        targets=counterpart.targets,
        link=counterpart.link,
        scaling=TargetScaling.identity(n_outputs),
        base_margin=base_margin,
        trees=trees,
        best_iteration=None,
        curves={},
        sums_exactly=True,
    )


def _with_base_apart(trees: Trees, n_outputs: int, is_forest: bool) -> tuple[HostArray, Trees]:
    """Return a base margin, and trees whose float32 leaves add the rest.

    LightGBM adds its starting score to the first round's leaves, or to all of a forest's. Left
    there, a large one would cost them their last digits in float32. A forest's mean comes before
    the link, so it is a sum of trees that are divided by their number.
    """
    values = trees.values[:, 0].astype(np.float64)
    tree = np.arange(len(trees)).repeat(trees.n_nodes)[trees.feature == LEAF]
    first_leaves = trees.leaf_offsets[trees.node_offsets[: n_outputs + 1]]
    totals = np.bincount(tree, values)[:n_outputs]
    base = as_float32(totals / np.diff(first_leaves))
    values -= np.where(is_forest | (tree < n_outputs), base[tree % n_outputs], 0)
    values /= len(trees) // n_outputs if is_forest else 1
    return base, replace(trees, values=as_float32(values[:, None]))
