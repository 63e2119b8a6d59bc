"""The order of the steps in a round of boosting: the compiled form of the core's booster.

It plans phases for `kernels.team`, and touches no row. `fused_rounds.py` describes the fields.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import Floats
from hedgerow.interfaces.formulas import COARSE, SPARE_WEIGHT_BITS

from .compiling import inlined, routine, step, unsigned
from .formulas import clamp, faded_lambda, fixed_scale, needs_32_bits, newton_step, noise_gain
from .scores import GRADIENT_UNIT, HESSIAN_UNIT, LAMBDA, SCALARS, SMALL_SUMS
from .steps import (
    ADD_LEAVES,
    CHECK_BITS,
    FIND_GRADIENTS,
    FIND_LEAVES,
    FINISHED,
    GRADIENTS,
    GROW,
    LEAF_QUANTILES,
    LEFT,
    MAKE_MONOTONE,
    NEEDS_BITS,
    NEEDS_GRADIENTS,
    NOT_FINITE,
    QUANTISE,
    ROOT_KEY,
    SAMPLE,
    SCALE,
    SET_LEAVES,
    START_GROWING,
    START_ROUND,
    START_TREE,
    SUM_LEAVES,
    SUM_NOISE,
)
from .team import call, plan_phase
from .vectors import WIDTH, load_reals, splat, total

_LARGEST_LEAF = float(np.finfo(np.float32).max)


@inlined
def _over_rows(job: Any, first_step: int, stop_step: int, stage: int) -> None:
    plan_phase(job, first_step, stop_step, len(job.spans), job.pass_cost)
    job.stage = stage


@inlined
def _shard_total(results: Any, row: int, lane: int) -> int:
    """Return the sum of what each shard left in `results`, (shards, rows, columns)."""
    found = 0
    for shard in range(len(results)):
        found += results[shard, row, lane]
    return found


@routine
def _find_scales(job: Any, own: Any) -> bool:
    """Set each lane's scales from its largest gradient. Return False if one is not finite."""
    for lane in range(len(own.scales)):
        magnitude = 0.0
        for shard in range(len(own.largest)):
            if not own.largest[shard, 0, lane] < np.inf:
                return False
            magnitude = max(magnitude, np.float64(own.largest[shard, 0, lane]))
        own.scales[lane] = fixed_scale(magnitude, own.bits - 1)
        own.limits[lane] = magnitude * COARSE
        own.sum_scales[0, lane] = fixed_scale(magnitude, own.sum_bits)
        own.sum_scales[1, lane] = fixed_scale(magnitude * magnitude, own.sum_bits)
    # The last Hessian of a loss whose leaves are quantiles is the row's weight.
    own.weight_scale[0] = fixed_scale(magnitude, own.sum_bits - SPARE_WEIGHT_BITS)
    return True


@inlined
def _category_cost(job: Any, own: Any) -> float:
    terms, sums = own.terms, splat(0.0)
    for output in range(job.n_outputs):
        lane = job.n_outputs + output * (job.n_hessians > 1)
        squares = _shard_total(own.noise, 1, output) / own.sum_scales[1, output]
        terms[output] = noise_gain(
            squares, _shard_total(own.noise, 0, lane) / own.sum_scales[0, lane]
        )
    for start in range(0, job.n_outputs, WIDTH):
        sums = sums + load_reals(terms, start)
    cost: float = own.cat_penalty * total(sums)
    return cost


@routine
def _start_growing(job: Any, own: Any) -> None:
    n_outputs, units, reg_lambda = job.n_outputs, job.units, own.reg_lambda
    # A last lane that counts rows has these. Any other is overwritten.
    units[-1], job.totals[0, -1] = 1.0, _shard_total(own.n_counted, 0, 0)
    for lane in range(len(own.scales)):
        units[lane], job.totals[0, lane] = 1 / own.scales[lane], _shard_total(own.totals, 0, lane)
    if own.first_hessian:
        hessian = _shard_total(own.noise, 0, len(own.scales) - 1) / own.sum_scales[0, -1]
        reg_lambda = faded_lambda(reg_lambda, hessian, own.first_hessian)
    job.category_cost = _category_cost(job, own) if own.cat_penalty else 0.0
    for rules in job.rules:
        rules[SCALARS, LAMBDA], rules[SCALARS, SMALL_SUMS] = reg_lambda, own.small_sums
        for place in range(WIDTH if n_outputs == 1 else n_outputs):
            output = min(place, n_outputs - 1)
            rules[GRADIENT_UNIT, place] = units[output]
            rules[HESSIAN_UNIT, place] = units[n_outputs + output * (job.n_hessians > 1)]
    job.keys[0] = job.tree_keys[ROOT_KEY]


