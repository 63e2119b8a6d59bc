"""Scoring a run of bins, in the reference evaluator's order of operations.

Loops run over a feature's candidates, one lane at a time. Candidates do not depend on each other,
so these loops vectorise for any number of outputs without reordering a sum.

`rules` is flat float64, as `pack_rules` lays it out. `reals` and `integers` are working rows, each
longer than any feature's bins.
"""

import numpy as np

from hedgerow.interfaces import (
    RELATIVE_GAIN_FLOOR,
    Floats,
    HostArray,
    SplitCandidates,
    SplitRules,
    Sums,
)

from .compiling import part, unsigned
from .simd import bits_of_float

_GAIN, _FEATURE, _BIN = SplitCandidates.GAIN, SplitCandidates.FEATURE, SplitCandidates.BIN
_MISSING_LEFT, _LEFT_SUMS = SplitCandidates.MISSING_LEFT, SplitCandidates.LEFT_SUMS

# Places in `rules`, and then in each output's part of it. The kernels rewrite those from `_PLAIN`
# on for each node and feature.
_LAMBDA, _MIN_GAIN, _MIN_WEIGHT, ONE_HOT, MAX_RUN, SMOOTH, MIN_CATEGORY, _MIN_ROWS = range(8)
_PLAIN, COST, _FIRST_OUTPUT = range(8, 11)
_ALPHA, _LOW, _HIGH, _SIGN, _PER_OUTPUT = range(5)

# Rows of `reals`. The first four are each eight partial sums.
_LEFT_SCORE, _RIGHT_SCORE, _LEFT_WEIGHT, _RIGHT_WEIGHT = range(0, 32, 8)
_LEFT_CURVATURE, _RIGHT_CURVATURE, CATEGORY_WEIGHT, KEY, N_REAL_ROWS = range(32, 37)

# Rows of `integers`.
FILLED, RUN, _SUMS, _GAINS, N_INTEGER_ROWS = range(5)


def pack_rules(rules: SplitRules) -> Floats:
    packed = np.zeros(_FIRST_OUTPUT + _PER_OUTPUT * rules.n_outputs)
    packed[:ONE_HOT] = rules.reg_lambda, rules.min_gain, rules.min_child_weight
    packed[ONE_HOT:SMOOTH] = rules.max_cat_to_onehot, rules.max_cat_threshold
    packed[SMOOTH:_PLAIN] = rules.cat_smooth, rules.min_cat_weight, rules.min_child_rows
    packed[_FIRST_OUTPUT + _ALPHA :: _PER_OUTPUT] = rules.reg_alpha
    return packed


@part
def set_limits(rules: Floats, bounds: Floats, signs: HostArray, node: int, feature: int) -> None:
    rules[_PLAIN] = len(bounds) == 0
    for output in range(bounds.shape[2]):
        own = rules[_FIRST_OUTPUT + _PER_OUTPUT * output :]
        own[_LOW], own[_HIGH] = bounds[node, 0, output], bounds[node, 1, output]
        own[_SIGN] = signs[feature, output] if len(signs) else 0


@part
def count_hessians(rules: Floats, n_lanes: int) -> int:
    return n_lanes - (len(rules) - _FIRST_OUTPUT) // _PER_OUTPUT - np.int64(rules[_MIN_ROWS] > 0)


@part
def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else 0.0


@part
def _bounded(gradient: float, curvature: float, limits: tuple[float, ...]) -> tuple[float, float]:
    """The step within the limits, and its score."""
    alpha, low, high = limits
    step = min(max(ratio(min(max(gradient, -alpha), alpha) - gradient, curvature), low), high)
    return step, -(step * (2.0 * gradient + curvature * step) + 2.0 * alpha * abs(step))


@part
def clear(reals: Floats, first_row: int, n_terms: int, count: int) -> None:
    for row in range(first_row, first_row + min(n_terms, 8)):
        partial = reals[row]
        for at in range(unsigned(count)):
            partial[at] = 0.0


