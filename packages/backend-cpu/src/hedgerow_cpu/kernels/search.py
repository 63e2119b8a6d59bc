"""Split search, in the reference evaluator's order of operations.

Loops run over a feature's candidates, one lane at a time. Candidates do not depend on each other,
so these loops vectorise for any number of outputs without reordering a sum.

`rules` is flat float64, as `pack_rules` lays it out. `reals` and `integers` are working rows, each
longer than any feature's bins.
"""

import numpy as np

from hedgerow.interfaces import (
    MANY_CATEGORIES,
    POWER_ITERATIONS,
    RELATIVE_GAIN_FLOOR,
    Flags,
    Floats,
    Indices,
    SplitCandidates,
    SplitRules,
    Sums,
)

from .compiling import kernel, part, unsigned
from .simd import bits_of_float

_GAIN, _FEATURE, _BIN = SplitCandidates.GAIN, SplitCandidates.FEATURE, SplitCandidates.BIN
_MISSING_LEFT, _LEFT_SUMS = SplitCandidates.MISSING_LEFT, SplitCandidates.LEFT_SUMS

# Places in `rules`. Each output's alpha and largest step follow them.
_PLAIN, _LAMBDA, _MIN_GAIN, _MIN_WEIGHT, _ONE_HOT, _MAX_RUN, _SMOOTH, _MIN_CATEGORY = range(8)
_PER_OUTPUT = 8

# Rows of `reals`. The first four are each eight partial sums.
_LEFT_SCORE, _RIGHT_SCORE, _LEFT_WEIGHT, _RIGHT_WEIGHT = range(0, 32, 8)
_LEFT_CURVATURE, _RIGHT_CURVATURE, _CATEGORY_WEIGHT, _KEY, N_REAL_ROWS = range(32, 37)

# Rows of `integers`.
_FILLED, _RUN, _SUMS, _GAINS, N_INTEGER_ROWS = range(5)


def pack_rules(rules: SplitRules) -> Floats:
    shared = (rules.plain, rules.reg_lambda, rules.min_gain, rules.min_child_weight)
    runs = (rules.max_cat_to_onehot, rules.max_cat_threshold)
    own = np.stack((rules.reg_alpha, rules.max_step), axis=1).ravel()
    return np.concatenate((shared, runs, (rules.cat_smooth, rules.min_cat_weight), own))


@part
def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else 0.0


@part
def _bounded_score(gradient: float, curvature: float, alpha: float, max_step: float) -> float:
    shrunk = gradient - min(max(gradient, -alpha), alpha)
    step = min(max(_ratio(shrunk, curvature), -max_step), max_step)
    return step * (2.0 * shrunk - curvature * step)


@part
def _clear(reals: Floats, first_row: int, n_terms: int, count: int) -> None:
    for row in range(first_row, first_row + min(n_terms, 8)):
        partial = reals[row]
        for at in range(unsigned(count)):
            partial[at] = 0.0


@part
def _fold(reals: Floats, first_row: int, n_terms: int, count: int) -> None:
    """Finish an `ordered_sum`: add its partial sums into the first."""
    width = min(n_terms, 8)
    for half in (4, 2, 1):
        for row in range(first_row, first_row + width - half):
            partial, other = reals[row], reals[row + half]
            for at in range(unsigned(count)):
                partial[at] += other[at]
        width = min(width, half)


