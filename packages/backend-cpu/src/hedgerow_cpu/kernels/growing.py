"""The order of the steps that grow a tree: the compiled form of the core's grower.

It plans phases for `kernels.team`, and touches no row. `fused_trees.py` describes the job's fields.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import SplitCandidates

from .compiling import inlined, routine, step, unsigned
from .draws import draw
from .partition import BEGIN, SAMPLED_END
from .scores import MIN_WEIGHT, SCALARS
from .search import NO_SLOT
from .steps import (
    BUILD,
    BUILT_BEFORE,
    BUILT_HERE,
    DEPTH,
    FIND_LEAVES,
    FINISHED,
    FROM_ROWS,
    FURTHER_ATTEMPTS,
    GROW,
    LEFT,
    LIMIT_CHILDREN,
    LIST_SEARCHES,
    N_ROWS,
    NEEDS_ROOM,
    NO_SIBLING,
    NODE,
    PARENT,
    PARTITION,
    RETRY,
    SEARCH,
    SHARE_SEARCHES,
    SIBLING,
    SLOT,
    SOURCE,
    SPARES,
    SPLIT,
    START_FEATURES,
    START_TREE,
)
from .team import call, n_working, plan_phase

_GAIN, _LEFT_SUMS = SplitCandidates.GAIN, SplitCandidates.LEFT_SUMS

#: Added for a moment to the source of a search that several threads share.
_CUT_UP = 8

#: Moving a row to its child takes about this many nanoseconds.
_ROW_COST = 1.0


@inlined
def _take_slot(job: Any) -> int:
    if job.n_free == 0:
        return NO_SLOT
    job.n_free -= 1
    slot: int = job.free_slots[job.n_free]
    return slot


@inlined
def _free_slot(job: Any, slot: int) -> None:
    if slot != NO_SLOT:
        job.free_slots[job.n_free] = slot
        job.n_free += 1


@inlined
def _may_split(job: Any, node: int) -> bool:
    """Return False if a node's totals show that it has no valid split, which saves a search."""
    totals, n_outputs = job.totals, job.n_outputs
    is_mixed = not job.may_be_pure
    for output in range(n_outputs * job.may_be_pure):
        hessian = totals[node, n_outputs + output * (job.n_hessians > 1)]
        is_mixed |= 0 < totals[node, output] < hessian
    weight = 0.0
    for lane in range(n_outputs, n_outputs + job.n_hessians):
        weight += totals[node, lane] * job.units[lane]
    # The factor is a little under two, to allow for another order of summing.
    is_heavy = weight >= 1.999 * job.rules[0, SCALARS, MIN_WEIGHT] * job.n_hessians
    return bool(is_mixed and is_heavy and job.nodes[node, N_ROWS] >= job.least_rows)


@inlined
def _add_search(job: Any, node: int, sibling: int, source: int) -> None:
    searches, at = job.searches, job.n_searches
    searches[at, NODE], searches[at, SIBLING], searches[at, SOURCE] = node, sibling, source
    job.n_searches = at + 1


@routine
def _list_searches(job: Any) -> None:
    """List the searches of the nodes from `first_new` on, and give them histogram slots."""
    nodes, spans = job.nodes, job.spans
    job.n_searches = 0
    for node in range(job.first_new, job.n_nodes):
        nodes[node, N_ROWS] = 0
        for shard in range(len(spans)):
            nodes[node, N_ROWS] += spans[shard, node, SAMPLED_END] - spans[shard, node, BEGIN]
    for left in range(job.first_new, job.n_nodes, 2):
        # The root has no sibling.
        right, parent = left + (left > 0), nodes[left, PARENT]
        is_smaller = nodes[left, N_ROWS] <= nodes[right, N_ROWS]
        smaller, larger = (left, right) if is_smaller else (right, left)
        slot, nodes[parent, SLOT] = nodes[parent, SLOT], NO_SLOT
        subtracts = slot != NO_SLOT and nodes[larger, N_ROWS] >= job.pooled_rows
        if subtracts:
            nodes[larger, SLOT] = slot
        else:
            _free_slot(job, slot)
        for node in range(left, right + 1):
            if node != smaller if subtracts else not _may_split(job, node):
                continue
            is_pooled = nodes[node, N_ROWS] >= job.pooled_rows
            if is_pooled and nodes[node, DEPTH] + 1 < job.max_depth:
                nodes[node, SLOT] = _take_slot(job)
            source = BUILT_HERE if is_pooled or subtracts else FROM_ROWS
            _add_search(job, node, larger if subtracts else NO_SIBLING, source)


@inlined
def list_build(job: Any, at: int, *task: int) -> None:
    for column, value in enumerate(task):
        job.builds[at, column] = value


