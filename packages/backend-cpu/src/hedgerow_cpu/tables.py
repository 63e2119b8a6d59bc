"""The binned training rows, dense or sparse."""

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from hedgerow.interfaces import ColumnOrders, Cuts, FeatureBins, Features, HostArray, Sums

from .kernels import binning, histogram
from .memory import Scratch, aligned_empty
from .paging import IN_MEMORY, Pages
from .threads import Threads, blocks_of

_BINNING_CELLS = 2**15

#: Values whose binary searches go in lockstep.
_SEARCHED = 1024


def _own_cuts(cuts: Cuts, first: int, n_columns: int) -> tuple[HostArray, Sums, HostArray]:
    offsets = cuts.bins.offsets[first : first + n_columns + 1]
    return cuts.upper_edges, offsets, cuts.bins.categorical[first : first + n_columns]


def bin_type(cuts: Cuts, first: int, n_columns: int) -> np.dtype[Any]:
    return np.min_scalar_type(cuts.bins.sizes[first : first + n_columns].max(initial=1) - 1)


class DenseTable:
    """Bins by row for histograms, and again by column for partitioning."""

    entries = None

    def __init__(
        self, by_row: HostArray, by_column: HostArray, first_feature: int, pages: Pages = IN_MEMORY
    ) -> None:
        self.by_row, self.by_column, self.pages = by_row, by_column, pages
        self._first_feature = first_feature

    @classmethod
    def empty(cls, shape: tuple[int, int], cuts: Cuts, first_feature: int) -> Self:
        """Allocate a table whose bins are still to be found."""
        size, dtype = shape[0] * shape[1], bin_type(cuts, first_feature, shape[1])
        by_row = aligned_empty(size + histogram.PADDING, dtype)[:size].reshape(shape)
        return cls(by_row, np.empty(shape[::-1], dtype), first_feature)

    def search_values(self, block: Features, first: int, cuts: Cuts, threads: Threads) -> None:
        """Bin the columns from `first` on. `fill_rows` follows the last block."""
        n_rows, n_columns = block.shape
        own = _own_cuts(cuts, self._first_feature + first, n_columns)
        by_column = self.by_column[first : first + n_columns]

        def bin_rows(rows: slice) -> None:
            values = np.array(block[rows].T, np.float64, order="C")
            binning.bin_block(values, rows.start, *own, np.empty(_SEARCHED, np.int64), by_column)

        step = max(64, _BINNING_CELLS // max(n_columns, 1))
        threads.map(bin_rows, blocks_of(n_rows, step), 16 * n_rows * n_columns)

    def follow_orders(self, orders: ColumnOrders, cuts: Cuts, threads: Threads) -> None:
        """Bin sorted columns, which is several times faster than searching for each value's bin."""
        edges, offsets, categorical = _own_cuts(cuts, self._first_feature, len(self.by_column))

        def bin_column(at: int) -> None:
            own = edges[offsets[at] : offsets[at + 1]], categorical[at]
            binning.bin_sorted(orders.values[at], orders.rows[at], *own, self.by_column[at])

        threads.map(bin_column, range(len(self.by_column)), 2 * self.by_row.size)
        self.fill_rows(threads)

    def fill_rows(self, threads: Threads) -> None:
        threads.over_rows(
            lambda rows: binning.transpose(self.by_column, rows.start, rows.stop, self.by_row),
            self.by_row.shape,
        )

    def bins(self, rows: Sums | slice) -> Any:
        return self.by_row[rows]

    def entries_per_row(self, bins: FeatureBins) -> float:
        return len(bins)

    def searched(self, scratch: Scratch) -> tuple[Any, Any]:
        """Return the `dense` and `sparse` arguments of `kernels.search`."""
        # Without rows to read, a search touches only the pages of its own columns.
        return (self.by_row[: 0 if self.pages.release else None], self.by_column), None


class SparseTable:
    """The bins of the stored entries, by row. Every other cell is in its column's zero bin."""

    by_row = by_column = None

    def __init__(
        self, entries: Sequence[HostArray], cuts: Cuts, columns: range, pages: Pages = IN_MEMORY
    ) -> None:
        """Keep the three arrays of `HostBins.entries`, and find each column's zero bin."""
        self._n_columns, self.pages = len(columns), pages
        self._density = len(entries[1]) / max(len(entries[0]) - 1, 1)
        self.entries = *entries, cuts.zero_bins[columns.start : columns.stop].astype(np.int32)

    @classmethod
    def of(cls, features: Features, cuts: Cuts, first_feature: int, threads: Threads) -> Self:
        """Bin a CSR matrix column by column, so that each column's edges are read only once."""
        n_columns = features.shape[1]
        edges, offsets, categorical = _own_cuts(cuts, first_feature, n_columns)
        numbered = np.arange(features.nnz), features.indices, features.indptr
        by_column = csr_array(numbered, features.shape).tocsc()
        starts, bins = by_column.indptr.astype(np.int64), np.empty(features.nnz, np.int32)

        def bin_columns(some: slice) -> None:
            own_starts, first = starts[some.start : some.stop + 1], slice(some.start, None)
            at = by_column.data[own_starts[0] : own_starts[-1]]
            wide, found = features.data[at].astype(np.float64), np.empty(len(at), np.int64)
            binning.bin_entries(wide, own_starts, edges, offsets[first], categorical[first], found)
            bins[at] = found

        step = max(1, _BINNING_CELLS * n_columns // max(features.nnz, 1))
        threads.map(bin_columns, blocks_of(n_columns, step))
        entries = features.indptr.astype(np.int64), features.indices.astype(np.int32), bins
        return cls(entries, cuts, range(first_feature, first_feature + n_columns))

    def bins(self, rows: Sums | slice) -> Any:
        starts, columns, bins, _ = self.entries
        return csr_array((bins, columns, starts), (len(starts) - 1, self._n_columns))[rows]

    def entries_per_row(self, bins: FeatureBins) -> float:
        # Each entry is two scattered updates.
        return 4 * float(self._density)

    def searched(self, scratch: Scratch) -> tuple[Any, Any]:
        """Return the `dense` and `sparse` arguments of `kernels.search`, for this thread."""
        links = scratch.get(np.empty, (len(self.entries[1]), 3), np.int64)
        touched = np.empty(self._n_columns + 1, np.int64)
        return None, (*self.entries, np.zeros((self._n_columns + 1, 2), np.int64), links, touched)


BinStore: TypeAlias = DenseTable | SparseTable
