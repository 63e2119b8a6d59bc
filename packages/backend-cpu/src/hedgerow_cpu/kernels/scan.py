"""The threshold scan: finding the best split along a run of one feature's bins.

Several outputs go eight at a time into the eight partial sums of `ordered_sum`. The rest, and all
the work for one output, takes eight candidates at a time. The rows of `sums` and `reals` are longer
than any feature's bins by a vector.
"""

from hedgerow.interfaces import RELATIVE_GAIN_FLOOR, Floats, SplitCandidates, Sums

from .compiling import inlined, part, routine, signed, unsigned
from .scores import (
    BOUNDED,
    COST,
    GRADIENTS,
    HESSIAN_STEPS,
    HESSIAN_UNIT,
    HESSIANS,
    LAMBDA,
    MIN_GAIN,
    MIN_ROWS,
    MIN_WEIGHT,
    NODE_SCORE,
    OUTPUTS,
    SCALARS,
    SMALL_SUMS,
    both_sides,
    child_terms,
)
from .simd import bits_of_float
from .vectors import (
    WIDTH,
    any_set,
    counting,
    highest,
    if_less,
    load,
    load_first,
    splat,
    store,
    total,
)

_GAIN, _FEATURE, _BIN = SplitCandidates.GAIN, SplitCandidates.FEATURE, SplitCandidates.BIN
_MISSING_LEFT, _LEFT_SUMS = SplitCandidates.MISSING_LEFT, SplitCandidates.LEFT_SUMS

# Rows of `reals`, by candidate.
_LEFT_SCORE, _RIGHT_SCORE, _LEFT_WEIGHT, _RIGHT_WEIGHT, _ROWS, _GAINS = range(6)


@inlined
def is_filled(values: Sums, at: int) -> bool:
    """Return whether a bin has a nonzero lane. A branch on its content would often be missed."""
    n_lanes, one = unsigned(values.shape[1]), unsigned(1)
    if n_lanes == 2:
        return bool(values[at, 0] | values[at, 1] != 0)
    if n_lanes <= 4:
        last = n_lanes - one
        return bool(values[at, 0] | values[at, 1] | values[at, last - one] | values[at, last] != 0)
    is_set = False
    for start in range(0, signed(n_lanes), WIDTH):
        is_set |= any_set(load_first(values, at, start, signed(n_lanes) - start))
        # Past a few vectors, reading on costs more than the branch.
        if start >= 2 * WIDTH and is_set:
            break
    return is_set


@part
def list_filled(values: Sums, filled: Sums) -> int:
    """List the filled bins of (bins, lanes), and count them."""
    count = 0
    for at in range(unsigned(len(values))):
        filled[unsigned(count)] = at
        count += is_filled(values, at)
    return count


