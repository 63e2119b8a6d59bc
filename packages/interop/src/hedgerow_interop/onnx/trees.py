"""The sum of the trees, by ONNX's TreeEnsembleRegressor."""

from typing import Any, Final

import numpy as np
from onnx import numpy_helper

from hedgerow.interfaces import LEAF, ExportError, HostArray, PortableModel, Sums, Trees
from hedgerow.toolkit.models import splits_by_level

from ..common import float32_thresholds
from .graph import Value
from .sets import Nodes, SetSplits

#: onnxruntime loads a tree by recursion, with about 750 bytes of stack for each comparison.
_MOST_COMPARISONS: Final = 5_000

#: The operator takes up to 15 bytes for each value of a leaf. Wider leaves go in a table, at 4.
_WIDEST_LEAF: Final = 8

#: A protocol buffer holds 2 GiB. These are the most bytes that a node and a leaf's value take.
MOST_BYTES: Final = 2**31 - 1
_NODE_BYTES, _VALUE_BYTES = 46, 17

#: Where a row needs many cells of memory, rows are taken in blocks of about this many cells.
_BLOCK_CELLS, _LEAST_BLOCK = 2**18, 16


def tree_margins(model: PortableModel, features: Value, in_order: bool) -> Value:
    """Return in float64 the (rows, outputs) margins that the trees give, before their scaling.

    The comparisons are in the type of the (rows, features) numbers, where a category is its code
    or NaN. With `in_order`, boosted trees are added as the model adds them, to the same bits.
    """
    trees, n_outputs, width = model.trees, len(model.base_margin), model.trees.values.shape[1]
    is_wide = features.dtype == np.float64
    sets = SetSplits(model, trees.threshold if is_wide else float32_thresholds(model))
    _check_depth(trees, sets.n_comparisons)
    _check_size(trees, sets)
    # The operator's own sums are in any order, and their rounding makes and breaks ties of votes.
    by_tree = in_order or model.is_forest or width > _WIDEST_LEAF
    attributes = _node_attributes(sets.nodes, is_wide)
    attributes |= _leaves_by_tree(trees) if by_tree else _leaves_by_output(trees, n_outputs)

    def margins_of(rows: Value) -> Value:
        found = sets.compared(rows).apply("TreeEnsembleRegressor", dtype=np.float32, **attributes)
        if not by_tree:
            return found.astype(np.float64) + model.base_margin
        if width == 1:
            leaves = found.reshape(0, -1, n_outputs).apply("Transpose", perm=[1, 0, 2])
        else:
            numbers = found.astype(np.int64) + trees.leaf_offsets[trees.node_offsets[:-1]]
            leaves = rows.graph.constant(trees.values)[numbers.apply("Transpose")]
        if model.is_forest:
            return leaves.astype(np.float64).sum() / len(trees)
        if not in_order:
            return leaves.astype(np.float64).sum() + model.base_margin
        first = leaves[:1] + model.base_margin
        return rows.graph.concat([first, leaves[1:]]).cumsum()[-1].astype(np.float64)

    if not (n_cells := sets.n_looked_up + by_tree * len(trees) * width):
        return margins_of(features)
    size = max(_BLOCK_CELLS // n_cells, _LEAST_BLOCK)
    return features.graph.in_blocks(features, size, margins_of, n_outputs)


def _node_attributes(nodes: Nodes, is_wide: bool) -> dict[str, Any]:
    thresholds: dict[str, Any] = {"nodes_values": nodes.threshold}
    if is_wide:
        thresholds = {"nodes_values_as_tensor": numpy_helper.from_array(nodes.threshold)}
    return thresholds | {
        "nodes_treeids": nodes.tree,
        "nodes_nodeids": nodes.number,
        "nodes_modes": np.where(nodes.feature == LEAF, b"LEAF", b"BRANCH_LEQ"),
        "nodes_featureids": np.maximum(nodes.feature, 0),
        "nodes_truenodeids": nodes.if_true,
        "nodes_falsenodeids": nodes.if_false,
        "nodes_missing_value_tracks_true": nodes.missing_is_true.astype(np.int8),
    }


def _leaves_by_output(trees: Trees, n_outputs: int) -> dict[str, Any]:
    """Return the attributes by which the operator adds up the leaves' values."""
    tree, number = _leaves(trees)
    width = trees.values.shape[1]
    outputs = np.tile(np.arange(width), len(tree)) if width == n_outputs else tree % n_outputs
    return {
        "n_targets": n_outputs,
        "target_treeids": tree.repeat(width),
        "target_nodeids": number.repeat(width),
        "target_ids": outputs,
        "target_weights": trees.values.ravel(),
    }


def _leaves_by_tree(trees: Trees) -> dict[str, Any]:
    """Return those by which it gives each tree's leaf: its value, or its number if it has more."""
    tree, number = _leaves(trees)
    in_tree = (np.arange(len(tree)) - tree.searchsorted(tree)).astype(np.float32)
    return {
        "n_targets": len(trees),
        "target_treeids": tree,
        "target_nodeids": number,
        "target_ids": tree,
        "target_weights": trees.values[:, 0] if trees.values.shape[1] == 1 else in_tree,
    }


def _leaves(trees: Trees) -> tuple[HostArray, HostArray]:
    """Return each leaf's tree, and its number among that tree's nodes."""
    nodes = np.flatnonzero(trees.feature == LEAF)
    tree = trees.node_offsets.searchsorted(nodes, "right") - 1
    return tree, nodes - trees.node_offsets[tree]


def _check_depth(trees: Trees, n_comparisons: Sums) -> None:
    depths = n_comparisons.copy()
    for splits in splits_by_level(trees):
        depths[trees.left_node[splits, None] + np.arange(2)] += depths[splits, None]
    if (deepest := depths.max() - 1) > _MOST_COMPARISONS:
        raise ExportError(
            f"A path through a tree takes {deepest:,} comparisons, and onnxruntime may crash past "
            f"{_MOST_COMPARISONS:,}. Set a max_depth and train again."
        )


def _check_size(trees: Trees, sets: SetSplits) -> None:
    leaf_bytes = _VALUE_BYTES * min(trees.values.shape[1], _WIDEST_LEAF) * len(trees.values)
    other_bytes = trees.values.nbytes + sets.n_table_bytes
    if len(sets.nodes.tree) * _NODE_BYTES + leaf_bytes + other_bytes > MOST_BYTES:
        raise ExportError(
            f"With {len(sets.nodes.tree):,} nodes and {trees.values.size:,} leaf values, the "
            "model may not fit the 2 GiB of an ONNX file. Train fewer or smaller trees."
        )
