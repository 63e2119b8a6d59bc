"""The nodes of trees by depth, so that a pass over all of them takes one step for each level."""

import numpy as np

from hedgerow.interfaces import LEAF, Sums, Trees


def levels(trees: Trees) -> list[Sums]:
    """Return the nodes at each depth, with the left and right child of each split in turn."""
    found = [trees.node_offsets[:-1]]
    while (splits := found[-1][trees.feature[found[-1]] != LEAF]).size:
        found.append((trees.left_node[splits, None] + np.arange(2)).ravel())
    return found


def splits_by_level(trees: Trees) -> list[Sums]:
    """Return the nodes at each depth that are not leaves."""
    return [nodes[trees.feature[nodes] != LEAF] for nodes in levels(trees)[:-1]]
