"""Node and child scores from gradient sums, in the reference evaluator's order of operations.

`rules` is float64 and `sums` int64. Their rows have a place for each output, and zeros from there
up to a whole number of vectors. A single output fills a whole vector.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import Floats, HostArray, SplitRules, Sums

from .compiling import inlined, routine, signed
from .vectors import WIDTH, as_floats, if_less, load, small_as_floats, splat, store, total

# Rows of `rules`, and places in the first. The kernels rewrite those from `_LOW` and `COST` on.
SCALARS, GRADIENT_UNIT, HESSIAN_UNIT, _ALPHA = range(4)
_LOW, _HIGH, _SIGN, _UNSPLIT, _NODE_GRADIENTS, _NODE_HESSIANS, _N_ROWS = range(4, 11)
LAMBDA, MIN_GAIN, MIN_WEIGHT, MIN_ROWS, ONE_HOT, MAX_RUN, SMOOTH, MIN_CATEGORY = range(8)
FULL_CAUTION, OUTPUTS, HESSIANS, BOUNDED, SMALL_SUMS, COST, NODE_SCORE = range(8, 15)

# Rows of `sums`: the node's gradients and Hessians, and then the left child's.
ALL_GRADIENTS, ALL_HESSIANS, GRADIENTS, HESSIAN_STEPS, N_SUMS = range(5)


def rules_shape(n_outputs: int) -> tuple[int, int]:
    return _N_ROWS, (n_outputs // WIDTH + 2) * WIDTH


def pack_rules(rules: SplitRules, units: Floats, bounded: bool, small_sums: bool) -> Floats:
    """Pack the split rules and units as the kernels' `rules` array.

    `small_sums` promises that all sums are under 2**51, where floats are exact.
    """
    n_outputs = rules.n_outputs
    hessian_units, used = units[rules.hessian_lanes], WIDTH if n_outputs == 1 else n_outputs
    packed = np.zeros(rules_shape(n_outputs))
    scalars = packed[SCALARS]
    scalars[LAMBDA] = rules.reg_lambda
    scalars[MIN_GAIN] = rules.min_gain
    scalars[MIN_WEIGHT] = rules.min_child_weight
    scalars[MIN_ROWS] = rules.min_child_rows
    scalars[ONE_HOT] = rules.max_cat_to_onehot
    scalars[MAX_RUN] = rules.max_cat_threshold
    scalars[SMOOTH] = rules.cat_smooth
    scalars[MIN_CATEGORY] = rules.min_cat_weight
    scalars[FULL_CAUTION] = rules.full_caution
    scalars[OUTPUTS] = n_outputs
    scalars[HESSIANS] = len(hessian_units)
    scalars[BOUNDED] = bounded
    scalars[SMALL_SUMS] = small_sums
    packed[GRADIENT_UNIT, :used] = units[:n_outputs]
    packed[HESSIAN_UNIT, :used] = hessian_units
    packed[_ALPHA, :used] = rules.reg_alpha
    return packed


@inlined
def _terms(gradients: Any, hessians: Any, rules: Floats, start: int) -> tuple[Any, Any]:
    """Return the scores of the outputs from `start` on and, if they are bounded, their steps."""
    zero, curvature = splat(0.0), hessians + splat(rules[SCALARS, LAMBDA])
    if not rules[SCALARS, BOUNDED]:
        return if_less(zero, curvature, gradients * gradients / curvature, zero), zero
    alpha = load(rules, _ALPHA, start)
    low = load(rules, _LOW, start)
    high = load(rules, _HIGH, start)
    kept = if_less(gradients, zero - alpha, zero - alpha, gradients)
    pull = if_less(alpha, kept, alpha, kept) - gradients
    step = if_less(zero, curvature, pull / curvature, zero)
    step = if_less(step, low, low, if_less(high, step, high, step))
    penalty = (alpha + alpha) * if_less(step, zero, zero - step, step)
    return zero - (step * ((gradients + gradients) + curvature * step) + penalty), step


@inlined
def both_sides(
    left: Any, lane: int, rules: Floats, sums: Sums, start: int, small: bool
) -> tuple[Any, Any]:
    """Return both children's gradients (lane 0) or Hessians (lane 1), from the left one's sums."""
    unit = load(rules, GRADIENT_UNIT + lane, start)
    if small:
        own = small_as_floats(left) * unit
        return own, load(rules, _NODE_GRADIENTS + lane, start) - own
    return as_floats(left) * unit, as_floats(load(sums, ALL_GRADIENTS + lane, start) - left) * unit


@inlined
def child_terms(gradients: Any, hessians: Any, rules: Floats, start: int) -> tuple[Any, Any]:
    """Return the children's scores by output. One that breaks its monotone sign is not split."""
    left, left_step = _terms(gradients[0], hessians[0], rules, start)
    right, right_step = _terms(gradients[1], hessians[1], rules, start)
    if not rules[SCALARS, BOUNDED]:
        return left, right
    zero, slope = splat(0.0), (right_step - left_step) * load(rules, _SIGN, start)
    unsplit = load(rules, _UNSPLIT, start)
    return if_less(slope, zero, unsplit, left), if_less(slope, zero, zero, right)


@routine
def start_node(totals: Sums, bounds: Floats, node: int, rules: Floats, sums: Sums) -> None:
    """Store a node's totals, bounds and unsplit score in `rules` and `sums`, before its search."""
    n_outputs, n_hessians = signed(rules[SCALARS, OUTPUTS]), signed(rules[SCALARS, HESSIANS])
    for place in range(WIDTH if n_outputs == 1 else n_outputs):
        output = min(place, n_outputs - 1)
        sums[ALL_GRADIENTS, place] = totals[output]
        sums[ALL_HESSIANS, place] = totals[n_outputs + min(output, n_hessians - 1)]
        if len(bounds):
            rules[_LOW, place] = bounds[node, 0, output]
            rules[_HIGH, place] = bounds[node, 1, output]
    scores, squares = splat(0.0), splat(0.0)
    for start in range(0, n_outputs, WIDTH):
        gradients = as_floats(load(sums, ALL_GRADIENTS, start)) * load(rules, GRADIENT_UNIT, start)
        hessians = as_floats(load(sums, ALL_HESSIANS, start)) * load(rules, HESSIAN_UNIT, start)
        store(rules, _NODE_GRADIENTS, start, gradients)
        store(rules, _NODE_HESSIANS, start, hessians)
        terms = _terms(gradients, hessians, rules, start)[0]
        store(rules, _UNSPLIT, start, terms)
        scores, squares = scores + terms, squares + gradients * gradients
    score = rules[_UNSPLIT, 0] if n_outputs == 1 else total(scores)
    curvature = totals[n_outputs] * rules[HESSIAN_UNIT, 0] + rules[SCALARS, LAMBDA]
    if n_outputs > 1 and n_hessians == 1 and not len(bounds) and curvature > 0:
        score = total(squares) / curvature
    rules[SCALARS, NODE_SCORE] = score


@inlined
def set_signs(signs: HostArray, feature: int, rules: Floats) -> None:
    for place in range(WIDTH if signs.shape[1] == 1 else signs.shape[1]):
        rules[_SIGN, place] = signs[feature, min(place, signs.shape[1] - 1)]
