"""Bins that were found a batch of rows at a time, and lie in memory or in a mapped file."""

import math
import mmap
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Final, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

from hedgerow._files import writing_in
from hedgerow.interfaces import (
    INDEX,
    BinnedRows,
    BinnedTable,
    BinningBackend,
    Cuts,
    Features,
    HostArray,
    HostBins,
    Sums,
)
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.interfaces.sources import BATCH_CELLS

from .array_file import SPARE_BYTES, ArrayFile

#: A table that releases its pages reads about this many bytes of its file at a time.
_PAGE_BYTES: Final = 2**26

#: Gives an array with a name, a shape and a type.
Allocate: TypeAlias = Callable[[str, tuple[int, ...], Any], HostArray]


class Extent(NamedTuple):
    """The shape, cuts and size of a table of bins, known before it is filled."""

    shape: tuple[int, int]
    cuts: Cuts
    first_feature: int
    most_entries: int | None  #: None if it is dense

    @property
    def bin_type(self) -> np.dtype[Any]:
        sizes = self.cuts.bins.sizes[self.first_feature :][: self.shape[1]]
        return np.min_scalar_type(sizes.max(initial=1) - 1)

    @property
    def n_bytes(self) -> int:
        if self.most_entries is None:
            return 2 * math.prod(self.shape) * self.bin_type.itemsize
        return 8 * (self.shape[0] + self.most_entries)

    def write(
        self, batches: Iterable[Any], allocate: Allocate, releases_pages: bool = False
    ) -> dict[str, HostArray]:
        """Fill and return a `StoredTable`'s arrays, from the bins of each batch of rows."""
        row = 0
        if self.most_entries is None:
            by_row = allocate("by_row", self.shape, self.bin_type)
            by_column = allocate("by_column", self.shape[::-1], self.bin_type)
            for bins in batches:
                rows = slice(row, row := row + len(bins))
                by_row[rows], by_column[:, rows] = bins, bins.T
                if releases_pages:
                    _unmap([by_row, by_column])
            return {"by_row": by_row, "by_column": by_column}
        starts = allocate("row_starts", (self.shape[0] + 1,), np.int64)
        columns, found = (allocate(n, (self.most_entries,), INDEX) for n in ("columns", "bins"))
        starts[0] = 0
        for bins in batches:
            own = slice(first := int(starts[row]), first + bins.nnz)
            starts[row : (row := row + bins.shape[0]) + 1] = bins.indptr + np.int64(first)
            columns[own], found[own] = bins.indices, bins.data
            if releases_pages:
                _unmap([starts, columns, found])
        return {"row_starts": starts, "columns": columns, "bins": found}


