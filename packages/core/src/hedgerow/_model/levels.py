"""Sums over trees that go one depth at a time, so that they stay linear in the nodes."""

import numpy as np

from hedgerow.interfaces import LEAF, Floats, Sums, Trees


def levels(trees: Trees) -> list[Sums]:
    """The nodes at each depth. The next has the left and right child of each split in turn."""
    found = [trees.node_offsets[:-1]]
    while (splits := found[-1][trees.feature[found[-1]] != LEAF]).size:
        found.append((trees.left_node[splits, None] + np.arange(2)).ravel())
    return found


def splits_by_level(trees: Trees) -> list[Sums]:
    """The nodes at each depth that are not leaves."""
    return [nodes[trees.feature[nodes] != LEAF] for nodes in levels(trees)[:-1]]


def cover_shares(trees: Trees) -> Floats:
    """(nodes,) each one's share of its tree's cover."""
    shares = np.ones(len(trees.feature))
    for splits in splits_by_level(trees):
        left = trees.left_node[splits]
        shares[left] = shares[splits] * trees.left_share[splits]
        shares[left + 1] = shares[splits] * (1 - trees.left_share[splits])
    return shares


def expected_sum(trees: Trees) -> Floats:
    """(outputs,) the sum over the trees of their leaves' mean, weighted by cover."""
    shares = cover_shares(trees)[trees.feature == LEAF]
    return np.asarray(np.einsum("l,lo->o", shares, trees.values))