@inlined
def _newton_step(job: Any, own: Any, node: int, output: int) -> float:
    scales, lane = own.sum_scales[0], job.n_outputs + output * (job.n_hessians > 1)
    gradient = _shard_total(own.leaf_sums, node, output) / scales[output]
    hessian = _shard_total(own.leaf_sums, node, lane) / scales[lane]
    reg_lambda = job.rules[0, SCALARS, LAMBDA]
    found: float = newton_step(gradient, hessian, reg_lambda, job.reg_alpha[output])
    return found


@routine
def _set_leaves(job: Any, own: Any, values: Floats) -> bool:
    """Write `values`, (nodes, outputs), at the leaves. False if one is too large."""
    leaves, steps = own.leaves[: (job.n_nodes + 1) // 2], own.steps
    for node in leaves:
        for output in range(job.n_outputs):
            if not own.has_quantiles:
                steps[node, output] = _newton_step(job, own, node, output)
            limit = own.max_step[output]
            steps[node, output] = clamp(steps[node, output], -limit, limit)
    call(job, MAKE_MONOTONE, 0, 0, 0)
    for node in leaves:
        for output in range(job.n_outputs):
            value = steps[node, output] * own.rates[own.n_trees]
            if abs(value) > _LARGEST_LEAF:
                return False
            values[node, output] = np.float32(value) + np.float32(0)
    return True


@routine
def _keep_tree(job: Any, own: Any) -> None:
    """Append the tree to the results."""
    (n_nodes, left, splits, totals, units, values), tree = own.results, own.n_trees
    n_nodes[tree], first, n_splits = job.n_nodes, own.n_kept, (own.n_kept - tree) // 2
    for lane in range(len(job.units)):
        units[tree, lane] = job.units[lane]
    for node in range(job.n_nodes):
        left[first + node] = job.nodes[node, LEFT]
        for lane in range(unsigned(totals.shape[1])):
            totals[first + node, lane] = job.totals[node, lane]
        if left[first + node]:
            for at in range(unsigned(splits.shape[1])):
                splits[n_splits, at] = job.records[node, at]
            n_splits += 1
        else:
            for output in range(unsigned(values.shape[1])):
                values[first + node - n_splits, output] = own.values[node, output]
    own.n_trees, own.n_kept = tree + 1, first + job.n_nodes


@step
def boost(job: Any, own: Any, thread: int, task: int, stage: int) -> None:
    """Plan the next phase of a round, but for those of its growing tree."""
    if stage == START_ROUND:
        is_full = own.n_kept + len(job.nodes) > len(own.results[1]) or job.spent > own.allowance
        if own.n_trees == len(own.keys) or (own.n_trees and is_full):
            job.stopped = FINISHED
            return
        for purpose in range(len(job.tree_keys)):
            job.tree_keys[purpose] = own.keys[own.n_trees, purpose]
        job.stage = FIND_GRADIENTS
        if own.asks_for_gradients:
            job.stopped = NEEDS_GRADIENTS
    elif stage == FIND_GRADIENTS:
        _over_rows(job, SAMPLE, GRADIENTS + 1, SCALE)
    elif stage == SCALE:
        # The last round's bits nearly always hold, so rounding does not wait for the counts.
        if _find_scales(job, own):
            _over_rows(job, QUANTISE, SUM_NOISE + 1, CHECK_BITS)
        else:
            job.stopped = NOT_FINITE
    elif stage == CHECK_BITS:
        is_wide = False
        for lane in range(len(own.scales)):
            counts = _shard_total(own.counts, 0, lane), _shard_total(own.counts, 1, lane)
            is_wide |= needs_32_bits(*counts)
        if is_wide == (own.bits == 32):
            job.stage = START_GROWING
        else:
            job.stopped, job.stage = NEEDS_BITS, SCALE
    elif stage == START_GROWING:
        _start_growing(job, own)
        job.planner, job.stage = GROW, START_TREE
    elif stage == FIND_LEAVES:
        count = 0
        for node in range(job.n_nodes):
            own.leaves[count] = node
            count += job.nodes[node, LEFT] == 0
        _over_rows(job, SUM_LEAVES, SUM_LEAVES + 1, SET_LEAVES)
        if own.has_quantiles:
            n_tasks = min(count, job.shares_each * job.n_threads)
            plan_phase(job, LEAF_QUANTILES, LEAF_QUANTILES + 1, n_tasks, 3 * job.pass_cost)
    elif _set_leaves(job, own, own.values):
        _keep_tree(job, own)
        _over_rows(job, ADD_LEAVES, ADD_LEAVES + 1, START_ROUND)
    else:
        job.stopped = NOT_FINITE
