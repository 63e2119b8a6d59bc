"""From values to bins."""

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray, Sums

from .compiling import kernel, part, unsigned
from .simd import zero_unless

_TILE_ROWS = 256


@part
def _find_bins(values: Floats, edges: Floats, categorical: bool, found: Sums) -> None:
    """Find each value's bin. The binary searches go in lockstep, so that their loads overlap."""
    count = unsigned(len(values))
    for at in range(count):
        found[at] = 0
    remaining = 0 if categorical else len(edges) - np.isnan(edges[-1])
    while remaining > 1:
        half = remaining >> 1
        for at in range(count):
            found[at] += zero_unless(edges[unsigned(found[at] + half - 1)] < values[at], half)
        remaining -= half
    for at in range(count):
        if np.isnan(values[at]):
            found[at] = len(edges) - 1
        elif categorical:
            found[at] = np.int64(values[at])


@kernel
def bin_block(
    block: Floats,
    first_row: int,
    edges: Floats,
    offsets: Sums,
    categorical: Flags,
    found: Sums,
    by_column: HostArray,
) -> None:
    """Bin `block`, (columns, some rows), into (columns, rows). `found` is working memory."""
    for column in range(len(block)):
        own = edges[offsets[column] : offsets[column + 1]]
        for start in range(0, block.shape[1], len(found)):
            values = block[column, start : start + len(found)]
            _find_bins(values, own, categorical[column], found)
            for at in range(unsigned(len(values))):
                by_column[column, unsigned(first_row + start) + at] = found[at]


@kernel
def bin_entries(
    values: Floats, starts: Sums, edges: Floats, offsets: Sums, categorical: Flags, found: Sums
) -> None:
    """Bin the values of consecutive columns, of which each has those from its start to the next."""
    for column in range(len(starts) - 1):
        begin, end = starts[column] - starts[0], starts[column + 1] - starts[0]
        own = edges[offsets[column] : offsets[column + 1]]
        _find_bins(values[begin:end], own, categorical[column], found[begin:end])


@kernel
def sum_in_order(weights: Sums, rows: HostArray, before: Sums) -> None:
    before[0] = total = 0
    for at in range(unsigned(len(rows))):
        total += weights[rows[at]]
        before[at + unsigned(1)] = total


@kernel
def bin_sorted(
    values: HostArray, rows: HostArray, edges: Floats, categorical: bool, bins: HostArray
) -> None:
    """Bin one column from its sorted values. Rows that are not listed are missing."""
    if len(rows) < len(bins):
        for row in range(unsigned(len(bins))):
            bins[row] = len(edges) - 1
    at = unsigned(0)
    for number in range(len(edges)):
        edge = np.float64(number) if categorical else edges[number]
        while at < unsigned(len(rows)) and values[at] <= edge:
            bins[rows[at]] = number
            at += unsigned(1)


@kernel
def transpose(by_column: HostArray, first: int, stop: int, by_row: HostArray) -> None:
    for start in range(first, stop, _TILE_ROWS):
        for column in range(unsigned(len(by_column))):
            for row in range(unsigned(start), unsigned(min(start + _TILE_ROWS, stop))):
                by_row[row, column] = by_column[column, row]
