"""Prediction kernels: take a block of rows through trees without branching on its values.

`sweeping.py` takes many rows through the top of a tree. Further down too few rows meet at a split
for that to pay, so they step down one level at a time in lockstep, and leave it at a leaf.

A block is (lines, rows), with padding after the rows. A column has two lines: its values, of which
NaN goes right, and then the same with minus infinity for NaN, which goes left. Where nothing is
missing the second is left unwritten, and `line_mask` turns each line's number into the first's.
"""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Flags, HostArray, Indices, Sums, Words

from .compiling import inlined, kernel, linked, part, signed, unsigned
from .strips import WORD_ROWS, add_leaves

#: A flag added to the line number of a categorical split. The two masks below remove it.
CATEGORICAL: Final = 2**31
EVERY_LINE, FIRST_LINES = CATEGORICAL - 1, CATEGORICAL - 2

#: Enough for the loads of many rows to overlap, and few enough for their features to stay cached.
LOCKSTEP_ROWS: Final = 256

_ONE, _TWO, _FOUR, _EIGHT = ((0,) * width for width in (1, 2, 4, 8))


def node_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a node's record type for blocks of `dtype`. A leaf is its own left child."""
    return np.dtype([("threshold", dtype), ("line", np.uint32), ("left", np.uint32)])


@kernel
def copy_columns(features: HostArray, columns: Sums, block: HostArray) -> bool:
    """Copy `columns` of `features` into their first lines of `block`. Return if any is NaN."""
    any_missing = False
    for start in range(0, len(features), WORD_ROWS):
        strip = features[start : start + WORD_ROWS]
        for place in range(len(columns)):
            column, line = unsigned(columns[place]), block[2 * place, start:]
            for row in range(unsigned(len(strip))):
                line[row] = value = strip[row, column]
                any_missing |= np.isnan(value)
    return any_missing


@part
def outside(value: float, first: int, stop: int, bitsets: Words) -> Any:
    """Return 0 for a category in ``bitsets[first:stop]`` or for minus infinity, and else 1."""
    known = (value > -1) & (value < 64 * (stop - first))
    category = np.int64(value if known else 0)
    member = np.int64(bitsets[unsigned(first + (category >> 6))]) >> (category & 63) & known
    return unsigned((member | (value == -np.inf)) ^ 1)


@inlined
def _goes_right(value: float, node: Any, at: int, word_offsets: Sums, bitsets: Words) -> Any:
    """Return 1 if a value goes right at a node, and else 0. `at` indexes `word_offsets`."""
    if node.line < CATEGORICAL:
        return unsigned(not value <= node.threshold)
    return outside(value, word_offsets[at], word_offsets[at + unsigned(1)], bitsets)


@kernel
def step_down(
    block: HostArray,
    n_rows: int,
    line_mask: int,
    nodes: HostArray,
    word_offsets: Sums,
    bitsets: Words,
    roots: Sums,
    unfinished: Flags,
    moving: HostArray,
    reached: Indices,
) -> None:
    """Move `reached`, (trees, rows), on to the leaves in the trees flagged as `unfinished`."""
    for tree in range(len(reached)):
        if not unfinished[tree]:
            continue
        root, own = roots[tree], reached[tree]
        own_nodes, offsets = nodes[root:], word_offsets[root:]
        for start in range(0, n_rows, LOCKSTEP_ROWS):
            n_moving = unsigned(min(LOCKSTEP_ROWS, n_rows - start))
            for position in range(n_moving):
                moving[position] = unsigned(start) + position
            while n_moving:
                n_kept = unsigned(0)
                for position in range(n_moving):
                    row = moving[position]
                    at = np.uint32(own[row])
                    node = own_nodes[at]
                    value, left = block[unsigned(node.line & line_mask), row], node.left
                    own[row] = left + _goes_right(value, node, at, offsets, bitsets)
                    moving[n_kept] = row
                    n_kept += unsigned(left != at)
                n_moving = n_kept