@part
def _list_filled(values: Sums, filled: Sums) -> int:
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
    n_outputs = (len(rules) - _PER_OUTPUT) // 2
    n_hessians = len(totals) - n_outputs
    reg_lambda, squares_only = rules[_LAMBDA], rules[_PLAIN] != 0 and n_hessians == 1
    # One more position sends everything left, which gives the node's own score.
    last, count = len(run), unsigned(len(run) + 1)
    sums, gains = integers[_SUMS], integers[_GAINS]
    left_curvature, right_curvature = reals[_LEFT_CURVATURE], reals[_RIGHT_CURVATURE]
    for row in (_LEFT_SCORE, _RIGHT_SCORE, _LEFT_WEIGHT, _RIGHT_WEIGHT):
        _clear(reals, row, n_outputs if row < _LEFT_WEIGHT else n_hessians, last + 1)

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
                left[at] += _ratio(left_sum * left_sum, left_curvature[at])
                right[at] += _ratio(right_sum * right_sum, right_curvature[at])
        else:
            alpha, most = rules[_PER_OUTPUT + 2 * output], rules[_PER_OUTPUT + 2 * output + 1]
            for at in range(count):
                left_sum, right_sum = sums[at] * unit, (total - sums[at]) * unit
                left[at] += _bounded_score(left_sum, left_curvature[at], alpha, most)
                right[at] += _bounded_score(right_sum, right_curvature[at], alpha, most)

    for row in (_LEFT_SCORE, _RIGHT_SCORE, _LEFT_WEIGHT, _RIGHT_WEIGHT):
        _fold(reals, row, n_outputs if row < _LEFT_WEIGHT else n_hessians, last + 1)
    left, right = reals[_LEFT_SCORE], reals[_RIGHT_SCORE]
    left_weight, right_weight = reals[_LEFT_WEIGHT], reals[_RIGHT_WEIGHT]
    if squares_only:
        for at in range(count):
            left[at] = _ratio(left[at], left_curvature[at])
            right[at] = _ratio(right[at], right_curvature[at])
    if n_hessians > 1:
        for at in range(count):
            left_weight[at] /= n_hessians
            right_weight[at] /= n_hessians
    node_score, min_gain, min_weight, highest = left[last], rules[_MIN_GAIN], rules[_MIN_WEIGHT], 0
    for at in range(unsigned(last)):
        children = left[at] + right[at]
        gain, lighter = children - node_score, min(left_weight[at], right_weight[at])
        valid = (lighter > 0) & (lighter >= min_weight)
        valid &= (gain > min_gain) & (gain > children * RELATIVE_GAIN_FLOOR)
        # Floats that are not negative have the order of their bits, and that maximum vectorises.
        gains[at] = bits = bits_of_float(gain) if valid else 0
        highest = max(highest, bits)
    return highest


