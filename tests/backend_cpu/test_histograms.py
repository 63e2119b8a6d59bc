"""The CPU's histogram kernels against plain sums, over every path that a table's shape can take."""

import numpy as np
import pytest

from hedgerow.interfaces import Cuts, FeatureBins, HistogramPlan
from hedgerow_cpu import builders
from hedgerow_cpu.backend import CpuBackend


def root_histogram(codes, sizes, columns, gradients, bits):
    n_features, n_lanes = len(sizes), gradients.shape[1]
    offsets, flags = np.r_[0, np.cumsum(sizes)], np.ones(n_features, bool)
    bins = FeatureBins(np.arange(n_features, dtype=np.int32), offsets, flags, ~flags)
    cpu, cuts = CpuBackend(2), Cuts(bins, np.full(offsets[-1], np.nan))
    rows = cpu.bin_table([codes.astype(float)], codes.shape, cuts, 0).new_rows(cpu)
    rows.start_tree(gradients.astype(np.int32), np.ones(n_lanes), n_lanes, bits, None)
    chosen, root = bins.take(columns), np.zeros(1, np.int32)
    rows.reserve(1, chosen.n_bins)
    # Twice, since working memory must be left clean.
    return [
        rows.histograms(HistogramPlan(chosen, root, root, root[:0])).to_array()[0] for _ in "12"
    ]


def plain_sums(codes, sizes, columns, gradients):
    parts = [np.zeros((sizes[column], gradients.shape[1]), np.int64) for column in columns]
    for part, column in zip(parts, columns, strict=True):
        np.add.at(part, codes[:, column], gradients)
    return np.concatenate(parts)


@pytest.mark.parametrize("n_lanes", [2, 3, 8, 9, 10, 16, 17, 33, 41, 44])
@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("widest", [256, 700])
@pytest.mark.parametrize("columns", [range(53), range(5, 12), [0, 3, 4, 22, 52], [52]], ids=len)
def test_sums(monkeypatch, n_lanes, bits, widest, columns):
    monkeypatch.setattr(builders, "_MOST_ROWS", 128)
    random = np.random.default_rng(n_lanes)
    sizes = np.r_[random.integers(1, widest, 52), widest]
    codes = random.integers(sizes, size=(301, len(sizes)))
    gradients = random.integers(1 - 2 ** (bits - 1), 2 ** (bits - 1), (len(codes), n_lanes))
    expected = plain_sums(codes, sizes, columns, gradients)
    for found in root_histogram(codes, sizes, np.array(columns), gradients, bits):
        assert np.array_equal(found, expected)


@pytest.mark.parametrize("n_lanes", [2, 9])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_extreme_gradients_in_one_bin_do_not_overflow(n_lanes, signs):
    sizes, columns = np.full(5, 1000 if n_lanes > 2 else 200), np.arange(5)
    codes = np.ones((300_001, 5), np.int64)
    gradients = np.tile(np.resize(signs, n_lanes) * 32767, (len(codes), 1))
    found = root_histogram(codes, sizes, columns, gradients, 16)[0]
    assert np.array_equal(found[1 :: sizes[0]], np.tile(gradients.sum(axis=0), (5, 1)))
    assert np.count_nonzero(found) == 5 * n_lanes
