"""The rows of a rank's queries, with those that other ranks hold of them."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray, LabelledRows, Sums, numerics
from hedgerow.interfaces.ranking import query_of_entries

#: Sums within a query are of whole multiples of this, so that their order does not matter.
_UNIT: Final = 2.0**-32

_LN2: Final = 0.6931471805599453


def query_sizes(rows: LabelledRows) -> Sums:
    """Return how many rows each query has on all ranks, by the query's number."""
    assert rows.queries is not None
    last = rows.collective.allreduce(np.array([rows.queries.max(initial=0)]), "max")
    return np.asarray(rows.collective.allreduce(np.bincount(rows.queries, minlength=last[0] + 1)))


class Queries:
    """Every query that has a row on this rank, whole. Its entries go from the worst grade up."""

    def __init__(self, rows: LabelledRows) -> None:
        own, ranks, sizes = rows.queries, rows.collective, query_sizes(rows)
        assert own is not None
        self._ranks, self.n_own = ranks, len(own)
        counts = np.bincount(own, minlength=len(sizes))
        self._lent = np.flatnonzero((counts < sizes)[own])
        lent = ranks.allgather(own[self._lent])
        self._any_straddle = any(map(len, lent))
        lenders = np.arange(ranks.size).repeat(list(map(len, lent)))
        self._borrowed = np.flatnonzero(
            (counts[np.concatenate(lent)] > 0) & (lenders != ranks.rank)
        )

        numbers, holders = self.completed(own), np.full(len(own), ranks.rank)
        grades = self.completed(rows.ops.to_host(rows.labels)[:, 0].astype(np.float32))
        #: Where each entry is in what `completed` gives. Equal grades are in the table's order.
        self.rows = np.lexsort((np.append(holders, lenders[self._borrowed]), grades, numbers))
        self.grades = grades[self.rows].astype(np.float64)
        self.sizes = sizes[counts > 0]
        self.starts = np.cumulative_sum(self.sizes, include_initial=True)
        self.query = query_of_entries(self.starts)
        self.places = np.arange(len(self.rows)) - self.starts[self.query]
        self.own_query = (np.cumsum(counts > 0) - 1)[own]

        from_one = np.arange(1.0, self.sizes.max(initial=0) + 1)
        self.discounts, self.reciprocals = _LN2 / numerics.log(from_one + 1), 1 / from_one
        # 2**grade - 1 as a share of the query's best, which no grade is too large for.
        best = self.grades[self.starts[1:] - 1]
        floor = numerics.exp(-best * _LN2)[self.query]
        gains = numerics.exp((self.grades - best[self.query]) * _LN2) - floor
        self.gains = gains / np.where(floor < 1, 1 - floor, 1.0)

        variety = [self.sizes > 1, self.vary(self.grades), self.vary(self.grades > 0)]
        self._variety = ranks.allreduce(np.array([own.any() for own in variety], np.int64), "max")

    def completed(self, values: HostArray) -> HostArray:
        """Append to this rank's values those of its queries' rows on other ranks."""
        if not self._any_straddle:
            return np.require(values, requirements=["C", "W"])
        lent = np.concatenate(self._ranks.allgather(values[self._lent]))
        return np.concatenate((values, lent[self._borrowed]))

    def sums(self, values: Floats) -> Floats:
        """Return each query's sum of a value from 0 to 1 for each entry."""
        whole = np.rint(values / _UNIT).astype(np.int64)
        return np.asarray(
            np.diff(np.cumulative_sum(whole, include_initial=True)[self.starts]) * _UNIT
        )

    def vary(self, values: Floats | Flags) -> Flags:
        """Return whether each query's entries differ in a value that rises with their grade."""
        return np.asarray(values[self.starts[:-1]] < values[self.starts[1:] - 1])

    def why_no_order(self, by_relevance: bool) -> str | None:
        """Return the cause if no query of any rank has a better and a worse order, or else None.

        With `by_relevance`, all that counts of a grade is whether it is above zero.
        """
        has_two_rows, has_two_grades, has_both_kinds = self._variety
        if not has_two_rows:
            return (
                "each query has one row, and one sample cannot be ranked. Give the same qid to the "
                "rows that compete"
            )
        if not has_two_grades:
            return "within each query, all rows have the same grade. Check y and qid"
        if by_relevance and not has_both_kinds:
            return (
                "it counts every grade above 0 as relevant, and no query has both a relevant row "
                "and one of grade 0. Give irrelevant rows the grade 0, as y >= 4 does for grades "
                "of 1 to 5, or use objective='rank:ndcg'"
            )
        return None

    def ideal_gain(self, cut: float = np.inf) -> Floats:
        """Return each query's discounted gain down to that place, in its best order."""
        places = self.sizes[self.query] - 1 - self.places
        return self.sums(self.gains * self.discounts[places] * (places < cut))
