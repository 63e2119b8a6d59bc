"""Features or bins on the device, dense or sparse, as `table.cuh` reads them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from hedgerow.interfaces import Array, ArrayOps, Features, HostArray, Sums

from .device import Device

#: Rows go to the host about this many cells at a time, which bounds their copy on the device.
_DOWNLOAD_CELLS = 2**24


@dataclass(frozen=True)
class Table:
    shape: tuple[int, int]
    cells: Array  #: (rows, columns or more) with any strides, or else (entries,)
    row_starts: Array | None = None  #: (rows + 1,) int64, if sparse
    entry_columns: Array | None = None  #: (entries,) int32, if sparse

    @property
    def is_sparse(self) -> bool:
        return self.row_starts is not None

    @property
    def strides(self) -> tuple[int, ...]:
        """The distances from one row to the next and from one column to the next, in cells."""
        size = self.cells.dtype.itemsize
        return (0, 0) if self.is_sparse else tuple(step // size for step in self.cells.strides)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.cells, *self.strides, self.row_starts, self.entry_columns


def load_table(ops: ArrayOps, features: Features) -> Table:
    if not issparse(features):
        cells = load_dense(ops, features)
        return Table(cells.shape, cells)
    return Table(
        features.shape,
        ops.to_device(features.data),
        ops.to_device(features.indptr.astype(np.int64, copy=False)),
        ops.to_device(features.indices.astype(np.int32, copy=False)),
    )


def load_dense(ops: ArrayOps, features: Features) -> Array:
    """Float32 or float64 on the device. An array that is so already is not copied."""
    if isinstance(features, np.ndarray) and features.flags.f_contiguous:
        return ops.to_device(features.T).T
    cells = ops.to_device(features)
    if cells.dtype in (np.float32, np.float64):
        return cells
    return ops.xp.astype(cells, np.float32 if np.can_cast(cells.dtype, np.float32) else np.float64)


def dense_rows(device: Device, table: Table, rows: Sums | slice) -> Array:
    """Return some rows of a dense table on its device, without their padding."""
    cells = table.cells
    cells = cells[rows] if isinstance(rows, slice) else _taken(device, cells, device.put(rows))
    return cells[:, : table.shape[1]]


def download_rows(device: Device, table: Table, rows: Sums | slice) -> Any:
    """Copy some rows, and no others, to an array or a ``csr_array`` on the host."""
    n_rows, n_columns = table.shape
    numbers = range(n_rows)[rows] if isinstance(rows, slice) else rows
    step = _DOWNLOAD_CELLS * n_rows // (table.cells.size + 1) + 1
    runs = [slice(start, start + step) for start in range(0, len(numbers) or 1, step)]

    def places(run: slice) -> Array:
        if isinstance(some := numbers[run], range):
            return device.call(device.cupy.arange, some.start, some.stop, some.step, dtype=np.int64)
        return device.put(some, np.int64)

    if table.is_sparse:
        parts = [device.call(_download_entries, device, table, places(run)) for run in runs]
        cells, columns, sizes = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumulative_sum(sizes, include_initial=True)
        return csr_array((cells, columns, starts), (len(numbers), n_columns))
    found = np.empty((len(numbers), n_columns), table.cells.dtype)
    for run in runs:
        found[run] = device.call(_taken(device, table.cells, places(run))[:, :n_columns].get)
    return found


def _taken(device: Device, array: Array, rows: Array) -> Array:
    return device.call(device.cupy.take, array, rows, axis=0)


def _download_entries(device: Device, table: Table, rows: Array) -> tuple[HostArray, ...]:
    """Return the cells and the columns of these sparse rows' entries, and the rows' lengths."""
    cupy = device.cupy
    assert table.row_starts is not None
    assert table.entry_columns is not None
    stops = table.row_starts[rows + 1]
    sizes = stops - table.row_starts[rows]
    ends, host_sizes = cupy.cumulative_sum(sizes), sizes.get()
    places = cupy.arange(int(host_sizes.sum()))
    places += (stops - ends)[cupy.searchsorted(ends, places, side="right")]
    return table.cells[places].get(), table.entry_columns[places].get(), host_sizes
