"""Finding wide gaps inside bins, such as that between a sentinel and the real values."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Floats, Sums

from .order_statistics import GlobalOrder

#: A gap is wide if it is wider than this many bins on one side of it.
_BINS: Final = 8

#: How often a bin is halved at most.
_HALVINGS: Final = 6

#: Infinities stand here, so that differences stay finite.
_FAR: Final = 2.0**1018


def wide_gaps(order: GlobalOrder, columns: Sums, ends: Floats, most: Sums) -> tuple[Sums, Sums]:
    """Return the column of each of the `most` widest gaps, and the number of values below it.

    `ends` are each column's least value and then the largest of each bin, without repeats.
    """
    ends, numbers = ends.clip(-_FAR, _FAR), np.arange(len(ends))
    first, last = columns.searchsorted(columns), columns.searchsorted(columns, "right") - 1
    before, after = np.maximum(numbers - _BINS, first), np.minimum(numbers + _BINS, last)
    with np.errstate(invalid="ignore", under="ignore"):
        left = (ends - ends[before]) / (numbers - before)
        right = (ends[after] - ends) / (after - numbers)
    inside = columns[1:] == columns[:-1]
    # One row for each stretch of values: its column, its two ends, and the width that is wide.
    stretches = np.column_stack(
        (columns[1:], ends[:-1], ends[1:], _BINS * np.fmin(left[:-1], right[1:]))
    )[inside]

    found = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for _ in range(_HALVINGS):
        stretches = stretches[stretches[:, 2] - stretches[:, 1] > stretches[:, 3]]
        if not len(stretches):
            break
        owners, (_, low, high, wide) = stretches[:, 0].astype(np.int64), stretches.T
        with np.errstate(under="ignore"):
            counts, *sides = order.neighbours(owners, (low + high) / 2)
            below, above = np.clip(sides, -_FAR, _FAR)
            gap = above - below > wide
            found.append((owners[gap], counts[gap], wide[gap] / (above - below)[gap]))
        stretches = stretches.repeat(2, axis=0)
        stretches[0::2, 2], stretches[1::2, 1] = below, above

    owners, counts, narrowness = map(np.concatenate, zip(*found, strict=True))
    widest_first = np.lexsort((counts, narrowness, owners))
    owners, counts = owners[widest_first], counts[widest_first]
    kept = np.arange(len(owners)) - owners.searchsorted(owners) < most[owners]
    return owners[kept], counts[kept]
