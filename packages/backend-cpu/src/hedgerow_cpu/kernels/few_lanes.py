"""Dense histograms of two to four lanes, straight from the table's rows.

A few dozen features' sums fit near the core, so a row is read once for all of them.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from hedgerow.interfaces import HostArray, Indices, Sums

from .compiling import inlined, part, routine, signed, unsigned
from .histogram import BYTE_BINS, FIRST, PADDING, ROWS_AHEAD, SLOT, STOP, list_rows
from .simd import (
    add_into,
    flat,
    item_bytes,
    load_bytes,
    load_pair,
    load_widened,
    prefetch,
    store_vector,
)

_WORD = _FOUR = (0,) * 4


def _load_row(gradients: HostArray, at: int, sums: HostArray, lanes: tuple[int, ...]) -> Any:
    """Load a row's terms in the form of its `sums`. A third lane brings a fourth, to be dropped."""


@overload(_load_row, jit_options={"_nrt": False, "forceinline": True})
def _(gradients, at, sums, lanes):  # type: ignore[no-untyped-def]
    if len(lanes) == 2:
        return lambda gradients, at, sums, lanes: load_pair(gradients, at)
    return lambda gradients, at, sums, lanes: load_widened(gradients, at, sums, _FOUR)


@inlined
def _width(gradients: HostArray, lanes: tuple[int, ...]) -> int:
    """Return how many of the `sums` a bin has. Two 16-bit lanes share one."""
    return int(item_bytes(gradients) // 2 if len(lanes) == 2 else len(_FOUR))


@inlined
def _place(by_row: HostArray, offsets: Sums, feature: int) -> int:
    """Return where a feature's sums start, among those that are summed together."""
    return int(
        signed(feature) * BYTE_BINS if item_bytes(by_row) == 1 else offsets[feature] - offsets[0]
    )


@routine
def _add_rows(
    rows: HostArray,
    count: int,
    by_row: HostArray,
    columns: Indices,
    offsets: Sums,
    gradients: HostArray,
    sums: HostArray,
    lanes: tuple[int, ...],
    n_lanes: int,
) -> None:
    """Add the gradients of `rows` to the `sums` of `columns`, two rows at a time.

    The bins of neighbouring columns are loaded a word at a time.
    """
    bins, stride = flat(by_row), unsigned(by_row.shape[1])
    width, one = unsigned(_width(gradients, lanes)), unsigned(1)
    step = unsigned(2 if len(lanes) == 2 else n_lanes)
    first_column, last_column = unsigned(columns[0]), unsigned(columns[-1])
    in_words = item_bytes(by_row) == 1 and columns[-1] - columns[0] == len(columns) - 1
    n_in_words = unsigned(len(columns) & -len(_WORD) if in_words else 0)
    for at in range(unsigned(0), unsigned(count), unsigned(2)):
        for ahead in range(ROWS_AHEAD, ROWS_AHEAD + 2):
            coming = unsigned(rows[at + unsigned(ahead)])
            prefetch(bins, coming * stride + first_column)
            prefetch(bins, coming * stride + last_column)
            prefetch(gradients, coming * step)
        # An odd row is paired with itself, and the zeros that follow the gradients.
        paired = at + one < unsigned(count)
        a, b = unsigned(rows[at]), unsigned(rows[at + unsigned(paired)])
        b_at = b * step if paired else unsigned(len(gradients) - PADDING)
        of_a = _load_row(gradients, a * step, sums, lanes)
        of_b = _load_row(gradients, b_at, sums, lanes)
        a, b, feature = a * stride, b * stride, unsigned(0)
        while feature < n_in_words:
            word_a = load_bytes(bins, a + first_column + feature, _WORD)
            word_b = load_bytes(bins, b + first_column + feature, _WORD)
            for byte in range(len(_WORD)):
                place, shift = (feature + unsigned(byte)) * unsigned(BYTE_BINS), unsigned(8 * byte)
                add_into(sums, (place + (word_a >> shift & unsigned(255))) * width, of_a)
                add_into(sums, (place + (word_b >> shift & unsigned(255))) * width, of_b)
            feature += unsigned(len(_WORD))
        for feature in range(n_in_words, unsigned(len(columns))):
            column, place = unsigned(columns[feature]), unsigned(_place(by_row, offsets, feature))
            bin_a, bin_b = bins[a + column], bins[b + column]
            add_into(sums, (place + bin_a) * width, of_a)
            add_into(sums, (place + bin_b) * width, of_b)


@part
def _flush(sums: Sums, packed: bool, keep: int, target: Sums) -> None:
    """Move a feature's sums into `target` and clear them. `keep` is -1 to add, 0 to overwrite."""
    if packed:
        for at in range(unsigned(len(target) >> 1)):
            gradient, lane = np.int64(np.int32(sums[at])), at + at
            target[lane] = (target[lane] & keep) + gradient
            lane += unsigned(1)
            target[lane] = (target[lane] & keep) + (sums[at] - gradient >> 32)
            sums[at] = 0
    else:
        for at in range(unsigned(len(target))):
            target[at] = (target[at] & keep) + sums[at]
            sums[at] = 0


@part
def _flush_four(sums: HostArray, n_lanes: int, keep: int, target: Sums) -> None:
    """Do as `_flush` does, with sums that have four places for each bin."""
    step, four = unsigned(n_lanes), unsigned(len(_FOUR))
    n_bins = unsigned(len(target)) // step
    # The next bin overwrites a fourth lane that is too many.
    n_whole = unsigned(0 if keep else signed(n_bins) - 1)
    for at in range(n_whole):
        store_vector(target, at * step, load_widened(sums, at * four, target, _FOUR))
    for at in range(n_whole, n_bins):
        for lane in range(step):
            target[at * step + lane] = (target[at * step + lane] & keep) + sums[at * four + lane]
    for at in range(n_bins * four):
        sums[at] = 0


@routine
def build_few_lanes(
    tasks: Sums, summands: Any, by_row: HostArray, columns: Indices, offsets: Sums, memory: Any
) -> None:
    """Build histograms as `building.build` describes, for some columns at a time.

    `memory` is a list of rows, the `sums`, which are zero between calls, the most columns, and
    then a zero for each place that a bin has in the sums: two or four.
    """
    (order, spans, gradients, pool), (rows, sums, most), lanes = summands, memory[:3], memory[3:]
    width, n_lanes, n_passes = _width(gradients, lanes), pool.shape[2], -(-len(columns) // most[0])
    step = -(-len(columns) // (len(_WORD) * n_passes)) * len(_WORD)
    for task in tasks:
        target = flat(pool[task[SLOT]])
        for done in range(0, max(task[STOP] - task[FIRST], 1), len(rows) - PADDING):
            count, keep = list_rows(order, spans, task, done, rows), -1 if done else 0
            for first in range(0, len(columns), step):
                some, ends = columns[first : first + step], offsets[first:]
                _add_rows(rows, count, by_row, some, ends, gradients, sums, lanes, n_lanes)
                for feature in range(unsigned(len(some))):
                    own = target[n_lanes * ends[feature] : n_lanes * ends[feature + unsigned(1)]]
                    summed = sums[_place(by_row, ends, feature) * width :]
                    if len(lanes) == 2:
                        _flush(summed, width == 1, keep, own)
                    else:
                        _flush_four(summed, n_lanes, keep, own)
