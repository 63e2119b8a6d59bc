"""Running the periodic kernels of `kernels.columns` on threads."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from hedgerow.interfaces import HostArray

from .threads import Threads

_PERIOD_CELLS = 256


def period_of(n_columns: int) -> int:
    # A multiple of 16, so that no vector loop leaves a remainder, unless rows are long anyway.
    repeats = 1 if n_columns >= _PERIOD_CELLS else 16 * -(-_PERIOD_CELLS // (16 * n_columns))
    return repeats * n_columns


def accumulate(
    threads: Threads,
    shape: tuple[int, ...],
    kernel: Callable[[slice, HostArray], None],
    n_results: int = 1,
    dtype: Any = np.int64,
    combine: np.ufunc = np.add,
) -> HostArray:
    """Run ``kernel(cells, results)`` on runs of rows, and combine them: (results, columns)."""
    n_columns = shape[1]

    def run(rows: slice) -> HostArray:
        results = np.zeros((n_results, period_of(n_columns)), dtype)
        kernel(slice(rows.start * n_columns, rows.stop * n_columns), results)
        return results[:, :n_columns]

    return reduce(combine, threads.over_rows(run, shape))