@routine
def _share_builds(job: Any) -> None:
    """Plan to share out the largest histograms: by lanes, or by shards in spare slots."""
    nodes, spans, searches = job.nodes, job.spans, job.searches
    n_parts, count, cost = len(spans), job.n_threads, 0.0
    job.n_spares = 0
    for at in range(job.n_searches if n_working(job) > 1 else 0):
        node, n_rows = searches[at, NODE], nodes[searches[at, NODE], N_ROWS]
        if searches[at, SOURCE] != BUILT_HERE or n_rows < job.shared_rows:
            continue
        if job.n_free < n_parts or count + n_parts > len(job.builds):
            break
        if nodes[node, SLOT] == NO_SLOT:
            nodes[node, SLOT] = _take_slot(job)
        searches[at, SOURCE], searches[at, SPARES], stop = BUILT_BEFORE, job.n_spares, 0
        for part in range(n_parts):
            slot, first = nodes[node, SLOT], stop
            stop += spans[part, node, SAMPLED_END] - spans[part, node, BEGIN]
            if job.shares_lanes:
                list_build(
                    job, count + part, node, 0, n_rows, slot, 0, job.n_features, part, n_parts
                )
                continue
            if part:
                slot = job.spares[job.n_spares] = _take_slot(job)
                job.n_spares += 1
            list_build(job, count + part, node, first, stop, slot, 0, job.n_features, 0, 1)
        count, cost = count + n_parts, cost + n_rows * job.row_cost
    plan_phase(job, BUILD, BUILD + 1, count - job.n_threads, cost)


@inlined
def _search_cost(job: Any, at: int) -> tuple[float, float]:
    """Estimate a search's nanoseconds: those that grow with the features, and with their bins."""
    source, n_rows = job.searches[at, SOURCE], job.nodes[job.searches[at, NODE], N_ROWS]
    if source >= FROM_ROWS:
        return job.streamed_cost + n_rows * job.streamed_row_cost, 0.0
    n_searched = 1 + (job.searches[at, SIBLING] != NO_SIBLING)
    return n_rows * job.row_cost * (source == BUILT_HERE), n_searched * job.bins_cost


@inlined
def _add_share(job: Any, first: int, stop: int, first_feature: int, stop_feature: int) -> None:
    for column, value in enumerate((first, stop, first_feature, stop_feature)):
        job.shares[job.n_tasks, column] = value
    job.n_tasks += 1


@routine
def _share_searches(job: Any) -> None:
    """Plan the search tasks: large searches are cut up by features, and small ones go in runs."""
    n_threads, n_features, total = n_working(job), job.n_features, 0.0
    for at in range(job.n_searches):
        total += sum(_search_cost(job, at))
    largest = max(total / (job.shares_each * n_threads), job.grain) if n_threads > 1 else np.inf
    first, run_cost, offsets = 0, 0.0, job.bins[1]
    for at in range(job.n_searches):
        by_feature, by_bin = _search_cost(job, at)
        is_divisible = job.is_dense or job.searches[at, SOURCE] == BUILT_BEFORE
        if (
            by_feature + by_bin > largest
            and is_divisible
            and job.searches[at, SOURCE] != FURTHER_ATTEMPTS
        ):
            feature = 0
            for thread in range(1, n_threads + 1):
                start, wanted = feature, (by_feature + by_bin) * thread / n_threads
                while feature < n_features and (
                    by_feature * (feature + 0.5) / n_features
                    + by_bin * (offsets[feature] + offsets[feature + 1]) / (2 * offsets[n_features])
                    < wanted
                ):
                    feature += 1
                _add_share(job, at, at + 1, start, feature)
            job.searches[at, SOURCE] += _CUT_UP
    for at in range(job.n_searches + 1):
        is_end = at == job.n_searches or job.searches[at, SOURCE] >= _CUT_UP
        if first < at and (is_end or run_cost > largest / 2):
            _add_share(job, first, at, 0, n_features)
            first, run_cost = at, 0.0
        if not is_end:
            run_cost += sum(_search_cost(job, at))
        elif at < job.n_searches:
            job.searches[at, SOURCE] -= _CUT_UP
            first = at + 1
    plan_phase(job, SEARCH, SEARCH + 1, job.n_tasks, total)


@inlined
def _precedes(job: Any, one: int, other: int) -> bool:
    """Return whether `one` splits before `other`: by gain, and then by the key of its path."""
    gain, other_gain, keys = job.records[one, _GAIN], job.records[other, _GAIN], job.keys
    if gain != other_gain:
        return bool(gain > other_gain)
    return bool(keys[one] < keys[other] or (keys[one] == keys[other] and one < other))


@inlined
def _push(job: Any, node: int) -> None:
    heap, hole = job.heap, job.n_waiting
    job.n_waiting += 1
    while hole and _precedes(job, node, heap[(hole - 1) >> 1]):
        heap[hole], hole = heap[(hole - 1) >> 1], (hole - 1) >> 1
    heap[hole] = node


