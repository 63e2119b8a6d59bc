"""Reference `exp`, `log`, sums and random draws in NumPy. Back ends must give the same bits."""

import math
from typing import Any, Final

import numpy as np

from .dtypes import Array, Floats, HostArray, Words

#: `exp` clamps its argument to this, so that neither its result nor the reciprocal is subnormal.
EXP_LIMIT: Final = 700.0
LOG2_E: Final = 1.4426950408889634
#: ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
LN2_HIGH: Final = 2977044471 / 2**32
LN2_LOW: Final = 1.9082149292705877e-10
#: Taylor's series of exp on [-ln 2 / 2, ln 2 / 2], highest power first.
EXP_SERIES: Final = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
#: log((1 + s) / (1 - s)) / s as a series in s * s, highest power first.
LOG_SERIES: Final = tuple(2 / power for power in range(21, 0, -2))
SQRT_HALF: Final = math.sqrt(0.5)

#: Keeps a step finite where a probability has saturated and `reg_lambda` is zero.
MIN_HESSIAN: Final = 1e-16

#: The constants of the SplitMix64 generator (Steele, Lea and Flood, 2014).
HASH_STEP: Final = 0x9E3779B97F4A7C15
HASH_MULTIPLIERS: Final = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)

# As arrays, since NumPy takes longer to convert a number than to use it on a few keys.
_STEP, _LAST_SHIFT = np.array(HASH_STEP, np.uint64), np.array(31, np.uint64)
_MIXING: Final = [
    (np.array(shift, np.uint64), np.array(multiplier, np.uint64))
    for shift, multiplier in zip((30, 27), HASH_MULTIPLIERS, strict=True)
]


def exp(values: Floats) -> Floats:
    """Return the exponential of each value, to a few units in the last place. NaN gives NaN."""
    clamped = np.clip(values, -EXP_LIMIT, EXP_LIMIT)
    exponent = np.rint(clamped * LOG2_E)
    remainder = (clamped - exponent * LN2_HIGH) - exponent * LN2_LOW
    series = _horner(EXP_SERIES, remainder)
    result: Floats = np.ldexp(series, np.nan_to_num(exponent).astype(np.int32))
    return result


def log(values: Floats) -> Floats:
    """Return the natural logarithm of positive, finite values."""
    mantissa, exponent = np.frexp(values)
    low = mantissa < SQRT_HALF
    mantissa = np.where(low, mantissa * 2, mantissa)
    power = (exponent - low).astype(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _horner(LOG_SERIES, ratio * ratio)
    result: Floats = power * LN2_HIGH + (power * LN2_LOW + series)
    return result


def ordered_sum(terms: Array) -> Array:
    """Sum the last axis as eight partial sums, by index mod 8, and then a fixed tree.

    The tree is ``((p0 + p4) + (p2 + p6)) + ((p1 + p5) + (p3 + p7))``. SIMD lanes and CUDA
    threads can both follow this order. It works on any device's arrays.
    """
    length = terms.shape[-1]
    width = min(length, 8)
    partial = terms[..., :width] + 0.0
    for start in range(8, length, 8):
        stop = min(start + 8, length)
        partial[..., : stop - start] += terms[..., start:stop]
    for half in (4, 2, 1):
        if width > half:
            partial[..., : width - half] += partial[..., half:width]
            width = half
    return partial[..., 0]


def draw(key: Words | np.uint64, counter: HostArray | int) -> Words:
    """Hash each key and counter to 64 random bits. The result is an array, usable as new keys."""
    bits: Words = key + (np.array(counter, np.uint64, ndmin=1) * _STEP + _STEP)
    for shift, multiplier in _MIXING:
        bits ^= bits >> shift
        bits *= multiplier
    bits ^= bits >> _LAST_SHIFT
    return bits


def _horner(series: tuple[float, ...], at: Floats) -> Any:
    total: Any = series[0]
    for coefficient in series[1:]:
        total = total * at + coefficient
    return total