@inlined
def _score_outputs(
    own: Sums,
    run: Sums,
    carry: int,
    missing: int,
    totals: Sums,
    rules: Floats,
    sums: Sums,
    reals: Floats,
    plain: bool,
) -> None:
    """Write each candidate's left and right weights and scores, for many outputs, in `reals`.

    With one Hessian and no bounds, the scores still lack their divisor. `plain` is a constant that
    promises that case and small sums, so that its loop is compiled without the others.
    """
    n_outputs, shared = signed(rules[SCALARS, OUTPUTS]), plain or rules[SCALARS, HESSIANS] == 1
    squares_only = plain or (shared and not rules[SCALARS, BOUNDED])
    unit, small = rules[HESSIAN_UNIT, 0], plain or rules[SCALARS, SMALL_SUMS] != 0
    all_steps, n_whole = totals[unsigned(n_outputs)], n_outputs & -WIDTH
    for start in range(0, n_outputs, WIDTH):
        count = (n_outputs - start) & missing
        store(sums, GRADIENTS, start, load_first(own, len(own) - 1, start, count))
        count = 0 if shared else count
        store(sums, HESSIAN_STEPS, start, load_first(own, len(own) - 1, n_outputs + start, count))
    before = own[-1, n_outputs] & missing
    for position in range(unsigned(len(run))):
        at = run[position]
        steps = before + own[unsigned(at), unsigned(n_outputs)]
        before = steps if carry else before
        left_weight, right_weight = steps * unit, (all_steps - steps) * unit
        left = right = left_weights = right_weights = splat(0.0)
        for start in range(0, n_outputs, WIDTH):
            if start < n_whole:
                whole = load(own, at, start)
            else:
                whole = load_first(own, at, start, n_outputs - n_whole)
            whole = load(sums, GRADIENTS, start) + whole
            if carry:
                store(sums, GRADIENTS, start, whole)
            gradients = both_sides(whole, 0, rules, sums, start, small)
            terms = gradients[0] * gradients[0], gradients[1] * gradients[1]
            if not squares_only:
                hessians = splat(left_weight), splat(right_weight)
                if not shared:
                    whole = load_first(own, at, n_outputs + start, n_outputs - start)
                    whole = load(sums, HESSIAN_STEPS, start) + whole
                    if carry:
                        store(sums, HESSIAN_STEPS, start, whole)
                    hessians = both_sides(whole, 1, rules, sums, start, small)
                    left_weights = left_weights + hessians[0]
                    right_weights = right_weights + hessians[1]
                terms = child_terms(gradients, hessians, rules, start)
            left, right = left + terms[0], right + terms[1]
        if not shared:
            left_weight = total(left_weights) / n_outputs
            right_weight = total(right_weights) / n_outputs
        reals[_LEFT_SCORE, position], reals[_RIGHT_SCORE, position] = total(left), total(right)
        reals[_LEFT_WEIGHT, position], reals[_RIGHT_WEIGHT, position] = left_weight, right_weight


@routine
def _score_many_outputs(
    own: Sums,
    run: Sums,
    carry: int,
    missing: int,
    totals: Sums,
    rules: Floats,
    sums: Sums,
    reals: Floats,
) -> None:
    scalars = rules[SCALARS]
    if carry and scalars[SMALL_SUMS] and scalars[HESSIANS] == 1 and not scalars[BOUNDED]:
        _score_outputs(own, run, -1, missing, totals, rules, sums, reals, True)
    else:
        _score_outputs(own, run, carry, missing, totals, rules, sums, reals, False)


@inlined
def _sweep(
    own: Sums,
    run: Sums,
    carry: int,
    missing: int,
    totals: Sums,
    rules: Floats,
    sums: Sums,
    reals: Floats,
) -> float:
    """Write each candidate's gain, zero if it is not valid, and return the highest.

    `carry` and `missing` are masks: whether the left child also has the earlier bins of the run,
    and whether it has the missing values.
    """
    scalars, zero, small = rules[SCALARS], splat(0.0), rules[SCALARS, SMALL_SUMS] != 0
    if scalars[OUTPUTS] == 1:
        gradient, hessian = own[-1, 0] & missing, own[-1, 1] & missing
        for position in range(unsigned(len(run))):
            one, other = own[unsigned(run[position]), 0], own[unsigned(run[position]), 1]
            sums[GRADIENTS, position] = gradient + one
            sums[HESSIAN_STEPS, position] = hessian + other
            gradient, hessian = gradient + (one & carry), hessian + (other & carry)
    else:
        _score_many_outputs(own, run, carry, missing, totals, rules, sums, reals)
    before = own[-1, -1] & missing
    for position in range(len(run) if scalars[MIN_ROWS] else 0):
        rows = before + own[run[position], -1]
        reals[_ROWS, position], before = min(rows, totals[-1] - rows), rows if carry else before

    best, reg_lambda = zero, splat(scalars[LAMBDA])
    for start in range(0, len(run), WIDTH):
        if scalars[OUTPUTS] == 1:
            gradients = both_sides(load(sums, GRADIENTS, start), 0, rules, sums, 0, small)
            weights = both_sides(load(sums, HESSIAN_STEPS, start), 1, rules, sums, 0, small)
            left, right = child_terms(gradients, weights, rules, 0)
            store(reals, _LEFT_WEIGHT, start, weights[0])
            store(reals, _RIGHT_WEIGHT, start, weights[1])
        else:
            weights = load(reals, _LEFT_WEIGHT, start), load(reals, _RIGHT_WEIGHT, start)
            left, right = load(reals, _LEFT_SCORE, start), load(reals, _RIGHT_SCORE, start)
            if scalars[HESSIANS] == 1 and not scalars[BOUNDED]:
                # A child with no curvature has no weight, and is refused below.
                left, right = left / (weights[0] + reg_lambda), right / (weights[1] + reg_lambda)
        children, numbers = left + right, counting() + splat(start)
        gain = (children - splat(scalars[NODE_SCORE])) - numbers * splat(scalars[COST])
        floor = if_less(children, zero, zero - children, children) * splat(RELATIVE_GAIN_FLOOR)
        gain = if_less(floor, gain, if_less(splat(scalars[MIN_GAIN]), gain, gain, zero), zero)
        lighter = if_less(weights[0], weights[1], weights[0], weights[1])
        gain = if_less(
            zero, lighter, if_less(lighter, splat(scalars[MIN_WEIGHT]), zero, gain), zero
        )
        if scalars[MIN_ROWS]:
            gain = if_less(load(reals, _ROWS, start), splat(scalars[MIN_ROWS]), zero, gain)
        gain = if_less(splat(len(run)), numbers, zero, gain)
        store(reals, _GAINS, start, gain)
        best = if_less(best, gain, gain, best)
    top: float = highest(best)
    return top