@inlined
def _pop(job: Any) -> int:
    job.n_waiting -= 1
    heap, size, hole = job.heap, job.n_waiting, 0
    best: int = heap[0]
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and _precedes(job, heap[child + 1], heap[child])
        if not _precedes(job, heap[child], heap[size]):
            break
        heap[hole], hole = heap[child], child
    heap[hole] = heap[size]
    return best


@routine
def _choose_splits(job: Any) -> int:
    """Put the next nodes to split in `splitting`, and count them."""
    nodes, records, chosen, count = job.nodes, job.records, job.splitting, 0
    for at in range(job.n_spares):
        _free_slot(job, job.spares[at])
    for node in range(job.first_new, job.n_nodes):
        chosen[count], has_split = node, records[node, _GAIN] != 0
        count += has_split
        if not has_split or nodes[node, DEPTH] + 1 >= job.max_depth:
            _free_slot(job, nodes[node, SLOT])
            nodes[node, SLOT] = NO_SLOT
    job.n_spares, most = 0, job.max_leaves - (job.n_nodes + 1) // 2
    if not job.best_first and count <= most:
        return count
    for at in range(count):
        _push(job, chosen[at])
    count = min(job.n_waiting, most, 1 if job.best_first else most)
    for _ in range(count):
        chosen[0] = best = _pop(job)
        nodes[best, LEFT] = 1
    if not job.best_first:
        # The nodes of a level keep their order.
        count = job.n_waiting = 0
        for node in range(job.first_new, job.n_nodes):
            chosen[count] = node
            count += nodes[node, LEFT]
    return count


@inlined
def _new_node(job: Any, node: int, parent: int, depth: int) -> None:
    nodes, records = job.nodes, job.records
    nodes[node, LEFT] = 0
    nodes[node, PARENT] = parent
    nodes[node, DEPTH] = depth
    nodes[node, SLOT] = NO_SLOT
    for at in range(unsigned(records.shape[1])):
        records[node, at] = 0


@routine
def _make_children(job: Any, count: int) -> None:
    nodes, totals, keys, n_rows = job.nodes, job.totals, job.keys, 0
    job.first_new, job.n_splitting = job.n_nodes, count
    for parent in job.splitting[:count]:
        left = nodes[parent, LEFT] = job.n_nodes
        job.n_nodes += 2
        for side in range(2):
            _new_node(job, left + side, parent, nodes[parent, DEPTH] + 1)
            keys[left + side] = draw(keys[parent], side)
        for lane in range(totals.shape[1]):
            totals[left, lane] = job.records[parent, _LEFT_SUMS + lane]
            totals[left + 1, lane] = totals[parent, lane] - totals[left, lane]
        call(job, LIMIT_CHILDREN, 0, parent, 0)
        n_rows += nodes[parent, N_ROWS]
    plan_phase(job, PARTITION, PARTITION + 1, len(job.spans), n_rows * _ROW_COST)


@step
def grow(job: Any, own: Any, thread: int, task: int, stage: int) -> None:
    """Plan the next phase of a tree, whose root has its rows, totals and key."""
    if stage == START_TREE:
        job.n_nodes, job.first_new, job.n_waiting, job.n_free = 1, 0, 0, len(job.free_slots)
        for at in range(job.n_free):
            job.free_slots[at] = job.n_threads + job.n_free - 1 - at
        _new_node(job, 0, 0, 0)
        call(job, START_FEATURES, 0, 0, 0)
        job.stage = LIST_SEARCHES
    elif stage == LIST_SEARCHES:
        _list_searches(job)
        _share_builds(job)
        job.stage = SHARE_SEARCHES
    elif stage != SPLIT:
        if stage == RETRY:
            job.n_searches = 0
            for node in range(job.first_new, job.n_nodes):
                if job.records[node, _GAIN] == 0 and _may_split(job, node):
                    _add_search(job, node, NO_SIBLING, FURTHER_ATTEMPTS)
        _share_searches(job)
        job.stage = RETRY if stage == SHARE_SEARCHES and len(job.attempts) > 2 else SPLIT
    elif job.n_nodes + 2 * (job.n_nodes - job.first_new + 1) > len(job.nodes):
        job.stopped = NEEDS_ROOM
    else:
        _make_children(job, _choose_splits(job))
        if job.n_splitting:
            is_shallow = job.nodes[job.first_new, DEPTH] < job.max_depth
            has_room = is_shallow and job.n_nodes + 1 < 2 * job.max_leaves
            job.stage = LIST_SEARCHES if has_room else SPLIT
        elif job.after_tree == GROW:
            job.stopped = FINISHED
        else:
            job.planner, job.stage = job.after_tree, FIND_LEAVES
