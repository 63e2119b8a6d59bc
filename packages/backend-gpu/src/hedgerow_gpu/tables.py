"""Features or bins on the device, dense or sparse, as `table.cuh` reads them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import Array, ArrayOps, Features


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