@part
def fold(reals: Floats, first_row: int, n_terms: int, count: int) -> None:
    """Finish an `ordered_sum`: add its partial sums into the first."""
    width = min(n_terms, 8)
    for half in (4, 2, 1):
        for row in range(first_row, first_row + width - half):
            partial, other = reals[row], reals[row + half]
            for at in range(unsigned(count)):
                partial[at] += other[at]
        width = min(width, half)


@part
def list_filled(values: Sums, filled: Sums) -> int:
    """List the bins of (bins, lanes) that have a nonzero lane, and count them."""
    count, last = 0, unsigned(values.shape[1] - 1)
    for at in range(unsigned(len(values))):
        any_bits = values[at, 0] | values[at, last]
        if last > 1 and any_bits == 0:
            for lane in range(last):
                any_bits |= values[at, lane]
        filled[unsigned(count)] = at
        count += any_bits != 0
    return count


@part
def _left_sums(values: Sums, lane: int, run: Sums, carry: int, start: int, sums: Sums) -> None:
    """Running sums if `carry` is all ones, or each bin alone if it is zero."""
    for at in range(unsigned(len(run))):
        value = values[unsigned(run[at]), unsigned(lane)]
        sums[at] = start + value
        start += value & carry


@part
def _scan(
    own: Sums,
    run: Sums,
    carry: int,
    with_missing: bool,
    totals: Sums,
    units: Floats,
    rules: Floats,
    reals: Floats,
    integers: Sums,
) -> int:
    """Write the gain of each position in `run` as bits, zero if not valid. Returns the highest."""
    n_outputs = (len(rules) - _FIRST_OUTPUT) // _PER_OUTPUT
    n_hessians = count_hessians(rules, len(totals))
    reg_lambda, squares_only = rules[_LAMBDA], rules[_PLAIN] != 0 and n_hessians == 1
    # One more position sends everything left, which gives the node's own score.
    last, count = len(run), unsigned(len(run) + 1)
    sums, gains = integers[_SUMS], integers[_GAINS]
    left_curvature, right_curvature = reals[_LEFT_CURVATURE], reals[_RIGHT_CURVATURE]
    for row in (_LEFT_SCORE, _RIGHT_SCORE, _LEFT_WEIGHT, _RIGHT_WEIGHT):
        clear(reals, row, n_outputs if row < _LEFT_WEIGHT else n_hessians, last + 1)

    for output in range(n_outputs):
        if output < n_hessians:
            lane = n_outputs + output
            total, unit = totals[lane], units[lane]
            _left_sums(own, lane, run, carry, own[-1, lane] * with_missing, sums)
            sums[last] = total
            left, right = reals[_LEFT_WEIGHT + output % 8], reals[_RIGHT_WEIGHT + output % 8]
            for at in range(count):
                left_hessian, right_hessian = sums[at] * unit, (total - sums[at]) * unit
                left[at] += left_hessian
                right[at] += right_hessian
                left_curvature[at] = left_hessian + reg_lambda
                right_curvature[at] = right_hessian + reg_lambda
        total, unit = totals[output], units[output]
        _left_sums(own, output, run, carry, own[-1, output] * with_missing, sums)
        sums[last] = total
        left, right = reals[_LEFT_SCORE + output % 8], reals[_RIGHT_SCORE + output % 8]
        if squares_only:
            for at in range(count):
                left_sum, right_sum = sums[at] * unit, (total - sums[at]) * unit
                left[at] += left_sum * left_sum
                right[at] += right_sum * right_sum
        elif rules[_PLAIN]:
            for at in range(count):
                left_sum, right_sum = sums[at] * unit, (total - sums[at]) * unit
                left[at] += ratio(left_sum * left_sum, left_curvature[at])
                right[at] += ratio(right_sum * right_sum, right_curvature[at])
        else:
            mine = rules[_FIRST_OUTPUT + _PER_OUTPUT * output :]
            limits, sign = (mine[_ALPHA], mine[_LOW], mine[_HIGH]), mine[_SIGN]
            unsplit = _bounded(total * unit, left_curvature[last], limits)[1]
            for at in range(count):
                left_sum, right_sum = sums[at] * unit, (total - sums[at]) * unit
                left_step, left_score = _bounded(left_sum, left_curvature[at], limits)
                right_step, right_score = _bounded(right_sum, right_curvature[at], limits)
                broken = (right_step - left_step) * sign < 0
                left[at] += unsplit if broken else left_score
                right[at] += 0.0 if broken else right_score

    for row in (_LEFT_SCORE, _RIGHT_SCORE, _LEFT_WEIGHT, _RIGHT_WEIGHT):
        fold(reals, row, n_outputs if row < _LEFT_WEIGHT else n_hessians, last + 1)
    left, right = reals[_LEFT_SCORE], reals[_RIGHT_SCORE]
    left_weight, right_weight = reals[_LEFT_WEIGHT], reals[_RIGHT_WEIGHT]
    if squares_only:
        for at in range(count):
            left[at] = ratio(left[at], left_curvature[at])
            right[at] = ratio(right[at], right_curvature[at])
    if n_hessians > 1:
        for at in range(count):
            left_weight[at] /= n_hessians
            right_weight[at] /= n_hessians
    if rules[_MIN_ROWS]:
        lane, least = len(totals) - 1, np.int64(rules[_MIN_ROWS])
        _left_sums(own, lane, run, carry, own[-1, lane] * with_missing, sums)
        for at in range(unsigned(last)):
            if min(sums[at], totals[lane] - sums[at]) < least:
                left_weight[at] = 0.0
    node_score, min_gain, min_weight, highest = left[last], rules[_MIN_GAIN], rules[_MIN_WEIGHT], 0
    cost = rules[COST]
    for at in range(unsigned(last)):
        children = left[at] + right[at]
        gain = (children - node_score) - np.int32(at + unsigned(1)) * cost
        lighter = min(left_weight[at], right_weight[at])
        valid = (lighter > 0) & (lighter >= min_weight)
        valid &= (gain > min_gain) & (gain > abs(children) * RELATIVE_GAIN_FLOOR)
        # Floats that are not negative have the order of their bits, and that maximum vectorises.
        gains[at] = bits = bits_of_float(gain) if valid else 0
        highest = max(highest, bits)
    return highest


