"""The CPU's predictor on random trees, against the reference back end."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from hedgerow.interfaces import LEAF, VOTE_SCALE, Trees
from hedgerow.testing.reference_backend import ReferenceBackend
from hedgerow_cpu import predictor
from hedgerow_cpu.backend import CpuBackend

#: Neighbours in float32, float64 values between them, and values past either end of float32.
NUMBERS = np.array([0.1, np.float32(0.1), np.nextafter(np.float32(0.1), -1), -0.1, 0, 1e-45, 1e-50])
NUMBERS = np.concatenate((NUMBERS, [-1e-50, 1e300, -1e300, np.inf, -np.inf, 1, 2, -3]))
CODES = np.array([0, 0, 1, 2, 31, 32, 63, 64, 65, 127, 128, 191, 192, 10**6, -1])

#: Column 1 is never read, and nor is the last.
NUMERIC, CATEGORICAL, N_COLUMNS = (0, 2, 5), (3, 4), 7


def random_tree(random, n_splits, n_outputs, deepest_first=False):
    """Each split takes an open leaf: any, or the newest, which makes one long path."""
    n_nodes, leaves = 2 * n_splits + 1, [0]
    feature, left = np.full(n_nodes, LEAF, np.int32), np.zeros(n_nodes, np.int32)
    for child in range(1, n_nodes, 2):
        node = leaves.pop(-1 if deepest_first else random.integers(len(leaves)))
        feature[node], left[node] = random.choice(NUMERIC + CATEGORICAL), child
        leaves += [child, child + 1]
    n_words = np.where(np.isin(feature, CATEGORICAL), random.integers(1, 4, n_nodes), 0)
    threshold = np.where(np.isin(feature, NUMERIC), random.choice(NUMBERS, n_nodes), 0)
    bitsets = random.integers(2**64, size=n_words.sum(), dtype=np.uint64)
    if deepest_first:
        # Nearly every row goes right, and so far down.
        threshold[np.isin(feature, NUMERIC)], bitsets[3:] = -np.inf, 0
    scales = 2.0 ** random.integers(-44, 1, (n_splits + 1, n_outputs))
    return Trees(
        n_nodes=np.int32([n_nodes]),
        feature=feature,
        left=left,
        threshold=threshold,
        missing_left=(random.random(n_nodes) < 0.5) & (feature != LEAF),
        n_words=n_words.astype(np.int32),
        gain=np.zeros(n_nodes),
        cover=np.zeros(n_nodes),
        bitsets=bitsets,
        values=(random.uniform(-1, 1, scales.shape) * scales).astype(np.float32),
    )


def random_trees(n_outputs):
    """Of one leaf, and of sizes on both sides of the most that a sweep can finish."""
    random = np.random.default_rng(n_outputs)
    trees = [random_tree(random, n_splits, n_outputs) for n_splits in (5, 0, 255, 1, 128, 256, 300)]
    return Trees.concatenate([*trees, random_tree(random, 300, n_outputs, deepest_first=True)])


def swept_trees(n_outputs):
    """Only such as a sweep finishes, whose leaves are added without their nodes' numbers."""
    random = np.random.default_rng(n_outputs)
    trees = [random_tree(random, n_splits, n_outputs) for n_splits in (5, 0, 255, 63, 1, 254)]
    return Trees.concatenate([*trees, random_tree(random, 255, n_outputs, deepest_first=True)])


