"""The steps of a growing tree. Each hands its task to the kernels of the core's path."""

from typing import Any

from hedgerow.interfaces import SplitCandidates, Sums

from .building import build
from .compiling import inlined, linked, routine, signed, step, unsigned
from .draws import draw, pick_features
from .formulas import allow_interactions, child_limits, newton_step
from .growing import list_build
from .partition import follow_split, write_route
from .scores import LAMBDA, SCALARS, start_node
from .search import NO_SLOT, search_node
from .steps import (
    BUILD,
    BUILT_BEFORE,
    BUILT_HERE,
    DEPTH,
    FIRST_FEATURE,
    FROM_ROWS,
    FURTHER_ATTEMPTS,
    LEFT,
    LEVEL_KEY,
    N_PARTS,
    N_ROWS,
    NO_SIBLING,
    NODE,
    NODE_FEATURES,
    PARENT,
    PART,
    SIBLING,
    SLOT,
    SOURCE,
    SPARES,
    STOP_FEATURE,
    TREE_KEY,
)
from .team import call, lock, unlock

_GAIN, _FEATURE = SplitCandidates.GAIN, SplitCandidates.FEATURE
_LEFT_SUMS = SplitCandidates.LEFT_SUMS

_build = linked(build)


@step
def start_features(job: Any, own: Any, thread: int, task: int, option: int) -> None:
    """Draw the tree's features, and lay their bins end to end."""
    features, offsets, categorical, has_missing = job.bins
    every, all_offsets, all_categorical, all_missing = job.all_bins
    pick_features(job.tree_keys[TREE_KEY], every, 0, job.n_features, own.draws, features)
    for feature in range(len(job.column_offsets)):
        job.column_offsets[feature] = -1
    for at in range(job.n_features):
        feature = features[at]
        offsets[at + 1] = offsets[at] + all_offsets[feature + 1] - all_offsets[feature]
        categorical[at], has_missing[at] = all_categorical[feature], all_missing[feature]
        job.column_offsets[feature] = offsets[at]


@step
def node_features(job: Any, own: Any, thread: int, node: int, option: int) -> None:
    """Flag what a node may split on. `option` is twice its attempt, plus its row of `allowed`."""
    allowed, nodes, picked = own.allowed, job.nodes, own.picked
    allowed, attempt, features = allowed[option & 1], option >> 1, job.bins[0][: job.n_features]
    if job.level_features < len(features):
        key = draw(job.tree_keys[LEVEL_KEY], nodes[node, DEPTH])
        pick_features(key, features, 0, job.level_features, own.draws, picked)
        features = picked[: job.level_features]
    start, stop = job.attempts[attempt], job.attempts[attempt + 1]
    # Counters 0 and 1 under a node's key are its children's.
    pick_features(draw(job.keys[node], 2), features, start, stop, own.draws, picked)
    for feature in range(unsigned(len(allowed))):
        allowed[feature] = False
    for feature in picked[: stop - start]:
        allowed[feature] = True
    _keep_interactions(job, node, own.interactions, allowed)


@inlined
def _keep_interactions(job: Any, node: int, interactions: Any, allowed: Any) -> None:
    if interactions is not None:
        groups, path, permitted = interactions
        depth = job.nodes[node, DEPTH]
        for at in range(depth):
            node = job.nodes[node, PARENT]
            path[at] = job.records[node, _FEATURE]
        allow_interactions(groups, path[:depth], permitted)
        for feature in range(len(allowed)):
            allowed[feature] &= permitted[feature]


@step
def limit_children(job: Any, own: Any, thread: int, parent: int, option: int) -> None:
    """Give a split's children their bounds."""
    bounds, totals, units, left = job.bounds, job.totals, job.units, job.nodes[parent, LEFT]
    for output in range(job.n_outputs):
        lane, steps = job.n_outputs + output * (job.n_hessians > 1), own.steps
        for at, node in enumerate((left, left + 1, parent)):
            sums = totals[node, output] * units[output], totals[node, lane] * units[lane]
            steps[at] = newton_step(*sums, job.rules[0, SCALARS, LAMBDA], job.reg_alpha[output])
        sign = job.signs[job.records[parent, _FEATURE], output] if len(job.signs) else 0
        limits = child_limits(
            bounds[parent, 0, output], bounds[parent, 1, output], sign, steps[0], steps[1], steps[2]
        )
        for at in range(4):
            bounds[left + (at >> 1), at & 1, output] = limits[at]


@step
def build_histogram(job: Any, own: Any, thread: int, task: int, option: int) -> None:
    """Run a row of `builds`. The first are the threads' own, which `option` 1 asks for."""
    at = task if option else job.n_threads + task
    tasks = job.builds[at : at + 1]
    first, stop = tasks[0, FIRST_FEATURE], tasks[0, STOP_FEATURE]
    features = job.bins[0][first:stop], job.bins[1][first : stop + 1], job.column_offsets
    summands = job.order, job.spans, own.gradients, job.pool
    part = tasks[0, PART], tasks[0, N_PARTS]
    _build(tasks, summands, own.table, features, part, own.few, own.many, own.strips, own.sparse)


