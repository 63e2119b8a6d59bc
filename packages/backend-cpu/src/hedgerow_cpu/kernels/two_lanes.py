"""Dense histograms of one gradient and one Hessian, straight from the table's rows.

A few dozen features' sums fit near the core, so a row is read once for all of them.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import HostArray, Indices, Sums

from .compiling import inlined, part, routine, signed, unsigned
from .histogram import BYTE_BINS, FIRST, PADDING, ROWS_AHEAD, SLOT, STOP, list_rows
from .simd import add_into, item_bytes, load_bytes, load_pair, prefetch

_WORD = (0,) * 4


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
    sums: Sums,
) -> None:
    """Add the gradients of `rows` to the `sums` of `columns`, two rows at a time.

    The bins of neighbouring columns are loaded a word at a time.
    """
    bins, stride = by_row.reshape(-1), unsigned(by_row.shape[1])
    width, one = unsigned(item_bytes(gradients) // 2), unsigned(1)
    first_column, last_column = unsigned(columns[0]), unsigned(columns[-1])
    in_words = item_bytes(by_row) == 1 and columns[-1] - columns[0] == len(columns) - 1
    n_in_words = unsigned(len(columns) & -len(_WORD) if in_words else 0)
    for at in range(unsigned(0), unsigned(count), unsigned(2)):
        for ahead in range(ROWS_AHEAD, ROWS_AHEAD + 2):
            coming = unsigned(rows[at + unsigned(ahead)])
            prefetch(bins, coming * stride + first_column)
            prefetch(bins, coming * stride + last_column)
            prefetch(gradients, coming + coming)
        # An odd row is paired with itself, and the zeros that follow the gradients.
        paired = at + one < unsigned(count)
        a, b = unsigned(rows[at]), unsigned(rows[at + unsigned(paired)])
        of_a = load_pair(gradients, a + a)
        of_b = load_pair(gradients, b + b if paired else unsigned(len(gradients) - PADDING))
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


@routine
def build_two_lanes(
    tasks: Sums, summands: Any, by_row: HostArray, columns: Indices, offsets: Sums, memory: Any
) -> None:
    """Build histograms as `building.build` describes, for some columns at a time.

    `memory` is a list of rows, the `sums`, which are zero between calls, and the most columns.
    """
    (order, spans, gradients, pool), (rows, sums, most) = summands, memory
    width, n_passes = item_bytes(gradients) // 2, -(-len(columns) // most[0])
    step = -(-len(columns) // (len(_WORD) * n_passes)) * len(_WORD)
    for task in tasks:
        target = pool[task[SLOT]].reshape(-1)
        for done in range(0, max(task[STOP] - task[FIRST], 1), len(rows) - PADDING):
            count, keep = list_rows(order, spans, task, done, rows), -1 if done else 0
            for first in range(0, len(columns), step):
                some, ends = columns[first : first + step], offsets[first:]
                _add_rows(rows, count, by_row, some, ends, gradients, sums)
                for feature in range(unsigned(len(some))):
                    own = target[2 * ends[feature] : 2 * ends[feature + unsigned(1)]]
                    _flush(sums[_place(by_row, ends, feature) * width :], width == 1, keep, own)
