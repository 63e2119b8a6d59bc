"""Choosing each feature's bins from exact global order statistics."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import (
    INDEX,
    Collective,
    Cuts,
    FeatureBins,
    Features,
    Floats,
    Indices,
    Sums,
)

from .layout import Layout
from .order_statistics import GlobalOrder, SortedColumn

#: Values that a rank sorts at once, on average: this bounds the memory of the sorted copies.
_BATCH_VALUES = 2**22

#: Each pass sets the dominant values aside, which may make further ones dominant.
_PASSES = 4


def find_cuts(
    layout: Layout, features: Features, n_rows: int, n_categories: Sums, max_bin: int
) -> Cuts:
    """The bins of all features. `max_bin` counts the bin for missing values, if there is one."""
    own_categories = n_categories[layout.columns.start : layout.columns.stop]
    edges: list[Floats] = []
    has_missing: list[bool] = []
    for batch, columns in _sorted_batches(layout, features, n_rows):
        missing = GlobalOrder(columns, layout.row_ranks).sizes < n_rows
        numeric = np.flatnonzero(own_categories[batch] == 0)
        found = _upper_edges(
            [columns[index] for index in numeric], max_bin - missing[numeric], layout.row_ranks
        )
        numeric_edges = iter(found)
        for levels, absent in zip(own_categories[batch], missing, strict=True):
            value_edges = np.full(levels, np.nan) if levels else next(numeric_edges)
            edges.append(np.append(value_edges, np.nan) if absent else value_edges)
        has_missing += missing.tolist()

    gathered = layout.column_ranks.allgather_objects((edges, has_missing))
    edges = [feature for some, _ in gathered for feature in some]
    bins = FeatureBins(
        features=np.arange(len(edges), dtype=INDEX),
        offsets=np.cumsum([0, *map(len, edges)], dtype=np.int64),
        categorical=n_categories > 0,
        has_missing=np.array([flag for _, some in gathered for flag in some], bool),
    )
    return Cuts(bins, np.concatenate(edges))


def _sorted_batches(
    layout: Layout, features: Features, n_rows: int
) -> Iterator[tuple[Indices, list[SortedColumn]]]:
    backend, n_columns = layout.backend, len(layout.columns)
    by_column = features.tocsc() if issparse(features) else None
    # One rank may be dense where another is sparse, yet both must step alike.
    stored = n_rows * n_columns // layout.row_ranks.size if by_column is None else by_column.nnz
    stored = int(layout.row_ranks.allreduce(np.array([stored]), "max")[0])
    step = min(4096, max(4, _BATCH_VALUES * n_columns // max(stored, 1)))
    for start in range(0, n_columns, step):
        batch = np.arange(start, min(start + step, n_columns), dtype=INDEX)
        if by_column is None:
            sorted_values = backend.sort_columns(features, batch)
            yield batch, [SortedColumn(values, ops=backend) for values in sorted_values]
        else:
            yield batch, [_sorted_sparse(by_column, column) for column in batch.tolist()]


def _sorted_sparse(by_column: Features, column: int) -> SortedColumn:
    stored = by_column.data[by_column.indptr[column] : by_column.indptr[column + 1]]
    return SortedColumn(np.sort(stored[~np.isnan(stored)]), by_column.shape[0] - len(stored))


def _upper_edges(columns: Sequence[SortedColumn], budgets: Sums, ranks: Collective) -> list[Floats]:
    """A bin for each value where the budget allows, else bins of about equal counts."""
    own = [column.distinct(budget) for column, budget in zip(columns, budgets, strict=True)]
    values = [
        np.unique(np.concatenate(parts)) if len(parts) > 1 else parts[0]
        for parts in zip(*ranks.allgather_objects(own), strict=True)
    ]
    crowded = [index for index, budget in enumerate(budgets) if len(values[index]) > budget]
    if crowded:
        order = GlobalOrder([columns[index] for index in crowded], ranks)
        for index, quantiles in zip(crowded, _quantiles(order, budgets[crowded]), strict=True):
            values[index] = quantiles
    return [np.append(some[:-1], np.inf) for some in values]


def _quantiles(order: GlobalOrder, budgets: Sums) -> list[Floats]:
    """The largest value of each bin."""
    plans = [_BinPlan(int(n), int(budget)) for n, budget in zip(order.sizes, budgets, strict=True)]
    values = order.select([plan.places() for plan in plans])
    for _ in range(_PASSES):
        runs = zip(plans, order.count(values, inclusive=False), order.count(values), strict=True)
        changed = [plan.set_dominant_aside(starts, ends) for plan, starts, ends in runs]
        if not any(changed):
            break
        values = order.select([plan.places() for plan in plans])
    return [np.unique(some) for some in values]


class _BinPlan:
    """Where one column's bins end, as places in its sorted order.

    A dominant value gets a bin to itself, and the other values share the remaining bins evenly.
    With 100 values of which places 11 to 90 are equal, and 6 bins, the bins end at 5 and 10, at
    90, and at 95 and 100. Plain quantiles would have given the dominant value five of the six.
    """

    def __init__(self, size: int, budget: int) -> None:
        self._size = size
        self._budget = budget
        # A dominant value's places run from after its start up to its end.
        self._starts = self._ends = np.zeros(0, np.int64)

    def places(self) -> Sums:
        edges, spare, rest = self._shares()
        even = -(-np.arange(1, spare + 1) * rest // spare)
        skipped = np.concatenate(([0], np.cumsum(self._ends - self._starts)))
        even += skipped[np.searchsorted(self._starts - skipped[:-1], even)]
        return np.unique(np.concatenate((edges, even[:-1], [self._size])))

    def set_dominant_aside(self, starts: Sums, ends: Sums) -> bool:
        """Given the runs of equal values at `places`, note those that fill over two bins."""
        _, spare, rest = self._shares()
        dominant = ends - starts > 2 * rest // spare
        known = len(self._starts)
        self._starts = np.union1d(self._starts, starts[dominant])
        self._ends = np.union1d(self._ends, ends[dominant])
        return len(self._starts) > known

    def _shares(self) -> tuple[Sums, int, int]:
        """The inner edges of dominant values, the bins left over, and the values left for them."""
        edges = np.union1d(self._starts, self._ends)
        edges = edges[(edges > 0) & (edges < self._size)]
        return edges, self._budget - len(edges), self._size - int((self._ends - self._starts).sum())
