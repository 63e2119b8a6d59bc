"""Sizes of blocks, tiles and buffers. Every sum is of integers, so none can change a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The kernels' tuning parameters. `benchmarks/gpu.py --sweep` times other values."""

    #: The threads of a block that builds dense histograms: a multiple of 32, up to 1,024.
    histogram_threads: int = 1024
    #: Shared memory for that block's tile, if the device has this much.
    tile_bytes: int = 227 * 1024
    #: The most gradient words in a tile. Fewer leave room for more features.
    tile_words: int = 9
    #: Blocks for each multiprocessor in one launch, if there are rows enough.
    histogram_waves: int = 4
    #: A block takes at least this many rows, to be worth the clearing and flushing of its tile.
    min_chunk_rows: int = 2048
    #: The rows of a block that builds sparse histograms.
    sparse_chunk_rows: int = 256
    #: Shared memory for the sums of leaves. Those that do not fit are summed in global memory.
    leaf_bytes: int = 40 * 1024
    #: Scratch memory of the split search, which takes as many nodes at once as fit.
    search_bytes: int = 2**29
