"""From margins to predictions, by one route in training and after it."""

from hedgerow.interfaces import Array, ArrayOps, HostArray, Objective

from .fitted import TargetScaling


def initial_margins(ops: ArrayOps, base_margin: HostArray, n_rows: int) -> Array:
    """(rows, outputs) float32, ready for the first tree."""
    margins = ops.xp.empty((n_rows, len(base_margin)), dtype=ops.xp.float32)
    margins[...] = ops.to_device(base_margin)
    return margins


def unscaled(ops: ArrayOps, scaling: TargetScaling, margins: Array) -> Array:
    """Float64 margins in the user's units."""
    margins = ops.xp.astype(margins, ops.xp.float64)
    if scaling.is_identity:
        return margins
    return margins * ops.to_device(scaling.scale) + ops.to_device(scaling.centre)


def predictions_from(
    ops: ArrayOps, objective: Objective, scaling: TargetScaling, margins: Array
) -> Array:
    """(rows, outputs) float64 values or probabilities."""
    return ops.map_rows(lambda some: objective.predict(ops, unscaled(ops, scaling, some)), margins)
