"""The arguments and working memory of the kernels that build dense histograms."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import HostArray, Indices, Sums

from .kernels import many_lanes, sparse_strips, two_lanes
from .kernels.histogram import BYTE_BINS, PADDING
from .memory import Scratch, aligned_empty, aligned_zeros, odd_lines

#: The most rows summed before a flush into the pool. This many 16-bit terms fit 32 bits.
_MOST_ROWS: Final = 2**16

#: Features per pass of the two-lane kernel. The sums of more would not fit the caches.
FEATURES_AT_ONCE: Final = 48

#: Rows in a tile per bin of a feature: enough to outweigh the cost of flushing the sums.
_ROWS_PER_BIN: Final = 128

_STRIPS_AT_ONCE: Final = 4

#: With more bins than this, not even one strip of a sparse table's sums stays in the cache.
_MOST_STRIP_BINS: Final = 2**15


class Summands(NamedTuple):
    """A tree's row order and quantised gradients, and the pool that its histograms go into."""

    order: HostArray
    spans: Sums
    gradients: HostArray  #: flat (rows, lanes), int16 or int32, and then some zeros
    pool: Sums  #: (slots, bins, lanes)


#: A function that builds the histograms of some tasks (see `kernels.histogram`).
Builder = Callable[[Sums, Summands], None]


def dense_builder(by_row: HostArray, columns: Indices, offsets: Sums, scratch: Scratch) -> Builder:
    """Return a builder of histograms for these columns, whose bins start at `offsets`."""
    sizes = memory_sizes(by_row, offsets)

    def build(tasks: Sums, summands: Summands) -> None:
        n_lanes = summands.pool.shape[2]
        memory = scratch.get(build_memory, *sizes, n_lanes, summands.gradients.dtype)
        if n_lanes == 2:
            two_lanes.build(tasks, *summands, by_row, columns, offsets, FEATURES_AT_ONCE, *memory)
        else:
            many_lanes.build(tasks, *summands, by_row, columns, offsets, *memory)

    return build


def memory_sizes(by_row: HostArray, offsets: Sums) -> tuple[int, int, int, int, Any]:
    """Return the first arguments of `build_memory`, for any of the features with these bins."""
    sizes = np.diff(offsets)
    n_rows, n_columns = _at_least(min(len(by_row), _MOST_ROWS)), _at_least(len(sizes))
    return n_rows, n_columns, _at_least(sizes.max()), _at_least(sizes.sum()), by_row.dtype


def build_memory(
    n_rows: int,
    n_columns: int,
    widest: int,
    n_bins: int,
    bin_type: Any,
    n_lanes: int,
    term_type: Any,
) -> tuple[HostArray, ...]:
    """Return the last arguments of a dense kernel, for one thread."""
    is_byte = bin_type.itemsize == 1
    if n_lanes == 2:
        room = FEATURES_AT_ONCE * BYTE_BINS if is_byte else n_bins
        return np.zeros(n_rows + PADDING, np.uint32), aligned_zeros(2 * room, np.int64)
    n_rows = min(n_rows, _ROWS_PER_BIN * max(n_bins // n_columns, 8))
    return _many_lane_memory(
        n_rows, n_columns, BYTE_BINS if is_byte else widest, bin_type, n_lanes, term_type
    )


def _many_lane_memory(
    n_rows: int, n_columns: int, n_bins: int, bin_type: Any, n_lanes: int, term_type: Any
) -> tuple[HostArray, ...]:
    length, width = odd_lines(n_rows), many_lanes.WIDTH
    # Only columns that lie far apart need a strip each. The other strips are never touched.
    words = aligned_empty((n_columns, length), np.uint64)
    sum_type = np.int32 if term_type == np.int16 else np.int64
    return (
        np.zeros(n_rows + PADDING, np.uint32),
        np.empty((2, n_columns + 2), np.int64),
        words,
        words.reshape(-1).view(bin_type),
        aligned_zeros((min(-(-n_lanes // width), _STRIPS_AT_ONCE), length * width), term_type),
        aligned_zeros(length, term_type),
        aligned_zeros((many_lanes.FEATURES_AT_ONCE, n_bins * (width + 1)), sum_type),
    )


def _at_least(size: Any) -> int:
    """Round up to a power of two, so that blocks of similar size share their working memory."""
    return 1 << max(int(size) - 1, 0).bit_length()


def takes_strips(n_lanes: int, n_bins: int) -> bool:
    """Return whether `kernels.sparse_strips` suits a sparse table."""
    return n_lanes >= sparse_strips.STRIP and n_bins <= _MOST_STRIP_BINS


def strip_memory(n_rows: int, n_bins: int, term_type: Any) -> tuple[HostArray, HostArray]:
    """Return the last arguments of `sparse_strips.build`, for one thread."""
    rows = np.zeros(min(max(n_rows, 1), _MOST_ROWS) + PADDING, np.uint32)
    sum_type = np.int32 if term_type == np.int16 else np.int64
    return rows, aligned_zeros((n_bins + 1) * sparse_strips.STRIP, sum_type)
