"""Dense histograms of more than four lanes, from tiles of rows.

Only three features' sums of eight lanes fit the nearest cache. So a tile of rows is copied
together, and then passed over once for every three features and eight lanes. Its bins are in
strips of eight bytes a row, and its gradients in strips of eight lanes a row. A last lane that
would have a strip to itself, such as the Hessian of eight outputs, is a ninth of the strip before.
"""

from typing import Any

from hedgerow.interfaces import HostArray, Indices, Sums, Words

from .compiling import inlined, part, routine, unsigned
from .histogram import BYTE_BINS, FIRST, PADDING, ROWS_AHEAD, SLOT, STOP, list_rows
from .simd import add_into, flat, item_bytes, load_bytes, load_widened, prefetch, store_vector

WIDTH, FEATURES_AT_ONCE = 8, 3

_EIGHT = (0,) * WIDTH


@part
def _lay_out(columns: Indices, bins: HostArray, length: int, layout: Sums) -> int:
    """Write each strip's first column, and each feature's start in a tile. Count the strips."""
    per_word, count = 8 // item_bytes(bins), 0
    for at in range(len(columns) + FEATURES_AT_ONCE - 1):
        column = columns[min(at, len(columns) - 1)]
        if count == 0 or column >= layout[0, count - 1] + per_word:
            layout[0, count], count = column, count + 1
        layout[1, at] = (count - 1) * length * per_word + column - layout[0, count - 1]
    return count


