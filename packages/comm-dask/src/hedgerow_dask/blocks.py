"""Slicing and concatenating blocks: the chunks of a Dask array or the partitions of a data frame.

A block keeps its type, so one that is on a GPU stays there.
"""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from dask.array.dispatch import concatenate_lookup
from scipy import sparse

from hedgerow.interfaces import DivisibleBatches


def in_memory(data: Any) -> Any:
    """Return an argument that is not a Dask collection, as an array or table that can be sliced."""
    if hasattr(data, "shape") or _is_arrow(data):
        return data
    array = np.asarray(data)
    # NumPy would turn any numbers among text into text.
    return np.array(data, object) if array.dtype.kind in "SU" else array


def shape_of(block: Any) -> tuple[int, ...]:
    return tuple(block.shape) if hasattr(block, "shape") else (len(block),)


def column_names(table: Any) -> list[str] | None:
    """Return a frame's column names if all are text. Only then are columns matched by name."""
    names = list(getattr(table, "column_names" if _is_arrow(table) else "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def cut(block: Any, rows: slice, columns: slice | list[str] | None) -> Any:
    """Slice a block's rows and columns. `columns` are positions, names, or None for all."""
    if isinstance(block, DivisibleBatches):
        return block.part(rows, columns)
    if _is_arrow(block):
        if isinstance(columns, slice):
            block = block.select(range(block.num_columns)[columns])
        elif columns is not None:
            block = block.select(columns)
        # A slice would be pickled with all the rows of its buffers.
        return block.take(np.arange(rows.start, rows.stop))
    if sparse.issparse(block):
        block = block.tocsr()
    if isinstance(columns, list):
        block, columns = block[columns], None
    by_position = getattr(block, "iloc", block)
    return by_position[rows] if columns is None else by_position[rows, columns]


def join(pieces: list[list[Any]]) -> Any:
    """Concatenate a 2-D list of blocks into one table. Each inner list lies side by side."""
    return _concatenate([_concatenate(band, axis=1) for band in pieces], axis=0)


def overlaps(lengths: list[int], wanted: range) -> list[tuple[int, slice]]:
    """Return each block that overlaps `wanted`: its index, and the overlap as a slice of it.

    `lengths` are those of consecutive blocks along one axis.
    """
    return [
        (index, slice(first - start, last - start))
        for index, (start, stop) in enumerate(pairwise(accumulate(lengths, initial=0)))
        if (first := max(start, wanted.start)) < (last := min(stop, wanted.stop))
    ]


def _concatenate(pieces: list[Any], axis: int) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if hasattr(pieces[0], "iloc"):
        # It unites the partitions' categories, where pandas would turn them into objects.
        from dask.dataframe.dispatch import concat

        whole = concat(pieces, ignore_order=True)
        return whole.astype(orders) if (orders := _shared_orders(pieces)) else whole
    # As in Dask, a masked or sparse piece decides over a plain one.
    leading = max(pieces, key=lambda piece: getattr(piece, "__array_priority__", 0))
    return concatenate_lookup.dispatch(type(leading))(pieces, axis=axis)


def _shared_orders(pieces: list[Any]) -> dict[Any, Any]:
    """Return by column the types of ordered categories that all of these frames agree on."""
    types = pieces[0].dtypes.items() if pieces[0].ndim == 2 else ()
    ordered = {name: dtype for name, dtype in types if getattr(dtype, "ordered", False)}
    return {
        name: dtype
        for name, dtype in ordered.items()
        if all(piece.dtypes[name] == dtype for piece in pieces)
    }


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.startswith("pyarrow")
