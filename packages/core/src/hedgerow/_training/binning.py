"""The binned rows of each tree: binned once for `hist`, and again by the Hessians for `approx`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import INDEX, Array, BinnedRows, Cuts, Features, Indices, Sums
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
        self._sparse = issparse(data.features)
        features = (
            data.features.tocsc() if self._sparse else layout.backend.to_device(data.features)
        )
        self._orders = [self._order(features, column) for column in range(len(layout.columns))]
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
            batches = self._weighed(
                backend.to_host(weights) if self._sparse else weights, own_total
            )
            cuts = find_cuts(layout, batches, total, self._n_categories, self._max_bin)
            binned = backend.bin_rows(self._data.features, cuts, layout.columns.start)
            self._last = weights, (cuts, binned)
        return self._last[1]

    def _order(self, features: Features, column: int) -> tuple[SortedColumn, Array, Array]:
        """The sorted values, their rows, and for a sparse column the rows of all its entries."""
        if self._sparse:
            span = slice(features.indptr[column], features.indptr[column + 1])
            values, rows = features.data[span], features.indices[span]
            order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
            return SortedColumn(values[order]), rows[order], rows
        ops, xp = self._layout.backend, self._layout.backend.xp
        values = xp.astype(features[:, column], xp.float64)
        rows = xp.nonzero(~xp.isnan(values))[0]
        rows = xp.take(rows, xp.argsort(xp.take(values, rows)))
        return SortedColumn(xp.take(values, rows), ops=ops), rows, None

    def _weighed(self, weights: Array, total: int) -> Iterator[tuple[Indices, list[SortedColumn]]]:
        xp = np if self._sparse else self._layout.backend.xp

        def weigh(column: SortedColumn, rows: Array, entries: Array) -> SortedColumn:
            zeros = total - int(weights[entries].sum()) if self._sparse else 0
            return replace(column, zeros=zeros).weighted(xp.take(weights, rows))

        for batch in _batches(self._layout, self._data.features, self._data.rows.n_rows):
            yield batch, [weigh(*self._orders[column]) for column in batch.tolist()]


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
