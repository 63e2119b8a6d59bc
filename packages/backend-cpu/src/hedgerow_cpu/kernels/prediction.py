"""Prediction kernels: take a block of rows through trees without branching on its values.

The top of a tree is swept: each split compares a whole strip of rows with its threshold, and moves
those that are at it. Further down too few rows meet at a split for that to pay, so they step down
one level at a time in lockstep, and leave it when they reach a leaf.

A block is (lines, rows), padded to whole strips. A column has two lines: its values, of which NaN
goes right, and then the same with minus infinity for NaN, which goes left. Where nothing is missing
the second is left unwritten, and `line_mask` turns each line's number into that of the first.
"""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Flags, HostArray, Indices, Sums, Words

from .compiling import inlined, kernel, part, unsigned
from .simd import trailing_zeros
from .strips import STRIP_ROWS, add_leaf, all_at_root, moved, row_at, rows_at, split, store_places

#: A flag added to the line number of a categorical split. The two masks below remove it.
CATEGORICAL: Final = 2**31
EVERY_LINE, FIRST_LINES = CATEGORICAL - 1, CATEGORICAL - 2

#: A sweep holds node numbers in bytes.
SWEPT_NODES: Final = 256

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
    for start in range(0, len(features), STRIP_ROWS):
        strip = features[start : start + STRIP_ROWS]
        for place in range(len(columns)):
            column, line = unsigned(columns[place]), block[2 * place, start:]
            for row in range(unsigned(len(strip))):
                line[row] = value = strip[row, column]
                any_missing |= np.isnan(value)
    return any_missing


@part
def _outside(value: float, first: int, stop: int, bitsets: Words) -> Any:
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
    return _outside(value, word_offsets[at], word_offsets[at + unsigned(1)], bitsets)


@kernel
def sweep(
    block: HostArray,
    n_rows: int,
    line_mask: int,
    nodes: HostArray,
    word_offsets: Sums,
    bitsets: Words,
    roots: Sums,
    split_offsets: Sums,
    splits: Sums,
    reached: Indices,
) -> None:
    """Take a block through the top `splits` of each tree. `reached`, (trees, rows), gets nodes."""
    for start in range(0, n_rows, STRIP_ROWS):
        for tree in range(len(reached)):
            root, places = roots[tree], all_at_root()
            for position in range(unsigned(split_offsets[tree]), unsigned(split_offsets[tree + 1])):
                at = splits[position]
                node = nodes[unsigned(at)]
                line = node.line & line_mask
                if node.line < CATEGORICAL:
                    strip = line * block.shape[1] + start
                    places = split(block, strip, node.threshold, places, at - root, node.left)
                    continue
                # Each of the few rows that are here looks up its own category.
                here = waiting = rows_at(places, at - root)
                right = unsigned(0)
                first, stop = word_offsets[unsigned(at)], word_offsets[unsigned(at + 1)]
                while waiting:
                    bit = trailing_zeros(waiting)
                    value = block[unsigned(line), unsigned(start) + row_at(bit)]
                    right |= _outside(value, first, stop, bitsets) << bit
                    waiting &= waiting - unsigned(1)
                places = moved(moved(places, here, node.left), right, node.left + 1)
            store_places(reached, tree * reached.shape[1] + start, places)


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
    reached: Indices, roots: Sums, leaf_offsets: Sums, values: HostArray, totals: HostArray
) -> None:
    """Add the `values` of the leaves `reached`, (trees, rows), to `totals`, (rows, outputs)."""
    n_rows, n_outputs = totals.shape
    for tree in range(len(reached)):
        own, leaves = reached[tree], leaf_offsets[roots[tree] :]
        if n_outputs == 1:
            for row in range(unsigned(n_rows)):
                add_leaf(totals, row, values, leaves[np.uint32(own[row])], _ONE)
            continue
        for row in range(unsigned(n_rows)):
            at, start = np.int64(row) * n_outputs, leaves[np.uint32(own[row])] * n_outputs
            for done in range(0, n_outputs & -8, 8):
                add_leaf(totals, at + done, values, start + done, _EIGHT)
            if n_outputs & 4:
                add_leaf(totals, at + (n_outputs & -8), values, start + (n_outputs & -8), _FOUR)
            if n_outputs & 2:
                add_leaf(totals, at + (n_outputs & -4), values, start + (n_outputs & -4), _TWO)
            if n_outputs & 1:
                add_leaf(totals, at + n_outputs - 1, values, start + n_outputs - 1, _ONE)
