"""A model's trees as a data frame."""

from typing import Any

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import LEAF, HostArray, Trees
from hedgerow.toolkit.models import levels, model_of

from .arguments import optional_library
from .words import feature_name, output_labels


def trees_table(model: Any) -> Any:
    """Return a pandas frame with a row for each node. `docs/explaining.md` has its columns.

    A row goes `left` if its value is at most the `threshold`, or among the `categories`. A leaf's
    `value` is what it adds to the margin, or in a forest what it predicts.
    """
    fitted = model_of(model)
    pd, trees = optional_library("pandas"), fitted.schema.as_sets(fitted.trees)
    tree, is_leaf = np.arange(len(trees)).repeat(trees.n_nodes), trees.feature == LEAF
    names = np.array(
        [feature_name(fitted, at) for at in range(len(fitted.schema.features))], object
    )

    def of_splits(values: HostArray, dtype: Any) -> Any:
        return pd.Series(values).astype(dtype).mask(is_leaf)

    return pd.DataFrame(
        {
            "tree": tree,
            "round": tree // fitted.trees_per_round,
            "node": np.arange(len(tree)) - trees.node_offsets[tree],
            "depth": _depths(trees),
            "feature": of_splits(names[trees.feature], object),
            "threshold": of_splits(np.where(trees.n_words > 0, np.nan, trees.threshold), float),
            "categories": _categories(fitted, trees),
            "missing_left": of_splits(trees.missing_left, "boolean"),
            "left": of_splits(trees.left, "Int64"),
            "right": of_splits(trees.left + 1, "Int64"),
            "gain": of_splits(trees.gain, float),
            "cover": trees.cover,
            **_leaf_columns(fitted, tree),
        }
    )


def _depths(trees: Trees) -> HostArray:
    depths = np.zeros(len(trees.feature), np.int64)
    for depth, nodes in enumerate(levels(trees)):
        depths[nodes] = depth
    return depths


def _categories(model: Model, trees: Trees) -> HostArray:
    """Return for each node the list of categories that go left, or None if it has no such list."""
    lists = np.full(len(trees.feature), None, object)
    for node in np.flatnonzero(trees.n_words).tolist():
        known = model.schema.features[trees.feature[node]].categories
        lists[node] = [known[at] for at in np.flatnonzero(trees.categories_left(node, len(known)))]
    return lists


def _leaf_columns(model: Model, tree: HostArray) -> dict[str, HostArray]:
    """Return the leaves' values in the user's units, and each tree's output if it has just one."""
    trees, labels = model.trees, np.array(output_labels(model), object)
    width = trees.values.shape[1]
    outputs = (tree % model.trees_per_round)[:, None] + np.arange(width)
    values = trees.node_values() * model.scaling.scale[outputs]
    if model.aggregation == "mean":
        values += model.scaling.centre
    values[trees.feature != LEAF] = np.nan
    if width > 1:
        return {f"value_{label}": own for label, own in zip(labels, values.T, strict=True)}
    which = {"output": labels[outputs[:, 0]]} if len(labels) > 1 else {}
    return which | {"value": values[:, 0]}