@inlined
def _copy(source: Sums, target: Sums) -> None:
    for at in range(unsigned(len(source))):
        target[at] = source[at]


@routine
def _complete_histogram(
    job: Any, thread: int, search: Sums, slot: int, first: int, stop: int
) -> None:
    node, offsets, pool = search[NODE], job.bins[1], job.flat_pool
    if search[SOURCE] == BUILT_HERE:
        list_build(job, thread, node, 0, job.nodes[node, N_ROWS], slot, first, stop, 0, 1)
        call(job, BUILD, thread, thread, 1)
    n_lanes = job.totals.shape[1]
    has_spares = search[SOURCE] == BUILT_BEFORE and not job.shares_lanes
    for at in range(len(job.spans) - 1 if has_spares else 0):
        target, spare = pool[slot], pool[job.spares[search[SPARES] + at]]
        for cell in range(unsigned(offsets[first] * n_lanes), unsigned(offsets[stop] * n_lanes)):
            target[cell] += spare[cell]


@step
def search_share(job: Any, own: Any, thread: int, task: int, option: int) -> None:
    """Search a run of nodes and features, a block of features at a time to stay in the cache."""
    share, offsets, records, rules = job.shares[task], job.bins[1], job.records, job.rules[thread]
    rows, is_whole = (job.order, job.spans, own.gradients), share[3] - share[2] == job.n_features
    for search in job.searches[share[0] : share[1]]:
        source, n_nodes = search[SOURCE], 1 + (search[SIBLING] != NO_SIBLING)
        # A histogram that is not kept goes in the thread's own slot.
        built = job.nodes[search[NODE], SLOT]
        built = NO_SLOT if source >= FROM_ROWS else thread if built == NO_SLOT else built
        is_retry = source == FURTHER_ATTEMPTS
        for attempt in range(is_retry, len(job.attempts) - 1 if is_retry else 1):
            for side in range(n_nodes):
                call(job, NODE_FEATURES, thread, search[NODE + side], 2 * attempt + side)
            first = share[2]
            while first < share[3]:
                stop = share[3] if built == NO_SLOT else first + 1
                while stop < share[3] and offsets[stop + 1] - offsets[first] <= job.block_bins:
                    stop += 1
                _complete_histogram(job, thread, search, built, first, stop)
                for side in range(n_nodes):
                    node = search[NODE + side]
                    record = records[node] if is_whole else own.record
                    if not is_whole:
                        lock(job, job.locks, node % len(job.locks))
                        _copy(records[node], record)
                        unlock(job.locks, node % len(job.locks))
                    slots = (job.nodes[node, SLOT], built) if side else (built, signed(NO_SLOT))
                    start_node(job.totals[node], job.bounds, node, rules, own.memory[0])
                    key = draw(job.keys[node], 3) if job.random_thresholds else unsigned(0)
                    search_node(
                        node,
                        slots[0],
                        slots[1],
                        job.pool,
                        rows,
                        own.dense,
                        own.sparse,
                        0,  # the first feature
                        job.totals[node],
                        own.allowed[side],
                        job.signs,
                        first,
                        stop,
                        job.bins,
                        rules,
                        own.memory,
                        own.sorting,
                        job.category_cost,
                        key,
                        record,
                    )
                    if not is_whole:
                        _offer(job, node, record)
                first = stop
            if records[search[NODE], _GAIN]:
                break


@routine
def _offer(job: Any, node: int, record: Sums) -> None:
    """Keep a split of some features if it beats the node's best, in `best_of`'s order."""
    best = job.records[node]
    lock(job, job.locks, node % len(job.locks))
    is_tied = record[_GAIN] == best[_GAIN]
    if record[_FEATURE] < best[_FEATURE] if is_tied else record[_GAIN] > best[_GAIN]:
        _copy(record, best)
    unlock(job.locks, node % len(job.locks))


@step
def partition_shard(job: Any, own: Any, thread: int, shard: int, option: int) -> None:
    """Move one shard's rows of the nodes that are splitting to their children."""
    _, offsets, categorical, has_missing = job.all_bins
    layout = _LEFT_SUMS + job.totals.shape[1], signed(0), offsets, categorical, has_missing
    spans, spare, route = job.spans[shard], job.spare[job.shards[shard] :], own.route
    for node in job.splitting[: job.n_splitting]:
        child, column = job.nodes[node, LEFT], write_route(job.records[node], layout, route)
        follow_split(job.order, spans, node, child, column, route, spare, own.by_column, own.sparse)
