"""Training on weights near 1, whatever their scale was."""

from collections.abc import Callable
from dataclasses import replace
from typing import Final

import numpy as np

from hedgerow.interfaces import Array, Trees
from hedgerow.interfaces.numerics import ordered_sum

from .robust import quantiles, row_of_largest
from .rows import Rows, sum_bits

#: Whole multiples of the lightest weight are counts of rows, if their mean is at most this.
_MOST_MEAN_COUNT: Final = 8

#: A few roundings of a float32.
_ROUNDINGS: Final = 2.0**-21

#: If a weight is this many times the mean, the mean is taken again with the heaviest capped.
_HEAVY: Final = 64

#: Beside the heaviest weight, an ordinary one must keep this many bits in a sum over the rows.
_LEAST_BITS: Final = 12


def weight_unit(rows: Rows) -> float:
    """Return the weight of an ordinary row: the mean, or the lightest if the weights are counts.

    Counts are an exception so that a row of weight 2 stays the same as two rows.
    """
    xp = rows.ops.xp
    if rows.weights is None:
        return 1.0
    count = _total(rows, lambda weights: xp.astype(weights > 0, xp.float64))
    mean = float(ordered_sum(rows.total_weights)) / count
    if (heaviest := float(rows.magnitudes(rows.weights).max())) > _HEAVY * mean:
        wide = xp.astype(rows.weights, xp.float64)
        level = min(0.99, 1 - 1.5 / count)
        usual = float(quantiles(rows, lambda _: (wide[wide > 0], None), 1, level)[0])
        mean = _total(rows, lambda weights: xp.clip(weights, None, 4 * usual)) / count
        if heaviest > (most := usual * 2.0 ** (sum_bits(rows.n_rows) - _LEAST_BITS)):
            row, _ = row_of_largest(rows, xp.max(wide, axis=1))
            rows.refuse(
                f"sample_weight is {heaviest:g} in row {row}, and nearly all others are at "
                f"most {usual:g}. Beside it they would be lost to rounding: lower that "
                f"weight to under {most:.2g}."
            )
    inverse = _largest(rows, lambda weights: 1 / xp.where(weights > 0, weights, heaviest))
    lightest = float(np.float32(1 / inverse))
    if mean <= _MOST_MEAN_COUNT * lightest and not _largest(
        rows, lambda weights: xp.astype(~_are_whole(rows, weights / lightest), xp.float64)
    ):
        return lightest
    return mean


def in_weight_units(rows: Rows, unit: float) -> Rows:
    """Return the rows with their weights divided by `unit`. Equal weights become none at all."""
    xp = rows.ops.xp
    if unit == 1:
        return rows

    def divided(given: Array) -> Array:
        weights = xp.astype(given, xp.float64) / unit
        weights = xp.where(_are_whole(rows, weights), xp.rint(weights), weights)
        limits = np.finfo(np.float32)
        inside = xp.clip(weights, float(limits.smallest_subnormal), float(limits.max))
        return xp.astype(xp.where(weights > 0, inside, 0.0), xp.float32)

    rows = replace(rows, weights=rows.ops.map_rows(divided, rows.weights))
    are_equal = not _largest(rows, lambda weights: weights - 1)
    return replace(rows, weights=None) if are_equal else rows


def in_users_weights(trees: Trees, unit: float) -> Trees:
    return trees if unit == 1 else replace(trees, gain=trees.gain * unit, cover=trees.cover * unit)


def _are_whole(rows: Rows, numbers: Array) -> Array:
    return abs(numbers - rows.ops.xp.rint(numbers)) <= numbers * _ROUNDINGS


def _of_weights(rows: Rows, function: Callable[[Array], Array]) -> Array:
    xp = rows.ops.xp
    return rows.ops.map_rows(lambda some: function(xp.astype(some, xp.float64)), rows.weights)


def _total(rows: Rows, function: Callable[[Array], Array]) -> float:
    return float(ordered_sum(rows.column_sums(_of_weights(rows, function))))


def _largest(rows: Rows, function: Callable[[Array], Array]) -> float:
    return float(rows.magnitudes(_of_weights(rows, function)).max())
