"""Where a cut lies between two neighbouring values, and which neighbours need none."""

from itertools import pairwise
from typing import Final, NamedTuple, Self

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray, Sums

#: Values that differ by less than this share, 16 to 32 roundings of a float64, count as equal.
_ROUNDINGS: Final = 2.0**-48

#: How far a difference that is mere rounding must be from the column's real differences.
_CLEARLY_LESS: Final = 2.0**-16

_LARGEST_FLOAT32: Final = float(np.finfo(np.float32).max)


class Neighbours(NamedTuple):
    """For each cut, in order: its column, and the nearest training value on either side."""

    columns: Sums
    below: Floats
    above: Floats

    def take(self, chosen: HostArray) -> Self:
        return type(self)(self.columns[chosen], self.below[chosen], self.above[chosen])


def thresholds_between(below: Floats, above: Floats) -> Floats:
    """Return thresholds halfway, such that both values stay on their sides when cast to float32.

    It is a float32 itself where one fits, so that a format which compares in float32 loses nothing.
    """
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        middle = np.nan_to_num(below / 2 + above / 2)
        found, low, high = (
            values.astype(np.float32).astype(np.float64)
            for values in (middle.clip(-_LARGEST_FLOAT32, _LARGEST_FLOAT32), below, above)
        )
        tight = np.flatnonzero((found < below) | (found >= above) | (found >= high))
        below, above, low, high = below[tight], above[tight], low[tight], high[tight]
        # Where the two round apart, stay among the numbers that round as the lower one does.
        limit = np.where(low < high, np.fmin(above, low / 2 + high / 2), above)
        middle = np.where(low < high, below / 2 + limit / 2, middle[tight])
        middle = np.where((below <= low) & (low < above), low, middle)
    found[tight] = np.where((below <= middle) & (middle < limit), middle, below)
    return found + 0.0


def past_roundings(values: Floats) -> Floats:
    """Return the largest number that counts as equal to each. Whole numbers always stay apart."""
    with np.errstate(under="ignore"):
        return values + np.minimum(np.abs(values) * _ROUNDINGS, 0.25)


def without_roundings(cuts: Neighbours) -> Neighbours:
    """Drop the cuts between a column's distinct values that only part rounding errors."""
    columns, below, above = cuts
    with np.errstate(over="ignore", under="ignore"):
        sizes = np.nan_to_num(np.maximum(-below, above), posinf=0)
        close = above - below <= sizes.max(initial=0) * _ROUNDINGS
    doubtful = np.unique(columns[close][above[close] - below[close] < 1])
    if not len(doubtful):
        return cuts
    kept = np.ones(len(columns), bool)
    for start, stop in columns.searchsorted(np.column_stack((doubtful, doubtful + 1))).tolist():
        own = slice(start, stop)
        kept[own] = ~_part_roundings(below[own], above[own], sizes[own])
    return cuts.take(kept)


def _part_roundings(below: Floats, above: Floats, sizes: Floats) -> Flags:
    """Flag a column's gaps that are roundings of the value or, as in sin(pi), of the column."""
    with np.errstate(over="ignore", under="ignore"):
        gaps, usual = above - below, np.sort(sizes)[len(sizes) // 2] * _ROUNDINGS
        limits = sizes * _ROUNDINGS
        limits = np.where(gaps >= usual * _CLEARLY_LESS, np.maximum(limits, usual), limits)
        slight: Flags = (gaps <= limits) & (gaps < 1)
        if (~slight & (gaps * _CLEARLY_LESS <= limits) & (gaps < 1)).any():
            return np.zeros_like(slight)
    # Many slight steps in a row are a fine scale, such as microseconds since 1970.
    ends = np.flatnonzero(np.diff(slight, prepend=False, append=False))
    for start, stop in list(pairwise(ends.tolist()))[::2]:
        slight[start:stop] = above[stop - 1] - below[start] <= limits[start]
    return slight
