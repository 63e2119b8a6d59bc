"""Cutting a histogram into tiles that fit a block's shared memory."""

import numpy as np

from hedgerow.interfaces import SUM, Floats, Sums

from .device import ceil_div

#: A bin has two 32-bit sums for each gradient word.
CELL_BYTES = 8


def plan_tiles(bounds: Sums, n_words: int, max_words: int, max_bytes: int, threads: int) -> Sums:
    """Cover every pack and gradient word with tiles: rows of `Tile` of `dense_histograms.cu`.

    Pack ``i`` has the bins from ``bounds[i]`` up to ``bounds[i + 1]``. One that is too wide even
    for a single word gets tiles without bins, which add straight into global memory.
    """
    max_cells, sizes = max_bytes // CELL_BYTES, np.diff(bounds)
    widest = int(sizes[sizes <= max_cells].max(initial=1))
    words = _even_share(n_words, min(max_words, max_cells // widest, threads))
    max_bins = max_cells // words
    packs = _even_share(
        len(sizes), min(max(1, max_bins * len(sizes) // bounds[-1]), threads // words)
    )

    tiles, first = [], 0
    while first < len(sizes):
        fitting = int(np.searchsorted(bounds, bounds[first] + max_bins, side="right")) - 1 - first
        count = max(1, min(fitting, packs))
        n_bins = bounds[first + count] - bounds[first] if fitting else 0
        tiles += [
            (first, count, word, min(words, n_words - word), bounds[first], n_bins)
            for word in range(0, n_words, words)
        ]
        first += count
    return np.array(tiles, SUM)


def tile_bytes(tiles: Sums) -> int:
    """Return the bytes of shared memory that the largest tile takes."""
    return int((tiles[:, 3] * tiles[:, 5]).max()) * CELL_BYTES


def common_features(entries: Floats, sizes: Sums, most_bins: int) -> Sums:
    """Return the positions of the sparse features that a block sums in a tile, in ascending order.

    `entries` are those of each feature in a chunk. The most for each bin go first, and a feature
    with under one for each would cost more to flush than it saves.
    """
    worthy = np.flatnonzero((entries >= sizes) & (sizes <= most_bins))
    ranked = worthy[np.argsort(sizes[worthy] / entries[worthy], kind="stable")]
    return np.sort(ranked[sizes[ranked].cumsum() <= most_bins])


def _even_share(total: int, most: int) -> int:
    """Return the size that cuts `total` into the fewest nearly equal parts of at most `most`."""
    return int(ceil_div(total, ceil_div(total, most)))
