"""Some rows of a binned table, which share its memory."""

from collections.abc import Iterator, Sequence
from typing import Any, Final, cast

import numpy as np

from hedgerow.interfaces import (
    Array,
    ArrayOps,
    BinnedRows,
    BinnedTable,
    BinningBackend,
    DataError,
    Features,
    Floats,
    GrownTrees,
    Growth,
    HistogramPlan,
    Histograms,
    Indices,
    RowSearch,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
    Sums,
    TreeBackend,
    Words,
)

from .stored import StoredTable

#: A fit copies the bins of a smaller subset, which then takes the back end's fastest path.
_MASKED_CELLS: Final = 2**21


def row_numbers(rows: Any, n_rows: int) -> Sums:
    """Check the argument of `Dataset.take`, and return it as row positions."""
    if isinstance(rows, slice):
        return np.arange(n_rows)[rows]
    numbers = np.array(rows)
    if numbers.dtype == bool and numbers.shape == (n_rows,):
        return np.flatnonzero(numbers)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise DataError(
            f"take got {numbers.dtype} values of shape {numbers.shape}. Pass a list of whole row "
            f"numbers, a slice, or one boolean for each of the {n_rows:,} rows."
        )
    if (outside := (numbers < 0) | (numbers >= n_rows)).any():
        raise DataError(
            f"The row number {numbers[outside][0]} is out of range: this data set has {n_rows:,} "
            f"rows. Pass positions from 0 to {n_rows - 1:,}, not a frame's index labels."
        )
    return numbers.astype(np.int64)


class TableSubset(BinnedTable):
    """Rows of `parent`, in any order and with any repeats."""

    def __init__(self, parent: BinnedTable, rows: Sums) -> None:
        super().__init__((len(rows), parent.shape[1]), parent.cuts, parent.first_feature)
        self._parent, self._rows = parent, rows
        self._in_a_file: BinnedTable | None = None

    def bins(self, rows: Sums | slice) -> Any:
        return self._parent.bins(self._rows[rows])

    def bins_in_place(self, ops: ArrayOps, rows: Sums | slice) -> Any:
        return self._parent.bins_in_place(ops, self._rows[rows])

    def values(self, rows: Sums | slice = slice(None)) -> Iterator[Features]:
        return self._parent.values(self._rows[rows])

    def new_rows(self, backend: BinningBackend) -> BinnedRows:
        n_rows, n_all = len(self._rows), self._parent.shape[0]
        if (mapped := mapped_source(self)) and n_rows * self.shape[1] >= _MASKED_CELLS:
            # A mask would more than double the memory for each row, where a copy takes only disk.
            place = self.shape, self.cuts, self.first_feature
            self._in_a_file = self._in_a_file or mapped.derived(*place, self.bins)
            return self._in_a_file.new_rows(backend)
        if 2 * n_rows >= n_all and n_rows * self.shape[1] >= _MASKED_CELLS:
            places = np.full(n_all, n_rows)
            places[self._rows] = np.arange(n_rows)
            if np.count_nonzero(places < n_rows) == n_rows:
                maps = backend.to_device(self._rows), backend.to_device(places)
                return _MaskedRows(self._parent.new_rows(backend), backend.xp, *maps)
        # A mask cannot repeat a row, and would make a small subset as slow as its parent.
        return super().new_rows(backend)


def mapped_source(table: BinnedTable) -> StoredTable | None:
    """Return the table in a mapped file that this one is, or is a subset of."""
    while isinstance(table, TableSubset):
        table = table._parent
    return table if isinstance(table, StoredTable) and table.folder is not None else None


def side_by_side(
    backend: TreeBackend, rows: BinnedRows, most: int, n_outputs: int
) -> list[tuple[TreeBackend, BinnedRows]]:
    """Call `TreeBackend.side_by_side`, taking any mask off the rows and putting it back."""
    if not isinstance(rows, _MaskedRows):
        return backend.side_by_side(rows, most, n_outputs)
    shares = backend.side_by_side(rows.every, most, n_outputs)
    return [(ops, _MaskedRows(own, ops.xp, rows.chosen, rows.places)) for ops, own in shares]


class _MaskedRows(BinnedRows):
    """Grows trees on a whole table, with the rows that were not chosen left out of the sample."""

    def __init__(self, every: BinnedRows, xp: Any, chosen: Array, places: Array) -> None:
        """`places` gives each row's position in `chosen`, or the one past its end."""
        self.every, self._xp, self.chosen, self.places = every, xp, chosen, places
        self.most_searched_rows = every.most_searched_rows

    def start_tree(
        self, gradients: Array, scales: Floats, n_outputs: int, bits: int, sample: Array | None
    ) -> Sums:
        xp = self._xp
        sample = xp.ones_like(gradients[:, :1], dtype=xp.float32) if sample is None else sample
        gradients, sample = (
            xp.take(xp.concat((own, xp.zeros((1, own.shape[1]), dtype=own.dtype))), self.places, 0)
            for own in (gradients, sample)
        )
        return self.every.start_tree(gradients, scales, n_outputs, bits, sample)

    def reserve(self, n_slots: int, n_bins: int) -> None:
        self.every.reserve(n_slots, n_bins)

    def histograms(self, plan: HistogramPlan) -> Histograms:
        return self.every.histograms(plan)

    def row_search(self, evaluator: SplitEvaluator) -> RowSearch | None:
        return self.every.row_search(evaluator)

    def tree_batch(
        self, evaluator: SplitEvaluator, growth: Growth, n_lanes: int, most: int
    ) -> list[BinnedRows]:
        views = self.every.tree_batch(evaluator, growth, n_lanes, most)
        return [_MaskedRows(view, self._xp, self.chosen, self.places) for view in views]

    def grow_trees(
        self,
        views: Sequence[BinnedRows],
        evaluator: SplitEvaluator,
        growth: Growth,
        roots: Sequence[SplitSearch],
        keys: Words,
        pure: bool,
    ) -> list[GrownTrees | None]:
        whole = [cast(_MaskedRows, view).every for view in views]
        return self.every.grow_trees(whole, evaluator, growth, roots, keys, pure)

    def descend(self, left: Indices, splits: SplitCandidates) -> Array | None:
        nodes = self.every.descend(left, splits)
        return None if nodes is None else self._xp.take(nodes, self.chosen)

    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        return self.every.decide(nodes, splits)

    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        return self.every.partition(nodes, first_child, splits, decisions)

    def row_nodes(self, leaves: Indices) -> Array:
        return self._xp.take(self.every.row_nodes(leaves), self.chosen)
