"""Exact order statistics of columns whose rows are spread over ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Final, Self

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, Collective, Features, Floats, HostArray, Sums

#: Values that a rank holds sorted at once, on average.
BATCH_VALUES: Final = 2**22

_SIGN = np.int64(-(2**63))


@dataclass(frozen=True)
class SortedColumn:
    """This rank's values of one column in ascending order, without NaN.

    `zeros` more values are zero but not stored, so that a sparse column stays sparse. A value
    with a whole weight counts as that many equal values.
    """

    values: Array
    zeros: int = 0
    ops: ArrayOps | None = None  #: where `values` live; None for the host
    weight_before: Array | None = None  #: (values + 1,)
    weight: int | None = None  #: of all the stored values

    def weighted(self, weights: Array) -> Self:
        before = self._xp.cumulative_sum(weights, include_initial=True)
        return replace(self, weight_before=before, weight=int(before[-1]))

    def __len__(self) -> int:
        return (int(self.values.shape[0]) if self.weight is None else self.weight) + self.zeros

    def distinct(self, limit: int) -> Floats:
        """Return the distinct values, or more than `limit` of them."""
        # An even sample shows most continuous columns for what they are.
        stride = max(1, self.values.shape[0] // (4 * int(limit)))
        found = self._distinct_of(self.values[::stride], limit)
        if stride > 1 and len(found) <= limit:
            found = self._distinct_of(self.values, limit)
        return np.union1d(found, [0.0]) if self.zeros and len(found) <= limit else found

    def count(self, limits: HostArray) -> Sums:
        """Return how many values are at most each limit."""
        stored = self._stored_before(limits, "right")
        return stored + self.zeros * (limits >= 0) if self.zeros else stored

    def at(self, positions: Sums) -> HostArray:
        if not self.zeros:
            return self._stored_at(positions)
        past_negatives = positions - self._stored_before(np.zeros(1, self.values.dtype), "left")
        values = np.zeros(len(positions))
        stored = (past_negatives < 0) | (past_negatives >= self.zeros)
        if stored.any():
            values[stored] = self._stored_at(
                (positions - self.zeros * (past_negatives >= 0))[stored]
            )
        return values

    def _stored_at(self, positions: Sums) -> HostArray:
        wanted = self._to_device(positions)
        if self.weight_before is not None:
            wanted = self._xp.searchsorted(self.weight_before, wanted, side="right") - 1
        return self._to_host(self.values[wanted])

    def _stored_before(self, limits: HostArray, side: str) -> Sums:
        found = self._xp.searchsorted(self.values, self._to_device(limits), side=side)
        return self._to_host(found if self.weight_before is None else self.weight_before[found])

    def _distinct_of(self, values: Array, limit: int) -> Floats:
        later = values[1:][values[1:] != values[:-1]]
        first = self._to_host(self._xp.concat((values[:1], later[:limit])))
        return first.astype(np.float64) + 0.0

    @property
    def _xp(self) -> Any:
        return self.ops.xp if self.ops else np

    def _to_device(self, array: HostArray) -> Array:
        return self.ops.to_device(array) if self.ops else array

    def _to_host(self, array: Array) -> HostArray:
        return self.ops.to_host(array) if self.ops else np.asarray(array)


class SortedColumns:
    """A batch of columns, with the questions that the cuts ask of every one."""

    def __init__(self, columns: Sequence[SortedColumn]) -> None:
        self._columns = columns

    def __getitem__(self, at: int) -> SortedColumn:
        return self._columns[at]

    def lengths(self) -> Sums:
        return np.array([len(column) for column in self._columns], np.int64)

    def distinct(self, limits: Sums) -> tuple[Sums, Floats]:
        """Return column numbers and their distinct values in order, or more than a column's limit.

        A column whose limit is zero is left out.
        """
        chosen = np.flatnonzero(limits)
        found = [self[at].distinct(limits[at]) for at in chosen.tolist()]
        return chosen.repeat([len(own) for own in found]), np.concatenate([np.empty(0), *found])


class SparseColumns(SortedColumns):
    """A batch of sparse columns, sorted at once since there may be more of them than entries."""

    def __init__(self, by_column: Features) -> None:
        counts, known = np.diff(by_column.indptr), ~np.isnan(by_column.data)
        self._owners = np.arange(len(counts)).repeat(counts)[known]
        values = by_column.data[known].astype(np.float64) + 0.0
        self._values = values[order_by_column(self._owners, values)]
        self._starts = self._owners.searchsorted(np.arange(len(counts) + 1))
        self._zeros = by_column.shape[0] - counts.astype(np.int64)

    def __getitem__(self, at: int) -> SortedColumn:
        values = self._values[self._starts[at] : self._starts[at + 1]]
        return SortedColumn(values, int(self._zeros[at]))

    def lengths(self) -> Sums:
        return np.asarray(np.diff(self._starts) + self._zeros)

    def distinct(self, limits: Sums) -> tuple[Sums, Floats]:
        owners, values, implied = self._owners, self._values, np.flatnonzero(self._zeros)
        negatives = np.bincount(owners[values < 0], minlength=len(limits))
        places = (self._starts[:-1] + negatives)[implied]
        owners, values = without_repeats(
            np.insert(owners, places, implied), np.insert(values, places, 0)
        )
        places = np.arange(len(owners)) - owners.searchsorted(np.arange(len(limits)))[owners]
        kept = (places <= limits[owners]) & (limits[owners] > 0)
        return owners[kept], values[kept]


def order_by_column(owners: Sums, values: Floats) -> Sums:
    by_value = values.argsort()
    # A stable sort of 16 bits is a radix sort.
    narrow = owners.astype(np.min_scalar_type(owners.max(initial=0)))
    return by_value[narrow[by_value].argsort(stable=True)]


def without_repeats(owners: Sums, values: Floats) -> tuple[Sums, Floats]:
    is_new = np.ones(len(owners), bool)
    is_new[1:] = (owners[1:] != owners[:-1]) | (values[1:] != values[:-1])
    return owners[is_new], values[is_new]


class GlobalOrder:
    """Columns as if all ranks' rows were sorted together.

    A query has an array of column numbers in ascending order, and a limit or a place for each.
    """

    def __init__(self, columns: Sequence[SortedColumn], ranks: Collective) -> None:
        self._columns = columns
        self._ranks = ranks
        self._own_sizes = np.array([len(column) for column in columns], np.int64)
        self.sizes: Sums = ranks.allreduce(self._own_sizes)

    def count(self, owners: Sums, limits: Floats) -> Sums:
        """Return how many values are at most each limit."""
        return np.asarray(self._ranks.allreduce(self._own_counts(owners, limits)))

    def runs(self, owners: Sums, values: Floats) -> tuple[Sums, Sums]:
        """Return how many values are below, and how many at most, each of these."""
        with np.errstate(over="ignore"):
            pairs = np.column_stack((np.nextafter(values, -np.inf), values))
        counts = self.count(owners.repeat(2), pairs.ravel())
        return np.where(values > -np.inf, counts[0::2], 0), counts[1::2]

    def neighbours(self, owners: Sums, limits: Floats) -> tuple[Sums, Floats, Floats]:
        """Return for each limit the count of values up to it, the last of those, and the next."""
        counts = self._own_counts(owners, limits)
        sides = self._own_values(owners.repeat(2), (counts[:, None] + (-1, 0)).ravel())
        sides[1::2] *= -1
        sides = self._ranks.allreduce(sides, "max")
        return self._ranks.allreduce(counts), sides[0::2] + 0.0, 0.0 - sides[1::2]

    def select(self, owners: Sums, places: Sums) -> Floats:
        """Return the values at these places, counting from 1."""
        if self._ranks.size == 1:
            return self._own_values(owners, places - 1)
        low, high = self._bracket(owners, places)
        # Both ends are always data values, so the bisection ends long before the bits run out.
        while (unsettled := np.flatnonzero(low < high)).size:
            middle = _midpoint(low[unsettled], high[unsettled])
            counts, below, above = self.neighbours(owners[unsettled], middle)
            enough = counts >= places[unsettled]
            high[unsettled[enough]], low[unsettled[~enough]] = below[enough], above[~enough]
        return high + 0.0

    def _bracket(self, owners: Sums, places: Sums) -> tuple[Floats, Floats]:
        """Return the least and greatest of the ranks' own quantiles, which bound the global one."""
        own_sizes, sizes = self._own_sizes[owners], self.sizes[owners]
        # Python's integers where the product may not fit 64 bits.
        exact = places.astype(np.int64 if self.sizes.max() < 2**31 else object)
        own = self._own_values(owners, ((exact * own_sizes - 1) // sizes).astype(np.int64))
        widest = self._ranks.allreduce(np.where(own_sizes > 0, (-own, own), -np.inf), "max")
        return -widest[0], widest[1].copy()

    def _own_counts(self, owners: Sums, limits: Floats) -> Sums:
        # Wider limits would make a search convert a whole float32 column.
        with np.errstate(over="ignore", under="ignore"):
            narrow = limits.astype(np.float32)
            narrow = np.where(narrow > limits, np.nextafter(narrow, -np.inf), narrow)
        counts = np.empty(len(limits), np.int64)
        for column, span in self._spans(owners):
            is_narrow = column.values.dtype == np.float32
            counts[span] = column.count((narrow if is_narrow else limits)[span])
        return counts

    def _own_values(self, owners: Sums, positions: Sums) -> Floats:
        """Return this rank's values at these positions, with infinities beyond either end."""
        values = np.where(positions < 0, -np.inf, np.inf)
        inside = np.flatnonzero((positions >= 0) & (positions < self._own_sizes[owners]))
        positions, found = positions[inside], np.empty(len(inside))
        for column, span in self._spans(owners[inside]):
            found[span] = column.at(positions[span])
        values[inside] = found + 0.0
        return values

    def _spans(self, owners: Sums) -> Iterator[tuple[SortedColumn, slice]]:
        ends = owners.searchsorted(np.arange(len(self._columns) + 1)).tolist()
        pairs = zip(self._columns, pairwise(ends), strict=True)
        return ((column, slice(start, stop)) for column, (start, stop) in pairs if start < stop)


def _midpoint(low: Floats, high: Floats) -> Floats:
    """Return the float halfway between these in the order of all floats, but never `high`."""

    def reorder(bits: Sums) -> Sums:
        # Sign and magnitude to two's complement, or back: the map is its own inverse.
        return np.where(bits < 0, _SIGN - bits, bits)

    low_key, high_key = reorder(low.view(np.int64)), reorder(high.view(np.int64))
    return reorder((low_key >> 1) + (high_key >> 1) + (low_key & high_key & 1)).view(np.float64)
