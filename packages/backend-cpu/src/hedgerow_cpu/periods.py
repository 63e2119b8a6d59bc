"""Running the periodic kernels of `kernels.columns` on threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.interfaces import HostArray

from .threads import Threads

_PERIOD_CELLS = 256


def repeated(per_column: HostArray) -> HostArray:
    """The values over and over, to fill a period."""
    return per_column[None].repeat(_repeats(len(per_column)), axis=0).ravel()


def accumulate(
    threads: Threads,
    shape: tuple[int, ...],
    kernel: Callable[[slice, HostArray], None],
    n_results: int = 1,
    dtype: Any = np.int64,
) -> HostArray:
    """Call ``kernel(cells, zeros of (results, period))`` for runs of rows of the flat array.

    Returns (results, parts, columns), for the caller to reduce over the parts.
    """
    n_columns = shape[1]

    def run(rows: slice) -> HostArray:
        results = np.zeros((n_results, _repeats(n_columns) * n_columns), dtype)
        kernel(slice(rows.start * n_columns, rows.stop * n_columns), results)
        return results.reshape(n_results, -1, n_columns)

    return np.concatenate(threads.over_rows(run, shape), axis=1)


def _repeats(n_columns: int) -> int:
    # A multiple of 16, so that no vector loop leaves a remainder, unless rows are long anyway.
    return 1 if n_columns >= _PERIOD_CELLS else 16 * -(-_PERIOD_CELLS // (16 * n_columns))
