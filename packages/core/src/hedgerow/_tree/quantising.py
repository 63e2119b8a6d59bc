"""Split gradients, with the plan by which a back end turns them into integers."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from hedgerow._dataset.labels import Labels, scales_for
from hedgerow.interfaces import Array, Flags, Floats, SplitRules, Sums

#: Magnitudes below this share of the largest keep three bits or fewer out of sixteen.
_COARSE: Final = 2.0**-12


@dataclass(frozen=True)
class SplitGradients:
    values: Array  #: (rows, lanes)
    scales: Floats  #: (lanes,) from values to steps
    units: Floats  #: (lanes,) what a step is worth
    bits: int
    sample: Array | None
    #: Whether each row's gradients are either zero or its Hessians, as for a forest's classes.
    indicators: bool = False

    def may_split(self, totals: Sums, rules: SplitRules) -> Flags | np.bool_:
        """False for the nodes whose totals alone show that they have no valid split."""
        splittable: Flags | np.bool_ = np.True_
        if self.indicators:
            ones = totals[:, : rules.n_outputs]
            splittable = ((ones > 0) & (ones < totals[:, rules.hessian_lanes])).any(axis=1)
        if rules.min_child_rows:
            splittable = splittable & (totals[:, -1] >= 2 * rules.min_child_rows)
        return splittable


def rounded(
    rows: Labels, values: Array, magnitudes: Floats, sample: Array | None
) -> SplitGradients:
    """Float32 gradients with these global magnitudes, in 16 bits where that is fine enough."""
    nonzero, coarse = rows.combined(rows.ops.count_small(rows.part(values), magnitudes * _COARSE))
    bits = 32 if (2 * coarse > nonzero).any() else 16
    scales = scales_for(magnitudes, bits - 1)
    return SplitGradients(values, scales, 1 / scales, bits, sample)
