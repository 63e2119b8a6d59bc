"""Kernels for `exp`, `log` and gradients, bit-equal to the NumPy versions."""

import math
from typing import Any

import numpy as np

from hedgerow.interfaces import Floats, HostArray
from hedgerow.interfaces.numerics import (
    EXP_LIMIT,
    EXP_SERIES,
    LN2_HIGH,
    LN2_LOW,
    LOG2_E,
    LOG_SERIES,
    MIN_HESSIAN,
    SQRT_HALF,
)

from .compiling import inlined, kernel, part, unsigned
from .formulas import choose, huber_terms, pinball_terms, tweedie_terms
from .simd import bits_of_float, float_from_bits
from .vectors import WIDTH, counting, if_less, load_reals, splat, total

#: Adding this leaves a small integer in the low bits of a float64.
_TO_INTEGER = 1.5 * 2.0**52
_SMALLEST_NORMAL = 2.0**-1022

# The rules that `by_formula` applies.
TWEEDIE, HUBER, PINBALL = range(3)


@part
def _exp(value: float) -> float:
    value = -EXP_LIMIT if value < -EXP_LIMIT else value
    value = EXP_LIMIT if value > EXP_LIMIT else value
    shifted = value * LOG2_E + _TO_INTEGER
    exponent = shifted - _TO_INTEGER
    remainder = (value - exponent * LN2_HIGH) - exponent * LN2_LOW
    series = EXP_SERIES[0]
    for coefficient in EXP_SERIES[1:]:
        series = series * remainder + coefficient
    power: float = float_from_bits((bits_of_float(shifted) + 1023) << 52)
    return series * power


@kernel
def exp(values: Floats, result: Floats) -> None:
    """Write the exponential of flat float64 `values` into `result`."""
    for at in range(unsigned(len(values))):
        result[at] = _exp(values[at])


@inlined
def _log(value: float) -> float:
    subnormal = value < _SMALLEST_NORMAL
    bits = bits_of_float(value * (2.0**54 if subnormal else 1.0))
    mantissa = float_from_bits(bits & (2**52 - 1) | 1022 << 52)
    low = mantissa < SQRT_HALF
    mantissa *= 2.0 if low else 1.0
    power = np.float64(np.int32((bits >> 52) - 1022 - 54 * subnormal - low))
    ratio = (mantissa - 1) / (mantissa + 1)
    series = LOG_SERIES[0]
    for coefficient in LOG_SERIES[1:]:
        series = series * (ratio * ratio) + coefficient
    result: float = power * LN2_HIGH + (power * LN2_LOW + ratio * series)
    return result


@kernel
def log(values: Floats, result: Floats) -> None:
    """Write the natural logarithm of flat, positive float64 `values` into `result`."""
    for at in range(unsigned(len(values))):
        result[at] = _log(values[at])


@inlined
def _weight_of(weights: HostArray | None, row: int) -> float:
    return 1.0 if weights is None else np.float64(weights[row])


