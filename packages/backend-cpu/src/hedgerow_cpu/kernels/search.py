"""Split search over the nodes of a batch and a run of features."""

from typing import Any

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray, Indices, SplitCandidates, Sums

from .categories import try_partitions
from .ceilings import ceiling, has_ceilings
from .compiling import inlined, kernel, routine, signed, unsigned
from .node_sums import clear_bins, link_entries, list_seen, sum_dense, sum_sparse
from .scan import list_filled, try_run
from .scores import NODE_SCORE, ONE_HOT, OUTPUTS, SCALARS, set_signs, start_node
from .simd import flat, float_from_bits
from .thresholds import list_terms, try_from_histogram, try_from_rows

#: In place of a slot.
NO_SLOT = -1

_GAIN = SplitCandidates.GAIN


@inlined
def _subtract(parent: Sums, child: Sums, begin: int, end: int) -> None:
    """Subtract one feature's cells of a child from its parent's, which then stay in the cache."""
    for at in range(unsigned(begin), unsigned(end)):
        parent[at] -= child[at]


@inlined
def _position(features: Indices, first: int, stop: int, feature: int) -> int:
    """Return a feature's position in ``features[first:stop]``, or `stop` if it is not there."""
    at, count = feature - features[0], stop - first
    if not (first <= at < stop and features[at] == feature):
        at = first
        while count > 1:
            half = count >> 1
            at, count = at + half * (features[at + half] <= feature), count - half
    return at if features[at] == feature else stop


@routine
def _screen(
    cells: Sums,
    taken: Sums,
    subtracts: bool,
    totals: Sums,
    allowed: Flags,
    first: int,
    stop: int,
    bins: Any,
    rules: Floats,
    ceilings: Floats,
) -> int:
    """Finish a histogram, bound each feature's gain, and return the one with the highest bound."""
    (features, offsets, categorical, has_missing), likeliest, highest = bins, first, 0.0
    for at in range(first, stop):
        if subtracts:
            _subtract(cells, taken, len(totals) * offsets[at], len(totals) * offsets[at + 1])
        ceilings[at] = np.inf
        if not categorical[at] and (len(allowed) == 0 or allowed[features[at]]):
            bound = ceiling(cells, offsets[at], offsets[at + 1], has_missing[at], totals, rules)
            ceilings[at] = gain = bound - rules[SCALARS, NODE_SCORE]
            likeliest, highest = (at, gain) if gain > highest else (likeliest, highest)
    return likeliest


