"""Reading a user's base margins."""

import math
from numbers import Real
from typing import Any

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, DataError, HostArray

from .devices import on_host
from .inputs import read_table
from .named_columns import check_named, columns_of, names_of, without_columns
from .names import column_names_in, read_names
from .records import records_in
from .schema import Schema


def is_one_number(base_margin: Any) -> bool:
    """Return whether a `base_margin` is a single number, which stands for every row."""
    if isinstance(base_margin, np.ndarray) and base_margin.ndim == 0:
        base_margin = base_margin.item()
    return isinstance(base_margin, Real) and not isinstance(base_margin, bool)


def with_named_margins(X: Any, base_margin: Any, schema: Schema) -> tuple[Any, Any]:
    """Return the features and the margins, which `base_margin` either is or names in `X`."""
    if (names := column_names_in(base_margin)) is None:
        return X, base_margin
    if records := records_in(X, schema):
        for record in records:
            check_named("base_margin", names, list(map(str, record)))
        return X, [[record[name] for name in names] for record in records]
    check_named("base_margin", names, read_names(names_of(X), "X") or ())
    # A model with names passes over other columns by itself, so they need not be dropped.
    return X if schema.names else without_columns(X, names), columns_of(X, names)


def read_margins(
    ops: ArrayOps, base_margin: Any, n_rows: int, n_outputs: int, less: HostArray | float
) -> Array | None:
    """Return the margins minus `less`, as (rows, outputs) float64 on the device.

    One column serves every output, and one number every row too.
    """
    if base_margin is None:
        return None
    base_margin = on_host(ops, base_margin)
    if is_one_number(base_margin):
        base_margin = np.full(n_rows, base_margin, np.float64)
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
