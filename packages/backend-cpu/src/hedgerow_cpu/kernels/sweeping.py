"""Taking a strip of rows through the top of a tree, with a byte for each value and each row.

A value becomes its rank among its column's thresholds, which are here called edges. The exits of a
top are labelled from left to right, and a row has the label of the leftmost that it can reach.

Before each split, the labels are shifted so that the rows at that split have zero. Any other row's
label then lies past the split's exits, if only by wrapping round. So raising the labels of all rows
that would go right, to that of the right child, moves only those that are there.
"""

from typing import Final

import numpy as np

from hedgerow.interfaces import HostArray, Indices, Sums, Words

from .compiling import kernel, unsigned
from .prediction import CATEGORICAL, EVERY_LINE, outside
from .simd import store_vector, trailing_zeros
from .strips import (
    EDGE_GROUP,
    STRIP_ROWS,
    WORD_ROWS,
    all_at_root,
    count_below,
    load_strip,
    rows_at_zero,
    shifted,
    split,
)

#: Ranks are signed bytes, which more processors can compare than unsigned ones.
LOWEST_RANK, HIGHEST_RANK = -128, 127

#: Up to this many edges are each compared with many rows at once. More are searched for each row.
COUNTED_EDGES: Final = 16

SPLIT: Final = np.dtype(
    [
        ("number", np.int64),  # among all the trees' nodes
        ("line", np.uint32),  # of the ranks, or of the block if the split is categorical
        ("last_left", np.int8),
        ("right", np.uint8),  # the right child's label, less the split's
        ("shift", np.uint8),  # for the next split, or back to the labels themselves after the last
    ],
    align=True,
)


@kernel
def label_exits(
    left: Indices, roots: Sums, split_offsets: Sums, splits: HostArray, work: Sums, exits: Indices
) -> None:
    """Fill in `right` and `shift` of each top's splits, and its exits' nodes by their labels.

    `work` has two rows, each with a place for every node of a top.
    """
    sizes, labels = work[0], work[1]
    for tree in range(len(roots) - 1):
        root, own = roots[tree], splits[split_offsets[tree] : split_offsets[tree + 1]]
        sizes[: 2 * len(own) + 1], labels[0] = 1, 0
        for at in range(len(own) - 1, -1, -1):
            child = left[own[at].number]
            sizes[own[at].number - root] = sizes[child] + sizes[child + 1]
        for at in range(len(own)):
            child, label = left[own[at].number], labels[own[at].number - root]
            labels[child], labels[child + 1] = label, label + sizes[child]
            following = labels[own[at + 1].number - root] if at + 1 < len(own) else 0
            own[at].right, own[at].shift = sizes[child], label - following
        for node in range(2 * len(own) + 1):
            if sizes[node] == 1:
                exits[split_offsets[tree] + tree + labels[node]] = node


@kernel
def rank_values(
    block: HostArray,
    n_rows: int,
    line_mask: int,
    columns: Sums,
    edge_offsets: Sums,
    edges: HostArray,
    ranks: HostArray,
) -> None:
    """Rank `columns` of a block into `ranks`, (strips, lines, rows), which has two lines for each.

    Edges that are searched fill all their groups, and the last of each group comes before them all.
    """
    for at in range(len(columns)):
        own = edges[edge_offsets[at] : edge_offsets[at + 1]]
        for strip in range(len(ranks)):
            values, line = block[2 * columns[at], strip * STRIP_ROWS :], ranks[strip, 2 * at]
            count = min(STRIP_ROWS, n_rows - strip * STRIP_ROWS)
            padded = unsigned(count + -count % WORD_ROWS)
            if len(own) <= COUNTED_EDGES:
                line[:] = LOWEST_RANK
                for edge in own:
                    for row in range(padded):
                        line[row] += edge < values[row]
            else:
                for row in range(unsigned(count)):
                    rank = EDGE_GROUP * count_below(own, 0, values[row])
                    line[row] = (
                        LOWEST_RANK + rank + count_below(own, EDGE_GROUP + rank, values[row])
                    )
            if line_mask == EVERY_LINE:
                second = ranks[strip, 2 * at + 1]
                for row in range(padded):
                    second[row] = rank = line[row]
                    line[row] = HIGHEST_RANK if np.isnan(values[row]) else rank


@kernel
def sweep(
    block: HostArray,
    n_rows: int,
    line_mask: int,
    ranks: HostArray,
    word_offsets: Sums,
    bitsets: Words,
    split_offsets: Sums,
    splits: HostArray,
    reached: HostArray,
) -> None:
    """Take a block through the top `splits` of each tree. `reached`, (trees, rows), gets labels."""
    for strip in range(len(ranks)):
        own_ranks, start = ranks[strip], strip * STRIP_ROWS
        for tree in range(len(reached)):
            labels, own = all_at_root(), reached[tree, start:]
            for position in range(unsigned(split_offsets[tree]), unsigned(split_offsets[tree + 1])):
                node = splits[position]
                line = unsigned(node.line & line_mask)
                if node.line < CATEGORICAL:
                    at = line * unsigned(STRIP_ROWS)
                    labels = split(own_ranks, at, node.last_left, labels, node.right)
                else:
                    # Each of the few rows that are here looks up its own category.
                    store_vector(own, 0, labels)
                    first, stop = word_offsets[node.number], word_offsets[node.number + 1]
                    values, count = block[line, start:], min(STRIP_ROWS, n_rows - start)
                    for word in range(0, count, WORD_ROWS):
                        waiting = rows_at_zero(own, word)
                        while waiting:
                            row = unsigned(word) + trailing_zeros(waiting)
                            own[row] = node.right * outside(values[row], first, stop, bitsets)
                            waiting &= waiting - unsigned(1)
                    labels = load_strip(own, 0)
                labels = shifted(labels, node.shift)
            store_vector(own, 0, labels)


@kernel
def look_up(labels: HostArray, offsets: Sums, exits: Indices, nodes: Indices) -> None:
    """Turn the labels of a sweep into `nodes`, (trees, rows), by each tree's part of `exits`."""
    for tree in range(len(nodes)):
        own = exits[offsets[tree] :]
        for row in range(unsigned(nodes.shape[1])):
            nodes[tree, row] = own[labels[tree, row]]
