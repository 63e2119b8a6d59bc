"""The binned rows of each tree: binned once for `hist`, and again by the Hessians for `approx`."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import INDEX, Array, BinnedRows, Cuts, Features, Indices, Sums, TreeBackend
from hedgerow.interfaces.numerics import ordered_sum

from .cuts import find_cuts
from .datasets import Dataset
from .fixed_point import whole_weights
from .layout import Layout
from .order_statistics import BATCH_VALUES, SortedColumn


class FixedBins:
    """Bins of about equal numbers of rows."""

    def __init__(self, layout: Layout, data: Dataset, n_categories: Sums, max_bin: int) -> None:
        batches = _sorted_batches(layout, data.features, data.rows.n_rows)
        self.cuts = find_cuts(layout, batches, data.rows.n_rows, n_categories, max_bin)
        self.rows = layout.backend.bin_rows(data.features, self.cuts, layout.columns.start)

    def for_tree(self, gradients: Array, n_outputs: int) -> tuple[Cuts, BinnedRows]:
        return self.cuts, self.rows


class HessianBins:
    """Bins of about equal mean Hessian. The columns are sorted once, and weighed for each tree."""

    def __init__(self, layout: Layout, data: Dataset, n_categories: Sums, max_bin: int) -> None:
        self._layout, self._data = layout, data
        self._n_categories, self._max_bin = n_categories, max_bin
        kind = _SparseColumns if issparse(data.features) else _DenseColumns
        self._columns = kind(layout.backend, data.features)
        self._last: tuple[Array, tuple[Cuts, BinnedRows]] | None = None

    def for_tree(self, gradients: Array, n_outputs: int) -> tuple[Cuts, BinnedRows]:
        layout, backend, xp = self._layout, self._layout.backend, self._layout.backend.xp
        hessians = backend.map_rows(
            lambda some: ordered_sum(xp.astype(some[:, n_outputs:], xp.float64))[:, None], gradients
        )
        # Every value counts for something, so that each has a place in the order.
        weights = xp.clip(whole_weights(self._data.rows, hessians)[:, 0], 1, None)
        changed = self._last is None or bool(xp.any(weights != self._last[0]))
        own_total = int(xp.sum(weights))
        total, any_changed = layout.row_ranks.allreduce(np.array([own_total, changed])).tolist()
        if self._last is None or any_changed:
            self._last = None
            batches = (
                (batch, self._columns.weighed(weights, own_total, batch))
                for batch in _batches(layout, self._data.features, self._data.rows.n_rows)
            )
            cuts = find_cuts(layout, batches, total, self._n_categories, self._max_bin)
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
    """On the host."""

    def __init__(self, backend: TreeBackend, features: Features) -> None:
        self._backend, self.bin_rows = backend, partial(backend.bin_rows, features)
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


TREE_METHODS: dict[str, type[FixedBins | HessianBins]] = {"hist": FixedBins, "approx": HessianBins}


def _batches(layout: Layout, features: Features, n_rows: int) -> Iterator[Indices]:
    n_columns = len(layout.columns)
    stored = features.nnz if issparse(features) else n_rows * n_columns // layout.row_ranks.size
    # One rank may be dense where another is sparse, yet both must step alike.
    stored = int(layout.row_ranks.allreduce(np.array([stored]), "max")[0])
    step = min(4096, max(4, BATCH_VALUES * n_columns // max(stored, 1)))
    for start in range(0, n_columns, step):
        yield np.arange(start, min(start + step, n_columns), dtype=INDEX)


def _sorted_batches(
    layout: Layout, features: Features, n_rows: int
) -> Iterator[tuple[Indices, list[SortedColumn]]]:
    by_column = features.tocsc() if issparse(features) else None
    for batch in _batches(layout, features, n_rows):
        if by_column is None:
            sorted_values = layout.backend.sort_columns(features, batch)
            yield batch, [SortedColumn(values, ops=layout.backend) for values in sorted_values]
        else:
            yield batch, [_sorted_sparse(by_column, column) for column in batch.tolist()]


def _sorted_sparse(by_column: Features, column: int) -> SortedColumn:
    stored = by_column.data[by_column.indptr[column] : by_column.indptr[column + 1]]
    return SortedColumn(
        np.sort(stored[~np.isnan(stored)]).astype(np.float64), by_column.shape[0] - len(stored)
    )
