"""The shares of the training rows that reach each node, and the means that they weight."""

import numpy as np

from hedgerow.interfaces import LEAF, Floats, Trees
from hedgerow.toolkit.models import splits_by_level


def cover_shares(trees: Trees) -> Floats:
    """Return each node's share of its tree's cover, (nodes,)."""
    shares = np.ones(len(trees.feature))
    for splits in splits_by_level(trees):
        left = trees.left_node[splits]
        shares[left] = shares[splits] * trees.left_share[splits]
        shares[left + 1] = shares[splits] * (1 - trees.left_share[splits])
    return shares


def expected_sum(trees: Trees) -> Floats:
    """Return the sum over the trees of their leaves' mean weighted by cover, (outputs,)."""
    shares = cover_shares(trees)[trees.feature == LEAF]
    return np.asarray(np.einsum("l,lo->o", shares, trees.values))
