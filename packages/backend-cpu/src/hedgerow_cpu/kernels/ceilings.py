"""Upper bounds on the score of a feature's best threshold, for one output.

A bound takes a quarter of the time of the exact scan, which most features can then skip. It never
chooses a split, so its rounding cannot reach a model.
"""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow.interfaces import Floats, Sums

from .compiling import inlined, unsigned
from .scores import (
    GRADIENT_UNIT,
    HESSIAN_UNIT,
    LAMBDA,
    MIN_ROWS,
    MIN_WEIGHT,
    OUTPUTS,
    SCALARS,
    SMALL_SUMS,
)
from .simd import Vector, address_of
from .vectors import WIDTH, highest, if_less, splat

#: Far more than the roundings of a bound and of an exact score can differ by.
SLACK: Final = 1 + 2.0**-44

#: As an integer added to a magnitude under 2**51, this gives the bits of that sum as a float.
_BIAS_BITS, _BIAS = 0x4338 << 48, 1.5 * 2.0**52

#: The lanes that are summed: a gradient and a Hessian, or those and a count of rows and one more.
_TWO, _FOUR = (0,) * 2, (0,) * 4


@intrinsic
def _biased(typing: Any, sums: Any, lanes: Any) -> Any:
    """Return the first of a gradient, a Hessian and a count as a vector of biased integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)(None)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, arguments[0])[: len(lanes)]):
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        return builder.add(vector, vector.type([_BIAS_BITS] * len(lanes)))

    return Vector(types.int64, len(lanes))(types.UniTuple(types.int64, 3), lanes), generate


@intrinsic
def _running_sums(typing: Any, flat: Any, at: Any, n_lanes: Any, before: Any) -> Any:
    """Return the biased running sums over eight bins: of three lanes, and then the last sum.

    With only two lanes, the third means nothing.
    """
    reals, width = Vector(types.float64, WIDTH), before.width

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def shuffled(one: Any, other: Any, places: Any) -> Any:
            return builder.shuffle_vector(
                one, other, ir.VectorType(ir.IntType(32), len(places))(list(places))
            )

        address = address_of(context, builder, signature, arguments, ir.IntType(64))
        sums = [arguments[3]]
        for _ in range(WIDTH):
            own = builder.load(builder.bitcast(address, sums[0].type.as_pointer()), align=8)
            sums.append(builder.add(sums[-1], own))
            address = builder.gep(address, [arguments[2]])
        two = [shuffled(sums[at], sums[at + 1], range(2 * width)) for at in range(1, WIDTH, 2)]
        lanes = []
        for lane in (0, 1, 2 % width):
            # Only the highest score matters, so the bins come in the order that is cheapest.
            places = [lane + width * at for at in (0, 2, 1, 3)]
            halves = shuffled(two[0], two[1], places), shuffled(two[2], two[3], places)
            lanes.append(shuffled(*halves, range(WIDTH)))
        floats = [builder.bitcast(lane, context.get_value_type(reals)) for lane in lanes]
        return context.make_tuple(builder, signature.return_type, [*floats, sums[-1]])

    return types.Tuple((reals, reals, reals, before))(flat, at, types.intp, before), generate


@inlined
def has_ceilings(rules: Floats) -> bool:
    """Return whether `ceiling` holds: sums must be exact in floats, and `reg_lambda` moderate."""
    is_moderate = rules[SCALARS, LAMBDA] < 2.0**200 * rules[HESSIAN_UNIT, 0]
    return bool(rules[SCALARS, OUTPUTS] == 1 and rules[SCALARS, SMALL_SUMS] != 0 and is_moderate)


@inlined
def ceiling(
    flat: Sums, begin: int, end: int, has_missing: bool, totals: Sums, rules: Floats
) -> float:
    """Return an upper bound on the score of any threshold in a slot's bins `begin` to `end`.

    Up to eight bins past the end are read. Whatever they hold, they can only raise the bound.
    """
    if len(totals) == len(_TWO):
        return float(_ceiling(flat, begin, end, has_missing, totals, rules, _TWO))
    return float(_ceiling(flat, begin, end, has_missing, totals, rules, _FOUR))


@inlined
def _ceiling(
    flat: Sums, begin: int, end: int, has_missing: bool, totals: Sums, rules: Floats, lanes: Any
) -> float:
    unit, counts_rows = rules[HESSIAN_UNIT, 0], len(lanes) > len(_TWO)
    n_lanes = 2 + counts_rows
    last = n_lanes * (end - 1)
    reg_lambda = splat(rules[SCALARS, LAMBDA] / unit)
    least = splat(max(rules[SCALARS, MIN_WEIGHT] / unit, 1.0))
    fewest = splat(_BIAS + rules[SCALARS, MIN_ROWS])
    most = splat(_BIAS + totals[-1] - rules[SCALARS, MIN_ROWS])
    bias, zero, best = splat(_BIAS), splat(0.0), splat(0.0)
    gradient, hessian = splat(_BIAS + totals[0]), splat(_BIAS + totals[1])
    missing = (flat[last], flat[last + 1], flat[last + n_lanes - 1]) if has_missing else (0, 0, 0)
    for missing_left in range(1 + ((missing[0] | missing[1] | missing[2]) != 0)):
        before = _biased(missing if missing_left else (0, 0, 0), lanes)
        for at in range(unsigned(n_lanes * begin), unsigned(last), unsigned(n_lanes * WIDTH)):
            gradients, hessians, counts, before = _running_sums(flat, at, n_lanes, before)
            left, right = gradients - bias, gradient - gradients
            left_weight, right_weight = hessians - bias, hessian - hessians
            lighter = if_less(left_weight, right_weight, left_weight, right_weight)
            left_weight, right_weight = left_weight + reg_lambda, right_weight + reg_lambda
            score = (left * left * right_weight + right * right * left_weight) / (
                left_weight * right_weight
            )
            score = if_less(lighter, least, zero, score)
            if counts_rows:
                score = if_less(counts, fewest, zero, if_less(most, counts, zero, score))
            best = if_less(best, score, score, best)
    bound: float = highest(best) * (rules[GRADIENT_UNIT, 0] / unit) * rules[GRADIENT_UNIT, 0]
    return bound * SLACK