class StoredTable(BinnedTable):
    """A scanned table's bins, in memory or in a mapped file of `folder`.

    The system drops a file's pages when memory is short. But a worker's monitor counts them as the
    process's own, and kills it first. With `releases_pages`, readers unmap what they have read.
    """

    def __init__(
        self,
        extent: Extent,
        arrays: Mapping[str, HostArray],
        folder: Path | None,
        releases_pages: bool = False,
    ) -> None:
        super().__init__(extent.shape, extent.cuts, extent.first_feature)
        self.folder, self._n_bytes, entries = folder, extent.n_bytes, None
        if "row_starts" in arrays:
            used = slice(arrays["row_starts"][-1])
            entries = arrays["row_starts"], arrays["columns"][used], arrays["bins"][used]
        self._bins = HostBins(
            shape=self.shape,
            is_mapped=folder is not None,
            by_row=arrays.get("by_row"),
            by_column=arrays.get("by_column"),
            entries=entries,
            release_pages=partial(_unmap, arrays.values()) if releases_pages else None,
        )

    @classmethod
    def of(
        cls,
        extent: Extent,
        batches: Iterable[Any],
        folder: Path | None,
        releases_pages: bool = False,
    ) -> Self:
        """Store batches of bins in memory, or in a nameless file that goes with the table."""
        if folder is None:
            return cls(extent, extent.write(batches, _in_memory), None)
        with writing_in(folder), TemporaryFile(buffering=0, dir=folder) as file:
            arrays = extent.write(batches, ArrayFile(file).new, releases_pages)
            return cls(extent, arrays, folder, releases_pages)

    def batches_of(self, n_rows: int) -> list[slice]:
        """Divide `n_rows` rows like this table's into runs that are small enough to hold."""
        entries = self._bins.entries
        width = self.shape[1] if entries is None else len(entries[1]) // max(self.shape[0], 1)
        step = BATCH_CELLS // (width + 1) + 1
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def derived(
        self, shape: tuple[int, int], cuts: Cuts, first: int, bins_of: Callable[[slice], Any]
    ) -> "StoredTable":
        """Return another table, stored where this one is. `bins_of` gives a run of its rows."""
        runs, entries = self.batches_of(shape[0]), None
        if self._bins.entries is not None and is_sparse(bins_of(slice(0, 1))):
            entries = sum(bins_of(run).nnz for run in runs)
        extent, releases_pages = Extent(shape, cuts, first, entries), bool(self._bins.release_pages)
        return self.of(extent, map(bins_of, runs), self.folder, releases_pages)

    def bins(self, rows: Sums | slice) -> Any:
        if not (release := self._bins.release_pages):
            return self._read(rows)
        rows = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        order, parts = np.argsort(rows, kind="stable"), []
        pages = rows[order] // (_PAGE_BYTES * self.shape[0] // (self._n_bytes + 1) + 1)
        for on_a_page in np.split(rows[order], np.flatnonzero(np.diff(pages)) + 1):
            parts.append(self._read(on_a_page))
            release()
        joined = np.vstack(parts) if self._bins.entries is None else vstack(parts, format="csr")
        return joined[np.argsort(order, kind="stable")]

    def _read(self, rows: Sums | slice) -> Any:
        if self._bins.by_row is not None:
            return self._bins.by_row[rows]
        assert self._bins.entries is not None
        # SciPy would first copy all the entries into its own types.
        starts, columns, bins = self._bins.entries
        firsts, counts = starts[:-1][rows], starts[1:][rows] - starts[:-1][rows]
        ends = np.cumulative_sum(counts, include_initial=True)
        places = (firsts - ends[:-1]).repeat(counts) + np.arange(ends[-1])
        return csr_array((bins[places], columns[places], ends), (len(counts), self.shape[1]))

    def values(self, rows: Sums | slice = slice(None)) -> Iterator[Features]:
        if (by_column := self._bins.by_column) is None:
            yield from super().values(rows)
            return
        firsts = self.cuts.bins.offsets[self.first_feature :][: self.shape[1], None]
        n_rows = len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)
        step = BATCH_CELLS // (4 * n_rows + 1) + 1
        if release := self._bins.release_pages:
            step = min(step, _PAGE_BYTES // (self.shape[0] * by_column.itemsize + 1) + 1)
        for start in range(0, self.shape[1], step):
            some = slice(start, start + step)
            yield self.cuts.stand_ins[firsts[some] + by_column[some][:, rows]].T
            if release:
                release()

    def new_rows(self, backend: BinningBackend) -> BinnedRows:
        table = backend.load_bins(self._bins, self.cuts, self.first_feature)
        return super().new_rows(backend) if table is None else table.new_rows(backend)


def _unmap(arrays: Iterable[Any]) -> None:
    """Give these mapped arrays' pages back to the system's cache, which loses none of them."""
    for array in arrays if hasattr(mmap, "MADV_DONTNEED") else ():
        array.base.madvise(mmap.MADV_DONTNEED)


def _in_memory(name: str, shape: tuple[int, ...], dtype: Any) -> HostArray:
    size = math.prod(shape)
    return np.zeros(size + SPARE_BYTES, dtype)[:size].reshape(shape)