@routine
def search_node(
    node: int,
    slot: int,
    subtracted: int,
    pool: Sums,
    rows: Any,
    dense: Any,
    sparse: Any,
    first_feature: int,
    totals: Sums,
    allowed: Flags,
    signs: HostArray,
    first: int,
    stop: int,
    bins: Any,
    rules: Floats,
    memory: Any,
    sorting: Any,
    category_cost: float,
    threshold_key: np.uint64,
    record: Sums,
) -> None:
    """Update a node's best split, `record`, from the features `first` to `stop` of `bins`.

    Its histogram is that `slot` of `pool`, (slots, bins, lanes), once the slot `subtracted` is
    taken off it. Without a slot, its `rows` are summed from the `dense` or `sparse` table.
    `sorting` is the working memory of `try_partitions`. Code is compiled only for the arguments
    that are not None. `allowed` and `signs` are empty instead. Call `start_node` first.
    `threshold_key` draws one threshold for each numeric feature, unless it is zero.
    """
    features, offsets, categorical, has_missing = bins
    sums, reals, filled, scratch, seen, ceilings = memory[:6]
    sides, both, listed, terms = memory[6:]
    drawing = totals, rules, sums, reals, record, sides, both
    pooled, n_lanes = slot != NO_SLOT, len(totals)
    cells, taken = flat(pool[max(slot, 0)]), flat(pool[max(subtracted, 0)])
    n_turns = stop - first
    if sparse is not None and not pooled:
        n_turns = link_entries(rows, sparse, node, allowed[first_feature:])

    n_listed = -1
    if dense is not None and threshold_key and not pooled:
        n_listed = list_terms(rows, node, signed(rules[SCALARS, OUTPUTS]), listed, terms)

    # The feature with the highest ceiling goes first, and its gain rules out most others.
    screened, likeliest = pooled and has_ceilings(rules) and not threshold_key, first
    if screened:
        histograms = cells, taken, subtracted != NO_SLOT
        likeliest = _screen(*histograms, totals, allowed, first, stop, bins, rules, ceilings)

    for turn in range(-signed(screened), n_turns):
        at = likeliest if turn < 0 else first + turn
        if sparse is not None and not pooled:
            at = _position(features, first, stop, first_feature + sparse[-1][turn])
            if at == stop:
                continue
        feature, begin, end = signed(features[at]), offsets[at], offsets[at + 1]
        if screened:
            if ceilings[at] <= 0 or ceilings[at] < float_from_bits(record[_GAIN]):
                continue
            ceilings[at] = 0
        elif subtracted != NO_SLOT:
            _subtract(cells, taken, begin * n_lanes, end * n_lanes)
        if len(allowed) and not allowed[feature]:
            continue
        own, count, n_values = scratch[: end - begin], 0, end - begin - has_missing[at]
        set_signs(signs, feature, rules)
        if dense is not None and n_listed >= 0 and not categorical[at]:
            small = dense, listed[:n_listed], terms, seen
            if try_from_rows(threshold_key, *small, feature, n_values, drawing):
                continue
        if pooled:
            own = pool[slot, begin:end]
            count = list_filled(own[:n_values], filled)
        else:
            if dense is not None:
                sum_dense(rows, dense, node, feature - first_feature, own, seen, filled)
            if sparse is not None:
                sum_sparse(rows, sparse, feature - first_feature, totals, own, seen)
            count = list_seen(own, n_values, seen, filled)

        if count + has_missing[at] > 1:
            kind = feature, categorical[at], has_missing[at]
            rest = totals, rules, sums, reals, record
            if threshold_key and not categorical[at] and count > 2:
                try_from_histogram(
                    threshold_key, own, filled[:count], feature, has_missing[at], drawing
                )
            elif not (categorical[at] and n_values > rules[SCALARS, ONE_HOT]):
                try_run(own, filled[:count], not categorical[at], *kind, *rest)
            elif sorting is not None:
                try_partitions(own, filled[:count], *kind, *rest, *sorting, category_cost)
        if not pooled:
            clear_bins(own, filled[:count])


@kernel
def search(
    first_node: int,
    stop_node: int,
    n_built: int,
    places: Indices,
    pool: Sums,
    rows: Any,
    dense: Any,
    sparse: Any,
    first_feature: int,
    totals: Sums,
    allowed: Flags,
    bounds: Floats,
    signs: HostArray,
    first: int,
    stop: int,
    bins: Any,
    rules: Floats,
    memory: Any,
    sorting: Any,
    category_cost: float,
    records: Sums,
) -> None:
    """Run `search_node` on some nodes of a batch. `allowed` and `bounds` are by node, or empty.

    `places` are slots. The nodes from `n_built` on are the siblings of the first ones, and go with
    them; their slots still hold their parents'. With `rows`, `places` are node numbers instead.
    """
    for turn in range(2 * first_node, 2 * stop_node):
        at = (turn >> 1) + (turn & 1) * n_built
        if at >= len(places):
            continue
        node = signed(places[at])
        slot = node if rows is None else signed(NO_SLOT)
        subtracted = signed(places[at - n_built] if at >= n_built else NO_SLOT)
        permitted = allowed[at] if len(allowed) else allowed.reshape(-1)
        start_node(totals[at], bounds, at, rules, memory[0])
        search_node(
            node,
            slot,
            subtracted,
            pool,
            rows,
            dense,
            sparse,
            first_feature,
            totals[at],
            permitted,
            signs,
            first,
            stop,
            bins,
            rules,
            memory,
            sorting,
            category_cost,
            unsigned(0),  # no random threshold
            records[at],
        )
