"""Sorted columns, for the cuts."""

from collections.abc import Iterable
from typing import Final

import numpy as np

from hedgerow.interfaces import (
    Array,
    BinnedRows,
    ColumnOrders,
    Cuts,
    Features,
    HostArray,
    Indices,
    TreeBackend,
)

from .kernels import binning, sorting
from .rows import CpuRows
from .tables import DenseTable, bin_type
from .threads import Threads, blocks_of

#: Shorter columns do not pay for the tables of a radix sort.
_RADIX_ROWS: Final = 2**12

_GATHERED_CELLS: Final = 2**15


class CpuColumnOrders(ColumnOrders):
    """Sorts, weighs and bins the columns on threads, in memory that is kept from tree to tree."""

    def __init__(self, backend: TreeBackend, features: Features, threads: Threads) -> None:
        self._threads = threads
        self._sums = np.empty((0, len(features) + 1), np.int64)
        self._table: DenseTable | None = None
        super().__init__(backend, np.asarray(features))

    def weights_before(self, weights: Array, columns: Indices) -> list[Array]:
        if len(self._sums) < len(columns):
            self._sums = np.empty((len(columns), self._sums.shape[1]), np.int64)
        weights = np.ascontiguousarray(weights)

        def weigh(at: int) -> HostArray:
            rows = self.rows[columns[at]]
            binning.sum_in_order(weights, rows, self._sums[at])
            return self._sums[at, : len(rows) + 1]

        return self._threads.map(weigh, range(len(columns)), 2 * len(columns) * len(weights))

    def bin_rows(self, cuts: Cuts, first_feature: int) -> BinnedRows:
        shape, table = self._features.shape, self._table
        if table is None or table.by_column.dtype != bin_type(cuts, first_feature, shape[1]):
            table = self._table = DenseTable.empty(shape, cuts, first_feature)
        table.follow_orders(self, cuts, self._threads)
        return CpuRows(table, shape[0], cuts.bins, first_feature, self._threads)

    def _sort(self) -> Iterable[tuple[Array, Array]]:
        def sort(values: HostArray) -> tuple[HostArray, HostArray]:
            if len(values) < _RADIX_ROWS:
                order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
                return values[order], order.astype(np.uint32)
            rows = np.empty((2, len(values)), np.uint32)
            values = _radix_sorted(values, rows)
            return values, rows[0, : len(values)].copy()

        table = gather_columns(self._features, np.arange(self._features.shape[1]), self._threads)
        return self._threads.map(sort, list(table), 16 * table.size)


def gather_columns(features: HostArray, columns: HostArray, threads: Threads) -> HostArray:
    """Return a transposed copy of these columns, (columns, rows)."""
    table = np.empty((len(columns), len(features)), features.dtype)

    def gather(rows: slice) -> None:
        table[:, rows] = features[rows][:, columns].T

    step = max(16, _GATHERED_CELLS // max(len(columns), 1))
    threads.map(gather, blocks_of(len(features), step), 4 * table.size)
    return table


def sorted_values(values: HostArray) -> HostArray:
    """Sort the values in place, and return those that are not NaN."""
    if len(values) >= _RADIX_ROWS:
        return _radix_sorted(values, None)
    values.sort()
    return values[: values.searchsorted(values.dtype.type("nan"))]


def _radix_sorted(values: HostArray, rows: HostArray | None) -> HostArray:
    bits = values.view(f"i{values.itemsize}")
    n_digits = -(-8 * values.itemsize // sorting.DIGIT_BITS)
    counts = np.zeros((n_digits, 2**sorting.DIGIT_BITS), np.uint32)
    return values[: sorting.sort_floats(values, bits, np.empty_like(bits), counts, rows)]
