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
    n_words = int(random.integers(1, 60))
    order, tiles = plan_tiles(sizes, n_words, 65_536)
    held = np.zeros((len(sizes), n_words), int)
    for first, count, width, height in tiles:
        places, words = np.divmod(np.arange(first, first + count), n_words)
        held[order[places], words] += 1
        assert count <= width
        assert width in (1, 2, 4, 8, 16)
        own = sizes[order[places]]
        assert (own == 70_000).all() if height == 0 else own.max() <= height
    assert (held == 1).all()
    assert tile_bytes(tiles) <= 65_536
