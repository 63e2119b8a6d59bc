"""The steps of a round that pass over one shard's rows, with the kernels of the core's path.

`fused_rounds.py` describes their own fields, whose arrays of rows are flat.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from hedgerow.interfaces import HostArray

from .columns import add_leaves, count_small, fixed_sums, grouped_sums, largest_bits, quantise
from .compiling import expanded, inlined, linked, routine, step, unsigned
from .draws import sample_rows
from .elementwise import by_formula, logistic, softmax, squared_error
from .partition import BEGIN, END, SAMPLED_END, label_rows, start_order
from .steps import ROWS_KEY

_sample_rows, _start_order, _label_rows = map(linked, (sample_rows, start_order, label_rows))
_squared_error, _logistic, _softmax = map(linked, (squared_error, logistic, softmax))
_by_formula = linked(by_formula)
_largest_bits, _count_small, _quantise = map(linked, (largest_bits, count_small, quantise))
_fixed_sums, _grouped_sums, _add_leaves = map(linked, (fixed_sums, grouped_sums, add_leaves))

_NO_SIGN = np.int32(2**31 - 1)


@expanded
def _of_shard(job: Any, shard: int, flat: Any, width: int) -> Any:
    return flat[job.shards[shard] * width : job.shards[shard + 1] * width]


def _slice_of(flat: Any, first: int, stop: int) -> Any:
    """Return a slice of an array, or None for None, in the tuple that numba needs for a view."""


@overload(_slice_of, jit_options={"_nrt": False})
def _(flat, first, stop):  # type: ignore[no-untyped-def]
    if flat == types.none:
        return lambda flat, first, stop: (None,)
    return lambda flat, first, stop: (flat[first:stop],)


@inlined
def _n_lanes(job: Any) -> int:
    """Return the number of gradients and Hessians. Once rounded, a count of rows may follow."""
    count: int = job.n_outputs + job.n_hessians
    return count


@inlined
def _clear(flat: HostArray) -> None:
    for at in range(unsigned(len(flat))):
        flat[at] = 0


@step
def sample_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    """Draw the round's rows, and give the others no weight."""
    first, stop = job.shards[shard], job.shards[shard + 1]
    _sample_rows(job.tree_keys[ROWS_KEY], first, own.sample_limits, own.sample[first:stop])
    for row in range(unsigned(first), unsigned(stop if len(own.row_weights) else first)):
        own.weights[row] = own.row_weights[row] * own.sample[row]


@expanded
def _gradient_arguments(job: Any, own: Any, shard: int) -> Any:
    n_outputs, n_lanes = job.n_outputs, _n_lanes(job)
    return (
        _of_shard(job, shard, own.labels, n_outputs),
        _of_shard(job, shard, own.margins, n_outputs),
        _slice_of(own.weights, job.shards[shard], job.shards[shard + 1])[0],
        n_outputs,
        own.fixed_outputs,
        _of_shard(job, shard, own.lanes, n_lanes),
    )


@routine
def _find_largest(job: Any, shard: int, bits: HostArray, largest: HostArray) -> None:
    results, n_lanes = largest[shard], _n_lanes(job)
    _clear(results[0])
    _largest_bits(_of_shard(job, shard, bits, n_lanes), n_lanes, _NO_SIGN, results)


@step
def squared_error_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    _squared_error(*_gradient_arguments(job, own, shard))
    _find_largest(job, shard, own.lane_bits, own.largest_bits)


@step
def logistic_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    _logistic(*_gradient_arguments(job, own, shard))
    _find_largest(job, shard, own.lane_bits, own.largest_bits)


@step
def softmax_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    _softmax(*_gradient_arguments(job, own, shard), own.powers[shard])
    _find_largest(job, shard, own.lane_bits, own.largest_bits)


@step
def formula_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    _by_formula(*_gradient_arguments(job, own, shard), own.rule, own.loss_settings)
    _find_largest(job, shard, own.lane_bits, own.largest_bits)


@step
def given_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    """Take the gradients that the core has written."""
    _find_largest(job, shard, own.lane_bits, own.largest_bits)


@inlined
def _add_counts(
    steps: HostArray, n_lanes: int, first: int, has_weight: HostArray, sample: Any
) -> int:
    """Spread the rows at the end of `steps` out, to add `with_row_counts`' lane. Return its sum."""
    n_rows, width, count = unsigned(len(has_weight) - first), unsigned(n_lanes), 0
    for row in range(n_rows):
        source, target = n_rows + row * width, row * width + row
        steps[target], steps[target + unsigned(1)] = steps[source], steps[source + unsigned(1)]
        for lane in range(unsigned(2), width):
            steps[target + lane] = steps[source + lane]
        is_counted = has_weight[unsigned(first) + row]
        if sample is not None:
            is_counted &= sample[unsigned(first) + row] != 0
        steps[target + width] = is_counted
        count += is_counted
    return count


@step
def quantise_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    """Round the gradients, count the small ones, and put the rows in the root."""
    first, stop, n_lanes = job.shards[shard], job.shards[shard + 1], _n_lanes(job)
    lanes = _of_shard(job, shard, own.lanes, n_lanes)
    counts = own.counts[shard]
    totals = own.totals[shard]
    _clear(counts.reshape(-1))
    _clear(totals[0])
    _count_small(lanes, own.limits, own.coarse[shard], counts)
    steps = _of_shard(job, shard, own.gradients, len(job.units))
    rounded = steps[len(steps) - len(lanes) :]
    _quantise(lanes, own.scales, job.n_outputs, own.limit, rounded, own.periods[shard], totals)
    if len(job.units) > n_lanes:
        count = _add_counts(steps, n_lanes, first, own.has_weight[:stop], own.sample)
        own.n_counted[shard, 0, 0] = count
    root = job.spans[shard, 0]
    root[BEGIN], root[END] = first, stop
    root[SAMPLED_END] = _start_order(job.order, first, stop, own.sample)


@step
def sum_noise(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    """Sum each lane and, for the cost of categories, its squares."""
    lanes, results = _of_shard(job, shard, own.lanes, _n_lanes(job)), own.noise[shard]
    _clear(results.reshape(-1))
    for power in range(1 + (own.cat_penalty != 0)):
        into = results[power : power + 1]
        _fixed_sums(lanes, own.sum_scales[power], power == 1, own.periods[shard, 0], into)


@step
def sum_leaves(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    sums, n_lanes = own.leaf_sums[shard, : job.n_nodes].reshape(-1), _n_lanes(job)
    _clear(sums)
    _label_rows(job.order, job.spans[shard], own.leaves[: (job.n_nodes + 1) // 2], own.row_nodes)
    lanes = _of_shard(job, shard, own.lanes, n_lanes)
    nodes = _of_shard(job, shard, own.row_nodes, 1)
    _grouped_sums(lanes, own.sum_scales[0], nodes, own.fixed_lanes, sums)


@step
def add_shard_leaves(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    if own.has_quantiles:  # Otherwise `sum_leaves` has done this.
        leaves = own.leaves[: (job.n_nodes + 1) // 2]
        _label_rows(job.order, job.spans[shard], leaves, own.row_nodes)
    margins = _of_shard(job, shard, own.margins, job.n_outputs)
    nodes = _of_shard(job, shard, own.row_nodes, 1)
    _add_leaves(margins, nodes, own.values.reshape(-1), job.n_outputs, own.fixed_outputs)
