"""The rules of `hedgerow.interfaces.formulas`, compiled for single numbers."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

from hedgerow.interfaces import formulas

from .compiling import inlined


@inlined
def choose(condition: bool, then: float, otherwise: float) -> float:
    return then if condition else otherwise


@inlined
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def _exponent_of(value: float) -> int:
    return math.frexp(value)[1]


def _compiled(rule: Any) -> Callable[..., Any]:
    names = vars(formulas) | {"choose": choose, "clamp": clamp, "exponent_of": _exponent_of}
    return inlined(FunctionType(rule.__code__, names))


allow_interactions = _compiled(formulas.allow_interactions)
caution = _compiled(formulas.caution)
child_limits = _compiled(formulas.child_limits)
damped_sum = _compiled(formulas.damped_sum)
faded_lambda = _compiled(formulas.faded_lambda)
fixed_scale = _compiled(formulas.fixed_scale)
smoothing_share = _compiled(formulas.smoothing_share)
needs_32_bits = _compiled(formulas.needs_32_bits)
newton_step = _compiled(formulas.newton_step)
noise_gain = _compiled(formulas.noise_gain)
pair_terms = _compiled(formulas.pair_terms)
mean_step = _compiled(formulas.mean_step)
quantile_places = _compiled(formulas.quantile_places)
huber_terms = _compiled(formulas.huber_terms)
pinball_terms = _compiled(formulas.pinball_terms)
tweedie_terms = _compiled(formulas.tweedie_terms)
