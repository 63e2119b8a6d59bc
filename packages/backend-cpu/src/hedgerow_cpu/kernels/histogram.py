"""Summing quantised gradients by bin: most of the time of a fit.

A task is a row of (node, first, stop, slot): it sums the node's sampled rows from `first` up to
`stop`, counted across the shards, into that row of the pool. A slot is flat (bins, lanes) int64.
"""

from hedgerow.interfaces import HostArray, Indices, Sums

from .compiling import kernel, part, unsigned
from .simd import add_into, load_widened, prefetch

#: `order` and the gradients have this many spare elements, since reads run ahead of their use.
PADDING = 32

_ROWS_AHEAD = 16


@part
def _add_rows(
    order: HostArray,
    begin: int,
    end: int,
    by_row: HostArray,
    columns: Sums,
    offsets: Sums,
    gradients: HostArray,
    n_lanes: int,
    vector: tuple[int, ...],
    sums: HostArray,
) -> None:
    """One vector add for each row and feature. Four rows share the loads of a feature's place."""
    width, lanes, stride = unsigned(len(vector)), unsigned(n_lanes), unsigned(by_row.shape[1])
    bins, one = by_row.reshape(-1), unsigned(1)
    first_column, last_column = unsigned(columns[0]), unsigned(columns[-1])
    # Looking up a feature's place delays its updates by more than they take.
    size, regular = unsigned(offsets[1]), columns[-1] - columns[0] == len(columns) - 1
    for feature in range(len(columns)):
        regular &= offsets[feature] == feature * offsets[1]
    whole = end - (end - begin) % 4
    for at in range(unsigned(begin), unsigned(whole), unsigned(4)):
        for ahead in range(_ROWS_AHEAD, _ROWS_AHEAD + 4):
            coming = unsigned(order[at + unsigned(ahead)])
            prefetch(bins, coming * stride + first_column)
            prefetch(bins, coming * stride + last_column)
            prefetch(gradients, coming * lanes)
            if len(vector) > 2:
                prefetch(gradients, coming * lanes + width - one)
        a, b = unsigned(order[at]), unsigned(order[at + one])
        c, d = unsigned(order[at + unsigned(2)]), unsigned(order[at + unsigned(3)])
        of_a = load_widened(gradients, a * lanes, sums, vector)
        of_b = load_widened(gradients, b * lanes, sums, vector)
        of_c = load_widened(gradients, c * lanes, sums, vector)
        of_d = load_widened(gradients, d * lanes, sums, vector)
        column, offset = first_column, unsigned(0)
        for feature in range(unsigned(len(columns))):
            if not regular:
                column, offset = unsigned(columns[feature]), unsigned(offsets[feature])
            bin_a, bin_b = bins[a * stride + column], bins[b * stride + column]
            bin_c, bin_d = bins[c * stride + column], bins[d * stride + column]
            add_into(sums, (offset + bin_a) * width, of_a)
            add_into(sums, (offset + bin_b) * width, of_b)
            add_into(sums, (offset + bin_c) * width, of_c)
            add_into(sums, (offset + bin_d) * width, of_d)
            column, offset = column + one, offset + size
    for at in range(unsigned(whole), unsigned(end)):
        a = unsigned(order[at])
        of_a = load_widened(gradients, a * lanes, sums, vector)
        for feature in range(unsigned(len(columns))):
            bin_a = bins[a * stride + unsigned(columns[feature])]
            add_into(sums, (unsigned(offsets[feature]) + bin_a) * width, of_a)


