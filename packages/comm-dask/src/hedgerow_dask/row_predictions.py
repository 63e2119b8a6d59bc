"""A lazy array of predictions that can safely become a column of the frame it was made from."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import is_dask_collection

from . import internals


class RowPredictions(da.Array):
    """An ordinary Dask array, which `frame.assign(p=array)` treats as a function of the frame.

    An array has a graph of its own, so Dask would compute the frame twice. After a merge or a
    shuffle, the two could have their rows in different orders. A function can give a series
    instead, which stays in the frame's expression. Arithmetic on each value keeps that function.
    """

    _column: Callable[[tuple[int, ...]], Any]
    _original_name: str

    @classmethod
    def of(cls, array: Any, column: Callable[[tuple[int, ...]], Any]) -> Self:
        """Wrap a Dask array. `column` gives ``array[:, *index]`` as a Dask series."""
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

    def __array_ufunc__(self, numpy_ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        result = da.Array.__array_ufunc__(self, numpy_ufunc, method, *inputs, **kwargs)
        is_plain = method == "__call__" and numpy_ufunc.signature is None and not kwargs
        return _derived(result, numpy_ufunc, inputs) if is_plain else result

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        result = da.Array.__array_function__(self, function, types, operands, options)
        is_plain = function in (np.where, np.clip, np.round) and not options
        return _derived(result, function, operands) if is_plain else result

    def astype(self, dtype: Any, **options: Any) -> Any:
        result = da.Array.astype(self, dtype, **options)
        return _derived(result, operator.methodcaller("astype", dtype), [self])

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return _derived(da.Array.clip(self, min, max), np.clip, [self, min, max])

    def round(self, decimals: int = 0) -> Any:
        return _derived(da.Array.round(self, decimals), np.round, [self, decimals])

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


def _derived(result: Any, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Return Dask's result of an elementwise function, as `RowPredictions` where that can be."""

    def is_known(operand: Any) -> bool:
        if isinstance(operand, RowPredictions):
            return operand._is_unchanged and operand.shape[1:] == result.shape[1:]
        return operand is None or np.isscalar(operand)

    if not isinstance(result, da.Array) or not all(map(is_known, operands)):
        return result
    # The operands may be changed in place before a column is asked for.
    columns = [own._column for own in operands if isinstance(own, RowPredictions)]
    constants = {at: own for at, own in enumerate(operands) if not isinstance(own, RowPredictions)}
    on_series = partial(_on_series, function, constants)

    def column(index: tuple[int, ...]) -> Any:
        first, *others = series = [own(index) for own in columns]
        meta = on_series(*map(internals.no_rows, series))
        return first.map_partitions(on_series, *others, meta=meta, enforce_metadata=False)

    return RowPredictions.of(result, column)


def _on_series(function: Callable[..., Any], constants: dict[int, Any], *series: Any) -> Any:
    """Apply a function to the series' values, with constants at these positions among them."""
    operands = [own.to_numpy() for own in series]
    for position, constant in constants.items():
        operands.insert(position, constant)
    return type(series[0])(function(*operands), index=series[0].index)


def _add_operator(name: str, *, is_reflected: bool) -> None:
    """Give `RowPredictions` the method for one of Python's operators, such as "add"."""
    method = f"__r{name}__" if is_reflected else f"__{name}__"

    def apply(*operands: Any) -> Any:
        result = getattr(da.Array, method)(*operands)
        in_order = operands[::-1] if is_reflected else operands
        return _derived(result, getattr(operator, f"__{name}__"), in_order)

    setattr(RowPredictions, method, apply)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    _add_operator(_name, is_reflected=False)
    _add_operator(_name, is_reflected=True)
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
    _add_operator(_name, is_reflected=False)


def _by_position(rows: Any, values: Any) -> Any:
    return values.set_axis(rows.index)
