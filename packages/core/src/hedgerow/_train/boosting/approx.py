"""``tree_method='approx'``: new cuts and bins for each tree, by its Hessians."""

from itertools import pairwise

import numpy as np

from hedgerow._dataset.binning import ColumnReader
from hedgerow._dataset.cuts import find_cuts
from hedgerow._dataset.order_statistics import BATCH_VALUES, SortedColumn, SortedColumns
from hedgerow._dataset.rows import Rows, whole_weights
from hedgerow.interfaces import Array, BinnedRows, Cuts, Features, Indices, TreeBackend
from hedgerow.interfaces.numerics import ordered_sum


class HessianBins:
    """Bins of about equal mean Hessian. The columns are sorted once, and weighed for each tree."""

    def __init__(self, reader: ColumnReader, rows: Rows, max_bin: int) -> None:
        self._layout, self._reader, self._rows, self._max_bin = reader.layout, reader, rows, max_bin
        with reader.layout.ranks.together():
            kind = _SparseColumns if reader.is_sparse else _DenseColumns
            self._columns = kind(reader.layout.backend, reader.whole)
        self._last: tuple[Array, tuple[Cuts, BinnedRows]] | None = None

    def for_tree(self, gradients: Array, n_outputs: int) -> tuple[Cuts, BinnedRows]:
        layout, backend, xp = self._layout, self._layout.backend, self._layout.backend.xp
        hessians = backend.map_rows(
            lambda some: ordered_sum(xp.astype(some[:, n_outputs:], xp.float64))[:, None], gradients
        )
        # Every value counts for something, so that each has a place in the order.
        weights = xp.clip(whole_weights(self._rows, hessians)[:, 0], 1, None)
        changed = self._last is None or bool(xp.any(weights != self._last[0]))
        own_total = int(xp.sum(weights))
        total, any_changed = layout.row_ranks.allreduce(np.array([own_total, changed])).tolist()
        if self._last is None or any_changed:
            self._last = None
            batches = (
                (batch, SortedColumns(self._columns.weighed(weights, own_total, batch)))
                for batch in self._reader.batches(self._rows.n_rows, BATCH_VALUES)
            )
            cuts = find_cuts(
                layout, batches, total, self._reader.schema.n_categories, self._max_bin
            )
            self._last = weights, (cuts, self._columns.bin_rows(cuts, layout.columns.start))
        return self._last[1]


class _DenseColumns:
    def __init__(self, backend: TreeBackend, features: Features) -> None:
        self._backend, self._orders = backend, backend.order_columns(features)
        self.bin_rows = self._orders.bin_rows

    def weighed(self, weights: Array, total: int, batch: Indices) -> list[SortedColumn]:
        sums = zip(batch.tolist(), self._orders.weights_before(weights, batch), strict=True)
        return [
            SortedColumn(self._orders.values[column], 0, self._backend, before, int(before[-1]))
            for column, before in sums
        ]


class _SparseColumns:
    """The stored entries of sparse columns, sorted once. They are weighed on the host."""

    def __init__(self, backend: TreeBackend, features: Features) -> None:
        self._backend, self._features = backend, features
        self._columns, by_column = [], features.tocsc()
        for start, stop in pairwise(by_column.indptr.tolist()):
            values, rows = by_column.data[start:stop], by_column.indices[start:stop]
            order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
            self._columns.append((values[order], rows[order], rows))

    def weighed(self, weights: Array, total: int, batch: Indices) -> list[SortedColumn]:
        weights = self._backend.to_host(weights)
        return [
            SortedColumn(values, total - int(weights[entries].sum())).weighted(weights[rows])
            for values, rows, entries in map(self._columns.__getitem__, batch.tolist())
        ]

    def bin_rows(self, cuts: Cuts, first_feature: int) -> BinnedRows:
        table = self._backend.bin_table([self._features], self._features.shape, cuts, first_feature)
        return table.new_rows(self._backend)
