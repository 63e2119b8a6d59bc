"""Units are the rows that are held out together: a group, a query, or a row and its copies."""

from typing import Any, Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import Collective, DataError, HostArray, SingleRank, Sums

#: The ranks exchange about this many keys at a time, which bounds their memory.
KEYS_AT_ONCE: Final = 2**18

#: Copies join the groups that they are in, but not over longer chains than this, nor if that would
#: leave under this share of the groups. Too few would remain to hold any out.
_LONGEST_CHAIN, _LEAST_SHARE = 4, 0.25


def least_by(ranks: Collective, keys: HostArray, values: Any) -> Any:
    """Return for each row the least of `values` over all ranks' rows that have its key."""
    distinct, first, at = np.unique(keys, return_index=True, return_inverse=True)
    least = values[first]
    np.minimum.at(least, at, values)
    if ranks.size > 1:
        n_parts = int(ranks.allreduce(np.array([len(distinct)]))[0]) // KEYS_AT_ONCE + 1
        parts = distinct % distinct.dtype.type(n_parts)
        for own in (parts == part for part in range(n_parts)):
            all_keys, all_values = ranks.allgather(distinct[own]), ranks.allgather(least[own])
            found = least_by(SingleRank(), np.concatenate(all_keys), np.concatenate(all_values))
            least[own] = found[sum(map(len, all_keys[: ranks.rank])) :][: own.sum()]
    return least[at]


def declared_leaders(rows: Rows) -> Sums | None:
    """Return the number of the first row of each row's group, or else of its query, if any."""
    ranks, keys = rows.collective, rows.queries if rows.groups is None else rows.groups
    if keys is None:
        return None
    leaders: Sums = least_by(ranks, keys, rows.numbers)
    if rows.queries is not None and rows.groups is not None:
        is_cut = least_by(ranks, rows.queries, leaders) != leaders
        with rows.ranks.together():
            if is_cut.any():
                raise DataError(
                    f"The query of row {rows.numbers[is_cut][0]} has rows of several groups, so "
                    "not both can be held out whole. Give all rows of a query the same group."
                )
    return leaders


def joined_by_copies(rows: Rows, leaders: Sums, originals: Sums) -> Sums:
    """Return the leaders after groups that have copies of each other's rows have become one.

    `originals` has the number of the first row that each row is a copy of, or else its own.
    """
    ranks, joined = rows.collective, leaders
    for _ in range(_LONGEST_CHAIN):
        before, joined = joined, least_by(ranks, leaders, least_by(ranks, originals, joined))
        flags = joined != before, joined == rows.numbers, leaders == rows.numbers
        n_changed, n_left, n_groups = ranks.allreduce(np.count_nonzero(flags, axis=1))
        if not n_changed:
            return joined if n_left >= max(_LEAST_SHARE * n_groups, min(n_groups, 5)) else leaders
    return leaders
