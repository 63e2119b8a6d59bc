"""Passes over (rows, columns) arrays that treat each column in its own way.

Most take the array flat, and repeat their per-column arguments to fill a *period* of a few hundred
cells. The inner loop is then long and contiguous, however few the columns are. Their last
argument is zeros, (results, period), and receives the columns' results at the start of each row.
"""

import numpy as np

from hedgerow.interfaces import Floats, HostArray, Indices, Sums

from .compiling import kernel, part, unsigned
from .simd import add_into
from .vectors import WIDTH, load_reals, nearest_integers


@part
def _repeat(per_column: Floats, period: Floats) -> None:
    for start in range(0, len(period), len(per_column)):
        for column in range(unsigned(len(per_column))):
            period[unsigned(start) + column] = per_column[column]


@part
def _fold(period: HostArray, n_columns: int) -> None:
    for start in range(n_columns, len(period), n_columns):
        for column in range(unsigned(n_columns)):
            period[column] += period[unsigned(start) + column]


@kernel
def largest_bits(bits: HostArray, n_columns: int, no_sign: int, results: HostArray) -> None:
    """Write each column's largest magnitude, as float bits, into ``results[0]``.

    `bits` is flat (rows, columns) floats viewed as integers. Without their sign these have the
    order of the magnitudes, with NaN on top.
    """
    largest = results[0]
    for start in range(0, len(bits), len(largest)):
        some = bits[start : start + len(largest)]
        for at in range(unsigned(len(some))):
            largest[at] = max(largest[at], some[at] & no_sign)
    for at in range(len(largest) - 1, n_columns - 1, -1):
        largest[at - n_columns] = max(largest[at - n_columns], largest[at])


@kernel
def count_small(values: HostArray, limits: Floats, period: HostArray, results: HostArray) -> None:
    """Count each column's nonzero values, and those of them with a magnitude under `limits`.

    `values` is flat (rows, columns), and `results` is (2, period). `period` has the dtype of
    `values` and the counts are uint32, so that vectors hold more.
    """
    nonzero, small = results[0], results[1]
    for column in range(len(limits)):
        period[column] = limits[column]
        if period[column] < limits[column]:
            period[column] = np.nextafter(period[column], np.float32(np.inf))
    _repeat(period[: len(limits)], period)
    for start in range(0, len(values), len(period)):
        some = values[start : start + len(period)]
        for at in range(unsigned(len(some))):
            nonzero[at] += some[at] != 0
            small[at] += (some[at] != 0) & (abs(some[at]) < period[at])
    _fold(nonzero, len(limits))
    _fold(small, len(limits))


@kernel
def quantise(
    values: HostArray,
    scales: Floats,
    n_outputs: int,
    limit: float,
    steps: HostArray,
    periods: Floats,
    results: Sums,
) -> None:
    """Round ``values * scales`` to integer `steps` within `limit`, and total them by lane.

    `values` and `steps` are flat (rows, lanes). A positive value in a lane from `n_outputs` on gets
    at least one step. `periods`, (2, period), is working memory.
    """
    period, least, totals = periods[0], periods[1], results[0]
    for column in range(len(scales)):
        least[column] = column >= n_outputs
    _repeat(least[: len(scales)], least)
    _repeat(scales, period)
    for start in range(0, len(values), len(period)):
        some, into = values[start : start + len(period)], steps[start : start + len(period)]
        for at in range(unsigned(len(some))):
            floor = least[at] if some[at] > 0 else -limit
            step = np.int32(min(max(np.rint(some[at] * period[at]), floor), limit))
            into[at] = step
            totals[at] += step
    _fold(totals, len(scales))


@kernel
def fixed_sums(
    values: HostArray, scales: Floats, squares: bool, period: Floats, results: Sums
) -> None:
    """Total ``rint(values * scales)``, flat (rows, columns), by column into ``results[0]``.

    With `squares`, each value is squared first.
    """
    sums = results[0]
    _repeat(scales, period)
    for start in range(0, len(values), len(period)):
        some = values[start : start + len(period)]
        for at in range(unsigned(len(some))):
            value = np.float64(some[at])
            sums[at] += np.int64(np.rint((value * value if squares else value) * period[at]))
    _fold(sums, len(scales))


@kernel
def grouped_sums(
    values: HostArray, scales: Floats, groups: Indices, fixed: tuple[int, ...], sums: Sums
) -> None:
    """Add ``rint(values * scales)``, flat (rows, columns), to `sums`, flat (groups, columns)."""
    width = unsigned(len(fixed) or len(scales))
    whole = width - width % unsigned(WIDTH)
    for row in range(unsigned(len(groups))):
        source, target = row * width, unsigned(groups[row]) * width
        for column in range(unsigned(0), whole, unsigned(WIDTH)):
            terms = load_reals(values, source + column) * load_reals(scales, column)
            add_into(sums, target + column, nearest_integers(terms))
        for column in range(whole, width):
            sums[target + column] += np.int64(np.rint(values[source + column] * scales[column]))


@kernel
def add_leaves(
    margins: HostArray, nodes: Indices, values: HostArray, n_outputs: int, fixed: tuple[int, ...]
) -> None:
    """Add each row's node's `values`, flat (nodes, outputs), to flat (rows, outputs) `margins`."""
    width = unsigned(len(fixed) or n_outputs)
    for row in range(unsigned(len(nodes))):
        source, target = unsigned(nodes[row]) * width, row * width
        for output in range(width):
            margins[target + output] += values[source + output]


@kernel
def mix(
    values: HostArray,
    offsets: Sums,
    columns: Indices,
    factors: Floats,
    partial: Floats,
    mixed: HostArray,
) -> None:
    """Apply a `Mixture` to `values`, (rows, columns), and write `mixed`, (rows, results).

    `partial`, (8, rows taken at a time), is working memory.
    """
    for start in range(0, len(values), partial.shape[1]):
        some = values[start : start + partial.shape[1]]
        for result in range(len(offsets) - 1):
            width = min(offsets[result + 1] - offsets[result], 8)
            for index in range(offsets[result + 1] - offsets[result]):
                term, sums = offsets[result] + index, partial[index & 7]
                column, factor = unsigned(columns[term]), factors[term]
                for row in range(unsigned(len(some))):
                    sums[row] = (sums[row] if index >= 8 else 0.0) + some[row, column] * factor
            for half in (4, 2, 1):
                for index in range(width - half):
                    for row in range(unsigned(len(some))):
                        partial[index, row] += partial[index + half, row]
                width = min(width, half)
            for row in range(len(some)):
                mixed[start + row, result] = partial[0, row]
