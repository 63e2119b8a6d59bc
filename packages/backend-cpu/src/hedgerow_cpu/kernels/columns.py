"""Passes over (rows, columns) arrays that treat each column in its own way.

Most take the array flat, with their per-column arguments repeated to fill a *period* of a few
hundred cells. The inner loop is then long and contiguous, however few the columns are.
"""

import numpy as np

from hedgerow.interfaces import Floats, HostArray, Indices, Sums

from .compiling import kernel, unsigned


@kernel
def largest_bits(bits: HostArray, no_sign: int, largest: HostArray) -> None:
    """Floats seen as integers, whose order is then that of their magnitudes, with NaN on top."""
    for start in range(0, len(bits), len(largest)):
        some = bits[start : start + len(largest)]
        for at in range(unsigned(len(some))):
            largest[at] = max(largest[at], some[at] & no_sign)


@kernel
def count_small(values: HostArray, limits: HostArray, nonzero: HostArray, small: HostArray) -> None:
    """All in 32 bits."""
    for start in range(0, len(values), len(limits)):
        some = values[start : start + len(limits)]
        for at in range(unsigned(len(some))):
            nonzero[at] += some[at] != 0
            small[at] += (some[at] != 0) & (abs(some[at]) < limits[at])


@kernel
def quantise(
    values: HostArray, scales: Floats, least: Floats, limit: float, steps: HostArray, totals: Sums
) -> None:
    """`least` is the fewest steps that a positive value gets."""
    for start in range(0, len(values), len(scales)):
        some, into = values[start : start + len(scales)], steps[start : start + len(scales)]
        for at in range(unsigned(len(some))):
            floor = least[at] if some[at] > 0 else -limit
            step = np.int32(min(max(np.rint(some[at] * scales[at]), floor), limit))
            into[at] = step
            totals[at] += step


@kernel
def fixed_sums(values: HostArray, scales: Floats, sums: Sums) -> None:
    for start in range(0, len(values), len(scales)):
        some = values[start : start + len(scales)]
        for at in range(unsigned(len(some))):
            sums[at] += np.int64(np.rint(some[at] * scales[at]))


@kernel
def grouped_sums(
    values: HostArray, scales: Floats, groups: Indices, fixed: tuple[int, ...], sums: Sums
) -> None:
    """Flat (rows, columns) into flat (groups, columns), with no period."""
    width = unsigned(len(fixed) or len(scales))
    for row in range(unsigned(len(groups))):
        source, target = row * width, unsigned(groups[row]) * width
        for column in range(width):
            sums[target + column] += np.int64(np.rint(values[source + column] * scales[column]))


@kernel
def add_leaves(
    margins: HostArray, nodes: Indices, values: HostArray, n_outputs: int, fixed: tuple[int, ...]
) -> None:
    """Flat (nodes, outputs) into flat (rows, outputs), with no period."""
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
    """A `Mixture` of (rows, columns), with no period. `partial` is (8, rows taken at a time)."""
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
