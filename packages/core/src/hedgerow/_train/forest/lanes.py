"""A forest's split gradients: whole numbers, so that a pure node cannot split on rounding.

A row's gradient is the product of its target, its weight and its bootstrap count, each rounded.
The gain is then the fall in squared error or, for classes, in Gini impurity. Where an extreme
target or weight would leave the others too few bits, the product is rounded instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, NamedTuple, Self

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._train.tree.quantising import SplitGradients
from hedgerow._train.tree.sketching import Sketch
from hedgerow.interfaces import Array, Floats
from hedgerow.interfaces.formulas import fixed_scale
from hedgerow.interfaces.numerics import ordered_sum

COUNT_BITS: Final = 4

#: What 31 bits leave for a target and its weight, and the most that the weight takes from a target.
_PRODUCT_BITS: Final = 31 - COUNT_BITS
_WEIGHT_BITS: Final = 11

#: Most targets should have this many bits, and most weights that are not whole this many.
_LEAST_TARGET_BITS, _LEAST_WEIGHT_BITS = 8, 6

#: In a rounded product, a lighter weight than this share of the heaviest counts as that share.
_LIGHTEST_SHARE: Final = 2.0**-22


@dataclass(frozen=True)
class _Grid:
    """Scales that bring some columns to whole numbers of at most ``2**bits``."""

    scales: Floats
    bits: int

    @classmethod
    def of(cls, magnitudes: Floats, whole: bool, most: int) -> Self:
        needed = (int(magnitudes.max()) - 1).bit_length()
        if whole and needed <= most:
            return cls(np.ones(len(magnitudes)), needed)
        return cls(fixed_scale(magnitudes, most), most)


class _Rounding(NamedTuple):
    #: From targets and weights to int32 gradients and Hessians, before the bootstrap counts.
    row_terms: Callable[[Array, Array | None], tuple[Array, Array]]
    units: Floats  #: of each gradient, and then of the Hessians
    bits: int


class Lanes:
    """Turns labels and weights into each tree's split gradients."""

    def __init__(self, rows: Rows, sketch: Sketch, counts_rows: bool) -> None:
        self._rows, self._sketch, self._counts_rows = rows, sketch, counts_rows
        self._targets, self._weights = rows.labels, rows.weights
        if sketch.n_shared and rows.weights is not None and rows.weights.shape[1] > 1:
            self._targets, self._weights = _with_one_weight(rows)
        classifies = rows.task != "regression"
        plain = classifies and self._targets is rows.labels and (sketch.factors == 1).all()
        self._whole_targets = bool(plain)
        self._whole_weights, self._heaviest = True, np.ones(1)
        if self._weights is not None:
            self._heaviest = rows.magnitudes(self._weights).max(keepdims=True)
            self._whole_weights = _are_whole(rows, self._weights)
        self._has_coarse_targets = self._has_coarse_weights = False
        if self._weights is not None and not plain:
            grid = _Grid.of(self._heaviest, self._whole_weights, _WEIGHT_BITS)
            share = 2.0 ** (_LEAST_TARGET_BITS + grid.bits - _PRODUCT_BITS)
            limits = rows.magnitudes(self._targets) * share
            self._has_coarse_targets = _are_mostly_below(rows, self._targets, limits)
            if not (self._whole_weights and grid.scales[0] == 1):
                limits = np.resize(2.0**_LEAST_WEIGHT_BITS / grid.scales, self._weights.shape[1])
                self._has_coarse_weights = _are_mostly_below(rows, self._weights, limits)

    @property
    def count(self) -> int:
        """How many lanes a tree's gradients have."""
        n_hessians = 1 if self._weights is None else int(self._weights.shape[1])
        return len(self._sketch.kept) + self._sketch.n_shared + n_hessians + self._counts_rows

    def for_tree(self, sample: Array | None, key: np.uint64) -> SplitGradients:
        """Return a tree's gradients, from its (rows, 1) bootstrap counts and its sketch's key."""
        ops, xp = self._rows.ops, self._rows.ops.xp
        targets = self._sketch.apply(ops, self._targets, key)
        indicators = self._whole_targets and targets is self._targets
        if self._has_coarse_targets or self._has_coarse_weights:
            row_terms, units, bits = self._rounded_products(targets)
        else:
            row_terms, units, bits = self._exact_products(targets, indicators)

        def lanes(values: Array, weights: Array | None, counts: Array | None) -> Array:
            gradients, steps = row_terms(values, weights)
            if counts is not None:
                times = xp.astype(counts, xp.int32)
                gradients, steps = gradients * times, steps * times
            parts = [gradients, steps]
            if self._counts_rows:
                parts.append(xp.astype(xp.any(steps > 0, axis=1, keepdims=True), xp.int32))
            return xp.concat(parts, axis=1)

        values = ops.map_rows(lanes, targets, self._weights, sample)
        least = 0.0
        if self._has_coarse_weights and not self._has_coarse_targets:
            # More than the rounded products of the lightest rows can gain in a pure node.
            least = float(ordered_sum(units[:-1] * units[:-1])) / float(units[-1]) / 4
        units = np.append(units[:-1], np.full(values.shape[1] - targets.shape[1], units[-1]))
        return SplitGradients(values, np.ones(len(units)), units, bits, sample, indicators, least)

    def _exact_products(self, targets: Array, indicators: bool) -> _Rounding:
        ops, xp = self._rows.ops, self._rows.ops.xp
        largest = np.ones(targets.shape[1]) if indicators else self._rows.magnitudes(targets)
        spare = _PRODUCT_BITS - int(largest.max()).bit_length() if self._whole_targets else 0
        weight = _Grid.of(self._heaviest, self._whole_weights, max(spare, _WEIGHT_BITS))
        target = _Grid.of(largest, self._whole_targets, _PRODUCT_BITS - weight.bits)
        target_scales, weight_scale = ops.to_device(target.scales), float(weight.scales[0])

        def row_terms(values: Array, weights: Array | None) -> tuple[Array, Array]:
            if not indicators:
                values = xp.rint(xp.astype(values, xp.float64) * target_scales)
            values = xp.astype(values, xp.int32)
            if weights is None:
                return values, xp.ones_like(values[:, :1])
            steps = xp.astype(xp.ceil(xp.astype(weights, xp.float64) * weight_scale), xp.int32)
            return values * steps, steps

        bits = 16 if target.bits + weight.bits + COUNT_BITS < 16 else 32
        return _Rounding(row_terms, 1 / weight_scale / np.append(target.scales, 1), bits)

    def _rounded_products(self, targets: Array) -> _Rounding:
        ops, xp = self._rows.ops, self._rows.ops.xp
        weight_scale = float(fixed_scale(self._heaviest, _PRODUCT_BITS)[0])
        least = float(self._heaviest[0]) * _LIGHTEST_SHARE

        def products(values: Array, weights: Array) -> tuple[Array, Array]:
            wide = xp.astype(weights, xp.float64)
            steps = xp.where(wide > 0, xp.ceil(xp.clip(wide, least, None) * weight_scale), 0.0)
            return xp.astype(values, xp.float64) * steps, steps

        every = ops.map_rows(lambda *some: products(*some)[0], targets, self._weights)
        scales = fixed_scale(self._rows.magnitudes(every), _PRODUCT_BITS)
        on_device = ops.to_device(scales)

        def row_terms(values: Array, weights: Array | None) -> tuple[Array, Array]:
            gradients, steps = products(values, weights)
            return xp.astype(xp.rint(gradients * on_device), xp.int32), xp.astype(steps, xp.int32)

        return _Rounding(row_terms, 1 / weight_scale / np.append(scales, 1), 32)


def _are_mostly_below(rows: Rows, values: Array, limits: Floats) -> bool:
    nonzero, below = rows.combined(rows.ops.count_small(rows.part(values), limits))
    return bool((2 * below > nonzero).any())


def _with_one_weight(rows: Rows) -> tuple[Array, Array]:
    """Return labels and one mean weight for each row, with the same products, for a sketch."""
    xp = rows.ops.xp

    def mean(weights: Array) -> Array:
        return ordered_sum(xp.astype(weights, xp.float64))[:, None] / weights.shape[1]

    def carry(labels: Array, weights: Array, means: Array) -> Array:
        shares = xp.astype(weights, xp.float64) / xp.where(means > 0, means, 1.0)
        return xp.astype(xp.astype(labels, xp.float64) * shares, xp.float32)

    means = rows.ops.map_rows(mean, rows.weights)
    return rows.ops.map_rows(carry, rows.labels, rows.weights, means), means


def _are_whole(rows: Rows, weights: Array) -> bool:
    xp = rows.ops.xp

    def fractions(some: Array) -> Array:
        wide = xp.astype(some, xp.float64)
        return xp.astype(xp.ceil(wide) > wide, xp.float32)

    return not rows.magnitudes(rows.ops.map_rows(fractions, weights)).any()
