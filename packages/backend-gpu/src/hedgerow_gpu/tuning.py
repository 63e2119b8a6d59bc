"""Sizes of blocks, tiles and buffers. Every sum is of integers, so none can change a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The kernels' tuning parameters. `benchmarks/gpu.py --sweep` times other values."""

    #: The threads of a block that builds dense histograms: a multiple of 32, up to 1,024.
    histogram_threads: int = 1024
    #: Shared memory for that block's tile, if the device has this much.
    tile_bytes: int = 227 * 1024
    #: Blocks for each multiprocessor in one launch, if there are rows enough.
    histogram_waves: int = 4
    #: A block takes at least this many rows, to be worth the clearing and flushing of its tile.
    min_chunk_rows: int = 2048
    #: Dense bins that take at most this share of the device get a second copy, by column.
    column_copy_share: float = 1 / 16
    #: The fewest rows of a block that builds sparse histograms.
    sparse_chunk_rows: int = 512
    #: Shared memory for that block's sums of the most common columns: 48 KiB at most.
    sparse_tile_bytes: int = 40 * 1024
    #: Shared memory for the sums of leaves. Those that do not fit are summed in global memory.
    leaf_bytes: int = 40 * 1024
    #: A block of the split search works in shared memory if it needs no more than this.
    search_shared_bytes: int = 16 * 1024
    #: Else it works in global memory, and only as many blocks run as fit in this much.
    search_bytes: int = 2**29
    #: Nodes' features are dealt out in about this many groups for each multiprocessor.
    search_groups: int = 256
    #: In a deep tree, the children of a node of up to this many rows are searched from their rows.
    row_search_rows: int = 1024
    #: That number is doubled until the other nodes' histograms fit the pool, but not past this.
    most_row_search_rows: int = 2**14
    #: Levels of up to this many nodes are launched without asking the device how many it has.
    unread_nodes: int = 128
    #: On a table of this many rows or more, up to so many threads grow a forest's trees.
    least_threaded_rows: int = 2**15
    forest_threads: int = 8
    #: The most trees in one thread's batch, and the most rows that all threads' trees have.
    batch_trees: int = 64
    batch_rows: int = 2**24
