"""Taking columns out of the user's frame by name, in the frame's own library."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
from narwhals.dependencies import is_dask_dataframe, is_pandas_dataframe

from hedgerow._words import suggest
from hedgerow.interfaces import DataError, Selection

from .frames import ColumnTable
from .inputs import is_arrow, read_table


def names_of(X: Any) -> list[str]:
    """Return the names of a frame's columns that are text. Any other table has none."""
    # narwhals raises for a repeated name, which must wait until all ranks can raise together.
    if _is_arrow_frame(X):
        return list(X.schema.names)
    if not (_has_pandas_methods(X) or Selection.suits(X)):
        X = nw.from_native(X, pass_through=True)
        if not isinstance(X, nw.DataFrame):
            return []
    return [name for name in X.columns if isinstance(name, str)]


def check_named(argument: str, wanted: list[str], names: Sequence[str]) -> None:
    """Raise if `X`, which has these `names`, lacks a column that the argument names."""
    for name in wanted:
        if name not in names:
            hint = suggest(name, names) if names else " Pass a data frame, or an array of values."
            raise DataError(f"{argument} names the column {name!r}, which X does not have.{hint}")


def columns_of(X: Any, names: str | list[str]) -> Any:
    """Return one column of a frame as a series, or a list of them as a frame."""
    if Selection.suits(X):
        return _selection(X, names)
    if isinstance(names, str) or _has_pandas_methods(X):
        return X[names]
    return X.select(names) if _is_arrow_frame(X) else nw.from_native(X).select(names).to_native()


def labels_of(X: Any, names: str | list[str]) -> Any:
    """Return `columns_of` in a form that keeps the name, as one column of Arrow does not."""
    if not (isinstance(names, str) and _is_arrow_frame(X)):
        return columns_of(X, names)
    table, _ = read_table(columns_of(X, [names]), "y")
    return ColumnTable([table.column(0)], [names], is_flat=True, role="y")


def without_columns(X: Any, names: list[str]) -> Any:
    """Return a frame's other columns."""
    if not names:
        return X
    if _has_pandas_methods(X):
        return X.drop(columns=names)
    if Selection.suits(X):
        return _selection(X, [name for name in X.columns if name not in names])
    if _is_arrow_frame(X):
        return X.select([name for name in names_of(X) if name not in names])
    return nw.from_native(X).drop(names).to_native()


def _has_pandas_methods(X: Any) -> bool:
    return bool(is_pandas_dataframe(X) or is_dask_dataframe(X))


def _selection(X: Any, names: str | list[str]) -> Selection:
    frame = Selection.of(X).frame
    return Selection(frame, [names], True) if isinstance(names, str) else Selection(frame, names)


def _is_arrow_frame(X: Any) -> bool:
    return is_arrow(X, "Table", "RecordBatch")
