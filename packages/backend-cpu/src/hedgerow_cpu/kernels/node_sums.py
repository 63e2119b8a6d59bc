"""One feature's histogram of one node, at a cost that follows its rows and not the bins.

`own`, (bins, lanes), is zero between uses, and so is `seen`, a bitset of the bins touched.
`rows` is the `order`, `spans` and flat gradients of `kernels.partition` and `kernels.histogram`.
"""

from typing import Any

from hedgerow.interfaces import Flags, HostArray, Sums, Words

from .compiling import inlined, routine, signed, unsigned
from .partition import BEGIN, SAMPLED_END
from .scan import is_filled
from .simd import add_into, flat, load_widened, trailing_zeros

#: A node with under 1/16 of the rows reads the row-major bins, where its features share cache
#: lines.
_SCATTERED = 16

_PAIR, _FOUR = (0,) * 2, (0,) * 4


@inlined
def _add_row(gradients: HostArray, row: int, n_lanes: int, sums: Sums, at: int) -> None:
    source, target, whole = row * n_lanes, at * n_lanes, n_lanes & -len(_FOUR)
    for lane in range(0, whole, len(_FOUR)):
        add_into(sums, target + lane, load_widened(gradients, source + lane, sums, _FOUR))
    for lane in range(len(_FOUR) - 1):
        if whole + lane < n_lanes:
            sums[unsigned(target + whole + lane)] += gradients[unsigned(source + whole + lane)]


@inlined
def mark(seen: Words, at: int) -> None:
    seen[unsigned(at) >> unsigned(6)] |= unsigned(1) << (unsigned(at) & unsigned(63))


@routine
def sum_dense(
    rows: Any, table: Any, node: int, column: int, own: Sums, seen: Words, found: Sums
) -> None:
    """Sum a node's gradients into `own` by the bins of a dense column, marking them in `seen`.

    `table` is the bins by row and by column. They are fetched into `found` a block at a time.
    """
    (order, spans, gradients), (by_row, by_column) = rows, table
    sums, n_lanes = flat(own), own.shape[1]
    for shard in range(len(spans)):
        some = order[spans[shard, node, BEGIN] : spans[shard, node, SAMPLED_END]]
        bins, step = by_column[column], unsigned(1)
        if len(some) * _SCATTERED < len(by_row):
            bins, step = flat(by_row)[column:], unsigned(by_row.shape[1])
        marks_each = len(some) < len(own)
        for start in range(0, len(some), len(found)):
            block = some[start : start + len(found)]
            for index in range(unsigned(len(block))):
                found[index] = bins[unsigned(block[index]) * step]
            for index in range(unsigned(len(block))):
                row, at = unsigned(block[index]), unsigned(found[index])
                if n_lanes == len(_PAIR):
                    add_into(sums, at + at, load_widened(gradients, row + row, sums, _PAIR))
                else:
                    _add_row(gradients, signed(row), n_lanes, sums, signed(at))
                if marks_each:
                    mark(seen, signed(at))
        for word in range(0 if marks_each else (len(own) + 63) >> 6):
            seen[word] = ~unsigned(0)


@routine
def link_entries(rows: Any, table: Any, node: int, allowed: Flags) -> int:
    """Chain the node's stored entries by column, and count the columns that have any.

    `allowed` is by column, or empty for all.

    `table` ends in `heads`, (columns + 1, 2), each a stamp and its column's last link, and
    `links`, (entries, 3), each the link before it or -1, a row and a bin. The last of the heads
    has this call's stamp. Then comes `touched`, (columns + 1,), which receives those columns.
    """
    order, spans, _ = rows
    row_starts, entry_columns, entry_bins, _, heads, links, touched = table
    count, n_touched, stamp = 0, 0, heads[-1, 0] + 1
    heads[-1, 0] = stamp
    for shard in range(len(spans)):
        for row in order[spans[shard, node, BEGIN] : spans[shard, node, SAMPLED_END]]:
            for entry in range(unsigned(row_starts[row]), unsigned(row_starts[row + unsigned(1)])):
                column = unsigned(entry_columns[entry])
                if len(allowed) == 0 or allowed[column]:
                    touched[n_touched] = column
                    n_touched += heads[column, 0] != stamp
                    links[count, 0] = heads[column, 1] if heads[column, 0] == stamp else -1
                    links[count, 1], links[count, 2] = row, entry_bins[entry]
                    heads[column, 0], heads[column, 1] = stamp, count
                    count += 1
    return n_touched


@routine
def sum_sparse(rows: Any, table: Any, column: int, totals: Sums, own: Sums, seen: Words) -> None:
    """Sum a node's gradients into `own` by the bins of a sparse column, marking them in `seen`.

    Call `link_entries` first.
    """
    _, _, _, zero_bins, heads, links, _ = table
    gradients, n_lanes, link, zero = rows[2], len(totals), heads[column, 1], own[zero_bins[column]]
    for lane in range(n_lanes):
        zero[lane] = totals[lane]
    mark(seen, signed(zero_bins[column]))
    while link >= 0:
        link, row, at = links[link, 0], links[link, 1], links[link, 2]
        _add_row(gradients, row, n_lanes, flat(own), at)
        for lane in range(unsigned(n_lanes)):
            zero[lane] -= gradients[unsigned(row * n_lanes) + lane]
        mark(seen, at)


@inlined
def list_seen(own: Sums, n_values: int, seen: Words, filled: Sums) -> int:
    """List the non-empty value bins among those in `seen`, clear that, and return their count."""
    count = 0
    for word in range((len(own) + 63) >> 6):
        bits, seen[word] = seen[word], 0
        while bits:
            at = unsigned(word << 6) + trailing_zeros(bits)
            bits &= bits - unsigned(1)
            if at >= unsigned(n_values):
                break
            filled[unsigned(count)] = at
            count += is_filled(own, at)
    return count


@inlined
def clear_bins(own: Sums, filled: Sums) -> None:
    """Zero the `filled` bins of `own`, and its last bin, which may be for missing values."""
    for lane in range(unsigned(own.shape[1])):
        own[unsigned(len(own) - 1), lane] = 0
    for index in range(unsigned(len(filled))):
        at = unsigned(filled[index])
        own[at, 0] = own[at, 1] = 0
        for lane in range(unsigned(2), unsigned(own.shape[1])):
            own[at, lane] = 0