@routine
def try_run(
    own: Sums,
    run: Sums,
    cumulative: bool,
    feature: int,
    categorical: bool,
    has_missing: bool,
    totals: Sums,
    rules: Floats,
    sums: Sums,
    reals: Floats,
    record: Sums,
) -> None:
    """Put the best split along `run` in `record`, if it beats the one there.

    `own` is a feature's histogram, (bins, lanes), and `totals` the node's sums, (lanes,), both in
    integer steps. `run` lists bins. The left child is a prefix of it if `cumulative`, or else one
    bin.
    """
    n_lanes, any_missing = len(totals), False
    for lane in range(n_lanes if has_missing else 0):
        any_missing |= own[-1, lane] != 0
    best, position, missing_left = 0, 0, False
    # Without missing values, the last threshold leaves nothing on the right.
    tried = run[: len(run) - (not categorical and not any_missing)]
    for direction in range(1 + any_missing):
        gain = _sweep(own, tried, -signed(cumulative), -direction, totals, rules, sums, reals)
        # Floats that are not negative have the order of their bits.
        if bits_of_float(gain) >= max(best, record[_GAIN], 1):
            first = 0
            while reals[_GAINS, unsigned(first)] != gain:
                first += 1
            if bits_of_float(gain) > best or first < position:
                best, position, missing_left = bits_of_float(gain), first, direction == 1
    if best == 0 or (best == record[_GAIN] and feature >= record[_FEATURE]):
        return

    record[_GAIN], record[_FEATURE], record[_BIN] = best, feature, 0
    if not categorical:
        inner, last_bin = position + 1 < len(run), len(own) - has_missing - 1
        record[_BIN] = (run[position] + run[position + 1] - 1) >> 1 if inner else last_bin
    heavier_left = reals[_LEFT_WEIGHT, position] > reals[_RIGHT_WEIGHT, position]
    record[_MISSING_LEFT] = missing_left if any_missing else heavier_left
    left_sums, chosen = record[_LEFT_SUMS:], run[0 if cumulative else position : position + 1]
    for start in range(0, n_lanes, WIDTH):
        steps = load_first(own, len(own) - 1, start, (n_lanes - start) * missing_left)
        for at in chosen:
            steps = steps + load_first(own, at, start, n_lanes - start)
        store(sums, GRADIENTS, 0, steps)
        for lane in range(WIDTH):
            if start + lane < n_lanes:
                left_sums[unsigned(start + lane)] = sums[GRADIENTS, lane]
    for word in range(n_lanes, len(left_sums)):
        left_sums[word] = 0
    for at in chosen[: len(chosen) * categorical]:
        left_sums[n_lanes + (at >> 6)] |= 1 << (at & 63)
