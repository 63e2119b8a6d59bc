"""Sparse histograms of many lanes, a strip of lanes at a time.

With a thousand labels on words, all lanes of all bins would not stay in the cache. One strip's sums
do, and a row's strip stays in registers while its entries pass.
"""

from typing import Any

from hedgerow.interfaces import HostArray, Sums

from .compiling import routine, unsigned
from .histogram import FIRST, PADDING, SLOT, STOP, list_rows
from .simd import add_into, load_widened, prefetch, store_vector
from .vectors import WIDTH

STRIP = 4 * WIDTH

_STRIP = (0,) * STRIP
_ROWS_AHEAD = 4


@routine
def _add_rows(
    rows: HostArray,
    count: int,
    entries: Any,
    column_offsets: Sums,
    gradients: HostArray,
    n_lanes: int,
    sums: HostArray,
) -> None:
    """Add some rows' gradients to one strip of a histogram, and their totals to its last bin.

    `gradients` start at the strip's first lane.
    """
    row_starts, entry_columns, entry_bins, _ = entries
    width = unsigned(STRIP)
    for at in range(unsigned(count)):
        row = unsigned(rows[at])
        coming = unsigned(rows[at + unsigned(_ROWS_AHEAD)]) * unsigned(n_lanes)
        prefetch(gradients, coming)
        prefetch(gradients, coming + width)
        terms = load_widened(gradients, row * unsigned(n_lanes), sums, _STRIP)
        add_into(sums, len(sums) - STRIP, terms)
        for entry in range(unsigned(row_starts[row]), unsigned(row_starts[row + unsigned(1)])):
            offset = column_offsets[unsigned(entry_columns[entry])]
            if offset >= 0:
                add_into(sums, unsigned(offset + entry_bins[entry]) * width, terms)


@routine
def _flush(
    sums: HostArray,
    zero_bins: HostArray,
    column_offsets: Sums,
    offsets: Sums,
    keep: int,
    target: Sums,
    first_lane: int,
) -> None:
    """Move the sums into a strip of `target`, (bins, lanes), and clear them.

    The bin of zero gets what a column's other bins lack of the totals.
    """
    totals, n_done = load_widened(sums, len(sums) - STRIP, sums, _STRIP), 0
    cells, n_lanes = target.reshape(-1)[first_lane:], unsigned(target.shape[1])
    n_used, zeros = unsigned(min(STRIP, target.shape[1] - first_lane)), totals - totals
    for column in range(len(column_offsets)):
        if column_offsets[column] < 0:
            continue
        bins, rest = range(unsigned(offsets[n_done]), unsigned(offsets[n_done + 1])), totals
        n_done += 1
        for at in bins:
            rest = rest - load_widened(sums, at * unsigned(STRIP), sums, _STRIP)
        add_into(sums, (column_offsets[column] + zero_bins[column]) * STRIP, rest)
        for at in range(unsigned(offsets[n_done - 1]), unsigned(offsets[n_done])):
            source, into = at * unsigned(STRIP), at * n_lanes
            if n_used == STRIP and not keep:
                store_vector(cells, into, load_widened(sums, source, cells, _STRIP))
            else:
                for lane in range(n_used):
                    cells[into + lane] = (cells[into + lane] & keep) + sums[source + lane]
            store_vector(sums, source, zeros)
    store_vector(sums, len(sums) - STRIP, zeros)


@routine
def build_strips(
    tasks: Sums,
    summands: Any,
    entries: Any,
    column_offsets: Sums,
    offsets: Sums,
    share: tuple[int, int],
    memory: Any,
) -> None:
    """Build histograms as `building.build` describes, for one of equal parts of the lanes.

    `sums` is flat (bins + 1, strip), and zero between calls.
    """
    (order, spans, gradients, pool), (part, n_parts), (rows, sums) = summands, share, memory
    n_lanes = pool.shape[2]
    n_strips = -(-n_lanes // STRIP)
    for task in tasks:
        for done in range(0, max(task[STOP] - task[FIRST], 1), len(rows) - PADDING):
            count, keep = list_rows(order, spans, task, done, rows), -1 if done else 0
            for strip in range(n_strips * part // n_parts, n_strips * (part + 1) // n_parts):
                lane, target = strip * STRIP, pool[task[SLOT]]
                _add_rows(rows, count, entries, column_offsets, gradients[lane:], n_lanes, sums)
                _flush(sums, entries[3], column_offsets, offsets, keep, target, lane)
