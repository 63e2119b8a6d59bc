"""Histogram kernels: the parts that the dense builders share, and the sparse builder.

A task is a row of (node, first, stop, slot): it sums the node's sampled rows from `first` up to
`stop`, counted across the shards, into that row of the pool. A slot is flat (bins, lanes) int64.
"""

from typing import Any

from hedgerow.interfaces import HostArray, Indices, Sums

from .compiling import kernel, part, routine, unsigned
from .partition import BEGIN, SAMPLED_END, n_sampled
from .simd import flat

NODE, FIRST, STOP, SLOT = range(4)

#: Lists of rows, bins and gradients have this many spare elements, since reads run past their use.
PADDING = 32

ROWS_AHEAD = 20

#: The stride between features' sums when bins are bytes. As a constant it costs no register or add,
#: and the extra bins keep features with few bins from sharing a cache set.
BYTE_BINS = 256 + 8


@kernel
def whole_tasks(spans: Sums, nodes: Indices, slots: Indices, tasks: Sums) -> None:
    """Fill `tasks`, (nodes, 4), with one task per node that covers all its sampled rows."""
    for at in range(len(nodes)):
        tasks[at, NODE], tasks[at, FIRST], tasks[at, SLOT] = nodes[at], 0, slots[at]
        tasks[at, STOP] = n_sampled(spans, nodes[at])


@part
def list_rows(order: HostArray, spans: Sums, task: Sums, done: int, rows: HostArray) -> int:
    """List as many of a task's rows as fit, after the first `done`, and count them."""
    first = task[FIRST] + done
    stop, count = min(task[STOP], first + len(rows) - PADDING), 0
    for shard in range(len(spans)):
        own = order[spans[shard, task[NODE], BEGIN] : spans[shard, task[NODE], SAMPLED_END]]
        some, into = own[max(first, 0) : max(stop, 0)], rows[count:]
        for at in range(unsigned(len(some))):
            into[at] = some[at]
        first, stop, count = first - len(own), stop - len(own), count + len(some)
    return count


@routine
def build_sparse(
    tasks: Sums,
    summands: Any,
    entries: Any,
    column_offsets: Sums,
    offsets: Sums,
    totals: Sums,
    fixed: tuple[int, ...],
) -> None:
    """Build histograms as `building.build` describes, from binned CSR rows.

    The bin of zero gets the node's totals minus the column's other bins. Those are subtracted entry
    by entry, or bin by bin if the node has more entries than there are bins.
    """
    order, spans, gradients, pool = summands
    row_starts, entry_columns, entry_bins, zero_bins = entries
    lanes = unsigned(len(fixed) or len(totals))
    entries_per_row = len(entry_columns) / max(len(row_starts) - 1, 1)
    for task in tasks:
        target = flat(pool[task[SLOT]])
        by_bin = (task[STOP] - task[FIRST]) * entries_per_row > offsets[-1]
        for at in range(unsigned(offsets[-1]) * lanes):
            target[at] = 0
        for lane in range(lanes):
            totals[lane] = 0
        first, stop = task[FIRST], task[STOP]
        for shard in range(len(spans)):
            some = order[spans[shard, task[NODE], BEGIN] : spans[shard, task[NODE], SAMPLED_END]]
            for row in some[max(first, 0) : max(stop, 0)]:
                own = gradients[unsigned(row) * lanes :]
                for lane in range(lanes):
                    totals[lane] += own[lane]
                for entry in range(row_starts[row], row_starts[row + 1]):
                    column = entry_columns[entry]
                    if column_offsets[column] >= 0:
                        stored = unsigned(column_offsets[column] + entry_bins[entry]) * lanes
                        for lane in range(lanes):
                            target[stored + lane] += own[lane]
                        if not by_bin:
                            zero = unsigned(column_offsets[column] + zero_bins[column]) * lanes
                            for lane in range(lanes):
                                target[zero + lane] -= own[lane]
            first, stop = first - len(some), stop - len(some)
        n_done = 0
        for column in range(len(column_offsets)):
            if column_offsets[column] < 0:
                continue
            n_done += 1
            zero = unsigned(column_offsets[column] + zero_bins[column]) * lanes
            keep = 0 if by_bin else -1
            for lane in range(lanes):
                target[zero + lane] = (target[zero + lane] & keep) + totals[lane]
            for at in range(offsets[n_done - 1], offsets[n_done] if by_bin else 0):
                if unsigned(at) * lanes != zero:
                    for lane in range(lanes):
                        target[zero + lane] -= target[unsigned(at) * lanes + lane]
