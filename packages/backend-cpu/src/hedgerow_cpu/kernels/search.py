"""Split search: which runs of bins to scan, for numbers and for categories."""

import numpy as np

from hedgerow.interfaces import (
    MANY_CATEGORIES,
    POWER_ITERATIONS,
    Flags,
    Floats,
    HostArray,
    Indices,
    Sums,
)

from .compiling import kernel, part, unsigned
from .scan import (
    CATEGORY_WEIGHT,
    COST,
    FILLED,
    KEY,
    MAX_RUN,
    MIN_CATEGORY,
    RUN,
    SMOOTH,
    clear,
    fold,
    list_filled,
    ratio,
    set_limits,
    try_run,
)


@kernel
def search_bins(
    pool: Sums,
    slots: Indices,
    nodes: Sums,
    totals: Sums,
    allowed: Flags,
    bounds: Floats,
    signs: HostArray,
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

    `pool` is (slots, bins, lanes). `allowed`, `bounds` and `signs` are empty in place of None.
    """
    for node in nodes:
        for at in positions:
            if len(allowed) and not allowed[node, features[at]]:
                continue
            set_limits(rules, bounds, signs, node, np.int64(features[at]))
            own = pool[slots[node], offsets[at] : offsets[at + 1]]
            count = list_filled(own[: len(own) - has_missing[at]], integers[FILLED])
            try_run(
                own,
                integers[FILLED, :count],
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
    values: Sums, units: Floats, n_outputs: int, least: float, reals: Floats, filled: Sums
) -> int:
    """List the filled categories that weigh at least `least`, with their weights."""
    count, n_hessians = list_filled(values, filled), len(units) - n_outputs
    clear(reals, 0, n_hessians, count)
    for hessian in range(n_hessians):
        for at in range(count):
            lane = n_outputs + hessian
            reals[hessian % 8, at] += values[filled[at], lane] * units[lane]
    fold(reals, 0, n_hessians, count)
    kept = 0
    for at in range(count):
        weight = reals[0, at] / n_hessians
        filled[kept], reals[CATEGORY_WEIGHT, kept] = filled[at], weight
        kept += weight >= least
    return kept


@kernel
def search_partitions(
    pool: Sums,
    slots: Indices,
    nodes: Sums,
    totals: Sums,
    allowed: Flags,
    bounds: Floats,
    signs: HostArray,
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
    category_cost: float,
) -> None:
    """As `search_bins`, for sorted categories. `departures` has a row for each output."""
    n_outputs, filled = len(departures), integers[FILLED]
    for node in nodes:
        for at in positions:
            if len(allowed) and not allowed[node, features[at]]:
                continue
            set_limits(rules, bounds, signs, node, np.int64(features[at]))
            own = pool[slots[node], offsets[at] : offsets[at + 1]]
            values = own[: len(own) - has_missing[at]]
            many = len(values) > MANY_CATEGORIES
            smoothing, least = rules[SMOOTH] * many, rules[MIN_CATEGORY] * many
            rules[COST] = category_cost * many
            count = _keep_heavy(values, units, n_outputs, least, reals, filled)
            if count == 0:
                continue
            for output in range(n_outputs):
                lane = min(n_outputs + output, len(units) - 1)
                node_hessian = totals[node, lane] * units[lane]
                update = ratio(totals[node, output] * units[output], node_hessian)
                stretch = np.sqrt(node_hessian)
                directions[1, output] = update * stretch
                for index in range(count):
                    hessian = values[filled[index], lane] * units[lane]
                    excess = values[filled[index], output] * units[output] - hessian * update
                    departures[output, index] = ratio(excess, hessian + smoothing) * stretch
            _principal_direction(departures, count, reals, directions[0])

            run = integers[RUN, : min(count, np.int64(rules[MAX_RUN]))]
            for direction in directions[: min(n_outputs, 2)]:
                _project(departures, direction, count, reals)
                for index in range(count):
                    reals[KEY, index] = reals[0, index]
                for sign in (1, -1):
                    _first_of(reals[KEY, :count], sign, run)
                    for index in range(len(run)):
                        run[index] = filled[run[index]]
                    try_run(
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
