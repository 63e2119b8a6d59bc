"""The arguments and working memory of the kernels that build dense histograms."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import HostArray, Sums

from .kernels import many_lanes, two_lanes
from .kernels.histogram import BYTE_BINS, PADDING
from .memory import Scratch, aligned_zeros, odd_lines

#: The most rows summed before a flush into the pool. This many 16-bit terms fit 32 bits.
_MOST_ROWS: Final = 2**16

#: Features per pass of the two-lane kernel. The sums of more would not fit the caches.
_FEATURES_AT_ONCE: Final = 48

#: Rows in a tile per bin of a feature: enough to outweigh the cost of flushing the sums.
_ROWS_PER_BIN: Final = 128

_STRIPS_AT_ONCE: Final = 4


class Summands(NamedTuple):
    """A tree's row order and quantised gradients, and the pool that its histograms go into."""

    order: HostArray
    spans: Sums
    gradients: HostArray  #: flat (rows, lanes), int16 or int32, and then some zeros
    pool: Sums  #: (slots, bins, lanes)


#: A function that builds the histograms of some tasks (see `kernels.histogram`).
Builder = Callable[[Sums, Summands], None]


def two_lane_builder(by_row: HostArray, columns: Sums, offsets: Sums, scratch: Scratch) -> Builder:
    """A histogram builder for two lanes and these columns, with bins at `offsets` in a slot."""
    n_steps = -(-len(columns) // _FEATURES_AT_ONCE)
    step = -(-len(columns) // (4 * n_steps)) * 4
    room = np.arange(len(offsets)) * BYTE_BINS if by_row.itemsize == 1 else offsets
    places = room[:-1] - room[:-1:step].repeat(step)[: len(columns)]
    sizes = _at_least(min(len(by_row), _MOST_ROWS)), _at_least((places + np.diff(room)).max())

    def build(tasks: Sums, summands: Summands) -> None:
        memory = scratch.get(_two_lane_memory, *sizes)
        two_lanes.build(tasks, *summands, by_row, columns, offsets, places, step, *memory)

    return build


def many_lane_builder(by_row: HostArray, columns: Sums, offsets: Sums, scratch: Scratch) -> Builder:
    """A histogram builder for more than two lanes. The arguments are as in `two_lane_builder`."""
    mean_bins = (offsets[-1] - offsets[0]) // len(columns)
    n_rows = _at_least(min(len(by_row), _ROWS_PER_BIN * max(mean_bins, 8), _MOST_ROWS))
    per_word = 8 // by_row.itemsize
    words, word_of = np.unique((columns - columns[0]) // per_word, return_inverse=True)
    starts = columns[0] + words * per_word
    places = word_of * odd_lines(n_rows) * per_word + columns - starts[word_of]
    places = np.append(places, places[[-1, -1]])
    n_bins = BYTE_BINS if by_row.itemsize == 1 else _at_least(np.diff(offsets).max())
    sizes = n_rows, _at_least(len(words)), n_bins, by_row.dtype

    def build(tasks: Sums, summands: Summands) -> None:
        lanes = summands.pool.shape[2], summands.gradients.dtype
        memory = scratch.get(_many_lane_memory, *sizes, *lanes)
        many_lanes.build(tasks, *summands, by_row, starts, offsets, places, *memory)

    return build


def _two_lane_memory(n_rows: int, n_bins: int) -> tuple[HostArray, ...]:
    return np.zeros(n_rows + PADDING, np.uint32), aligned_zeros(2 * n_bins, np.int64)


def _many_lane_memory(
    n_rows: int, n_words: int, n_bins: int, bin_type: Any, n_lanes: int, term_type: Any
) -> tuple[HostArray, ...]:
    length, width = odd_lines(n_rows), many_lanes.WIDTH
    words = aligned_zeros((n_words, length), np.uint64)
    sum_type = np.int32 if term_type == np.int16 else np.int64
    return (
        np.zeros(n_rows + PADDING, np.uint32),
        words,
        words.reshape(-1).view(bin_type),
        aligned_zeros((min(-(-n_lanes // width), _STRIPS_AT_ONCE), length * width), term_type),
        aligned_zeros(length, term_type),
        aligned_zeros((many_lanes.FEATURES_AT_ONCE, n_bins * (width + 1)), sum_type),
    )


def _at_least(size: Any) -> int:
    """Round up to a power of two, so that blocks of similar size share their working memory."""
    return 1 << max(int(size) - 1, 0).bit_length()