@part
def _try_run(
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
    record[_BIN] = 0 if categorical else run[position]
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


@kernel
def search_bins(
    pool: Sums,
    slots: Indices,
    nodes: Sums,
    totals: Sums,
    allowed: Flags,
    positions: Sums,
    features: Indices,
    offsets: Sums,
    categorical: Flags,
    has_missing: Flags,
    units: Floats,
    rules: Floats,
    reals: Floats,
    integers: Sums,
    records: Sums,
) -> None:
    """Numeric and one-hot splits of the features at `positions`, for `nodes` of the batch.

    `pool` is (slots, bins, lanes). An empty `allowed` allows everything.
    """
    for node in nodes:
        for at in positions:
            if len(allowed) and not allowed[node, features[at]]:
                continue
            own = pool[slots[node], offsets[at] : offsets[at + 1]]
            count = _list_filled(own[: len(own) - has_missing[at]], integers[_FILLED])
            _try_run(
                own,
                integers[_FILLED, :count],
                0 if categorical[at] else -1,
                np.int64(features[at]),
                categorical[at],
                has_missing[at],
                totals[node],
                units,
                rules,
                reals,
                integers,
                records[node],
            )


@part
def _project(departures: Floats, direction: Floats, count: int, reals: Floats) -> None:
    """Each category's `ordered_sum` of departure times direction, into the first row."""
    _clear(reals, 0, len(direction), count)
    for output in range(len(direction)):
        partial, own, factor = reals[output % 8], departures[output], direction[output]
        for at in range(unsigned(count)):
            partial[at] += own[at] * factor
    _fold(reals, 0, len(direction), count)


@part
def _normalise(direction: Floats) -> None:
    largest = 0.0
    for value in direction:
        largest = max(largest, abs(value))
    for output in range(len(direction)):
        direction[output] = _ratio(direction[output], largest)


@part
def _principal_direction(departures: Floats, count: int, reals: Floats, direction: Floats) -> None:
    weights, pulls, n_outputs = reals[_CATEGORY_WEIGHT], reals[_KEY], len(direction)
    _clear(reals, 0, n_outputs, count)
    for output in range(n_outputs):
        for at in range(count):
            reals[output % 8, at] += departures[output, at] * departures[output, at]
    _fold(reals, 0, n_outputs, count)
    start = 0
    for at in range(count):
        if weights[at] * reals[0, at] > weights[start] * reals[0, start]:
            start = at
    for output in range(n_outputs):
        direction[output] = departures[output, start]
    _normalise(direction)
    for _ in range(POWER_ITERATIONS):
        _project(departures, direction, count, reals)
        for at in range(count):
            pulls[at] = weights[at] * reals[0, at]
        for output in range(n_outputs):
            _clear(reals, 0, count, np.int64(1))
            for at in range(count):
                reals[at & 7, 0] += departures[output, at] * pulls[at]
            _fold(reals, 0, count, np.int64(1))
            direction[output] = reals[0, 0]
        _normalise(direction)


@part
def _sift_down(heap: Sums, size: int, keys: Floats, sign: int, item: int, hole: int) -> None:
    """Fill `hole` with `item`, in a heap that has the last in the order of `_first_of` on top."""
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and _precedes(heap[child], heap[child + 1], keys, sign):
            child += 1
        if not _precedes(item, heap[child], keys, sign):
            break
        heap[hole], hole = heap[child], child
    heap[hole] = item


@part
def _precedes(one: int, other: int, keys: Floats, sign: int) -> bool:
    if keys[one] == keys[other]:
        return one * sign < other * sign
    return bool(keys[one] * sign < keys[other] * sign)


@part
def _first_of(keys: Floats, sign: int, first: Sums) -> None:
    """The start of a stable argsort of `keys`, or with a `sign` of -1 of its reverse."""
    size, top = len(first), np.int64(0)
    for item in range(size - 1, -1, -1):
        _sift_down(first, size, keys, sign, item, item)
    for item in range(size, len(keys)):
        if _precedes(item, first[0], keys, sign):
            _sift_down(first, size, keys, sign, item, top)
    for end in range(size - 1, 0, -1):
        item, first[end] = first[end], first[0]
        _sift_down(first, end, keys, sign, item, top)


@part
def _keep_heavy(
    values: Sums, units: Floats, n_outputs: int, least: float, reals: Floats, filled: Sums
) -> int:
    """List the filled categories that weigh at least `least`, with their weights."""
    count, n_hessians = _list_filled(values, filled), len(units) - n_outputs
    _clear(reals, 0, n_hessians, count)
    for hessian in range(n_hessians):
        for at in range(count):
            lane = n_outputs + hessian
            reals[hessian % 8, at] += values[filled[at], lane] * units[lane]
    _fold(reals, 0, n_hessians, count)
    kept = 0
    for at in range(count):
        weight = reals[0, at] / n_hessians
        filled[kept], reals[_CATEGORY_WEIGHT, kept] = filled[at], weight
        kept += weight >= least
    return kept


@kernel
def search_partitions(
    pool: Sums,
    slots: Indices,
    nodes: Sums,
    totals: Sums,
    allowed: Flags,
    positions: Sums,
    features: Indices,
    offsets: Sums,
    categorical: Flags,
    has_missing: Flags,
    units: Floats,
    rules: Floats,
    reals: Floats,
    integers: Sums,
    records: Sums,
    departures: Floats,
    directions: Floats,
) -> None:
    """As `search_bins`, for sorted categories. `departures` has a row for each output."""
    n_outputs, filled = len(departures), integers[_FILLED]
    for node in nodes:
        for at in positions:
            if len(allowed) and not allowed[node, features[at]]:
                continue
            own = pool[slots[node], offsets[at] : offsets[at + 1]]
            values = own[: len(own) - has_missing[at]]
            many = len(values) > MANY_CATEGORIES
            smoothing, least = rules[_SMOOTH] * many, rules[_MIN_CATEGORY] * many
            count = _keep_heavy(values, units, n_outputs, least, reals, filled)
            if count == 0:
                continue
            for output in range(n_outputs):
                lane = min(n_outputs + output, len(units) - 1)
                node_hessian = totals[node, lane] * units[lane]
                update = _ratio(totals[node, output] * units[output], node_hessian)
                stretch = np.sqrt(node_hessian)
                directions[1, output] = update * stretch
                for index in range(count):
                    hessian = values[filled[index], lane] * units[lane]
                    excess = values[filled[index], output] * units[output] - hessian * update
                    departures[output, index] = _ratio(excess, hessian + smoothing) * stretch
            _principal_direction(departures, count, reals, directions[0])

            run = integers[_RUN, : min(count, np.int64(rules[_MAX_RUN]))]
            for direction in directions[: min(n_outputs, 2)]:
                _project(departures, direction, count, reals)
                for index in range(count):
                    reals[_KEY, index] = reals[0, index]
                for sign in (1, -1):
                    _first_of(reals[_KEY, :count], sign, run)
                    for index in range(len(run)):
                        run[index] = filled[run[index]]
                    _try_run(
                        own,
                        run,
                        np.int64(-1),
                        np.int64(features[at]),
                        categorical[at],
                        has_missing[at],
                        totals[node],
                        units,
                        rules,
                        reals,
                        integers,
                        records[node],
                    )
