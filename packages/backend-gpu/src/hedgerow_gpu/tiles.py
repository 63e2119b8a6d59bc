"""Cutting a histogram into tiles that fit a block's shared memory."""

import numpy as np

from hedgerow.interfaces import SUM, Floats, Sums

#: A bin has two 32-bit sums for each gradient word.
CELL_BYTES = 8

#: The two sums of this many strands fill the 32 banks of shared memory.
_WIDEST = 16


def plan_tiles(sizes: Sums, n_words: int, max_bytes: int) -> tuple[Sums, Sums]:
    """Return an order of the packs, and the `Tile`s of `dense_histograms.cu` that cover them.

    `sizes` are the packs' numbers of bins. Packs with many bins go in narrower tiles, and those
    that fit none in tiles without a height, which add straight into global memory.
    """
    fitting = np.minimum(max_bytes // CELL_BYTES // sizes, _WIDEST)
    widths = np.array([2 ** int(count).bit_length() // 2 for count in fitting])
    order, tiles, start = widths.argsort(stable=True), [], 0
    for width in np.unique(widths).tolist():
        own, step = sizes[widths == width], width or _WIDEST
        stop, height = start + n_words * len(own), own.max() if width else 0
        for first in range(start, stop, step):
            count = min(step, stop - first)
            tiles.append((first, count, 2 ** (count - 1).bit_length(), height))
        start = stop
    return order, np.array(tiles, SUM)


def tile_bytes(tiles: Sums) -> int:
    """Return the bytes of shared memory that the largest tile takes."""
    return int((tiles[:, 2] * tiles[:, 3]).max()) * CELL_BYTES


def common_features(entries: Floats, sizes: Sums, most_bins: int) -> Sums:
    """Return the positions of the sparse features that a block sums in a tile, in ascending order.

    `entries` are those of each feature in a chunk. The most for each bin go first, and a feature
    with under one for each would cost more to flush than it saves.
    """
    worthy = np.flatnonzero((entries >= sizes) & (sizes <= most_bins))
    ranked = worthy[np.argsort(sizes[worthy] / entries[worthy], kind="stable")]
    return np.sort(ranked[sizes[ranked].cumsum() <= most_bins])
