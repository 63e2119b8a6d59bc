"""A temporary file of all batches' values, from which a few whole columns are read at a time."""

import mmap
import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any, Final, NamedTuple

import numpy as np
from scipy import sparse

from hedgerow._dataset.array_file import write_all
from hedgerow._dataset.order_statistics import (
    BATCH_VALUES,
    SortedColumn,
    SortedColumns,
    SparseColumns,
)
from hedgerow.interfaces import INDEX, Collective, Features, Flags, HostArray, Indices, Sums

#: However long, this many dense columns are sorted at once, each on a thread.
_LEAST_COLUMNS: Final = 4

_MOST_COLUMNS: Final = 2**15


class _Block(NamedTuple):
    """Where one batch lies in the file: by column, or if sparse as values, columns and rows."""

    offset: int
    rows: slice
    dtype: np.dtype[Any]
    n_values: int

    @property
    def n_rows(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def column_bytes(self) -> int:
        """The size of one column of a dense block, in bytes."""
        return self.n_rows * self.dtype.itemsize


class Spill:
    """The values of the first pass, kept in a file until the cuts are found."""

    def __init__(self, file: IO[bytes]) -> None:
        """Start on a file that is empty and unbuffered."""
        self._file, self._n_rows = file, 0
        self._blocks: list[_Block] = []
        self._entries: Sums | None = None  # by column, if the batches are sparse

    def add(self, values: Features) -> None:
        """Append a batch. All batches must be dense, or all sparse."""
        if sparse.issparse(values):
            cells = values.tocsc().tocoo()
            counts = np.bincount(cells.col, minlength=values.shape[1])
            self._entries = counts if self._entries is None else self._entries + counts
            arrays = [cells.data, cells.col.astype(INDEX), cells.row.astype(np.uint32)]
        else:
            arrays = [values.T.ravel()]
        rows = slice(self._n_rows, self._n_rows + values.shape[0])
        self._blocks.append(_Block(self._file.tell(), rows, arrays[0].dtype, len(arrays[0])))
        self._n_rows = rows.stop
        for array in arrays:
            write_all(self._file, array)

    def sorted_columns(
        self,
        n_columns: int,
        blank: Collection[int],
        kept: Flags | None,
        ranks: Collective,
        advance: Callable[[int], object],
    ) -> Iterator[tuple[Indices, SortedColumns]]:
        """Yield the kept rows' sorted columns, a few at a time and alike on all the `ranks`.

        The `blank` columns count as missing, whatever was spilled for them.
        """
        own = np.full(n_columns, self._n_rows) if self._entries is None else self._entries
        ends, start = np.cumulative_sum(ranks.allreduce(own, "max"), include_initial=True), 0
        while start < n_columns:
            fitting = int(ends.searchsorted(ends[start] + BATCH_VALUES, "right")) - 1
            stop = min(max(fitting, start + _LEAST_COLUMNS), start + _MOST_COLUMNS, n_columns)
            read = partial(self._dense, blank) if self._entries is None else self._sparse
            with ranks.together():
                columns = read(range(start, stop), kept)
            yield np.arange(start, stop, dtype=INDEX), columns
            del columns  # Before the next are read.
            advance(stop - start)
            start = stop

    def _dense(self, blank: Collection[int], columns: range, kept: Flags | None) -> SortedColumns:
        dtype = np.result_type(np.float32, *{block.dtype for block in self._blocks})
        n_kept = self._n_rows if kept is None else np.count_nonzero(kept)
        table, row = np.empty((len(columns), n_kept), dtype), 0
        for block in self._blocks:
            first = block.offset + columns.start * block.column_bytes
            part = self._read(first, len(columns) * block.n_rows, block.dtype)
            part = part.reshape(-1, block.n_rows)
            part = part if kept is None else part[:, kept[block.rows]]
            table[:, row : (row := row + part.shape[1])] = part
        table[[at - columns.start for at in blank if at in columns]] = np.nan
        self._read_ahead(range(columns.stop, columns.stop + len(columns)))
        with ThreadPoolExecutor(_LEAST_COLUMNS) as threads:
            list(threads.map(np.ndarray.sort, np.array_split(table, _LEAST_COLUMNS)))
        missing = dtype.type(np.nan)
        return SortedColumns([SortedColumn(own[: own.searchsorted(missing)]) for own in table])

    def _read_ahead(self, columns: range) -> None:
        """Have the system fetch these dense columns from the disk while others are sorted."""
        for block in self._blocks if hasattr(os, "posix_fadvise") else ():
            first, length = (n * block.column_bytes for n in (columns.start, len(columns)))
            place = self._file.fileno(), block.offset + first, length
            os.posix_fadvise(*place, os.POSIX_FADV_WILLNEED)

    def _sparse(self, columns: range, kept: Flags | None) -> SortedColumns:
        parts = []
        for block in self._blocks:
            numbers = block.offset + block.n_values * block.dtype.itemsize
            own = self._read(numbers, block.n_values, INDEX)
            some = slice(*own.searchsorted(np.array([columns.start, columns.stop], INDEX)))
            rows = self._read(numbers + own.nbytes, block.n_values, np.uint32)[some]
            values = self._read(block.offset, block.n_values, block.dtype)[some]
            shape = block.n_rows, len(columns)
            cells = values.copy(), (rows.astype(np.int64), own[some] - columns.start)
            part = sparse.csr_array(cells, shape)
            parts.append(part if kept is None else part[kept[block.rows]])
        return SparseColumns(sparse.vstack(parts, format="csr").tocsc())

    def _read(self, offset: int, count: int, dtype: Any) -> HostArray:
        """Map an array of the file, so that only the pages that are used are read."""
        if count == 0:
            return np.empty(0, dtype)
        skipped = offset % mmap.ALLOCATIONGRANULARITY
        place = self._file.fileno(), skipped + count * np.dtype(dtype).itemsize
        content = mmap.mmap(*place, access=mmap.ACCESS_READ, offset=offset - skipped)
        return np.frombuffer(content, dtype, count, skipped)
