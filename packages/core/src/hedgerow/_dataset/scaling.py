"""Centring and scaling regression targets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np

from hedgerow._model import TargetScaling
from hedgerow.interfaces import Array, DataError, Flags, Floats, Objective, Sums

from .robust import EXTREME, median_and_spread, row_of_largest
from .rows import Rows

#: A mean that is this many robust spreads from the median is no centre for the labels.
_FAR: Final = 16

#: An outlier may be any number of robust spreads away, but must stay finite in float32.
_FARTHEST: Final = 2.0**100

#: Extreme labels are the end of a long tail if this share of the labels lies in between: this many
#: times as far out as most, and as many times nearer than the farthest.
_TAIL_SHARE, _TAIL_MARGIN = 0.01, 256


def less_offsets(rows: Rows, objective: Objective) -> Rows:
    """Subtract the user's base margin from the labels, so that no digit is lost to float32."""
    xp = rows.ops.xp
    if objective.has_spread:
        labels = xp.asarray(rows.labels, copy=True)
        labels[:, 1::2] = 0
        rows = replace(rows, labels=labels)
    if rows.offsets is None:
        return rows
    labels = xp.astype(rows.labels, xp.float64) - rows.offsets
    return replace(rows, labels=labels, offsets=None)


def scaling_for(
    objective: Objective, rows: Rows, each_target: bool, warn: Callable[[str], None]
) -> TargetScaling:
    """Return the scaling of the outputs. That of a log spread is left for the calibration."""
    if not objective.has_spread:
        return find_scaling(rows, each_target, warn, objective.is_robust)
    means = rows.of_outputs(slice(None, None, 2))
    own = find_scaling(means, each_target, warn)
    both = TargetScaling.identity(rows.labels.shape[1])
    both.centre[::2], both.scale[::2] = own.centre, own.scale
    return both


def find_scaling(
    rows: Rows, each_target: bool, warn: Callable[[str], None], is_robust: bool = False
) -> TargetScaling:
    """Return each target's weighted mean and standard deviation, or one deviation for them all.

    A robust loss takes the median and a robust spread. Any other takes the median for a centre
    if the mean is far from most labels, which float32 could not tell apart there.
    """
    centre, spread, is_lopsided = rows.remembered(_moments)
    centre = centre.copy()
    if len(outputs := np.flatnonzero(is_lopsided | is_robust)):
        medians, spreads = median_and_spread(rows, outputs)
        moves = is_robust | (abs(centre[outputs] - medians) / _FAR > spreads)
        centre[outputs[moves]] = medians[moves]
        if is_robust:
            spread = spreads
        elif extreme := next(_extremes(rows, outputs, medians, spreads), None):
            warn(extreme.message)
    widest = spread.max() or 1.0
    scale = np.where(spread > 0, spread, widest) if each_target else np.full_like(spread, widest)
    return TargetScaling(centre, scale)


def refuse_outliers(rows: Rows) -> None:
    """Raise if a label stands so far apart that squared error would learn nothing from the rest."""
    if len(outputs := np.flatnonzero(rows.remembered(_moments)[2])):
        for extreme in _extremes(rows, outputs, *median_and_spread(rows, outputs)):
            if not extreme.ends_a_tail:
                rows.refuse(extreme.message)


def _moments(rows: Rows) -> tuple[Floats, Floats, Flags]:
    """Return each mean and deviation, and whether most labels lie on one side of the mean."""
    ops, largest = rows.ops, rows.magnitudes(rows.labels)
    largest = np.where(largest > 0, largest, 1.0)
    # Around the mean and within [-2, 2], squares neither cancel nor leave the range of floats.
    divisor = ops.to_device(largest)
    means = rows.column_means(lambda labels: labels / divisor) * largest
    pivot = ops.to_device(means)

    def squares(labels: Array) -> Array:
        offset = (labels - pivot) / divisor
        return offset * offset

    spread = np.sqrt(rows.column_means(squares)) * largest
    if not np.isfinite(spread).all():
        raise DataError("The labels are too large: their differences overflow float64.")
    # Just above the mean, so that outliers which cancel each other are noticed too.
    limit = ops.to_device(means + spread / 1024)
    above = rows.column_means(lambda labels: ops.xp.astype(labels > limit, ops.xp.float64))
    return means, spread, abs(above - 1 / 2) > 1 / 6


class _Extreme(NamedTuple):
    """A target's farthest label, beside which most of the others are rounded away."""

    message: str
    ends_a_tail: bool  #: whether other labels lead up to it, so that it is unlikely to be a mistake


def _extremes(rows: Rows, outputs: Sums, medians: Floats, spreads: Floats) -> Iterator[_Extreme]:
    xp = rows.ops.xp
    reach = rows.magnitudes(rows.labels)[outputs] / EXTREME + abs(medians) / EXTREME
    for at in np.flatnonzero((reach > spreads) & (spreads > 0)).tolist():
        own = rows.of_outputs(slice(outputs[at], outputs[at] + 1))
        distances = abs(xp.astype(own.labels, xp.float64) - float(medians[at]))
        if own.weights is not None:
            distances = xp.where(xp.astype(own.weights, xp.float64) > 0, distances, 0.0)
        row, distance = row_of_largest(rows, distances[:, 0])
        if distance / EXTREME > spreads[at]:
            target = f" of target {outputs[at]}" if rows.labels.shape[1] > 1 else ""
            inner, outer = spreads[at] * _TAIL_MARGIN, distance / _TAIL_MARGIN
            between = xp.astype((distances > float(inner)) & (distances < outer), xp.float64)
            share = own.column_means(lambda _, flags: flags, between)[0]
            message = (
                f"The label in row {row}{target} is {distance:.3g} from the median, and most are "
                f"within {spreads[at]:.3g}. Under squared error it drowns the other rows. Correct "
                "it, or boost with objective='reg:absoluteerror' or 'reg:pseudohubererror'."
            )
            yield _Extreme(message, ends_a_tail=bool(share >= _TAIL_SHARE))


def scaled_rows(rows: Rows, scaling: TargetScaling) -> Rows:
    """Return the rows with float32 labels in the units of the margins."""
    ops, xp = rows.ops, rows.ops.xp
    if scaling.is_identity:
        return replace(rows, labels=xp.astype(rows.labels, xp.float32, copy=False))
    centre, scale = ops.to_device(scaling.centre), ops.to_device(scaling.scale)

    def rescale(labels: Array) -> Array:
        scaled = (xp.astype(labels, xp.float64) - centre) / scale
        return xp.astype(xp.clip(scaled, -_FARTHEST, _FARTHEST), xp.float32)

    return replace(rows, labels=ops.map_rows(rescale, rows.labels))
