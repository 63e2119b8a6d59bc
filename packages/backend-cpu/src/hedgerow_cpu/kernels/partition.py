"""Moving rows from nodes to their children.

Rows are cut into shards, one for each thread. `order` lists each shard's rows so that a node's are
together, ascending, with the sampled ones first. ``spans[shard, node]`` says where they begin,
where the sampled ones end, and where they all end.

`layout` tells how to read a split's record: the place of its bitset, the global number of the
table's first feature, and every feature's `offsets`, `categorical` and `has_missing`.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import HostArray, Indices, SplitCandidates, Sums

from .compiling import inlined, kernel, routine, signed, unsigned
from .simd import count_ones, load_widened, permuted, store_vector, zero_unless

_EIGHT = (0,) * 8

#: For each byte, the positions of its ones and then those of its zeros.
_ONES_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, stable=True).astype(np.int8)
_ONES_FIRST = _ONES_FIRST.ravel()

BEGIN, SAMPLED_END, END = range(3)
_FEATURE, _BIN = SplitCandidates.FEATURE, SplitCandidates.BIN
_MISSING_LEFT = SplitCandidates.MISSING_LEFT


@kernel
def start_order(order: HostArray, begin: int, end: int, sample: HostArray | None) -> int:
    """Put one shard's rows in the root, and return where its sampled rows end."""
    if sample is None:
        for row in range(unsigned(begin), unsigned(end)):
            order[row] = row
        return end
    sampled_end = begin
    for row in range(unsigned(begin), unsigned(end)):
        sampled_end += sample[row] != 0
    inside, outside = begin, sampled_end
    for row in range(unsigned(begin), unsigned(end)):
        sampled = sample[row] != 0
        order[unsigned(inside if sampled else outside)] = row
        inside += sampled
        outside += not sampled
    return sampled_end


@routine
def write_route(record: Sums, layout: Any, route: HostArray) -> int:
    """Write 1 for each bin that a split sends left and 0 for the others. Return its column."""
    first_word, first_feature, offsets, categorical, has_missing = layout
    feature, last_left = record[_FEATURE], record[_BIN]
    n_bins = offsets[feature + 1] - offsets[feature]
    if categorical[feature]:
        for at in range(n_bins):
            route[unsigned(at)] = record[unsigned(first_word + (at >> 6))] >> (at & 63) & 1
    else:
        for at in range(n_bins):
            route[unsigned(at)] = at <= last_left
    if has_missing[feature]:
        route[n_bins - 1] = record[_MISSING_LEFT]
    column: int = feature - first_feature
    return column


@inlined
def n_sampled(spans: Sums, node: int) -> int:
    """Return the number of a node's sampled rows, over all shards."""
    count = 0
    for own in spans:
        count += own[node, SAMPLED_END] - own[node, BEGIN]
    return count


@kernel
def count_sampled(spans: Sums, nodes: Indices, counts: Sums) -> None:
    """Write each node's number of sampled rows into `counts`, (nodes,)."""
    for at in range(len(nodes)):
        counts[at] = n_sampled(spans, nodes[at])


@routine
def split_node(
    order: HostArray,
    spans: Sums,
    node: int,
    child: int,
    bins: HostArray,
    route: HostArray,
    spare: HostArray,
) -> None:
    """Move one shard's rows of `node` to `child` and the next node, stably and without branches.

    Rows that go left move up in place, and the others wait in `spare`. All of eight rows are
    written to both sides, each side's own first, and the next eight overwrite the rest.
    """
    span = spans[node]
    left, right = unsigned(span[BEGIN]), unsigned(0)
    for stop in (SAMPLED_END, END):
        begin, end = unsigned(span[stop - 1]), unsigned(span[stop])
        whole, eight = end - (end - begin & unsigned(7)), unsigned(8)
        for at in range(begin, whole, eight):
            lefts = unsigned(0)
            for index in range(8):
                lefts |= unsigned(route[bins[order[at + unsigned(index)]]]) << unsigned(index)
            rows, rights = load_widened(order, at, order, _EIGHT), lefts ^ unsigned(255)
            to_left = load_widened(_ONES_FIRST, lefts * eight, order, _EIGHT)
            to_right = load_widened(_ONES_FIRST, rights * eight, order, _EIGHT)
            store_vector(order, left, permuted(rows, to_left))
            store_vector(spare, right, permuted(rows, to_right))
            left, right = left + count_ones(lefts), right + count_ones(rights)
        for at in range(whole, end):
            row = order[at]
            order[left] = spare[right] = row
            goes_left = unsigned(route[bins[row]])
            left += goes_left
            right += goes_left ^ unsigned(1)
        spans[child, stop], spans[child + 1, stop] = left, right
    for at in range(right):
        order[left + at] = spare[at]
    spans[child, BEGIN], spans[child + 1, BEGIN] = span[BEGIN], left
    spans[child + 1, SAMPLED_END] += np.int64(left)
    spans[child + 1, END] = span[END]


