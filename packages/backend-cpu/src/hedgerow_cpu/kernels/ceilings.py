"""Upper bounds on the score of a feature's best threshold, for one output.

A bound takes a quarter of the time of the exact scan, which most features can then skip. It never
chooses a split, so its rounding cannot reach a model.
"""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hedgerow.interfaces import Floats, Sums

from .compiling import expanded, inlined, unsigned
from .scores import GRADIENT_UNIT, HESSIAN_UNIT, LAMBDA, MIN_WEIGHT, OUTPUTS, SCALARS, SMALL_SUMS
from .simd import Vector, address_of
from .vectors import WIDTH, highest, if_less, splat

#: Far more than the roundings of a bound and of an exact score can differ by.
SLACK: Final = 1 + 2.0**-44

#: As an integer added to a magnitude under 2**51, this gives the bits of that sum as a float.
_BIAS_BITS, _BIAS = 0x4338 << 48, 1.5 * 2.0**52

_PAIR: Final = Vector(types.int64, 2)


@intrinsic
def _biased_pair(typing: Any, gradient: Any, hessian: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = context.get_value_type(_PAIR)(None)
        for lane, value in enumerate(arguments):
            pair = builder.insert_element(pair, value, ir.IntType(32)(lane))
        return builder.add(pair, pair.type([_BIAS_BITS] * 2))

    return _PAIR(types.int64, types.int64), generate


@intrinsic
def _running_sums(typing: Any, flat: Any, at: Any, n_lanes: Any, before: Any) -> Any:
    """Return the biased running sums over eight bins: gradients, Hessians and the last sum."""
    reals = Vector(types.float64, WIDTH)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def shuffled(one: Any, other: Any, places: Any) -> Any:
            return builder.shuffle_vector(
                one, other, ir.VectorType(ir.IntType(32), len(places))(places)
            )

        address = address_of(context, builder, signature, arguments, ir.IntType(64))
        sums = [arguments[3]]
        for _ in range(WIDTH):
            pair = builder.load(builder.bitcast(address, sums[0].type.as_pointer()), align=8)
            sums.append(builder.add(sums[-1], pair))
            address = builder.gep(address, [arguments[2]])
        two = [shuffled(sums[at], sums[at + 1], [0, 1, 2, 3]) for at in range(1, WIDTH, 2)]
        lanes = []
        for lane in (0, 1):
            # Only the highest score matters, so the bins come in the order that is cheapest.
            places = [lane, lane + 4, lane + 2, lane + 6]
            halves = shuffled(two[0], two[1], places), shuffled(two[2], two[3], places)
            lanes.append(shuffled(*halves, list(range(WIDTH))))
        floats = [builder.bitcast(lane, context.get_value_type(reals)) for lane in lanes]
        return context.make_tuple(builder, signature.return_type, [*floats, sums[-1]])

    return types.Tuple((reals, reals, _PAIR))(flat, at, types.intp, _PAIR), generate


@inlined
def has_ceilings(rules: Floats) -> bool:
    """Return whether `ceiling` holds: sums must be exact in floats, and `reg_lambda` moderate."""
    is_moderate = rules[SCALARS, LAMBDA] < 2.0**200 * rules[HESSIAN_UNIT, 0]
    return bool(rules[SCALARS, OUTPUTS] == 1 and rules[SCALARS, SMALL_SUMS] != 0 and is_moderate)


@expanded
def ceiling(
    flat: Sums, begin: int, end: int, has_missing: bool, totals: Sums, rules: Floats
) -> float:
    """Return an upper bound on the score of any threshold in a slot's bins `begin` to `end`.

    Up to seven bins past the end are read. Whatever they hold, they can only raise the bound. So
    does leaving out a third lane, which counts the rows.
    """
    unit, n_lanes = rules[HESSIAN_UNIT, 0], len(totals)
    last = n_lanes * (end - 1)
    reg_lambda = splat(rules[SCALARS, LAMBDA] / unit)
    least = splat(max(rules[SCALARS, MIN_WEIGHT] / unit, 1.0))
    bias, best = splat(_BIAS), splat(0.0)
    gradient, hessian = splat(_BIAS + totals[0]), splat(_BIAS + totals[1])
    missing = (flat[last], flat[last + 1]) if has_missing else (0, 0)
    for missing_left in range(1 + ((missing[0] | missing[1]) != 0)):
        before = _biased_pair(missing[0] * missing_left, missing[1] * missing_left)
        for at in range(unsigned(n_lanes * begin), unsigned(last), unsigned(n_lanes * WIDTH)):
            gradients, hessians, before = _running_sums(flat, at, n_lanes, before)
            left, right = gradients - bias, gradient - gradients
            left_weight, right_weight = hessians - bias, hessian - hessians
            lighter = if_less(left_weight, right_weight, left_weight, right_weight)
            left_weight, right_weight = left_weight + reg_lambda, right_weight + reg_lambda
            score = (left * left * right_weight + right * right * left_weight) / (
                left_weight * right_weight
            )
            score = if_less(lighter, least, splat(0.0), score)
            best = if_less(best, score, score, best)
    bound: float = highest(best) * (rules[GRADIENT_UNIT, 0] / unit) * rules[GRADIENT_UNIT, 0]
    return bound * SLACK
