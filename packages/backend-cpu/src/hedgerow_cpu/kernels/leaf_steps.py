"""The steps of a round that make leaves quantiles or monotone, as the core's `leaves` do.

Each writes `own.steps`, (nodes, outputs), at the leaves. `fused_rounds.py` describes the fields.
"""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import HostArray, SplitCandidates, Sums

from .compiling import inlined, part, signed, step, unsigned
from .formulas import child_limits, clamp, mean_step, quantile_places
from .partition import BEGIN, SAMPLED_END
from .steps import LEFT
from .vectors import WIDTH, load_reals, splat, total

#: A pass of the selection deals the residuals into at most this many buckets.
BUCKETS: Final = 256

_FEATURE: Final = SplitCandidates.FEATURE
_ROW_BITS, _ROW_MASK = 32, 2**32 - 1


@inlined
def _in_order(bits: int) -> int:
    """Turn a float32's bits into an integer that has the order of the floats, or back again."""
    return bits ^ (bits >> 31 & 2**31 - 1)


@inlined
def _residual(own: Any, row: int, output: int) -> float:
    cell = unsigned(row) * unsigned(own.steps.shape[1]) + unsigned(output)
    residual: float = np.float64(own.labels[cell]) - np.float64(own.margins[cell])
    return residual


@inlined
def _whole_weight(weights: HostArray | None, scale: float, item: int) -> int:
    if weights is None:
        return 1
    return int(np.ceil(np.float64(weights[unsigned(item & _ROW_MASK)]) * scale))


@part
def _list_items(job: Any, own: Any, node: int, output: int, items: Sums) -> tuple[int, int]:
    """List a leaf's rows that have weight, each below its residual. Return count and weight."""
    count, weight = 0, 0
    for spans in job.spans:
        for row in job.order[spans[node, BEGIN] : spans[node, SAMPLED_END]]:
            bits = np.float32(_residual(own, row, output)).view(np.int32)
            items[unsigned(count)] = _in_order(signed(bits)) << _ROW_BITS | signed(row)
            whole = _whole_weight(own.weights, own.weight_scale[0], signed(row))
            count, weight = count + (whole > 0), weight + whole
    return count, weight


@part
def _select(own: Any, items: Sums, place: int, buckets: Sums) -> tuple[int, int]:
    """Return the residuals at `place` and at the next, counted by weight. This spoils `items`."""
    count, above, weights, scale = len(items), 2**31, own.weights, own.weight_scale[0]
    while True:
        low, high = items[0] >> _ROW_BITS, items[0] >> _ROW_BITS
        for at in range(unsigned(count)):
            low, high = min(low, items[at] >> _ROW_BITS), max(high, items[at] >> _ROW_BITS)
        if low == high:
            break
        n_buckets, shift = min(count, BUCKETS), 0
        for leap in (32, 16, 8, 4, 2, 1):
            shift += leap * (high - low >> shift + leap - 1 >= n_buckets)
        for at in range(unsigned(n_buckets)):
            buckets[at] = 0
        for item in items[:count]:
            bucket = (item >> _ROW_BITS) - low >> shift
            buckets[unsigned(bucket)] += _whole_weight(weights, scale, item)
        chosen = 0
        while buckets[unsigned(chosen)] < place:
            place, chosen = place - buckets[unsigned(chosen)], chosen + 1
        first, stop = low + (chosen << shift), low + (chosen + 1 << shift)
        for at in range(unsigned(count)):
            key = items[at] >> _ROW_BITS
            above = min(above, key if key >= stop else 2**31)
        members, count = items[:count], 0
        for item in members:
            items[unsigned(count)] = item
            count += unsigned((item >> _ROW_BITS) - first) < unsigned(stop - first)
    for item in items[:count]:
        place -= _whole_weight(weights, scale, item)
    return low, low if place < 0 else above


@inlined
def _as_float(key: int) -> float:
    return float(np.int32(_in_order(key)).view(np.float32))


@part
def _quantile_step(job: Any, own: Any, node: int, output: int, items: Sums, buckets: Sums) -> float:
    count, weight = _list_items(job, own, node, output, items)
    if count == 0:
        return 0.0
    first, second = quantile_places(weight, own.levels[output])
    low, following = _select(own, items[:count], first, buckets)
    value = _as_float(low) / 2 + _as_float(following if second > first else low) / 2
    if abs(value) > own.far:
        n_far, sign = 0, np.sign(value)
        for item in items[: _list_items(job, own, node, output, items)[0]]:
            n_far += _residual(own, item & _ROW_MASK, output) * sign > own.far
        if n_far < own.least_far_rows:
            return float(own.far * sign)
    return float(value)


@step
def leaf_quantiles(job: Any, own: Any, thread: int, task: int, option: int) -> None:
    """Find the quantiles of some of the leaves."""
    for node in own.leaves[task : (job.n_nodes + 1) // 2 : job.n_tasks]:
        # The leaves lie in one order in every shard, so each has its own part of the items.
        start = 0
        for shard in range(len(job.spans)):
            start += job.spans[shard, node, BEGIN] - job.shards[shard]
        for output in range(job.n_outputs):
            items, buckets = own.items[start:], own.buckets[thread]
            own.steps[node, output] = _quantile_step(job, own, node, output, items, buckets)


@inlined
def _cover(job: Any, own: Any, node: int) -> float:
    sums = splat(0.0)
    for at in range(job.n_hessians):
        own.hessians[at] = job.totals[node, job.n_outputs + at] * job.units[job.n_outputs + at]
    for start in range(0, job.n_hessians, WIDTH):
        sums = sums + load_reals(own.hessians, start)
    cover: float = total(sums) / job.n_hessians
    return cover


@step
def make_monotone(job: Any, own: Any, thread: int, task: int, option: int) -> None:
    """Clip the leaves' steps into order."""
    steps, bounds, nodes = own.steps, own.bounds, job.nodes
    for parent in range(job.n_nodes - 1, -1, -1):
        left = nodes[parent, LEFT]
        if left:
            left_cover, right_cover = _cover(job, own, left), _cover(job, own, left + 1)
            for output in range(job.n_outputs):
                steps[parent, output] = mean_step(
                    steps[left, output], steps[left + 1, output], left_cover, right_cover
                )
    for output in range(job.n_outputs):
        bounds[0, 0], bounds[0, 1] = -np.inf, np.inf
        for node in range(job.n_nodes):
            low, high, left = bounds[node, 0], bounds[node, 1], nodes[node, LEFT]
            if not left:
                steps[node, output] = clamp(steps[node, output], low, high)
                continue
            sign = job.signs[job.records[node, _FEATURE], output]
            limits = child_limits(
                low, high, sign, steps[left, output], steps[left + 1, output], steps[node, output]
            )
            for at in range(4):
                bounds[left + (at >> 1), at & 1] = limits[at]
