"""The best that a loss can do with no features, against which a model is judged."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Array, Floats, Objective

from .rows import Rows

_MOST_NEWTON_STEPS: Final = 20
_SETTLED: Final = 1e-5


def constant_predictions(objective: Objective, rows: Rows) -> Array:
    """Return the (rows, outputs) predictions of the best constant, beside any base margin.

    The loss must be smooth, as those of quantiles are not. All of the rows' ranks call this.
    """
    ops = rows.ops
    offsets = rows.offsets
    if offsets is None:
        offsets = ops.xp.zeros(rows.labels.shape, dtype=ops.xp.float64)
    shift = None if rows.offsets is None else objective.intercept(rows, offsets)
    if shift is None:
        shift = objective.base_margin(rows) - rows.column_means(lambda _, own: own, offsets)
        may_be_off = rows.offsets is not None or objective.built_in_name is None
        # A loss that only orders the rows is the same for any constant.
        if may_be_off and rows.task not in ("ranking", "survival"):
            shift = _improved(objective, rows, offsets, shift)
    return ops.xp.ascontiguousarray(objective.predict(ops, offsets + ops.to_device(shift)))


def starts_from_a_poor_constant(objective: Objective, rows: Rows) -> bool:
    """Return whether a fit's first margins take no account of the level of a user's base margin."""
    is_smooth = objective.built_in_name is not None and not objective.scales_targets
    return is_smooth and rows.offsets is not None


def _improved(objective: Objective, rows: Rows, offsets: Array, shift: Floats) -> Floats:
    """Return the shift of the margins after Newton's steps on the loss."""
    ops, longest = rows.ops, np.inf if objective.link == "identity" else 1.0
    for _ in range(_MOST_NEWTON_STEPS):
        margins = ops.xp.astype(offsets + ops.to_device(shift), ops.xp.float32)
        sums = rows.column_sums(objective.weighted_lanes(rows, margins))
        slopes, curvatures = np.split(sums, [len(shift)])
        step = (slopes / np.where(curvatures > 0, curvatures, np.inf)).clip(-longest, longest)
        shift = shift - step
        if (np.abs(step) < _SETTLED).all():
            break
    return shift
