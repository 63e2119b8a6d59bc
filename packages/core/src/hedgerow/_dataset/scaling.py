"""Centring and scaling regression targets."""

from dataclasses import replace

import numpy as np

from hedgerow._model import TargetScaling
from hedgerow.interfaces import Array, DataError

from .labels import Labels
from .loading import LabelledData


def less_offsets(data: LabelledData) -> LabelledData:
    """With the user's base margin taken off the labels, where no digit is lost to float32."""
    if data.offsets is None:
        return data
    xp = data.rows.ops.xp
    labels = xp.astype(data.rows.labels, xp.float64) - data.offsets
    return replace(data, rows=replace(data.rows, labels=labels), offsets=None)


def find_scaling(rows: Labels, each_target: bool) -> TargetScaling:
    """Each target's weighted mean and standard deviation, or else one deviation for them all."""
    largest = rows.magnitudes(rows.labels)
    largest = np.where(largest > 0, largest, 1.0)
    # Around a rough mean and within [-2, 2], squares neither cancel nor leave the range of floats.
    divisor = rows.ops.to_device(largest)
    rough = rows.column_means(lambda labels: labels / divisor) * largest
    pivot = rows.ops.to_device(rough)

    def offsets(labels: Array) -> Array:
        return (labels - pivot) / divisor

    def squares(labels: Array) -> Array:
        offset = offsets(labels)
        return offset * offset

    first, second = rows.column_means(offsets), rows.column_means(squares)
    if not np.isfinite(second).all():
        raise DataError("The labels are too large: their differences overflow float64.")
    variance = second - first * first
    spread = np.sqrt(np.where(variance > second * 2.0**-30, variance, 0.0)) * largest
    widest = spread.max() or 1.0
    scale = np.where(spread > 0, spread, widest) if each_target else np.full_like(spread, widest)
    return TargetScaling(centre=rough + first * largest, scale=scale)


def scaled_rows(rows: Labels, scaling: TargetScaling) -> Labels:
    """The rows with float32 labels in the units of the margins."""
    ops, xp = rows.ops, rows.ops.xp
    if scaling.is_identity:
        return replace(rows, labels=xp.astype(rows.labels, xp.float32, copy=False))
    centre, scale = ops.to_device(scaling.centre), ops.to_device(scaling.scale)

    def rescale(labels: Array) -> Array:
        return xp.astype((xp.astype(labels, xp.float64) - centre) / scale, xp.float32)

    return replace(rows, labels=ops.map_rows(rescale, rows.labels))
