"""From features to bins, in the narrowest type that holds them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Array, Cuts, Floats, HostArray, HostBins, Sums

from .device import Device, ceil_div
from .tables import Table

#: The histogram kernel reads a row's bins in packs of this size.
PACK_BYTES: Final = 4

_UPLOAD_CELLS: Final = 2**24

_SAMPLED_ENTRIES: Final = 2**16


@dataclass(frozen=True)
class Bins:
    """This rank's training rows. A dense row is padded to a whole number of packs."""

    table: Table
    first_feature: int  #: the global number of column 0
    columns: Array  #: a `Column` of `column.cuh` for each
    zero_bins: Sums  #: (columns,) on the host
    #: (columns,) if sparse: about what share of the rows have an entry there.
    densities: Floats | None = None
    #: The same bins by column. A kernel that wants one column then reads no others with it.
    by_column: Table | None = None

    @property
    def arguments(self) -> tuple[Any, ...]:
        return *(self.by_column or self.table).arguments, self.columns, self.first_feature

    def with_column_copy(self, device: Device, share: float) -> "Bins":
        """Add `by_column` to dense bins that take at most this share of the device."""
        cells = self.table.cells
        if self.table.is_sparse or cells.nbytes > share * device.memory_bytes:
            return self
        copy = device.call(device.cupy.ascontiguousarray, cells.T).T
        return replace(self, by_column=replace(self.table, cells=copy))


def bin_blocks(
    device: Device, blocks: Iterable[Table], shape: tuple[int, int], cuts: Cuts, first_feature: int
) -> Bins:
    """Bin runs of consecutive columns, with one run at a time on the device."""
    n_rows, n_columns = shape
    columns, zero_bins, dtype, padded = _describe(device, cuts, first_feature, n_columns)
    edges, cells, first = device.put(cuts.upper_edges), None, 0
    for block in blocks:
        types = {"Cell": block.cells.dtype, "Bin": dtype}
        if block.is_sparse:
            n_entries = block.cells.size
            cells = device.empty(n_entries, dtype)
            device.kernel("binning", "bin_sparse", **types).stride(
                n_entries, block.cells, block.entry_columns, n_entries, columns, edges, cells
            )
            table = replace(block, cells=cells)
            return Bins(table, first_feature, columns, zero_bins, _densities(device, table))
        cells = device.zeros((n_rows, padded), dtype) if cells is None else cells
        device.kernel("binning", "bin_dense", **types).sweep(
            block.shape,
            block.cells,
            *block.strides,
            *block.shape,
            columns[first:],
            edges,
            padded,
            cells.reshape(-1)[first:],
        )
        first += block.shape[1]
    cells = device.zeros((n_rows, padded), dtype) if cells is None else cells
    return Bins(Table(shape, cells), first_feature, columns, zero_bins)


def upload_bins(device: Device, bins: HostBins, cuts: Cuts, first_feature: int) -> Bins:
    """Copy scanned bins to the device in batches, so that the host holds no copy of them."""
    columns, zero_bins, dtype, padded = _describe(device, cuts, first_feature, bins.shape[1])
    if bins.by_row is not None:
        table = Table(bins.shape, _upload(device, bins.by_row, padded, dtype, bins.release_pages))
    else:
        assert bins.entries is not None
        entries: Sequence[HostArray] = bins.entries
        starts, numbers, cells = (
            _upload(device, own.reshape(-1, 1), 1, to, bins.release_pages).reshape(-1)
            for own, to in zip(entries, (np.int64, np.int32, dtype), strict=True)
        )
        table = Table(bins.shape, cells, starts, numbers)
    return Bins(table, first_feature, columns, zero_bins, _densities(device, table))


def _densities(device: Device, table: Table) -> Floats | None:
    """Estimate how full each sparse column is, from a sample. It only steers the work."""
    if (numbers := table.entry_columns) is None:
        return None
    (n_rows, n_columns), n_entries = table.shape, numbers.size
    if n_entries > _SAMPLED_ENTRIES:
        # A fixed stride could meet the same group of one-hot columns in every row.
        places = np.random.default_rng(0).integers(n_entries, size=_SAMPLED_ENTRIES)
        numbers = device.call(device.cupy.take, numbers, device.put(places))
    counts = np.bincount(device.call(numbers.get), minlength=n_columns)
    return np.asarray(counts * (n_entries / max(numbers.size * n_rows, 1)))


def _upload(
    device: Device,
    rows: HostArray,
    width: int,
    dtype: Any,
    release_pages: Callable[[], None] | None,
) -> Array:
    """Copy rows to the device in that type, padded with zeros to that width."""
    result, step = device.empty((len(rows), width), dtype), _UPLOAD_CELLS // max(width, 1) + 1
    for start in range(0, len(rows), step):
        batch = np.zeros((len(some := rows[start : start + step]), width), dtype)
        batch[:, : some.shape[1]] = some
        device.call(result[start : start + step].set, batch)
        device.synchronize()
        if release_pages:
            release_pages()
    return result


def _describe(
    device: Device, cuts: Cuts, first_feature: int, n_columns: int
) -> tuple[Array, Sums, np.dtype[Any], int]:
    """Return the `columns` and `zero_bins` of `Bins`, a bin's type and a dense row's length."""
    own = slice(first_feature, first_feature + n_columns)
    bins, first_edges = cuts.bins.take(own), cuts.bins.offsets[own]
    zero_bins = cuts.zero_bins[own]
    n_values = bins.sizes - bins.has_missing
    columns = device.put(np.column_stack((first_edges, n_values, bins.categorical, zero_bins)))
    dtype = np.min_scalar_type(int(bins.sizes.max(initial=1)) - 1)
    in_pack = PACK_BYTES // dtype.itemsize
    return columns, zero_bins, dtype, ceil_div(n_columns, in_pack) * in_pack