@kernel
def step_across(
    block: HostArray,
    n_rows: int,
    line_mask: int,
    nodes: HostArray,
    word_offsets: Sums,
    bitsets: Words,
    roots: Sums,
    unfinished: Flags,
    moving: HostArray,
    reached: Indices,
) -> None:
    """Take each row down its trees in lockstep, where rows are too few for `step_down`."""
    for row in range(unsigned(n_rows)):
        for start in range(0, len(reached), LOCKSTEP_ROWS):
            n_moving = unsigned(0)
            for tree in range(start, min(start + LOCKSTEP_ROWS, len(reached))):
                moving[n_moving] = tree
                n_moving += unsigned(unfinished[tree])
            while n_moving:
                n_kept = unsigned(0)
                for position in range(n_moving):
                    own = moving[position]
                    at = np.uint32(reached[own, row])
                    place = unsigned(roots[own]) + at
                    node = nodes[place]
                    value = block[unsigned(node.line & line_mask), row]
                    right = _goes_right(value, node, place, word_offsets, bitsets)
                    reached[own, row] = node.left + right
                    moving[n_kept] = own
                    n_kept += unsigned(node.left != at)
                n_moving = n_kept


@kernel
def sum_leaves(
    reached: HostArray, firsts: Sums, leaves: Sums | None, values: HostArray, totals: HostArray
) -> None:
    """Add a row of `values` for each of `reached`, (trees, rows), to `totals`, (rows, outputs).

    That row is ``firsts[tree] + reached[tree, row]``, or else what `leaves` has there.
    """
    n_rows, n_outputs = totals.shape

    # A total is stored once for four trees.
    in_fours = len(reached) & -4
    for tree in range(0, in_fours, 4):
        a, b, c, d = reached[tree], reached[tree + 1], reached[tree + 2], reached[tree + 3]
        at_a, at_b, at_c, at_d = firsts[tree], firsts[tree + 1], firsts[tree + 2], firsts[tree + 3]
        for row in range(unsigned(n_rows)):
            one, two = _leaf(leaves, at_a, a[row]), _leaf(leaves, at_b, b[row])
            three, four = _leaf(leaves, at_c, c[row]), _leaf(leaves, at_d, d[row])
            if n_outputs == 1:
                add_leaves(totals, row, values, (one, two, three, four), _ONE)
            else:
                starts = one * n_outputs, two * n_outputs, three * n_outputs, four * n_outputs
                _add_outputs(totals, row, values, starts)
    for tree in range(in_fours, len(reached)):
        for row in range(unsigned(n_rows)):
            start = _leaf(leaves, firsts[tree], reached[tree, row]) * n_outputs
            _add_outputs(totals, row, values, (start,))


_copy_columns, _step_across, _sum_leaves = map(linked, (copy_columns, step_across, sum_leaves))


@kernel
def sum_for_few_rows(
    features: HostArray, block: HostArray, work: Indices, totals: HostArray, *trees: Any
) -> None:
    """Run `copy_columns`, `step_across` and `sum_leaves` in one call, which costs less than three.

    `work` is zeros: a cell for each tree and row, and then `LOCKSTEP_ROWS` more.
    """
    columns, nodes, word_offsets, bitsets, roots, has_splits, leaves, values = trees
    n_rows, n_trees, mask = len(features), len(has_splits), signed(FIRST_LINES)
    if _copy_columns(features, columns, block):
        mask = EVERY_LINE
        for line in range(0, len(block), 2):
            for row in range(n_rows):
                block[line + 1, row] = -np.inf if np.isnan(block[line, row]) else block[line, row]
    reached = work[: n_trees * n_rows].reshape(n_trees, n_rows)
    moving = work[n_trees * n_rows :].view(np.uint32)
    _step_across(
        block, n_rows, mask, nodes, word_offsets, bitsets, roots, has_splits, moving, reached
    )
    _sum_leaves(reached, roots, leaves, values, totals)


@inlined
def _leaf(leaves: Sums | None, first: int, reached: int) -> Any:
    if leaves is None:
        return first + np.uint32(reached)
    return leaves[unsigned(first + np.uint32(reached))]


@inlined
def _add_outputs(totals: HostArray, row: int, values: HostArray, starts: Any) -> None:
    n_outputs = totals.shape[1]
    own, flat = totals[row], values[0]
    for done in range(0, n_outputs & -8, 8):
        add_leaves(own, done, flat[done:], starts, _EIGHT)
    if n_outputs & 4:
        add_leaves(own, n_outputs & -8, flat[n_outputs & -8 :], starts, _FOUR)
    if n_outputs & 2:
        add_leaves(own, n_outputs & -4, flat[n_outputs & -4 :], starts, _TWO)
    if n_outputs & 1:
        add_leaves(own, n_outputs - 1, flat[n_outputs - 1 :], starts, _ONE)