def random_features(n_rows, dtype):
    """Only the second half has missing values, so that blocks of both kinds occur."""
    random = np.random.default_rng(n_rows)
    features = random.choice(NUMBERS, (n_rows, N_COLUMNS))
    features[:, CATEGORICAL] = random.choice(CODES, (n_rows, len(CATEGORICAL)))
    features[n_rows // 2 :][random.random(features[n_rows // 2 :].shape) < 0.1] = np.nan
    with np.errstate(over="ignore"):
        return features.astype(dtype)


def assert_like_reference(trees, features, n_threads=1):
    random = np.random.default_rng(0)
    shape = features.shape[0], trees.values.shape[1]
    starts = {
        "add_margins": random.normal(size=shape).astype(np.float32) * np.float32(1e-3),
        "add_votes": random.integers(-(2**50), 2**50, shape),
        "descend": np.zeros((shape[0], len(trees)), np.int32),
    }
    anywhere = random.integers(trees.n_nodes, size=(shape[0], len(trees)), dtype=np.int32)
    ours, reference = CpuBackend(n_threads).predictor(trees), ReferenceBackend().predictor(trees)
    for method, start in (*starts.items(), ("descend", anywhere)):
        found, wanted = start.copy(), start.copy()
        getattr(ours, method)(features, found)
        getattr(reference, method)(features, wanted)
        assert found.tobytes() == wanted.tobytes(), method


def strided(features):
    return np.repeat(features[::-1], 2, axis=1)[::-1, ::2]


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, strided, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_blocks_on_several_threads(dtype, container, monkeypatch):
    for name, cells in {"_BLOCK_CELLS": 64, "_MOST_CELLS": 2000, "_REACHED_CELLS": 700}.items():
        monkeypatch.setattr(predictor, name, cells)
    monkeypatch.setattr(predictor, "GRAIN", 1)
    assert_like_reference(random_trees(1), container(random_features(5123, dtype)), n_threads=2)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [0, 1, 11, 12, 64, 65, 256, 257, 700])
@pytest.mark.parametrize("trees", [random_trees, swept_trees])
def test_any_number_of_rows(trees, n_rows, container):
    assert_like_reference(trees(2), container(random_features(n_rows, np.float32)))


@pytest.mark.parametrize("n_outputs", [1, 3, 4, 8, 23])
@pytest.mark.parametrize("trees", [random_trees, swept_trees])
def test_any_number_of_outputs(trees, n_outputs):
    assert_like_reference(trees(n_outputs), random_features(200, np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_thresholds", [1, 16, 17, 32, 254, 255, 256, 271, 272, 600])
def test_any_number_of_thresholds_in_a_column(n_thresholds, dtype):
    random = np.random.default_rng(n_thresholds)
    thresholds = np.append(random.normal(size=n_thresholds - 1), np.inf)
    stump = replace(random_tree(random, 1, 1), n_words=np.zeros(3, np.int32), bitsets=np.uint64([]))
    stumps = [
        replace(
            stump,
            feature=np.int32([0, LEAF, LEAF]),
            threshold=np.array([threshold, 0, 0]),
            missing_left=np.array([random.random() < 0.5, False, False]),
        )
        for threshold in random.permutation(np.tile(thresholds, 2))
    ]
    on_them = thresholds.astype(dtype)
    beside = (np.nextafter(on_them, dtype(side)) for side in (-np.inf, np.inf))
    values = np.concatenate((on_them, *beside, np.tile([np.nan, -np.inf], 6)), dtype=dtype)
    assert_like_reference(Trees.concatenate(stumps), values[:, None])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 100])
def test_trees_that_read_no_column(n_rows, container):
    features = container(random_features(n_rows, np.float32))
    assert_like_reference(random_trees(2).between(1, 2), features)
    assert_like_reference(Trees.none(2), features)


def test_one_predictor_takes_both_dtypes():
    trees = random_trees(1)
    ours, reference = CpuBackend(1).predictor(trees), ReferenceBackend().predictor(trees)
    for dtype in (np.float32, np.float64, np.float32):
        found, wanted = np.zeros((2, 300, len(trees)), np.int32)
        ours.descend(random_features(300, dtype), found)
        reference.descend(random_features(300, dtype), wanted)
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("backend", [CpuBackend(1), ReferenceBackend()], ids=["cpu", "reference"])
def test_votes_round_halves_to_even(backend):
    steps = np.float32([[0.5, 1.5, 2.5, -0.5, -1.5, 0.75, VOTE_SCALE, -VOTE_SCALE, 3.5]])
    tree = replace(random_trees(9).between(1, 2), values=steps / np.float32(VOTE_SCALE))
    votes = np.zeros((1, 9), np.int64)
    backend.predictor(Trees.concatenate([tree, tree])).add_votes(np.zeros((1, 1)), votes)
    assert (votes // 2).tolist() == [[0, 2, 2, 0, -2, 1, 2**40, -(2**40), 4]]
