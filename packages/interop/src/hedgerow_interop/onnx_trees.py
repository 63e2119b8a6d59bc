"""The attributes of ONNX's TreeEnsembleRegressor, the one tree operator with vector leaves.

It has no test for a set. So a categorical split becomes a search among the runs of codes that go
the same way, whose comparisons share the split's two children. With 1 and 2 going left:

    code <= 0.5 ? right : code <= 2.5 ? left : code <= inf ? right : dead end

onnxruntime lets only true branches share a node, hence the dead end: a leaf that no row reaches.
"""

from functools import lru_cache
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import LEAF, ExportError, Flags, HostArray, PortableModel, Sums, Trees
from hedgerow.toolkit.models import splits_by_level

from .common import category_sides, float32_thresholds

#: onnxruntime loads a tree by recursion, with about 750 bytes of stack for each comparison.
_MOST_COMPARISONS: Final = 5_000

#: Up to this many runs are tested one after another, which saves dead ends.
_RUNS_IN_TURN: Final = 4

#: A protocol buffer holds 2 GiB. These are the most bytes that a node and a leaf's value take.
_MOST_BYTES, _NODE_BYTES, _VALUE_BYTES = 2**31 - 2**24, 42, 17


class _Nodes(NamedTuple):
    """ONNX tree nodes as parallel arrays. Nodes are numbered within their tree."""

    tree: HostArray
    number: HostArray
    feature: HostArray
    threshold: HostArray
    if_true: HostArray
    if_false: HostArray
    missing_is_true: HostArray


def ensemble_attributes(model: PortableModel) -> dict[str, Any]:
    """Return the operator's attributes for the sum of the trees, without the base margin."""
    trees, n_outputs = model.trees, len(model.base_margin)
    tree = np.arange(len(trees)).repeat(trees.n_nodes)
    number, is_split = np.arange(len(tree)) - trees.node_offsets[tree], trees.feature != LEAF
    nodes = _with_searches(
        model,
        _Nodes(
            tree=tree,
            number=number,
            feature=trees.feature.copy(),
            threshold=float32_thresholds(model),
            if_true=trees.left * is_split,
            if_false=(trees.left + 1) * is_split,
            missing_is_true=trees.missing_left.copy(),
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


def _with_searches(model: PortableModel, nodes: _Nodes) -> _Nodes:
    """Replace each categorical split with a search. The added nodes follow those of its tree."""
    trees, parts = model.trees, [nodes]
    n_nodes, n_comparisons = trees.n_nodes.astype(np.int64), np.ones(len(nodes.tree), np.int64)
    for node in np.flatnonzero(trees.n_words).tolist():
        left, others_left = category_sides(model, node)
        ends, goes_right = _runs(left, others_left)
        (run, if_true, if_false), n_comparisons[node] = _search(len(ends))
        tree, is_test = nodes.tree[node], run != LEAF
        numbers = np.append(nodes.number[node], n_nodes[tree] + np.arange(len(run) - 1))
        n_nodes[tree] += len(run) - 1
        search = _Nodes(
            tree=np.full(len(run), tree),
            number=numbers,
            feature=np.where(is_test, trees.feature[node], LEAF),
            threshold=np.where(is_test, ends[run], 0),
            if_true=np.where(if_true, numbers[if_true], trees.left[node] + goes_right[run])
            * is_test,
            if_false=numbers[if_false] * is_test,
            # NaN goes with the first run that leads to its side.
            missing_is_true=run >= np.argmax(goes_right != trees.missing_left[node]),
        )
        for own, added in zip(nodes, search, strict=True):
            own[node] = added[0]
        parts.append(_Nodes(*(added[1:] for added in search)))
    _check_depth(trees, n_comparisons)
    joined = _Nodes(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(joined.tree, kind="stable")
    return _Nodes(*(array[order] for array in joined))


def _runs(left: Flags, others_left: bool) -> tuple[HostArray, Flags]:
    """Return where each run of codes ends, and whether it goes right. A run may be empty."""
    # From code -1 to one past the last, so that the outer runs take whatever is out of range.
    sides = np.concatenate(([others_left], left, [others_left]))
    changes = np.flatnonzero(sides[:-1] != sides[1:]) - 0.5
    ends = np.append(changes if len(changes) else np.inf, np.inf).astype(np.float32)
    return ends, np.arange(len(ends)) % 2 == others_left


@lru_cache(maxsize=256)
def _search(n_runs: int) -> tuple[Sums, int]:
    """Return the (3, nodes) table of a binary search over runs, and the search's depth.

    The rows hold the run that each node tests, its true branch and its false branch. A true branch
    of 0 means that the run is found. A dead end has the run `LEAF`.
    """
    nodes: list[list[int]] = []

    def add(first: int, stop: int) -> int:
        nodes.append(node := [LEAF, 0, 0])
        if first == stop:
            return 0
        middle, depth = first + 1 if stop - first <= _RUNS_IN_TURN else (first + stop) // 2, 0
        node[0] = middle - 1
        if middle - first > 1:
            node[1] = len(nodes)
            depth = add(first, middle)
        node[2] = len(nodes)
        return 1 + max(depth, add(middle, stop))

    depth = add(0, n_runs)
    return np.array(nodes).T, depth


def _check_depth(trees: Trees, n_comparisons: Sums) -> None:
    depths = n_comparisons.copy()
    for splits in splits_by_level(trees):
        depths[trees.left_node[splits, None] + np.arange(2)] += depths[splits, None]
    if (deepest := depths.max() - 1) > _MOST_COMPARISONS:
        raise ExportError(
            f"A path through a tree takes {deepest:,} comparisons, and onnxruntime may crash past "
            f"{_MOST_COMPARISONS:,}. Set a max_depth and train again."
        )
