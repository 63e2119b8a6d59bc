"""Split search over the nodes of a batch and a run of features."""

from typing import Any

from hedgerow.interfaces import Flags, Floats, HostArray, Indices, Sums, Words

from .categories import try_partitions
from .compiling import inlined, kernel, signed, unsigned
from .node_sums import clear_bins, link_entries, list_seen, sum_dense, sum_sparse
from .scan import list_filled, try_run
from .scores import ONE_HOT, SCALARS, set_signs, start_node


@inlined
def _subtract(parent: Sums, child: Sums, begin: int, end: int) -> None:
    """Subtract a child's bins from its parent's, for one feature, which then stays in the cache."""
    own, taken = parent[begin:end].reshape(-1), child[begin:end].reshape(-1)
    for at in range(unsigned(len(own))):
        own[at] -= taken[at]


@kernel
def search(
    first_node: int,
    stop_node: int,
    n_built: int,
    places: Indices,
    pool: Sums | None,
    rows: Any,
    dense: Any,
    sparse: Any,
    first_feature: int,
    scratch: Sums,
    seen: Words,
    totals: Sums,
    allowed: Flags,
    bounds: Floats,
    signs: HostArray,
    first: int,
    stop: int,
    features: Indices,
    offsets: Sums,
    categorical: Flags,
    has_missing: Flags,
    rules: Floats,
    sums: Sums,
    reals: Floats,
    filled: Sums,
    sorting: Any,
    records: Sums,
) -> None:
    """Update the best splits, `records`, of a run of nodes, from features `first` to `stop`.

    Histograms are in the slots `places` of `pool`, (slots, bins, lanes). The nodes from `n_built`
    on are the siblings of the first ones, and go with them; their slots still hold their parents'.
    Or else `places` are node numbers, whose `rows` are summed from the `dense` or `sparse` table.
    `sorting` is the last arguments of `try_partitions`, if any feature needs it. Code is compiled
    only for the arguments that are not None. `allowed`, `bounds` and `signs` are empty instead.
    """
    for turn in range(2 * first_node, 2 * stop_node):
        node = (turn >> 1) + (turn & 1) * n_built
        if node >= len(places):
            continue
        place = signed(places[node])
        permitted = allowed[node] if len(allowed) else allowed.reshape(-1)
        start_node(totals[node], bounds, node, rules, sums)
        if sparse is not None:
            link_entries(rows, sparse, place, permitted[first_feature:])
        for at in range(first, stop):
            feature = signed(features[at])
            if pool is not None and node >= n_built:
                _subtract(pool[place], pool[places[node - n_built]], offsets[at], offsets[at + 1])
            if len(permitted) and not permitted[feature]:
                continue
            own, count = scratch[: offsets[at + 1] - offsets[at]], 0
            n_values = offsets[at + 1] - offsets[at] - has_missing[at]
            if pool is not None:
                own = pool[place, offsets[at] : offsets[at + 1]]
                count = list_filled(own[:n_values], filled)
            if dense is not None:
                sum_dense(rows, dense, place, feature - first_feature, own, seen, filled)
            if sparse is not None:
                sum_sparse(rows, sparse, place, feature - first_feature, totals[node], own, seen)
            if rows is not None:
                count = list_seen(own, n_values, seen, filled)

            if count + has_missing[at] > 1:
                set_signs(signs, feature, rules)
                kind = feature, categorical[at], has_missing[at]
                rest = totals[node], rules, sums, reals, records[node]
                if not (categorical[at] and n_values > rules[SCALARS, ONE_HOT]):
                    try_run(own, filled[:count], not categorical[at], *kind, *rest)
                elif sorting is not None:
                    try_partitions(own, filled[:count], *kind, *rest, *sorting)
            if rows is not None:
                clear_bins(own, filled[:count])
