"""Trying one threshold of a feature, as the core's `RandomThresholds` has an evaluator do."""

from hedgerow.interfaces import Floats, SplitCandidates, Sums

from .ceilings import SLACK
from .compiling import inlined, signed, unsigned
from .scan import try_run
from .scores import (
    GRADIENT_UNIT,
    HESSIAN_UNIT,
    HESSIANS,
    LAMBDA,
    NODE_SCORE,
    OUTPUTS,
    SCALARS,
)
from .simd import float_from_bits

_GAIN, _FEATURE, _BIN = SplitCandidates.GAIN, SplitCandidates.FEATURE, SplitCandidates.BIN

# Rows of `sides`, which is a histogram of two bins and the missing values.
_LEFT, _RIGHT, _MISSING = range(3)


@inlined
def _may_win(sides: Sums, rules: Floats, record: Sums) -> bool:
    """Return False if, without missing values, even the unbounded score cannot reach the best."""
    n_outputs, reg_lambda, score = signed(rules[SCALARS, OUTPUTS]), rules[SCALARS, LAMBDA], 0.0
    for output in range(unsigned(n_outputs)):
        lane = unsigned(n_outputs) + output * unsigned(rules[SCALARS, HESSIANS] > 1)
        for side in (_LEFT, _RIGHT):
            gradient = sides[side, output] * rules[GRADIENT_UNIT, output]
            curvature = sides[side, lane] * rules[HESSIAN_UNIT, output] + reg_lambda
            score += gradient * gradient / curvature
    gain = score * (1 + (SLACK - 1) * n_outputs) - rules[SCALARS, NODE_SCORE]
    # Where there is no curvature, the gain is NaN or infinite.
    return not gain < float_from_bits(record[_GAIN])


@inlined
def try_threshold(
    own: Sums,
    filled: Sums,
    place: int,
    feature: int,
    has_missing: bool,
    totals: Sums,
    rules: Floats,
    sums: Sums,
    reals: Floats,
    record: Sums,
    sides: Sums,
    both: Sums,
) -> None:
    """Do as `try_run` does, for only the threshold that follows the bin ``filled[place]``."""
    is_left_shorter, any_missing = 2 * place < len(filled), False
    shorter = filled[: place + 1] if is_left_shorter else filled[place + 1 :]
    for lane in range(unsigned(len(totals))):
        steps, missing = 0, own[-1, lane] if has_missing else 0
        for at in shorter:
            steps += own[unsigned(at), lane]
        others, any_missing = totals[lane] - missing - steps, any_missing | (missing != 0)
        sides[_LEFT, lane] = steps if is_left_shorter else others
        sides[_RIGHT, lane], sides[_MISSING, lane] = others if is_left_shorter else steps, missing
    if any_missing or _may_win(sides, rules, record):
        before = record[_GAIN], record[_FEATURE]
        try_run(sides, both, True, feature, False, True, totals, rules, sums, reals, record)
        if before != (record[_GAIN], record[_FEATURE]):
            # The second of two bins stands for a split of the missing values from all others.
            middle, last = (filled[place] + filled[place + 1] - 1) >> 1, len(own) - has_missing - 1
            record[_BIN] = last if record[_BIN] == _RIGHT else middle
