"""The pool of histograms and its tiles. The conformance suite has the rest."""

import numpy as np
import pytest

from hedgerow.interfaces import HistogramPlan
from hedgerow.testing.conformance.samples import feature_bins, whole_number_cuts
from hedgerow_gpu.tiles import plan_tiles, tile_bytes


def test_a_plan_must_fit_the_pool(gpu):
    bins = feature_bins([5])
    rows = gpu.bin_table([np.zeros((3, 1))], (3, 1), whole_number_cuts(bins), 0).new_rows(gpu)
    rows.start_tree(gpu.to_device(np.ones((3, 2), np.float32)), np.ones(2), 1, 16, None)
    rows.reserve(2, 5)
    with pytest.raises(IndexError, match="reserved pool"):
        rows.histograms(HistogramPlan(bins, np.int32([0]), np.int32([2]), np.int32([])))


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
