"""Walking fitted trees, against the reference back end."""

import numpy as np
import pytest
from scipy import sparse

from gpu.helpers import REFERENCE, TINY, assert_same_bits
from hedgerow.interfaces import LEAF, VOTE_SCALE, Trees


def two_trees(n_outputs):
    """The first splits on a subnormal threshold and on two bitsets; the second is one leaf."""
    values = np.random.default_rng(0).normal(size=(5, n_outputs)).astype(np.float32)
    values[:, 0] = TINY * np.arange(1, 6, dtype=np.float32)
    values[:, 1:2] = np.float32([[0.5], [1.5], [-2.5], [-0.75], [2**40]]) / VOTE_SCALE
    return Trees(
        n_nodes=np.int32([7, 1]),
        feature=np.int32([2, 0, 1, *[LEAF] * 5]),
        left=np.int32([1, 3, 5, 0, 0, 0, 0, 0]),
        threshold=np.array([float(TINY), *[0] * 7]),
        missing_left=np.array([1, 0, 1, 0, 0, 0, 0, 0], bool),
        n_words=np.int32([0, 1, 2, 0, 0, 0, 0, 0]),
        gain=np.zeros(8),
        cover=np.zeros(8),
        bitsets=np.uint64([2**63 + 1, 2**31 + 2**32, 1]),
        values=values,
    )


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 8, 19])
def test_margins_votes_and_leaves(gpu, n_outputs, dtype, container):
    random = np.random.default_rng(1)
    codes = random.choice([0, 1, 31, 32, 63, 64, 65, 128, 10**6, -1, np.nan], (3000, 2))
    numbers = random.choice([0, TINY, 2 * TINY, -np.inf, np.inf, np.nan], (3000, 1))
    features, trees = container(np.hstack((codes, numbers)).astype(dtype)), two_trees(n_outputs)
    starts = np.column_stack((random.integers(4, size=3000), np.zeros(3000))).astype(np.int32)

    def walk(backend):
        margins = backend.to_device(np.zeros((3000, n_outputs), np.float32))
        nodes, predictor = backend.to_device(starts.copy()), backend.predictor(trees)
        predictor.add_margins(backend.load_features(features), margins)
        votes = backend.to_device(np.ones((3000, n_outputs), np.int64))
        predictor.add_votes(features, votes)
        predictor.descend(features, nodes)
        return backend.to_host(margins), backend.to_host(votes), backend.to_host(nodes)

    for found, wanted in zip(walk(gpu), walk(REFERENCE), strict=True):
        assert_same_bits(found, wanted)
