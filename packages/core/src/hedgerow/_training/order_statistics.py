"""Exact order statistics of columns whose rows are spread over ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, Collective, Floats, HostArray, Sums

_SIGN = np.int64(-(2**63))


@dataclass(frozen=True)
class SortedColumn:
    """This rank's values of one column in ascending order, without NaN.

    `zeros` more values are zero but not stored, so that a sparse column stays sparse.
    """

    values: Array
    zeros: int = 0
    ops: ArrayOps | None = None  #: where `values` live; None for the host

    def __len__(self) -> int:
        return int(self.values.shape[0]) + self.zeros

    def distinct(self, limit: int) -> Floats:
        """The distinct values, or more than `limit` of them."""
        # An even sample shows most continuous columns for what they are.
        stride = max(1, self.values.shape[0] // (4 * limit))
        found = self._distinct_of(self.values[::stride], limit)
        if stride > 1 and len(found) <= limit:
            found = self._distinct_of(self.values, limit)
        return np.union1d(found, [0.0]) if self.zeros else found

    def count(self, limits: Floats, *, inclusive: bool = True) -> Sums:
        """How many values are at most, or else below, each limit."""
        limits = limits if inclusive else _next_below(limits)
        narrowed: HostArray = limits
        if self.values.dtype == self._xp.float32:
            # Wider limits would make the search convert the whole column.
            with np.errstate(over="ignore"):
                narrowed = limits.astype(np.float32)
            narrowed = np.where(narrowed > limits, _next_below(narrowed), narrowed)
        found = self._xp.searchsorted(self.values, self._to_device(narrowed), side="right")
        counts: Sums = self._to_host(found).astype(np.int64) + self.zeros * (limits >= 0)
        return np.where(np.isnan(limits), 0, counts)

    def at(self, positions: Sums) -> Floats:
        """The values at these positions, and infinities beyond either end."""
        result = np.where(positions < 0, -np.inf, np.inf)
        stored = (positions >= 0) & (positions < len(self))
        if self.zeros:
            past_negatives = positions - self.count(np.zeros(1), inclusive=False)
            implied = (past_negatives >= 0) & (past_negatives < self.zeros)
            result[implied] = 0.0
            stored &= ~implied
            positions = positions - self.zeros * (past_negatives >= 0)
        if stored.any():
            taken = self._xp.take(self.values, self._to_device(positions[stored]))
            result[stored] = self._to_host(taken)
        return result + 0.0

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


class GlobalOrder:
    """Columns as if all ranks' rows were sorted together. Each query is an array per column."""

    def __init__(self, columns: Sequence[SortedColumn], ranks: Collective) -> None:
        self._columns = columns
        self._ranks = ranks
        self.sizes: Sums = ranks.allreduce(np.array([len(column) for column in columns], np.int64))

    def count(self, limits: Sequence[Floats], *, inclusive: bool = True) -> list[Sums]:
        """How many values are at most, or else below, each limit."""
        pairs = zip(self._columns, limits, strict=True)
        local = [column.count(limit, inclusive=inclusive) for column, limit in pairs]
        return _split_like(self._ranks.allreduce(np.concatenate(local)), limits)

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
        ends = []
        for column, size, wanted in zip(self._columns, self.sizes, places, strict=True):
            if len(column) == 0 or len(wanted) == 0:
                ends.append(np.full((2, len(wanted)), -np.inf))
                continue
            scaled = wanted.astype(np.uint64) * np.uint64(len(column)) - np.uint64(1)
            own = column.at((scaled // np.uint64(size)).astype(np.int64))
            ends.append(np.stack((-own, own)))
        widest = self._ranks.allreduce(np.concatenate(ends, axis=1), "max")
        return -widest[0], widest[1].copy()


def _split_like(flat: HostArray, parts: Sequence[HostArray]) -> list[HostArray]:
    return np.split(flat, np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64))


def _next_below(values: HostArray) -> HostArray:
    """The next smaller float, or NaN below minus infinity."""
    with np.errstate(over="ignore"):
        return np.where(values == -np.inf, np.nan, np.nextafter(values, -np.inf))


def _midpoint(low: Floats, high: Floats) -> Floats:
    """Halfway from `low` to `high` in the order of all floats, and never `high` itself."""

    def reorder(bits: Sums) -> Sums:
        # Sign and magnitude to two's complement, or back: the map is its own inverse.
        return np.where(bits < 0, _SIGN - bits, bits)

    low_key, high_key = reorder(low.view(np.int64)), reorder(high.view(np.int64))
    return reorder((low_key >> 1) + (high_key >> 1) + (low_key & high_key & 1)).view(np.float64)
