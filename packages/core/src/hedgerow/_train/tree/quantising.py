"""Split gradients, with the plan by which a back end turns them into integers."""

from dataclasses import dataclass, replace

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import Array, Flags, Floats, SplitRules, Sums
from hedgerow.interfaces.formulas import COARSE, fixed_scale, needs_32_bits


@dataclass(frozen=True)
class SplitGradients:
    values: Array  #: (rows, lanes)
    scales: Floats  #: (lanes,) from values to steps
    units: Floats  #: (lanes,) what a step is worth
    bits: int
    sample: Array | None
    #: Whether each row's gradients are either zero or its Hessians, as for a forest's classes.
    indicators: bool = False
    least_gain: float = 0.0  #: below which a gain may be rounding alone

    def may_split(self, totals: Sums, rules: SplitRules) -> Flags | np.bool_:
        """Return False for the nodes whose totals alone show that they have no valid split."""
        splittable: Flags | np.bool_ = np.True_
        if self.indicators:
            ones = totals[:, : rules.n_outputs]
            splittable = ((ones > 0) & (ones < totals[:, rules.hessian_lanes])).any(axis=1)
        if rules.min_child_rows:
            splittable = splittable & (totals[:, -1] >= 2 * rules.min_child_rows)
        return splittable


def rounded(rows: Rows, values: Array, magnitudes: Floats, sample: Array | None) -> SplitGradients:
    """Plan to round gradients of these global magnitudes, to 16 bits if that is fine enough."""
    nonzero, coarse = rows.combined(rows.ops.count_small(rows.part(values), magnitudes * COARSE))
    bits = 32 if needs_32_bits(nonzero, coarse).any() else 16
    scales = fixed_scale(magnitudes, bits - 1)
    return SplitGradients(values, scales, 1 / scales, bits, sample)


def have_weight(rows: Rows) -> Array:
    """Return (rows, 1) flags of the rows that count towards the size of a leaf."""
    xp = rows.ops.xp
    if rows.weights is None:
        return xp.ones_like(rows.labels[:, :1], dtype=xp.bool)
    return xp.any(rows.weights > 0, axis=1, keepdims=True)


def with_row_counts(gradients: SplitGradients, rows: Rows) -> SplitGradients:
    """Add a lane that is 1 for each row that has a weight and is in the sample."""
    xp = rows.ops.xp

    def counted(values: Array, has_weight: Array, sample: Array | None) -> Array:
        counts = xp.ones_like(values[:, :1]) if sample is None else sample
        return xp.concat((values, xp.where(has_weight, counts, 0)), axis=1)

    values = rows.ops.map_rows(counted, gradients.values, have_weight(rows), gradients.sample)
    scales = np.append(gradients.scales, 1.0)
    return replace(gradients, values=values, scales=scales, units=1 / scales)
