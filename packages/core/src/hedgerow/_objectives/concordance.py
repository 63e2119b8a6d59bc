"""Harrell's concordance, in n log n time."""

import math

import numpy as np

from hedgerow.interfaces import Array, Floats, LabelledRows, Metric, Sums

from .hosted import column_on_host, weights_on_host


class Concordance(Metric):
    """Of the pairs whose order in time is known, the share whose earlier row has the higher risk.

    Equal risks count half. A pair weighs as the product of its rows. NaN if there is no such pair.
    """

    name = "concordance"
    tasks = ("survival",)
    higher_is_better = True

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        order, events, first_later = rows.prepared(_comparable_pairs)
        risks, weights = (
            np.concatenate(rows.collective.allgather(own))
            for own in (column_on_host(rows, predictions), weights_on_host(rows))
        )
        levels = np.unique(risks, return_inverse=True)[1]
        lower, equal = _lower_and_equal(levels[order], weights[order], levels[events], first_later)
        running = np.cumulative_sum(weights[order], include_initial=True)
        pairs = math.fsum(weights[events] * (running[-1] - running[first_later]))
        return math.fsum(weights[events] * (lower + equal / 2)) / pairs if pairs else math.nan


def _comparable_pairs(rows: LabelledRows) -> tuple[Sums, Sums, Sums]:
    """Return the rows in order of time, the events, and where each event's later rows start."""
    assert rows.bounds is not None
    lower, upper = np.concatenate(rows.collective.allgather_objects(rows.bounds)).T
    # A row that is censored at the time of an event outlives it.
    order = np.lexsort((lower < upper, lower))
    events = np.flatnonzero(upper < np.inf)
    exact, censored = lower[order][(lower == upper)[order]], lower[order][(lower < upper)[order]]
    ends = upper[events]
    return order, events, exact.searchsorted(ends, "right") + censored.searchsorted(ends, "left")


def _lower_and_equal(
    levels: Sums, weights: Floats, own: Sums, starts: Sums
) -> tuple[Floats, Floats]:
    """Return for each of `own` the weights of the lower and the equal `levels` from its start on.

    Each bit, from the highest, parts the levels stably and halves what a range may still hold.
    """
    ranges, lower = np.stack((starts, np.full_like(starts, len(levels)))), np.zeros(len(own))
    for bit in reversed(range(int(levels.max(initial=0)).bit_length())):
        is_low, own_is_high = (levels >> bit) & 1 == 0, (own >> bit) & 1 == 1
        n_low = np.cumulative_sum(is_low, include_initial=True)
        first, last = np.cumulative_sum(weights * is_low, include_initial=True)[ranges]
        lower += (last - first) * own_is_high
        before = n_low[ranges]
        ranges = np.where(own_is_high, n_low[-1] + ranges - before, before)
        order = np.concatenate((np.flatnonzero(is_low), np.flatnonzero(~is_low)))
        levels, weights = levels[order], weights[order]
    first, last = np.cumulative_sum(weights, include_initial=True)[ranges]
    return lower, last - first
