"""Tables of nodes, with a row for each: a `Node` of `nodes.cuh`, its totals and its split."""

from typing import Final

import numpy as np

from hedgerow.interfaces import SUM, SplitCandidates, SplitSearch, Sums

#: The `Source` of a node's sums.
CLOSED, ROWS, BUILT, SUBTRACTED = range(4)

#: The columns of a table.
SOURCE, TREE, KEY, SLOT, PARENT_SLOT, SIBLING_SLOT, MOVED, START, COUNT, TOTALS = range(10)
RANGE: Final = slice(START, COUNT + 1)


def nodes_to_search(search: SplitSearch, source: int) -> Sums:
    """Return a table of nodes with the keys and totals of `search`, and no splits yet."""
    n_nodes, n_lanes = search.totals.shape
    nodes = np.zeros((n_nodes, node_size(n_lanes, search.category_words)), SUM)
    nodes[:, SOURCE], nodes[:, KEY] = source, search.keys.view(SUM)
    nodes[:, TOTALS : TOTALS + n_lanes] = search.totals
    return nodes


def nodes_to_split(splits: SplitCandidates) -> Sums:
    return np.pad(splits.records, ((0, 0), (TOTALS + splits.n_lanes, 0)))


def node_size(n_lanes: int, category_words: int) -> int:
    """Return the size of one node's record, in 64-bit words."""
    return TOTALS + SplitCandidates.LEFT_SUMS + 2 * n_lanes + category_words


def splits_of(nodes: Sums, n_lanes: int) -> SplitCandidates:
    return SplitCandidates(nodes[:, TOTALS + n_lanes :].copy(), n_lanes)


def child_counts(nodes: Sums) -> Sums:
    """Return how many rows `partition` has sent left and right, as (nodes, 2)."""
    return np.column_stack((nodes[:, MOVED] & 0xFFFF_FFFF, nodes[:, MOVED] >> 32 & 0xFFFF_FFFF))
