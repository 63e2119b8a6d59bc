"""Reading a user's base margins."""

import math
from typing import Any

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, DataError, HostArray

from .devices import on_host
from .inputs import read_table


def read_margins(
    ops: ArrayOps, base_margin: Any, n_rows: int, n_outputs: int, less: HostArray | float
) -> Array | None:
    """(rows, outputs) float64 on the device, minus `less`. One column serves every output."""
    if base_margin is None:
        return None
    base_margin = on_host(ops, base_margin)
    if isinstance(base_margin, np.ndarray) and base_margin.ndim == 3:
        base_margin = base_margin.reshape(len(base_margin), math.prod(base_margin.shape[1:]))
    table, flat = read_table(base_margin, "base_margin")
    if table.n_rows == n_rows == 0:
        return ops.to_device(np.zeros((0, n_outputs)))
    if table.n_rows != n_rows or table.n_columns not in (1, n_outputs):
        shape = (table.n_rows,) if flat else (table.n_rows, table.n_columns)
        raise DataError(
            f"base_margin has shape {shape}, for {n_rows} rows and {n_outputs} outputs."
        )
    margins = table.numbers(range(table.n_columns), "Margins must be numbers.")
    if not isinstance(margins, np.ndarray) or not np.isfinite(margins).all():
        raise DataError("base_margin must be a dense array of finite numbers.")
    every = np.broadcast_to(margins, (n_rows, n_outputs))
    return ops.to_device(np.subtract(every, less, dtype=np.float64, order="C"))