@kernel
def partition(
    order: HostArray,
    spans: Sums,
    nodes: Indices,
    first_child: int,
    records: Sums | None,
    layout: Any,
    route: HostArray,
    spare: HostArray,
    by_column: HostArray,
) -> None:
    """Split nodes within one shard. Without `records`, `by_column` is one column of marks."""
    column, route[0], route[1] = 0, 0, 1
    for at in range(len(nodes)):
        if records is not None:
            column = write_route(records[at], layout, route)
        node, child = signed(nodes[at]), first_child + 2 * at
        split_node(order, spans, node, child, by_column[column], route, spare)


@routine
def mark_rows(
    rows: HostArray, entries: Any, column: int, route: HostArray, marks: HostArray
) -> None:
    """Route rows of a sparse table, with a binary search for the column among their entries."""
    row_starts, entry_columns, entry_bins, zero_bins = entries
    for row in rows:
        low, end = row_starts[row], row_starts[unsigned(row) + unsigned(1)]
        count = end - low
        while count > 1:
            half = count >> 1
            low += zero_unless(entry_columns[unsigned(low + half)] <= column, half)
            count -= half
        stored = count and entry_columns[unsigned(low)] == column
        marks[row] = route[unsigned(entry_bins[unsigned(low)] if stored else zero_bins[column])]


@kernel
def mark(
    order: HostArray,
    spans: Sums,
    nodes: Indices,
    records: Sums,
    layout: Any,
    route: HostArray,
    marks: HostArray,
    by_column: Any,
    entries: Any,
) -> None:
    """Set `marks`, (rows,), to 1 for one shard's rows of `nodes` that go left, and else to 0."""
    for at in range(len(nodes)):
        rows = order[spans[nodes[at], BEGIN] : spans[nodes[at], END]]
        column = write_route(records[at], layout, route)
        if by_column is not None:
            bins = by_column[column]
            for row in rows:
                marks[row] = route[bins[row]]
        if entries is not None:
            mark_rows(rows, entries, column, route, marks)


@kernel
def label_rows(order: HostArray, spans: Sums, nodes: Indices, row_nodes: Indices) -> None:
    """Write each row's node into `row_nodes`, (rows,), for one shard's rows of `nodes`."""
    for node in nodes:
        for at in range(unsigned(spans[node, BEGIN]), unsigned(spans[node, END])):
            row_nodes[order[at]] = node


@inlined
def follow_split(
    order: HostArray,
    spans: Sums,
    node: int,
    child: int,
    column: int,
    route: HostArray,
    spare: HostArray,
    by_column: Any,
    sparse: Any,
) -> None:
    """Split a node of either kind of table. `sparse` is its entries, then a mark for each row."""
    if by_column is not None:
        split_node(order, spans, node, child, by_column[column], route, spare)
    if sparse is not None:
        mark_rows(
            order[spans[node, BEGIN] : spans[node, END]], sparse[:4], column, route, sparse[4]
        )
        # A mark of 1 stands for left.
        route[0], route[1] = 0, 1
        split_node(order, spans, node, child, sparse[4], route, spare)


@kernel
def descend(
    begin: int,
    end: int,
    order: HostArray,
    spans: Sums,
    left: Indices,
    records: Sums,
    layout: Any,
    route: HostArray,
    spare: HostArray,
    by_column: Any,
    sparse: Any,
) -> None:
    """Take one shard's rows down a finished tree, and leave each one's leaf in `spare`."""
    for row in range(unsigned(begin), unsigned(end)):
        order[row] = row
    spans[0, BEGIN], spans[0, SAMPLED_END], spans[0, END] = begin, end, end
    for node in range(len(left)):
        if left[node]:
            child, column = signed(left[node]), write_route(records[node], layout, route)
            follow_split(order, spans, node, child, column, route, spare[begin:], by_column, sparse)
    for node in range(len(left)):
        for at in range(
            unsigned(spans[node, BEGIN]), unsigned(0 if left[node] else spans[node, END])
        ):
            spare[order[at]] = node