@kernel
def squared_error(
    labels: HostArray,
    margins: HostArray,
    weights: HostArray | None,
    n_outputs: int,
    fixed: tuple[int, ...],
    lanes: HostArray,
) -> None:
    """Write squared error's weighted gradients and shared Hessian into `lanes`.

    All arrays are flat: `labels` and `margins` (rows, outputs), `weights` (rows,) and `lanes`
    (rows, outputs + 1).
    """
    width = unsigned(len(fixed) or n_outputs)
    for row in range(unsigned(len(labels)) // width):
        weight = _weight_of(weights, row)
        source, target = row * width, row * width + row
        for output in range(width):
            error = np.float64(margins[source + output]) - np.float64(labels[source + output])
            lanes[target + output] = error * weight
        lanes[target + width] = weight


@kernel
def logistic(
    labels: HostArray,
    margins: HostArray,
    weights: HostArray | None,
    n_outputs: int,
    fixed: tuple[int, ...],
    lanes: HostArray,
) -> None:
    """Write the logistic loss's weighted gradients and then Hessians into `lanes`.

    All arrays are flat: `labels` and `margins` (rows, outputs), `weights` (rows,) and `lanes`
    (rows, 2 * outputs).
    """
    width = unsigned(len(fixed) or n_outputs)
    for row in range(unsigned(len(labels)) // width):
        weight = _weight_of(weights, row)
        source, target = row * width, row * (width + width)
        for output in range(width):
            chance = 1.0 / (1.0 + _exp(-np.float64(margins[source + output])))
            hessian = chance * (1.0 - chance)
            lanes[target + output] = (chance - np.float64(labels[source + output])) * weight
            lanes[target + width + output] = max(hessian, MIN_HESSIAN) * weight


@inlined
def _sqrt(value: float) -> float:
    return math.sqrt(value)


@inlined
def _apply(terms: Any, function: Any, n_hessians: int, rows: Any, settings: Floats) -> None:
    labels, margins, width, lanes = rows[0], rows[1], rows[3], rows[4]
    for row in range(unsigned(len(labels)) // width):
        weight = _weight_of(rows[2], row)
        source, target = row * width, row * (width + unsigned(n_hessians))
        for output in range(width):
            label, margin = (
                np.float64(labels[source + output]),
                np.float64(margins[source + output]),
            )
            gradient, hessian = terms(
                label, margin, settings[0, output], settings[1, output], function
            )
            lanes[target + output] = gradient * weight
            lanes[target + width + output * unsigned(n_hessians > 1)] = hessian * weight


@kernel
def by_formula(
    labels: HostArray,
    margins: HostArray,
    weights: HostArray | None,
    n_outputs: int,
    fixed: tuple[int, ...],
    lanes: HostArray,
    rule: int,
    settings: Floats,
) -> None:
    """Write the lanes of a loss in `formulas`, from its `Objective.loss_settings`.

    The shapes are those of `logistic`, or for `PINBALL` those of `squared_error`.
    """
    width = unsigned(len(fixed) or n_outputs)
    rows = labels, margins, weights, width, lanes
    if rule == TWEEDIE:
        _apply(tweedie_terms, _exp, width, rows, settings)
    elif rule == HUBER:
        _apply(huber_terms, _sqrt, width, rows, settings)
    else:
        _apply(pinball_terms, choose, 1, rows, settings)


@kernel
def softmax(
    labels: HostArray,
    margins: HostArray,
    weights: HostArray | None,
    n_outputs: int,
    fixed: tuple[int, ...],
    lanes: HostArray,
    powers: Floats,
) -> None:
    """Write the softmax loss's weighted gradients and Hessians, with the shapes of `logistic`.

    `powers` is working memory for some whole rows, and one vector more.
    """
    width, step = unsigned(len(fixed) or n_outputs), len(powers) - WIDTH
    for start in range(0, len(margins), step):
        some = margins[start : start + step]
        for first in range(unsigned(0), unsigned(len(some)), width):
            highest = some[first]
            for at in range(first, first + width):
                highest = max(highest, some[at])
            for at in range(first, first + width):
                powers[at] = np.float64(some[at]) - np.float64(highest)
        for at in range(unsigned(len(some))):
            powers[at] = _exp(powers[at])
        for row in range(len(some) // n_outputs):
            own, at_row = powers[row * n_outputs : (row + 1) * n_outputs], start // n_outputs + row
            sums = splat(0.0)
            for first in range(0, n_outputs, WIDTH):
                present = counting() + splat(first)
                sums = sums + if_less(splat(n_outputs), present, splat(0.0), load_reals(own, first))
            whole, weight = total(sums), _weight_of(weights, at_row)
            truth, into = labels[at_row * n_outputs :], lanes[2 * at_row * n_outputs :]
            for output in range(width):
                chance = own[output] / whole
                hessian = 2.0 * (chance * (1.0 - chance))
                into[output] = (chance - np.float64(truth[output])) * weight
                into[width + output] = max(hessian, MIN_HESSIAN) * weight
