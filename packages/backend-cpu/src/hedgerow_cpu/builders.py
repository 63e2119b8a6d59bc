"""Choosing the kernel that builds a table's histograms, and making its working memory."""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import FeatureBins, HostArray

from .kernels import many_lanes, sparse_strips
from .kernels.compiling import fixed_if_narrow
from .kernels.histogram import BYTE_BINS, PADDING
from .memory import aligned_empty, aligned_zeros, odd_lines

#: The most rows summed before a flush into the pool. This many 16-bit terms fit 32 bits.
_MOST_ROWS: Final = 2**16

#: Features per pass for two lanes. The sums of more would not fit the caches. It is a
#: multiple of 8, since four lanes take half as many, in words of four.
FEATURES_AT_ONCE: Final = 48

#: Rows in a tile per bin of a feature: enough to outweigh the cost of flushing the sums.
_ROWS_PER_BIN: Final = 128

_STRIPS_AT_ONCE: Final = 4

#: With more bins than this, not even one strip of a sparse table's sums stays in the cache. It is
#: a power of two, so that `takes_strips` says the same of a size that was rounded up.
_MOST_STRIP_BINS: Final = 2**15


def memory_sizes(table: Any, bins: FeatureBins) -> tuple[Any, ...]:
    """Return the first arguments of `build_memory`, for a table as `building.build` takes it."""
    is_dense = isinstance(table, np.ndarray)
    n_rows = min(len(table if is_dense else table[0]), _MOST_ROWS)
    sizes = n_rows, len(bins), bins.sizes.max(), bins.n_bins
    return *map(_at_least, sizes), table.dtype if is_dense else None


def build_memory(
    n_rows: int,
    n_columns: int,
    widest: int,
    n_bins: int,
    bin_type: Any,
    n_lanes: int,
    term_type: Any,
) -> dict[str, Any]:
    """Return one thread's last arguments of `building.build`. A sparse table has no `bin_type`."""
    memory: dict[str, Any] = dict.fromkeys(("few", "many", "strips", "sparse"))
    rows = np.zeros(n_rows + PADDING, np.uint32)
    if bin_type is None and takes_strips(n_lanes, n_bins):
        size = (n_bins + 1) * sparse_strips.STRIP
        memory["strips"] = rows, aligned_zeros(size, _sum_type(term_type))
    elif bin_type is None:
        memory["sparse"] = aligned_zeros(n_lanes, np.int64), *fixed_if_narrow(n_lanes)
    elif n_lanes <= 4:
        places, most = (2, FEATURES_AT_ONCE) if n_lanes == 2 else (4, FEATURES_AT_ONCE // 2)
        room = most * BYTE_BINS if bin_type.itemsize == 1 else n_bins
        sums = aligned_zeros(places * room, np.int64 if n_lanes == 2 else _sum_type(term_type))
        memory["few"] = rows, sums, np.array([most]), *(0,) * places
    else:
        n_rows = min(n_rows, _ROWS_PER_BIN * max(n_bins // n_columns, 8))
        widest = BYTE_BINS if bin_type.itemsize == 1 else widest
        memory["many"] = _many_lane_memory(n_rows, n_columns, widest, bin_type, n_lanes, term_type)
    return memory


def _many_lane_memory(
    n_rows: int, n_columns: int, n_bins: int, bin_type: Any, n_lanes: int, term_type: Any
) -> tuple[HostArray, ...]:
    length, width = odd_lines(n_rows), many_lanes.WIDTH
    # Only columns that lie far apart need a strip each. The other strips are never touched.
    words = aligned_empty((n_columns, length), np.uint64)
    return (
        np.zeros(n_rows + PADDING, np.uint32),
        np.empty((2, n_columns + 2), np.int64),
        words,
        words.reshape(-1).view(bin_type),
        aligned_zeros((min(-(-n_lanes // width), _STRIPS_AT_ONCE), length * width), term_type),
        aligned_zeros(length, term_type),
        aligned_zeros((many_lanes.FEATURES_AT_ONCE, n_bins * (width + 1)), _sum_type(term_type)),
    )


def _at_least(size: Any) -> int:
    """Round up to a power of two, so that blocks of similar size share their working memory."""
    return 1 << max(int(size) - 1, 0).bit_length()


def takes_strips(n_lanes: int, n_bins: int) -> bool:
    """Return whether `kernels.sparse_strips` suits a sparse table."""
    return n_lanes >= sparse_strips.STRIP and n_bins <= _MOST_STRIP_BINS


def _sum_type(term_type: Any) -> type:
    return np.int32 if term_type == np.int16 else np.int64
