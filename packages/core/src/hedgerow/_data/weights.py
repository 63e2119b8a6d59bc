"""Reading sample weights."""

from typing import Any

import numpy as np

from hedgerow.interfaces import VALUE, DataError, HostArray

from .inputs import read_table


def read_weights(sample_weight: Any, n_rows: int, n_outputs: int) -> HostArray | None:
    """Return checked weights as contiguous float32, (rows, 1) or (rows, outputs), or None."""
    if sample_weight is None:
        return None
    table, flat = read_table(sample_weight, "sample_weight")
    if table.n_rows != n_rows or table.n_columns not in (1, n_outputs):
        shape = (table.n_rows,) if flat else (table.n_rows, table.n_columns)
        per_output = f" or ({n_rows}, {n_outputs})" if n_outputs > 1 else ""
        raise DataError(f"sample_weight has shape {shape}, but it must be ({n_rows},){per_output}.")
    weights = table.numbers(range(table.n_columns), "Weights must be numbers.")
    if not isinstance(weights, np.ndarray):
        raise DataError("sample_weight must be a dense array on the host.")

    usable = (weights >= 0) & (weights <= np.finfo(VALUE).max)
    if not usable.all():
        row, column = np.unravel_index(usable.argmin(), usable.shape)
        weight = weights[row, column]
        raise DataError(f"sample_weight is {weight} in row {row}. {_fault(weight)}")
    return np.ascontiguousarray(weights, VALUE)


def _fault(weight: float) -> str:
    if np.isnan(weight):
        return "A weight cannot be NaN or missing; a weight of 0 leaves a row out."
    if weight < 0:
        return "A weight cannot be negative."
    if np.isinf(weight):
        return "A weight cannot be infinite."
    return "That is too large for float32; divide all weights by a constant."
