"""A lazy array of predictions that can safely become a column of the frame it was made from."""

from collections.abc import Callable
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import is_dask_collection

from . import internals


class RowPredictions(da.Array):
    """An ordinary Dask array, which `frame.assign(p=array)` treats as a function of the frame.

    An array has a graph of its own, so Dask would compute the frame twice. After a merge or a
    shuffle, the two could have their rows in different orders. A function can give a series
    instead, which stays in the frame's expression.
    """

    _column: Callable[[tuple[int, ...]], Any]
    _original_name: str

    @classmethod
    def of(cls, array: Any, column: Callable[[tuple[int, ...]], Any]) -> Self:
        """`column` gives ``array[:, *index]`` as a Dask series."""
        self = cls(array.dask, array.name, array.chunks, meta=internals.no_rows(array))
        self._column, self._original_name = column, array.name
        return self

    def __getitem__(self, key: Any) -> Any:
        part = da.Array.__getitem__(self, key)
        if not self._is_unchanged or not isinstance(key, tuple) or len(key) < 2:
            return part
        rows, *fixed = key
        is_every_row = isinstance(rows, slice) and rows == slice(None)
        if is_every_row and all(isinstance(at, int | np.integer) for at in fixed):
            return self.of(part, lambda index: self._column((*fixed, *index)))
        return part

    def __call__(self, frame: Any) -> Any:
        if not is_dask_collection(frame):
            return da.Array.compute(self)
        if self.ndim != 1 or self.npartitions != frame.npartitions:
            raise ValueError(
                f"Predictions of shape {self.shape} in {self.npartitions} chunks cannot be a "
                f"column of a frame with {frame.npartitions} partitions. Use predict_frame."
            )
        if not self._is_unchanged:
            return frame.assign(column=da.Array.copy(self))["column"]
        series = self._column(())
        meta = internals.no_rows(series)
        return frame.map_partitions(_by_position, series, meta=meta, enforce_metadata=False)

    @property
    def _is_unchanged(self) -> bool:
        """Assigning to an array's items changes it in place."""
        return bool(self.name == getattr(self, "_original_name", None))


def _by_position(rows: Any, values: Any) -> Any:
    return values.set_axis(rows.index)
