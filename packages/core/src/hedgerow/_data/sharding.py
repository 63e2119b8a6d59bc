"""Cutting a table into one part for each rank."""

from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np
from narwhals.dependencies import is_polars_dataframe

from hedgerow.interfaces import DataError, ParameterError
from hedgerow.interfaces.dtypes import is_sparse

from .agreement import check_split
from .inputs import is_arrow

T = TypeVar("T")


def shard(X: T, rank: int, size: int, by: str = "row") -> T:
    """Return part `rank` of `size` contiguous parts of a table, a series or an array.

    `by` is "row" or "column". The parts have the type of `X`, differ in length by at most one, and
    may be empty.
    """
    check_split(by)
    if not (all(isinstance(n, Integral) for n in (rank, size)) and 0 <= rank < size):
        raise ParameterError(
            f"shard needs integers with 0 <= rank < size, not rank={rank!r} and size={size!r}."
        )
    shape = _shape(X)
    if by == "column" and len(shape) < 2:
        raise DataError(
            "1-D data has no columns to shard. Under column split every rank passes all labels "
            "and weights."
        )
    length = shape[by == "column"]
    part = slice(length * int(rank) // int(size), length * (int(rank) + 1) // int(size))
    return cast(T, _rows(X, part) if by == "row" else _columns(X, part))


def _shape(data: Any) -> tuple[int, ...]:
    if fields := _fields(data):
        return len(data), len(fields)
    if getattr(data, "shape", ()):
        return tuple(data.shape)
    if isinstance(data, list | tuple) and data and isinstance(data[0], list | tuple | np.ndarray):
        return len(data), len(data[0])
    if isinstance(data, list | tuple) or is_arrow(data, "Array", "ChunkedArray"):
        return (len(data),)
    raise DataError(f"shard takes an array, a series or a frame in memory, not {data!r:.60}.")


def _fields(data: Any) -> tuple[str, ...] | None:
    """The field names of NumPy records."""
    return data.dtype.names if isinstance(data, np.ndarray) else None


def _rows(data: Any, part: slice) -> Any:
    if is_sparse(data):
        return data.tocsr()[part].asformat(data.format)
    return data.iloc[part] if hasattr(data, "iloc") else data[part]


def _columns(data: Any, part: slice) -> Any:
    if is_sparse(data):
        return data.tocsc()[:, part].asformat(data.format)
    if isinstance(data, list | tuple):
        return type(data)(row[part] for row in data)
    if is_arrow(data, "Table", "RecordBatch"):
        return data.select(range(part.start, part.stop))
    if is_polars_dataframe(data):
        return type(data)(data.get_columns()[part])
    if fields := _fields(data):
        return data[list(fields[part])] if fields[part] else np.empty((len(data), 0))
    return data.iloc[:, part] if hasattr(data, "iloc") else data[:, part]