@part
def _copy_bins(rows: HostArray, count: int, by_row: HostArray, starts: Sums, tile: Words) -> None:
    bins, stride = flat(by_row), unsigned(by_row.shape[1])
    first_column = unsigned(starts[0])
    last_column = unsigned(min(starts[-1] + 8 // item_bytes(by_row), by_row.shape[1]) - 1)
    for at in range(unsigned(count)):
        coming, row = unsigned(rows[at + unsigned(ROWS_AHEAD)]), unsigned(rows[at])
        prefetch(bins, coming * stride + first_column)
        prefetch(bins, coming * stride + last_column)
        for strip in range(unsigned(len(starts))):
            tile[strip, at] = load_bytes(bins, row * stride + unsigned(starts[strip]), _EIGHT)
    for strip in range(len(starts)):
        tile[strip, count] = 0


@part
def _copy_gradients(
    rows: HostArray,
    count: int,
    gradients: HostArray,
    n_lanes: int,
    first_lane: int,
    tile: HostArray,
    last_lane: HostArray,
) -> None:
    """Gather the gradients of `rows` into `tile`, (strips, rows * 8), and `last_lane`, (rows,).

    A strip's lanes past a row's last hold whatever follows in memory, and are dropped later.
    """
    lanes, cells = unsigned(n_lanes), flat(tile)
    first, end = unsigned(first_lane), unsigned(min(first_lane + len(tile) * WIDTH, n_lanes - 1))
    for at in range(unsigned(count)):
        coming, row = unsigned(rows[at + unsigned(ROWS_AHEAD)]) * lanes, unsigned(rows[at]) * lanes
        prefetch(gradients, coming + first)
        prefetch(gradients, coming + end)
        for strip in range(unsigned(len(tile))):
            eight = load_widened(gradients, row + first + strip * unsigned(WIDTH), tile, _EIGHT)
            store_vector(cells, strip * unsigned(tile.shape[1]) + at * unsigned(WIDTH), eight)
        last_lane[at] = gradients[row + end]
    # An odd row is paired with a row of zeros.
    last_lane[count] = 0
    for strip in range(len(tile)):
        for lane in range(WIDTH):
            tile[strip, count * WIDTH + lane] = 0


@inlined
def _add_rows(
    count: int,
    bins: HostArray,
    places: tuple[int, int, int],
    strip: HostArray,
    last_lane: HostArray,
    has_ninth: bool,
    sums: HostArray,
) -> None:
    """Add one strip of a tile's gradients to three features' `sums`, two rows at a time.

    Both rows' bins are read before any sum is written, which is faster.
    """
    step, width, cells = unsigned(8 // item_bytes(bins)), unsigned(WIDTH), flat(sums)
    room = unsigned(BYTE_BINS if item_bytes(bins) == 1 else sums.shape[1] // (WIDTH + 1))
    x, y, z = bins[places[0] :], bins[places[1] :], bins[places[2] :]
    for row in range(unsigned(0), unsigned(count), unsigned(2)):
        a, b = row * step, row * step + step
        found = (x[a], y[a], z[a]), (x[b], y[b], z[b])
        for later in range(2):
            at = row + unsigned(later)
            terms, ninth = load_widened(strip, at * width, sums, _EIGHT), last_lane[at]
            for feature in range(FEATURES_AT_ONCE):
                own, first = unsigned(found[later][feature]), unsigned(feature * (WIDTH + 1)) * room
                add_into(cells, first + own * width, terms)
                if has_ninth:
                    cells[first + room * width + own] += ninth


@part
def _flush(sums: HostArray, lane: int, n_used: int, add: bool, target: Sums) -> None:
    """Move a feature's sums into `n_used` lanes of `target`, (bins, lanes), and clear them."""
    cells, lanes, keep = flat(target)[lane:], unsigned(target.shape[1]), -1 if add else 0
    ninths = sums[len(sums) // (WIDTH + 1) * WIDTH :]
    for at in range(unsigned(len(target))):
        source, into = at * unsigned(WIDTH), at * lanes
        if n_used < WIDTH:
            for index in range(unsigned(WIDTH - 1)):
                if index < unsigned(n_used):
                    cells[into + index] = (cells[into + index] & keep) + sums[source + index]
            continue
        if add:
            add_into(cells, into, load_widened(sums, source, cells, _EIGHT))
        else:
            store_vector(cells, into, load_widened(sums, source, cells, _EIGHT))
        if n_used > WIDTH:
            into += unsigned(WIDTH)
            cells[into] = (cells[into] & keep) + ninths[at]
    for at in range(unsigned(len(target) * WIDTH)):
        sums[at] = 0
    for at in range(unsigned(len(target))):
        ninths[at] = 0


@routine
def build_many_lanes(
    tasks: Sums, summands: Any, by_row: HostArray, columns: Indices, offsets: Sums, memory: Any
) -> None:
    """Build histograms as `building.build` describes, a tile of rows at a time.

    The tile's bins are in `words`, (strips, rows), of which `bins` is the flat view. `layout` is
    working memory, (2, columns + 2). The tile's gradients are in `strips`, which is
    (strips, rows * 8). `sums` is zero between calls, and has a row for each of three features:
    (bins, 8), and then each bin's ninth lane.
    """
    order, spans, gradients, pool = summands
    rows, layout, words, bins, strips, last_lane, sums = memory
    n_lanes, n_features = pool.shape[2], len(offsets) - 1
    n_strips = (n_lanes + WIDTH - 2) // WIDTH
    starts, places = layout[0, : _lay_out(columns, bins, words.shape[1], layout)], layout[1]
    for task in tasks:
        for done in range(0, max(task[STOP] - task[FIRST], 1), len(rows) - PADDING):
            count = list_rows(order, spans, task, done, rows)
            _copy_bins(rows, count, by_row, starts, words)
            for first_strip in range(0, n_strips, len(strips)):
                some = strips[: n_strips - first_strip]
                first_lane = first_strip * WIDTH
                _copy_gradients(rows, count, gradients, n_lanes, first_lane, some, last_lane)
                for first in range(0, n_features, FEATURES_AT_ONCE):
                    three = places[first], places[first + 1], places[first + 2]
                    for strip in range(len(some)):
                        lane = first_lane + strip * WIDTH
                        n_used = n_lanes - lane if n_lanes - lane <= WIDTH + 1 else WIDTH
                        if n_used > WIDTH:
                            _add_rows(count, bins, three, some[strip], last_lane, True, sums)
                        else:
                            _add_rows(count, bins, three, some[strip], last_lane, False, sums)
                        for at in range(first, min(first + FEATURES_AT_ONCE, n_features)):
                            own = pool[task[SLOT], offsets[at] : offsets[at + 1]]
                            _flush(sums[at - first], lane, n_used, done > 0, own)
                    for at in range(n_features - first, FEATURES_AT_ONCE):
                        sums[at] = 0