@part
def _flush(
    sums: HostArray, vector: tuple[int, ...], n_used: int, n_lanes: int, add: bool, target: Sums
) -> None:
    """Move the first `n_used` lanes of (bins, width) into (bins, lanes), and clear them."""
    width, keep = unsigned(len(vector)), -1 if add else 0
    if n_lanes == len(vector):
        for at in range(unsigned(len(sums))):
            target[at] = (target[at] & keep) + sums[at]
    else:
        for at in range(unsigned(len(sums)) // width):
            source, into = at * width, at * unsigned(n_lanes)
            for lane in range(width):
                if lane < unsigned(n_used):
                    target[into + lane] = (target[into + lane] & keep) + sums[source + lane]
    for at in range(unsigned(len(sums))):
        sums[at] = 0


@kernel
def build_dense(
    tasks: Sums,
    order: HostArray,
    spans: Sums,
    by_row: HostArray,
    columns: Sums,
    offsets: Sums,
    first_bin: int,
    gradients: HostArray,
    n_lanes: int,
    lane_range: tuple[int, int],
    vector: tuple[int, ...],
    sums: HostArray,
    rows_per_flush: int,
    pool: Sums,
) -> None:
    """Build a block of features, whose `offsets` count from `first_bin`, for a range of lanes.

    Rows are summed in `sums`, (bins, width), which is narrow enough to stay in the cache and is
    flushed before it can overflow. A vector's lanes past the range sum whatever follows in memory,
    and are dropped.
    """
    for at in range(unsigned(len(sums))):
        sums[at] = 0
    for task in tasks:
        for lane in range(lane_range[0], lane_range[1], len(vector)):
            target = pool[task[3], first_bin * n_lanes + lane :]
            n_used = min(len(vector), lane_range[1] - lane)
            passed, unflushed, add = 0, 0, False
            for shard in range(len(spans)):
                begin, end = spans[shard, task[0], 0], spans[shard, task[0], 1]
                start, stop = begin + max(task[1] - passed, 0), min(end, begin + task[2] - passed)
                passed += end - begin
                while start < stop:
                    if unflushed == rows_per_flush:
                        _flush(sums, vector, n_used, n_lanes, add, target)
                        unflushed, add = 0, True
                    end = min(stop, start + rows_per_flush - unflushed)
                    some = gradients[lane:]
                    _add_rows(
                        order, start, end, by_row, columns, offsets, some, n_lanes, vector, sums
                    )
                    unflushed += end - start
                    start = end
            _flush(sums, vector, n_used, n_lanes, add, target)


@kernel
def build_sparse(
    tasks: Sums,
    order: HostArray,
    spans: Sums,
    row_starts: Sums,
    entry_columns: Indices,
    entry_bins: Indices,
    zero_bins: Indices,
    column_offsets: Sums,
    gradients: HostArray,
    totals: Sums,
    fixed: tuple[int, ...],
    n_bins: int,
    pool: Sums,
) -> None:
    """Build every column whose offset is not negative. Its zero bin gets what the rest lack."""
    lanes = unsigned(len(fixed) or len(totals))
    for task in tasks:
        target = pool[task[3]]
        for at in range(unsigned(n_bins) * lanes):
            target[at] = 0
        for lane in range(lanes):
            totals[lane] = 0
        passed = 0
        for shard in range(len(spans)):
            begin, end = spans[shard, task[0], 0], spans[shard, task[0], 1]
            for at in range(begin + max(task[1] - passed, 0), min(end, begin + task[2] - passed)):
                row = unsigned(order[at])
                own = gradients[row * lanes :]
                for lane in range(lanes):
                    totals[lane] += own[lane]
                for entry in range(row_starts[row], row_starts[row + unsigned(1)]):
                    column = entry_columns[entry]
                    if column_offsets[column] >= 0:
                        stored = unsigned(column_offsets[column] + entry_bins[entry]) * lanes
                        zero = unsigned(column_offsets[column] + zero_bins[column]) * lanes
                        for lane in range(lanes):
                            target[stored + lane] += own[lane]
                            target[zero + lane] -= own[lane]
            passed += end - begin
        for column in range(len(column_offsets)):
            if column_offsets[column] >= 0:
                zero = unsigned(column_offsets[column] + zero_bins[column]) * lanes
                for lane in range(lanes):
                    target[zero + lane] += totals[lane]


@kernel
def subtract(pool: Sums, parents: Indices, children: Indices, begin: int, end: int) -> None:
    for pair in range(len(parents)):
        parent, child = pool[parents[pair]], pool[children[pair]]
        for at in range(unsigned(begin), unsigned(end)):
            parent[at] -= child[at]
