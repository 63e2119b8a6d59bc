"""Categorical splits: sorting a feature's categories, and scanning them in that order.

`reals` and `lists` are working rows, each as long as any feature's bins.
"""

import numpy as np

from hedgerow.interfaces import POWER_ITERATIONS, Floats, Sums

from .compiling import part, routine, signed, unsigned
from .formulas import caution, smoothing_share
from .ordering import order_from_highest
from .scan import try_run
from .scores import (
    COST,
    FULL_CAUTION,
    GRADIENT_UNIT,
    HESSIAN_UNIT,
    HESSIANS,
    MAX_RUN,
    MIN_CATEGORY,
    SCALARS,
    SMOOTH,
)
from .simd import flat

# Row numbers in `reals`, whose first eight rows hold partial sums, and in `lists`.
_WEIGHT, _KEY, N_REALS = range(8, 11)
_KEPT, _RUN, _ORDER, _SPARE, _, N_LISTS = range(6)

#: Of more categories, it is quicker to pick only those at the two ends than to sort them all.
_MOST_SORTED = 384


@part
def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else 0.0


@part
def _clear(reals: Floats, n_terms: int, count: int) -> None:
    for row in range(min(n_terms, 8)):
        for at in range(unsigned(count)):
            reals[row, at] = 0.0


@part
def _fold(reals: Floats, n_terms: int, count: int) -> None:
    """Finish an `ordered_sum`: add its partial sums into the first."""
    width = min(n_terms, 8)
    for half in (4, 2, 1):
        for row in range(width - half):
            partial, other = reals[row], reals[row + half]
            for at in range(unsigned(count)):
                partial[at] += other[at]
        width = min(width, half)


@part
def _project(departures: Floats, direction: Floats, count: int, reals: Floats) -> None:
    """Project each category's departures onto `direction` by `ordered_sum`, into ``reals[0]``."""
    _clear(reals, len(direction), count)
    for output in range(len(direction)):
        partial, own, factor = reals[output % 8], departures[output], direction[output]
        for at in range(unsigned(count)):
            partial[at] += own[at] * factor
    _fold(reals, len(direction), count)


@part
def _normalise(direction: Floats) -> None:
    largest = 0.0
    for value in direction:
        largest = max(largest, abs(value))
    for output in range(len(direction)):
        direction[output] = _ratio(direction[output], largest)


@part
def _principal_direction(departures: Floats, count: int, reals: Floats, direction: Floats) -> None:
    weights, pulls, n_outputs = reals[_WEIGHT], reals[_KEY], len(direction)
    _clear(reals, n_outputs, count)
    for output in range(n_outputs):
        for at in range(count):
            reals[output % 8, at] += departures[output, at] * departures[output, at]
    _fold(reals, n_outputs, count)
    start = 0
    for at in range(count):
        if weights[at] * reals[0, at] > weights[start] * reals[0, start]:
            start = at
    for output in range(n_outputs):
        direction[output] = departures[output, start]
    _normalise(direction)
    # With one output the direction is a sign, which a second iteration cannot change.
    for _ in range(POWER_ITERATIONS if n_outputs > 1 else 1):
        _project(departures, direction, count, reals)
        for at in range(count):
            pulls[at] = weights[at] * reals[0, at]
        for output in range(n_outputs):
            _clear(reals, count, signed(1))
            for at in range(count):
                reals[at & 7, 0] += departures[output, at] * pulls[at]
            _fold(reals, count, signed(1))
            direction[output] = reals[0, 0]
        _normalise(direction)


@part
def _sift_down(heap: Sums, size: int, keys: Floats, sign: int, item: int, hole: int) -> None:
    """Sift `item` down from `hole`, in a max-heap under the order of `_precedes`."""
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
    """Fill `first` with the start of a stable argsort of `keys`, reversed if `sign` is -1."""
    size, top = len(first), signed(0)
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
    own: Sums, filled: Sums, n_outputs: int, least: float, rules: Floats, reals: Floats, kept: Sums
) -> int:
    """List in `kept` the `filled` categories that weigh at least `least`, and count them."""
    n_hessians, count = signed(rules[SCALARS, HESSIANS]), 0
    _clear(reals, n_hessians, len(filled))
    for output in range(n_hessians):
        for at in range(len(filled)):
            hessian = own[filled[at], n_outputs + output] * rules[HESSIAN_UNIT, output]
            reals[output % 8, at] += hessian
    _fold(reals, n_hessians, len(filled))
    for at in range(len(filled)):
        weight = reals[0, at] / n_hessians
        kept[count], reals[_WEIGHT, count] = filled[at], weight
        count += weight >= least
    return count


@routine
def try_partitions(
    own: Sums,
    filled: Sums,
    feature: int,
    categorical: bool,
    has_missing: bool,
    totals: Sums,
    rules: Floats,
    sums: Sums,
    reals: Floats,
    record: Sums,
    lists: Sums,
    departures: Floats,
    directions: Floats,
    category_cost: float,
) -> None:
    """Put a feature's best split of sorted categories in `record`, if it beats the one there.

    The arguments are as in `try_run`. `departures`, (outputs, categories), and `directions`, (2,
    outputs), are working memory.
    """
    n_outputs, scalars, kept = len(departures), rules[SCALARS], lists[_KEPT]
    share = caution(float(len(own) - has_missing), scalars[FULL_CAUTION])
    smoothing = smoothing_share(share)
    count = _keep_heavy(
        own, filled, n_outputs, scalars[MIN_CATEGORY] * smoothing, rules, reals, kept
    )
    if count == 0:
        return
    for output in range(n_outputs):
        lane = n_outputs + min(output, signed(scalars[HESSIANS]) - 1)
        gradient_unit, hessian_unit = rules[GRADIENT_UNIT, output], rules[HESSIAN_UNIT, output]
        node_hessian = totals[lane] * hessian_unit
        update = _ratio(totals[output] * gradient_unit, node_hessian)
        stretch = np.sqrt(node_hessian)
        directions[1, output] = update * stretch
        for index in range(count):
            hessian = own[kept[index], lane] * hessian_unit
            excess = own[kept[index], output] * gradient_unit - hessian * update
            departures[output, index] = (
                _ratio(excess, hessian + scalars[SMOOTH] * smoothing) * stretch
            )
    _principal_direction(departures, count, reals, directions[0])

    scalars[COST] = category_cost * share
    run = lists[_RUN, : min(count, signed(scalars[MAX_RUN]))]
    for direction in directions[: min(n_outputs, 2)]:
        _project(departures, direction, count, reals)
        keys, order = reals[_KEY, :count], lists[_ORDER, :count]
        for index in range(unsigned(count)):
            keys[index] = -reals[0, index] if count <= _MOST_SORTED else reals[0, index]
        if count <= _MOST_SORTED:
            order_from_highest(keys, order, flat(lists)[_SPARE * lists.shape[1] :])
        for sign in (1, -1):
            if count > _MOST_SORTED:
                _first_of(keys, sign, run)
            for index in range(len(run)):
                place = order[index if sign > 0 else count - 1 - index]
                run[index] = kept[place if count <= _MOST_SORTED else run[index]]
            kind = np.bool_(True), feature, categorical, has_missing
            try_run(own, run, *kind, totals, rules, sums, reals, record)
    scalars[COST] = 0.0