@part
def try_run(
    own: Sums,
    run: Sums,
    carry: int,
    feature: int,
    categorical: bool,
    has_missing: bool,
    totals: Sums,
    units: Floats,
    rules: Floats,
    reals: Floats,
    integers: Sums,
    record: Sums,
) -> None:
    """Put the best split of `run`, a list of bins of `own`, in `record` if it beats that one."""
    n_lanes, any_missing = len(totals), False
    for lane in range(n_lanes if has_missing else 0):
        any_missing |= own[-1, lane] != 0
    best, position, missing_left = 0, 0, False
    for direction in range(1 + any_missing):
        gain = _scan(own, run, carry, direction == 1, totals, units, rules, reals, integers)
        if gain > 0 and gain >= max(best, record[_GAIN]):
            first = 0
            while integers[_GAINS, first] != gain:
                first += 1
            if gain > best or first < position:
                best, position, missing_left = gain, first, direction == 1
    if best == 0 or (best == record[_GAIN] and feature >= record[_FEATURE]):
        return

    for at in range(len(record)):
        record[at] = 0
    record[_GAIN], record[_FEATURE] = best, feature
    if not categorical:
        inner, last_bin = position + 1 < len(run), len(own) - has_missing - 1
        record[_BIN] = (run[position] + run[position + 1] - 1) >> 1 if inner else last_bin
    heavier_left = reals[_LEFT_WEIGHT, position] > reals[_RIGHT_WEIGHT, position]
    record[_MISSING_LEFT] = missing_left if any_missing else heavier_left
    left_sums = record[_LEFT_SUMS:]
    for lane in range(n_lanes if missing_left else 0):
        left_sums[lane] = own[-1, lane]
    for chosen in run[0 if carry else position : position + 1]:
        for lane in range(unsigned(n_lanes)):
            left_sums[lane] += own[chosen, lane]
        if categorical:
            left_sums[n_lanes + (chosen >> 6)] |= 1 << (chosen & 63)
