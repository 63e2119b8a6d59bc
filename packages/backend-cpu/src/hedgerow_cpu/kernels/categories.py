"""Partitions of categories: the orders in which they are tried."""

import numpy as np

from hedgerow.interfaces import MANY_CATEGORIES, POWER_ITERATIONS, Floats, Sums

from .compiling import part, unsigned
from .scan import (
    CATEGORY_WEIGHT,
    COST,
    KEY,
    MAX_RUN,
    MIN_CATEGORY,
    RUN,
    SMOOTH,
    clear,
    count_hessians,
    fold,
    ratio,
    try_run,
)


@part
def _project(departures: Floats, direction: Floats, count: int, reals: Floats) -> None:
    """Each category's `ordered_sum` of departure times direction, into the first row."""
    clear(reals, 0, len(direction), count)
    for output in range(len(direction)):
        partial, own, factor = reals[output % 8], departures[output], direction[output]
        for at in range(unsigned(count)):
            partial[at] += own[at] * factor
    fold(reals, 0, len(direction), count)


@part
def _normalise(direction: Floats) -> None:
    largest = 0.0
    for value in direction:
        largest = max(largest, abs(value))
    for output in range(len(direction)):
        direction[output] = ratio(direction[output], largest)


@part
def _principal_direction(departures: Floats, count: int, reals: Floats, direction: Floats) -> None:
    weights, pulls, n_outputs = reals[CATEGORY_WEIGHT], reals[KEY], len(direction)
    clear(reals, 0, n_outputs, count)
    for output in range(n_outputs):
        for at in range(count):
            reals[output % 8, at] += departures[output, at] * departures[output, at]
    fold(reals, 0, n_outputs, count)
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
            clear(reals, 0, count, np.int64(1))
            for at in range(count):
                reals[at & 7, 0] += departures[output, at] * pulls[at]
            fold(reals, 0, count, np.int64(1))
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
    own: Sums, filled: Sums, units: Floats, hessians: range, least: float, reals: Floats
) -> int:
    """Keep the `filled` categories that weigh at least `least`, with their weights."""
    count, n_hessians = len(filled), hessians.stop - hessians.start
    clear(reals, 0, n_hessians, count)
    for lane in hessians:
        for at in range(count):
            reals[(lane - hessians.start) % 8, at] += own[filled[at], lane] * units[lane]
    fold(reals, 0, n_hessians, count)
    kept = 0
    for at in range(count):
        weight = reals[0, at] / n_hessians
        filled[kept], reals[CATEGORY_WEIGHT, kept] = filled[at], weight
        kept += weight >= least
    return kept


@part
def try_partitions(
    own: Sums,
    filled: Sums,
    feature: int,
    categorical: bool,
    has_missing: bool,
    totals: Sums,
    units: Floats,
    rules: Floats,
    reals: Floats,
    integers: Sums,
    record: Sums,
    departures: Floats,
    directions: Floats,
    category_cost: float,
) -> None:
    """As `try_run`, for sorted categories. `departures` has a row for each output."""
    n_outputs, many = len(departures), len(own) - has_missing > MANY_CATEGORIES
    hessians = range(n_outputs, n_outputs + count_hessians(rules, len(units)))
    smoothing = rules[SMOOTH] * many
    count = _keep_heavy(own, filled, units, hessians, rules[MIN_CATEGORY] * many, reals)
    if count == 0:
        return
    for output in range(n_outputs):
        lane = min(n_outputs + output, hessians.stop - 1)
        node_hessian = totals[lane] * units[lane]
        update = ratio(totals[output] * units[output], node_hessian)
        stretch = np.sqrt(node_hessian)
        directions[1, output] = update * stretch
        for index in range(count):
            hessian = own[filled[index], lane] * units[lane]
            excess = own[filled[index], output] * units[output] - hessian * update
            departures[output, index] = ratio(excess, hessian + smoothing) * stretch
    _principal_direction(departures, count, reals, directions[0])

    rules[COST] = category_cost * many
    run = integers[RUN, : min(count, np.int64(rules[MAX_RUN]))]
    for direction in directions[: min(n_outputs, 2)]:
        _project(departures, direction, count, reals)
        for index in range(count):
            reals[KEY, index] = reals[0, index]
        for sign in (1, -1):
            _first_of(reals[KEY, :count], sign, run)
            for index in range(len(run)):
                run[index] = filled[run[index]]
            kind, scratch = (feature, categorical, has_missing), (rules, reals, integers)
            try_run(own, run, np.int64(-1), *kind, totals, units, *scratch, record)
    rules[COST] = 0.0
