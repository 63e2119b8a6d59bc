"""Array helpers for a loss that works on the host, whatever the device of the fit."""

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, Floats, LabelledRows


class HostMath:
    """A back end's `exp` and `log`, with the same bits everywhere, for vectors on the host."""

    def __init__(self, ops: ArrayOps) -> None:
        self._ops = ops

    def exp(self, values: Floats) -> Floats:
        ops = self._ops
        return ops.to_host(ops.exp(ops.to_device(values))) if len(values) else values

    def log(self, values: Floats) -> Floats:
        ops = self._ops
        return ops.to_host(ops.log(ops.to_device(values))) if len(values) else values

    def log_complement(self, x: Floats) -> Floats:
        """Return `log(1 - exp(-x))`, with all its digits where `x` is small."""
        small = np.clip(x, 1e-300, 1e-3)
        series = small * (1 - small / 2 * (1 - small / 3 * (1 - small / 4)))
        return self.log(np.where(x < 1e-3, series, 1 - self.exp(-x)))


def column_on_host(rows: LabelledRows, values: Array) -> Floats:
    return rows.ops.to_host(values)[:, 0].astype(np.float64)


def weights_on_host(rows: LabelledRows) -> Floats:
    return np.ones(len(rows.labels)) if rows.weights is None else column_on_host(rows, rows.weights)


def mean_over(rows: LabelledRows, values: Floats) -> float:
    return rows.mean(lambda _, own: own, rows.ops.to_device(values[:, None]))


def lanes_of(rows: LabelledRows, gradients: Floats, hessians: Floats) -> Array:
    """Return the weighted gradients and Hessians on the fit's device, as (rows, 2) float32."""
    if rows.weights is not None:
        weights = weights_on_host(rows)
        gradients, hessians = gradients * weights, hessians * weights
    lanes = np.empty((len(gradients), 2), np.float32)
    with np.errstate(over="ignore"):
        lanes[:, 0], lanes[:, 1] = gradients, hessians
    return rows.ops.to_device(lanes)
