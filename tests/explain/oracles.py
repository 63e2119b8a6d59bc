"""What SHAP values must be, by their definition."""

import math
from itertools import combinations

import numpy as np

from hedgerow.interfaces import LEAF


def goes_left(tree, node, value):
    if np.isnan(value):
        return tree.missing_left[node]
    if not tree.n_words[node]:
        return value <= tree.threshold[node]
    word, bit = divmod(int(value), 64)
    return (
        word < tree.n_words[node] and int(tree.bitsets[tree.word_offsets[node] + word]) >> bit & 1
    )


def expectation(tree, row, known, node=0):
    if tree.feature[node] == LEAF:
        return tree.values[tree.leaf_offsets[node]].astype(float)
    children = tree.left[node] + np.arange(2)
    if tree.feature[node] in known:
        side = 0 if goes_left(tree, node, float(row[tree.feature[node]])) else 1
        return expectation(tree, row, known, children[side])
    covers = tree.cover[children] if tree.cover[children].any() else np.ones(2)
    return covers @ [expectation(tree, row, known, child) for child in children] / covers.sum()


def brute_force(trees, row):
    """(features, outputs) by the definition: over every coalition of the features."""
    values = np.zeros((len(row), trees.values.shape[1]))
    for tree in (trees.between(at, at + 1) for at in range(len(trees))):
        players = sorted(set(tree.feature.tolist()) - {LEAF})
        n = len(players)
        for size in range(n + 1):
            for known in combinations(players, size):
                worth = expectation(tree, row, known)
                for player in players:
                    if player in known:
                        values[player] += worth / (n * math.comb(n - 1, size - 1))
                    else:
                        values[player] -= worth / (n * math.comb(n - 1, size))
    return values


def assert_adds_up(result, expected, tolerance=1e-5):
    totals, expected = result.values.sum(axis=1) + result.base_values, np.asarray(expected)
    expected = expected.reshape(totals.shape)
    assert (np.abs(totals - expected) <= tolerance * np.ptp(expected, axis=0)).all()
