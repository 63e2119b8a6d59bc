"""Exact order statistics of columns whose rows are spread over ranks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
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
        """The distinct values, or more than `limit` of them."""
        # An even sample shows most continuous columns for what they are.
        stride = max(1, self.values.shape[0] // (4 * int(limit)))
        found = self._distinct_of(self.values[::stride], limit)
        if stride > 1 and len(found) <= limit:
            found = self._distinct_of(self.values, limit)
        return np.union1d(found, [0.0]) if self.zeros and len(found) <= limit else found

    def count(self, limits: Floats) -> Sums:
        """How many values are at most each limit."""
        narrowed: HostArray = limits
        if self.values.dtype == np.float32:
            # Wider limits would make the search convert the whole column.
            with np.errstate(over="ignore"):
                narrowed = limits.astype(np.float32)
                narrowed = np.where(narrowed > limits, np.nextafter(narrowed, -np.inf), narrowed)
        return self._stored_before(narrowed, "right") + self.zeros * (limits >= 0)

    def at(self, positions: Sums) -> Floats:
        """The values at these positions, and infinities beyond either end."""
        result = np.where(positions < 0, -np.inf, np.inf)
        stored = (positions >= 0) & (positions < len(self))
        if self.zeros:
            past_negatives = positions - self._stored_before(np.zeros(1, self.values.dtype), "left")
            implied = (past_negatives >= 0) & (past_negatives < self.zeros)
            result[implied] = 0.0
            stored &= ~implied
            positions = positions - self.zeros * (past_negatives >= 0)
        if stored.any():
            wanted = self._to_device(positions[stored])
            if self.weight_before is not None:
                wanted = self._xp.searchsorted(self.weight_before, wanted, side="right") - 1
            result[stored] = self._to_host(self.values[wanted])
        return result + 0.0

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
        """Columns and their distinct values in order, or more than a column's limit of them.

        A column whose limit is zero is left out.
        """
        chosen = np.flatnonzero(limits)
        found = [self[at].distinct(limits[at]) for at in chosen.tolist()]
        return chosen.repeat([len(own) for own in found]), np.concatenate([np.empty(0), *found])


class SparseColumns(SortedColumns):
    """Sorted all at once, since a sparse table may have more columns than entries."""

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
    """Columns as if all ranks' rows were sorted together. Each query is an array per column."""

    def __init__(self, columns: Sequence[SortedColumn], ranks: Collective) -> None:
        self._columns = columns
        self._ranks = ranks
        self.sizes: Sums = ranks.allreduce(np.array([len(column) for column in columns], np.int64))

    def count(self, limits: Sequence[Floats]) -> list[Sums]:
        """How many values are at most each limit."""
        local = [column.count(own) for column, own in zip(self._columns, limits, strict=True)]
        return _split_like(self._ranks.allreduce(np.concatenate(local)), limits)

    def runs(self, values: Sequence[Floats]) -> tuple[list[Sums], list[Sums]]:
        """How many values are below, and how many at most, each of these."""
        flat = np.concatenate(values)
        with np.errstate(over="ignore"):
            pairs = np.column_stack((np.nextafter(flat, -np.inf), flat))
        counts = np.concatenate(self.count([pair.ravel() for pair in _split_like(pairs, values)]))
        below = np.where(flat > -np.inf, counts[0::2], 0)
        return _split_like(below, values), _split_like(counts[1::2], values)

    def select(self, places: Sequence[Sums]) -> list[Floats]:
        """The values at these places, counting from 1."""
        wanted = np.concatenate(places)
        owner = np.repeat(np.arange(len(places)), [len(some) for some in places])
        low, high = self._bracket(places)
        # Both ends are always data values, so the bisection ends long before the bits run out.
        while (unsettled := np.flatnonzero(low < high)).size:
            middle = _midpoint(low[unsettled], high[unsettled])
            counts = np.empty(len(unsettled), np.int64)
            below, above = np.empty_like(middle), np.empty_like(middle)
            ends = np.searchsorted(owner[unsettled], np.arange(len(places) + 1))
            for index in np.flatnonzero(np.diff(ends)).tolist():
                column, span = self._columns[index], slice(ends[index], ends[index + 1])
                counts[span] = column.count(middle[span])
                below[span], above[span] = column.at(counts[span] - 1), column.at(counts[span])
            enough = self._ranks.allreduce(counts) >= wanted[unsettled]
            nearest = self._ranks.allreduce(np.where(enough, below, -above), "max")
            high[unsettled[enough]] = nearest[enough]
            low[unsettled[~enough]] = -nearest[~enough]
        return _split_like(high + 0.0, places)

    def _bracket(self, places: Sequence[Sums]) -> tuple[Floats, Floats]:
        """A global quantile lies between the least and the greatest of the ranks' own."""
        own = []
        for column, size, wanted in zip(self._columns, self.sizes.tolist(), places, strict=True):
            if len(column) < size:
                # Python's integers where the product may not fit 64 bits.
                exact = wanted.astype(np.int64 if size < 2**31 else object)
                wanted = ((exact * len(column) - 1) // size).astype(np.int64) + 1
            own.append(column.at(wanted - 1) if len(column) else np.full(len(wanted), np.nan))
        flat = np.concatenate(own)
        ends = np.where(np.isnan(flat), -np.inf, (-flat, flat))
        widest = self._ranks.allreduce(ends, "max")
        return -widest[0], widest[1].copy()


def _split_like(flat: HostArray, parts: Sequence[HostArray]) -> list[HostArray]:
    return [flat[a:b] for a, b in pairwise(accumulate(map(len, parts), initial=0))]


def _midpoint(low: Floats, high: Floats) -> Floats:
    """Halfway from `low` to `high` in the order of all floats, and never `high` itself."""

    def reorder(bits: Sums) -> Sums:
        # Sign and magnitude to two's complement, or back: the map is its own inverse.
        return np.where(bits < 0, _SIGN - bits, bits)

    low_key, high_key = reorder(low.view(np.int64)), reorder(high.view(np.int64))
    return reorder((low_key >> 1) + (high_key >> 1) + (low_key & high_key & 1)).view(np.float64)
