"""Taking the splits that leave too few rows on one side out of a grown tree."""

from dataclasses import replace

import numpy as np

from hedgerow._model.levels import splits_by_level
from hedgerow.interfaces import INDEX, LEAF, Floats, Trees


def node_totals(tree: Trees, by_leaf: Floats) -> Floats:
    """Return for each node the sum of a number over the leaves below it."""
    totals = np.zeros(len(tree.feature))
    totals[tree.feature == LEAF] = by_leaf
    for parents in reversed(splits_by_level(tree)):
        totals[parents] = totals[tree.left[parents]] + totals[tree.left[parents] + 1]
    return totals


def without_small_leaves(tree: Trees, leaf_rows: Floats, least: int) -> Trees:
    """Return the tree with its larger child in the place of each split that has too small a one.

    The smaller child's rows then go down the larger one, so the remaining nodes only gain rows, and
    one pass is enough. The leaves have no values yet, and the covers must be found again.
    """
    counts = node_totals(tree, leaf_rows)

    def stand_in(node: int) -> int:
        while tree.feature[node] != LEAF:
            sides = counts[tree.left[node] : tree.left[node] + 2]
            if sides.min() >= least:
                break
            node = int(tree.left[node] + sides.argmax())
        return node

    kept, left = [stand_in(0)], []
    for node in kept:
        is_split = tree.feature[node] != LEAF
        left.append(len(kept) if is_split else 0)
        if is_split:
            kept += [stand_in(int(tree.left[node]) + side) for side in (0, 1)]
    words = [tree.bitsets[tree.word_offsets[node] : tree.word_offsets[node + 1]] for node in kept]
    return replace(
        tree,
        n_nodes=np.array([len(kept)], INDEX),
        feature=tree.feature[kept],
        left=np.array(left, INDEX),
        threshold=tree.threshold[kept],
        missing_left=tree.missing_left[kept],
        n_words=tree.n_words[kept],
        gain=tree.gain[kept],
        cover=tree.cover[kept],
        bitsets=np.concatenate(words),
        values=tree.values[: left.count(0)],
    )
