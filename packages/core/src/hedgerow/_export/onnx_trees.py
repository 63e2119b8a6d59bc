"""The attributes of ONNX's TreeEnsembleRegressor, the one tree operator with vector leaves.

It has no test for a set. A categorical split becomes a chain of comparisons, one for each run of
codes that go the same way, and they share the split's two children. With 1, 2 and 4 going left
and all else right:

    code <= 0.5 ? right : code <= 2.5 ? left : code <= 3.5 ? right : code <= 4.5 ? left : right
"""

from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import LEAF, ExportError, HostArray, PortableModel, Sums

from .common import category_sides, feature_label, float32_thresholds

#: onnxruntime loads a tree by recursion, and overflows a stack of 1 MB not far past this.
_MOST_COMPARISONS: Final = 2_000

#: A protocol buffer holds 2 GiB. These are the most bytes that a node and a leaf's value take.
_MOST_BYTES, _NODE_BYTES, _VALUE_BYTES = 2**31 - 2**24, 42, 17


class _Nodes(NamedTuple):
    """Nodes are numbered within their tree."""

    tree: HostArray
    number: HostArray
    feature: HostArray
    threshold: HostArray
    if_true: HostArray
    if_false: HostArray
    missing_is_true: HostArray


def ensemble_attributes(model: PortableModel) -> dict[str, Any]:
    """For the sum of the trees, without the base margin."""
    trees, n_outputs = model.trees, len(model.base_margin)
    tree = np.arange(len(trees)).repeat(trees.n_nodes)
    number, is_split = np.arange(len(tree)) - trees.node_offsets[tree], trees.feature != LEAF
    nodes = _with_chains(
        model,
        _Nodes(
            tree,
            number,
            trees.feature,
            float32_thresholds(model),
            trees.left * is_split,
            (trees.left + 1) * is_split,
            trees.missing_left.copy(),
        ),
    )

    # Most of a classifying forest's values are zero. A leaf must have one value at least.
    written = trees.values != 0
    written[:, 0] = True
    if len(nodes.tree) * _NODE_BYTES + np.count_nonzero(written) * _VALUE_BYTES > _MOST_BYTES:
        raise ExportError(
            f"With {len(nodes.tree):,} nodes and {np.count_nonzero(written):,} leaf values, the "
            "model may not fit the 2 GiB of an ONNX file. Train fewer or smaller trees."
        )
    row, output = np.nonzero(written)
    leaf = np.flatnonzero(~is_split)[row]
    return {
        "n_targets": n_outputs,
        "nodes_treeids": nodes.tree,
        "nodes_nodeids": nodes.number,
        "nodes_modes": np.where(nodes.feature == LEAF, b"LEAF", b"BRANCH_LEQ"),
        "nodes_featureids": np.maximum(nodes.feature, 0),
        "nodes_values": nodes.threshold,
        "nodes_truenodeids": nodes.if_true,
        "nodes_falsenodeids": nodes.if_false,
        "nodes_missing_value_tracks_true": nodes.missing_is_true.astype(np.int8),
        "target_treeids": tree[leaf],
        "target_nodeids": number[leaf],
        "target_ids": output if written.shape[1] == n_outputs else tree[leaf] % n_outputs,
        "target_weights": trees.values[written],
    }


def _with_chains(model: PortableModel, nodes: _Nodes) -> _Nodes:
    """A categorical split becomes its chain's first link. The others follow their tree's nodes."""
    trees, parts = model.trees, [nodes]
    n_nodes, n_links = trees.n_nodes.astype(np.int64), np.ones(len(nodes.tree), np.int64)
    for node in np.flatnonzero(trees.n_words).tolist():
        left, others_left = category_sides(model, node)
        # From code -1 to one past the last, so that the ends take whatever is out of range.
        right = ~np.concatenate(([others_left], left, [others_left]))
        ends = np.flatnonzero(right[:-1] != right[1:])
        thresholds, sides = (ends - 0.5, right[ends]) if len(ends) else ([np.inf], right[:1])
        count, tree, child = len(sides), nodes.tree[node], trees.left[node]
        added = n_nodes[tree] + np.arange(count - 1)
        chain = _Nodes(
            np.full(count, tree),
            np.append(nodes.number[node], added),
            np.full(count, trees.feature[node]),
            np.asarray(thresholds, np.float32),
            child + sides,
            np.append(added, child + (not sides[-1])),
            sides != trees.missing_left[node],
        )
        for own, links in zip(nodes[3:], chain[3:], strict=True):
            own[node] = links[0]
        parts.append(_Nodes(*(links[1:] for links in chain)))
        n_nodes[tree] += count - 1
        n_links[node] = count
    _check_depth(model, n_links)
    joined = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    return _Nodes(*(array[order] for array in joined))


def _check_depth(model: PortableModel, n_links: Sums) -> None:
    trees = model.trees
    level, depths = trees.node_offsets[:-1], np.zeros(len(trees), np.int64)
    while (is_split := trees.feature[level] != LEAF).any():
        level = level[is_split]
        depths = depths[is_split] + n_links[level]
        if depths.max() > _MOST_COMPARISONS:
            raise ExportError(
                f"A path through a tree would take over {_MOST_COMPARISONS:,} comparisons, too "
                "many for an ONNX runtime to load safely. The most are for "
                f"{feature_label(model, trees.feature[n_links.argmax()])}. Lower max_depth or "
                "max_cat_threshold."
            )
        left = trees.left_node[level]
        level, depths = np.concatenate((left, left + 1)), np.tile(depths, 2)
