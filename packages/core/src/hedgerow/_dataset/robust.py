"""Statistics of labels and weights that a few extreme values do not move, and finding those."""

from collections.abc import Callable
from typing import Final

import numpy as np

from hedgerow.interfaces import Array, Floats, Sums

from .order_statistics import BATCH_VALUES, GlobalOrder, SortedColumn
from .rows import Rows, whole_weights

#: Past this many times the usual size, one value rounds the others away in a tree's sums.
EXTREME: Final = 2.0**24

#: Three quarters of a normal distribution lie within this many standard deviations.
_NORMAL_REACH: Final = 1.15


def median_and_spread(rows: Rows, outputs: Sums) -> tuple[Floats, Floats]:
    """Return these outputs' weighted medians and robust spreads, which match normal deviations.

    It leaves out the labels that equal the median, so it is zero only for a constant target.
    """
    xp = rows.ops.xp
    weights = None if rows.weights is None else whole_weights(rows, rows.weights)

    def labels(at: int) -> tuple[Array, Array | None]:
        own = None if weights is None else weights[:, min(int(outputs[at]), weights.shape[1] - 1)]
        return xp.astype(rows.labels[:, int(outputs[at])], xp.float64), own

    def distances(at: int) -> tuple[Array, Array | None]:
        values, own = labels(at)
        apart = values != float(medians[at])
        return abs(values[apart] - float(medians[at])), None if own is None else own[apart]

    medians = quantiles(rows, labels, len(outputs), 0.5)
    return medians, quantiles(rows, distances, len(outputs), 0.75) / _NORMAL_REACH


def quantiles(
    rows: Rows, column: Callable[[int], tuple[Array, Array | None]], count: int, level: float
) -> Floats:
    """Return a quantile over all ranks of each column with whole weights, or zero if empty."""
    ops, xp, found = rows.ops, rows.ops.xp, np.zeros(count)

    def in_order(values: Array, weights: Array | None) -> SortedColumn:
        if weights is None:
            return SortedColumn(xp.sort(values), ops=ops)
        order = xp.argsort(values)
        return SortedColumn(xp.take(values, order), ops=ops).weighted(xp.take(weights, order))

    step = max(1, BATCH_VALUES * rows.collective.size // rows.n_rows)
    for start in range(0, count, step):
        batch = range(start, min(start + step, count))
        order = GlobalOrder([in_order(*column(at)) for at in batch], rows.collective)
        filled = np.flatnonzero(order.sizes)
        places = np.ceil(order.sizes[filled] * level).astype(np.int64)
        found[start + filled] = order.select(filled, places)
    return found


def row_of_largest(rows: Rows, sizes: Array) -> tuple[int, float]:
    """Return the row with the largest size, among all that the ranks were given, and that size."""
    ops, row, size = rows.ops, 0, -np.inf
    kept = np.ones(len(sizes), bool) if rows.kept is None else ops.to_host(rows.kept)
    if len(sizes):
        place = int(ops.xp.argmax(sizes))
        row, size = int(np.flatnonzero(kept)[place]), float(sizes[place])
    reports = rows.collective.allgather_objects((size, row, len(kept)))
    rank = max(range(len(reports)), key=lambda rank: reports[rank][0])
    return sum(count for *_, count in reports[:rank]) + reports[rank][1], reports[rank][0]
