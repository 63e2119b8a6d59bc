"""Taking rows through trees, many in lockstep and without branches.

A node is a threshold and a link. The link holds the left child's number in its high half, then the
column, whether the split is categorical, and whether missing values go right. A leaf has an
infinite threshold and links to itself, so rows that arrive early just stay.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from hedgerow.interfaces import LEAF, VOTE_SCALE, Flags, Floats, HostArray, Indices, Sums, Words

from .compiling import kernel, part, unsigned

LOCKSTEP_ROWS = 64

_MISSING_RIGHT, _CATEGORICAL, _COLUMN_SHIFT, _CHILD_SHIFT = 1, 2, 2, 32


@kernel
def link_nodes(
    node_offsets: Sums,
    columns: Sums,
    left: Indices,
    missing_left: Flags,
    n_words: Indices,
    links: Sums,
    depths: Sums,
    shapes: Sums,
) -> None:
    """Fill `links`, and each tree's depth and whether it has categories in `shapes`, (trees, 2)."""
    for tree in range(len(shapes)):
        root = node_offsets[tree]
        for node in range(root, node_offsets[tree + 1]):
            if columns[node] == LEAF:
                links[node] = (node - root) << _CHILD_SHIFT
                shapes[tree, 0] = max(shapes[tree, 0], depths[node])
                continue
            flags = _CATEGORICAL * (n_words[node] > 0) + _MISSING_RIGHT * (not missing_left[node])
            links[node] = (
                np.int64(left[node]) << _CHILD_SHIFT | columns[node] << _COLUMN_SHIFT | flags
            )
            depths[root + left[node]] = depths[root + left[node] + 1] = depths[node] + 1
            shapes[tree, 1] |= n_words[node] > 0


@part
def _descend(
    block: Floats,
    thresholds: Floats,
    links: Sums,
    word_offsets: Sums,
    bitsets: Words,
    shape: Sums,
    reached: Sums,
) -> None:
    """Take the rows of `block` down one tree. The node arrays start at its root."""
    for _ in range(shape[0]):
        moved = 0
        for row in range(unsigned(len(block))):
            node = unsigned(reached[row])
            link = links[node]
            value = block[row, unsigned(link & (2**_CHILD_SHIFT - 1)) >> unsigned(_COLUMN_SHIFT)]
            right = np.int64(value > thresholds[node]) | (link & np.isnan(value))
            if shape[1] and link & _CATEGORICAL and not np.isnan(value):
                category, first = np.int64(value), word_offsets[node]
                word = unsigned(category >> 6)
                inside = word < unsigned(word_offsets[node + unsigned(1)] - first)
                bits = np.int64(bitsets[unsigned(first) + (word if inside else unsigned(0))])
                right = 1 ^ (bits >> (category & 63) & inside)
            reached[row] = child = (link >> _CHILD_SHIFT) + right
            moved |= child ^ np.int64(node)
        if not moved:
            break


def _term(leaf: float, totals: HostArray) -> Any:
    """What a leaf adds: itself to margins, and its fixed-point form to votes."""


@overload(_term, strict=False)  # type: ignore[untyped-decorator]
def _term_for(leaf: Any, totals: Any) -> Any:
    if totals.dtype == types.float32:
        return lambda leaf, totals: leaf
    return lambda leaf, totals: np.int64(np.rint(np.float64(leaf) * VOTE_SCALE))


@kernel
def sum_leaves(
    features: Floats,
    node_offsets: Sums,
    thresholds: Floats,
    links: Sums,
    word_offsets: Sums,
    bitsets: Words,
    shapes: Sums,
    reached: Sums,
    leaf_offsets: Sums,
    values: HostArray,
    fixed: tuple[int, ...],
    totals: HostArray,
) -> None:
    n_outputs = unsigned(len(fixed) or totals.shape[1])
    for tree in range(len(shapes)):
        root = node_offsets[tree]
        own = thresholds[root:], links[root:], word_offsets[root:]
        leaves = leaf_offsets[root:]
        for start in range(0, len(features), LOCKSTEP_ROWS):
            block, sums = features[start : start + LOCKSTEP_ROWS], totals[start:]
            for row in range(unsigned(len(block))):
                reached[row] = 0
            _descend(block, own[0], own[1], own[2], bitsets, shapes[tree], reached)
            for row in range(unsigned(len(block))):
                leaf = unsigned(leaves[unsigned(reached[row])])
                for output in range(n_outputs):
                    sums[row, output] += _term(values[leaf, output], totals)


@kernel
def find_leaves(
    features: Floats,
    node_offsets: Sums,
    thresholds: Floats,
    links: Sums,
    word_offsets: Sums,
    bitsets: Words,
    shapes: Sums,
    reached: Sums,
    nodes: Indices,
) -> None:
    for tree in range(len(shapes)):
        root = node_offsets[tree]
        own = thresholds[root:], links[root:], word_offsets[root:]
        for start in range(0, len(features), LOCKSTEP_ROWS):
            block = features[start : start + LOCKSTEP_ROWS]
            for row in range(len(block)):
                reached[row] = nodes[start + row, tree]
            _descend(block, own[0], own[1], own[2], bitsets, shapes[tree], reached)
            for row in range(len(block)):
                nodes[start + row, tree] = reached[row]
