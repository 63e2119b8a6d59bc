"""What SHAP values must be, by their definition."""

import math
from itertools import combinations, permutations

import numpy as np

from hedgerow.interfaces import LEAF, Trees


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


def brute_force_interactions(trees, row):
    """(features, features, outputs) by the definition of the Shapley interaction index."""
    values = np.zeros((len(row), len(row), trees.values.shape[1]))
    for tree in (trees.between(at, at + 1) for at in range(len(trees))):
        players = sorted(set(tree.feature.tolist()) - {LEAF})
        n = len(players)
        coalitions = (known for size in range(n + 1) for known in combinations(players, size))
        worth = {frozenset(known): expectation(tree, row, known) for known in coalitions}
        for i, j in permutations(players, 2):
            for known in (known for known in worth if not known & {i, j}):
                gain = (
                    worth[known | {i, j}] - worth[known | {i}] - worth[known | {j}] + worth[known]
                )
                values[i, j] += gain / (2 * (n - 1) * math.comb(n - 2, len(known)))
    values[np.diag_indices(len(row))] = brute_force(trees, row) - values.sum(axis=1)
    return values


def chain(features, shares):
    """A tree that goes on to the right above a threshold of zero. Only its last leaf is not 0."""
    depth = len(features)
    feature, left = np.full(2 * depth + 1, LEAF, np.int32), np.zeros(2 * depth + 1, np.int32)
    feature[:-1:2], left[:-1:2] = features, np.arange(1, 2 * depth, 2)
    cover = np.concatenate(([1], np.column_stack((1 - shares, shares)).ravel()))
    values = (np.arange(depth + 1) == depth).astype(np.float32)[:, None]
    zeros, n_nodes = np.zeros(len(left)), np.array([len(left)], np.int32)
    no_words = np.zeros(0, np.uint64)
    return Trees(n_nodes, feature, left, zeros, zeros > 0, 0 * left, zeros, cover, no_words, values)


def assert_adds_up(result, expected, tolerance=1e-5):
    totals, expected = result.values.sum(axis=1) + result.base_values, np.asarray(expected)
    expected = expected.reshape(totals.shape)
    assert (np.abs(totals - expected) <= tolerance * np.ptp(expected, axis=0)).all()
