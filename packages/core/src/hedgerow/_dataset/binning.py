"""From the user's table to bins, a few columns at a time."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Final, NamedTuple

import numpy as np
from scipy.sparse import issparse

from hedgerow._data import Schema, Table, on_host
from hedgerow._data.frames import FrameTable
from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import INDEX, Array, BinnedTable, Cuts, Features, HostArray, Indices

from .cuts import find_cuts, with_missing_bins
from .order_statistics import BATCH_VALUES, SortedColumn, SortedColumns, SparseColumns

#: A frame is read in pieces of this many cells, or of one column.
_PIECE_CELLS: Final = 2**16

#: A frame of no more pieces than this is read once, whole.
_FEW_PIECES: Final = 12


class Values(NamedTuple):
    """The user's table, and what it takes to encode it."""

    schema: Schema
    table: Table
    unknown_category: str
    #: The values of this rank's derived features by number, for each row of the table.
    derived: Mapping[int, HostArray] = {}


class ColumnReader:
    """A rank's table as encoded features, without the rows that `kept` leaves out.

    A frame is never joined into one array, unless `whole` is asked for.
    """

    def __init__(self, layout: Layout, source: Values, kept: Array | None, n_rows: int) -> None:
        schema, table, unknown_category, self._derived = source
        self.layout, self.schema, self.shape = layout, schema, (n_rows, len(layout.columns))
        self._table, self._unknown, self._kept = table, unknown_category, kept
        self._width = max(1, _PIECE_CELLS // max(table.n_rows, 1))
        self._encode = None
        with layout.ranks.together():
            is_large = table.n_rows * self.shape[1] > _FEW_PIECES * _PIECE_CELLS
            is_plain_frame = isinstance(table, FrameTable) and not schema.derived
            if is_plain_frame and is_large and self._width < self.shape[1]:
                self._encode = schema.encoder(table, unknown_category, layout.columns)
            # Reading the whole here makes any fault in it an error on all ranks.
            self.is_sparse = self._encode is None and issparse(self.whole)

    @cached_property
    def whole(self) -> Features:
        if not self.layout.columns:
            return np.empty(self.shape, np.float32)
        schema, owned = self.schema, self.layout.columns
        if schema.derived:
            owned = schema.columns_with(owned)
        features = schema.encode_inputs(self._table, self._unknown, owned)
        if schema.derived and len(owned) < len(self.layout.columns):
            features = on_host(self.layout.backend, features)
            features = schema.with_derived(features, owned, self._derived.items())
        return self.layout.backend.load_features(self._kept_rows(features))

    def blocks(self, columns: range | None = None) -> Iterator[Features]:
        """Yield runs of consecutive columns, each in its own type. Only a frame has several."""
        if self._encode is None:
            yield from [self.whole] if self.shape[1] else []
            return
        columns = columns or range(self.shape[1])
        for start in range(0, len(columns), self._width):
            yield self._kept_rows(self._encode(columns[start : start + self._width]))

    def batches(self, all_rows: int, least_values: int = BATCH_VALUES // 4) -> Iterator[Indices]:
        """Yield runs of columns that may be held sorted at once, the same on all row ranks."""
        ranks, n_columns = self.layout.row_ranks, self.shape[1]
        stored = self.whole.nnz if self.is_sparse else all_rows * n_columns // ranks.size
        stored = int(ranks.allreduce(np.array([stored]), "max")[0])
        values = min(max(stored // 8, least_values), BATCH_VALUES)
        step = min(2**15, max(4, values * n_columns // max(stored, 1)))
        for start in range(0, n_columns, step):
            yield np.arange(start, min(start + step, n_columns), dtype=INDEX)

    def find_cuts(self, all_rows: int, max_bin: int) -> Cuts:
        """Return cuts for bins of about equal numbers of rows. All ranks have `all_rows` in all."""
        layout = self.layout
        batches = ((batch, self._sorted(batch)) for batch in self.batches(all_rows))
        return find_cuts(layout, batches, all_rows, self.schema.n_categories, max_bin)

    def cuts_like(self, cuts: Cuts) -> Cuts:
        """Return another table's cuts, with bins for this one's missing values."""
        layout, missing = self.layout, np.zeros(len(cuts.bins), np.int64)
        with layout.ranks.together():
            own = [flag for block in self.blocks() for flag in has_missing(block)]
            missing[layout.columns.start : layout.columns.stop] = own
        return with_missing_bins(cuts, layout.ranks.allreduce(missing, "max") > 0)

    def bin(self, cuts: Cuts) -> BinnedTable:
        layout = self.layout
        return layout.backend.bin_table(self.blocks(), self.shape, cuts, layout.columns.start)

    def _sorted(self, batch: Indices) -> SortedColumns:
        backend, columns = self.layout.backend, []
        with self.layout.row_ranks.together():
            if self.is_sparse:
                return SparseColumns(self._by_column[:, batch[0] : batch[-1] + 1])
            if self._encode is None:
                columns = backend.sort_columns(self.whole, batch)
            else:
                # Neighbours of one type are sorted together, so that threads can share them.
                pieces = self.blocks(range(batch[0], batch[-1] + 1))
                for _, run in groupby(pieces, lambda piece: piece.dtype):
                    block = np.concatenate([piece.T for piece in run]).T
                    columns += backend.sort_columns(block, np.arange(block.shape[1], dtype=INDEX))
        return SortedColumns([SortedColumn(values, ops=backend) for values in columns])

    @cached_property
    def _by_column(self) -> Features:
        return self.whole.tocsc()

    def _kept_rows(self, features: Features) -> Features:
        if self._kept is None:
            return features
        backend, rows = self.layout.backend, self.layout.backend.xp.nonzero(self._kept)[0]
        if issparse(features) or isinstance(features, np.ndarray):
            return features[backend.to_host(rows)]
        return backend.xp.take(backend.to_device(features), rows, axis=0)


def has_missing(block: Features) -> list[bool]:
    if issparse(block):
        return list(np.bincount(block.indices[np.isnan(block.data)], minlength=block.shape[1]) > 0)
    return list((block != block).any(0).tolist())
