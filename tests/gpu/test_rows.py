"""Binning, quantising, histograms and partitions, against the reference back end's."""

import numpy as np
import pytest
from scipy import sparse

from gpu.helpers import REFERENCE, assert_same_bits, feature_bins, whole_number_cuts
from hedgerow.interfaces import HistogramPlan, SplitCandidates
from hedgerow_gpu.tiles import plan_tiles, tile_bytes
from hedgerow_gpu.tuning import Tuning

SMALL_TILES = Tuning(
    histogram_threads=64, tile_bytes=2048, tile_words=2, min_chunk_rows=300, sparse_chunk_rows=70
)


def ids(*numbers):
    return np.array(numbers, np.int32)


def draw_features(bins, n_rows, random):
    n_values = bins.sizes - bins.has_missing
    features = random.integers(n_values, size=(n_rows, len(bins))) - 2.5 * ~bins.categorical
    features[random.random(features.shape) < 0.4] = 0
    features[(random.random(features.shape) < 0.1) & bins.has_missing] = np.nan
    return features.astype(np.float32)


def draw_splits(cuts, features, n_lanes, random):
    splits = SplitCandidates.none(len(features), n_lanes, cuts.category_words)
    splits.feature[:] = features
    splits.bin[:] = (cuts.bins.sizes[features] - 1) // 2 * ~cuts.bins.categorical[features]
    splits.missing_left[:] = np.arange(len(features)) % 2
    splits.categories[:] = random.integers(2**64, size=splits.categories.shape, dtype=np.uint64)
    return splits


def grow(backend, features, cuts, gradients, bits, searched):
    """Everything that a tree of three levels lets a caller see."""
    random, n_lanes = np.random.default_rng(0), gradients.shape[1]
    rows = backend.bin_rows(features, cuts, 0)
    scales = np.full(n_lanes, 2.0 ** (bits - 2))
    yield rows.start_tree(backend.to_device(gradients), scales, n_lanes - 1, bits, None)
    rows.reserve(4, searched.n_bins)

    def histograms(*placement):
        return rows.histograms(HistogramPlan(searched, *placement)).to_array()

    yield histograms(ids(0), ids(2), ids())
    yield rows.partition(ids(0), 1, draw_splits(cuts, [1], n_lanes, random), None)
    yield histograms(ids(2), ids(0), ids(2))
    splits = draw_splits(cuts, [2, 0], n_lanes, random)
    yield (decisions := rows.decide(ids(2, 1), splits))
    yield rows.partition(ids(2, 1), 3, splits, decisions)
    yield histograms(ids(3, 6), ids(3, 1), ids(0))
    yield rows.partition(ids(3, 5, 6), 7, draw_splits(cuts, [3, 4, 2], n_lanes, random), None)
    yield backend.to_host(rows.row_nodes(ids(4, *range(7, 13))))
    yield histograms(ids(7, 8, 9, 12), ids(0, 1, 2, 3), ids())


def assert_same_growth(gpu, *arguments):
    for found, wanted in zip(grow(gpu, *arguments), grow(REFERENCE, *arguments), strict=True):
        assert_same_bits(found, wanted)


@pytest.mark.parametrize("tuning", [Tuning(), SMALL_TILES], ids=["default", "small tiles"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("widest", "n_lanes", "bits"),
    [(255, 2, 16), (255, 3, 32), (30, 33, 16), (256, 5, 16), (3000, 2, 32), (66_000, 3, 16)],
)
def test_a_tree_grows_as_on_the_reference(gpu, tuning, container, widest, n_lanes, bits):
    gpu.tuning, random = tuning, np.random.default_rng(widest)
    bins = feature_bins(
        [9, 20, widest, 2, 70, 1, 12, 40, 6],
        categorical=[0, 0, widest > 60_000, 0, 1, 0, 1, 0, 0],
        has_missing=[1, 0, 1, 0, 1, 1, 0, 0, 0],
    )
    features = container(draw_features(bins, 5000, random))
    gradients = random.normal(size=(5000, n_lanes)).astype(np.float32)
    gradients[:, -1] = np.abs(gradients[:, -1]) ** 9
    gradients[random.random(5000) < 0.2] = 0
    searched = bins if n_lanes % 2 == 0 else bins.take(ids(0, 2, 3, 8))
    assert_same_growth(gpu, features, whole_number_cuts(bins), gradients, bits, searched)


@pytest.mark.parametrize("n_rows", [0, 1, 33])
def test_few_rows(gpu, n_rows):
    bins, random = feature_bins([5] * 5), np.random.default_rng(0)
    gradients = random.random((n_rows, 600), np.float32)
    features = draw_features(bins, n_rows, random)
    assert_same_growth(gpu, features, whole_number_cuts(bins), gradients, 16, bins)


@pytest.mark.parametrize("bits", [16, 32])
def test_the_largest_gradients_in_one_bin_do_not_overflow(gpu, bits):
    gpu.tuning = Tuning(min_chunk_rows=10**6, sparse_chunk_rows=10**6)
    bins = feature_bins([5] * 5)
    features = np.ones((70_000, 5), np.float32)
    gradients = np.tile(np.float32([-9, 9, -(2.0 ** (2 - bits)), 9]), (70_000, 1))
    for container in (np.asarray, sparse.csr_array):
        assert_same_growth(gpu, container(features), whole_number_cuts(bins), gradients, bits, bins)


def test_a_plan_must_fit_the_pool(gpu):
    bins = feature_bins([5])
    rows = gpu.bin_rows(np.zeros((3, 1)), whole_number_cuts(bins), 0)
    rows.start_tree(gpu.to_device(np.ones((3, 2), np.float32)), np.ones(2), 1, 16, None)
    rows.reserve(2, 5)
    with pytest.raises(IndexError, match="reserved pool"):
        rows.histograms(HistogramPlan(bins, ids(0), ids(2), ids()))


@pytest.mark.parametrize("seed", range(20))
def test_tiles_hold_each_pack_and_word_once_and_fit(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([1, 8, 1024, 5000, 70_000], random.integers(1, 300))
    bounds, n_words = np.cumsum([0, *sizes]), int(random.integers(1, 600))
    tiles = plan_tiles(bounds, n_words, int(random.integers(1, 100)), 65_536, 64)
    held = np.zeros((len(sizes), n_words), int)
    for pack, n_packs, word, words, first_bin, n_bins in tiles:
        held[pack : pack + n_packs, word : word + words] += 1
        assert n_packs * words <= 64
        assert first_bin == bounds[pack]
        assert n_bins == (0 if sizes[pack] == 70_000 else bounds[pack + n_packs] - first_bin)
    assert (held == 1).all()
    assert tile_bytes(tiles) <= 65_536
