"""Rows that carry the names of their values: named tuples, and rows of a pandas frame."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from narwhals.dependencies import is_pandas_series

from hedgerow.interfaces import DataError

from .frames import ColumnTable
from .names import find_columns, name_of, read_names, repeated
from .values import read_objects

_MOST_KEPT_KEYS: Final = 10_000
_last_index: list[tuple[Any, list[Any]]] = []


def keys_of(row: Any) -> Sequence[Any] | None:
    """Return the labels of a named tuple's or a pandas row's values, or None for anything else."""
    if not is_pandas_series(row):
        return getattr(type(row), "_fields", None)
    # The rows of one frame share an index, which is slow to read beside one prediction.
    index = row.index
    for known, keys in _last_index[:]:
        if known.is_(index):
            return keys
    keys = list(index.tolist())
    _last_index[:] = [(index, keys)] if len(keys) <= _MOST_KEPT_KEYS else []
    return keys


def has_names(row: Any) -> bool:
    """Return whether the row labels its values with names. pandas' integer labels are none."""
    keys = None if type(row) is list else keys_of(row)  # One row's prediction would feel the call.
    return keys is not None and not all(isinstance(key, int) for key in keys)


def as_record(row: Any, number: int, role: str) -> Mapping[Any, Any]:
    """Return the values of a list's item by name. `number` is its position, for errors."""
    if type(row) is dict or isinstance(row, Mapping):
        return row
    if (keys := keys_of(row)) is None:
        raise DataError(
            f"{role} is a list of rows with named values, but its item {number} is a "
            f"{type(row).__name__}."
        )
    return labelled_values(row, keys, role)


def labelled_values(row: Any, keys: Sequence[Any], role: str) -> dict[Any, Any]:
    """Return the values of a named tuple or a pandas row under the row's `keys_of`."""
    record = dict(zip(keys, row.tolist() if hasattr(row, "iloc") else row, strict=True))
    if len(record) < len(keys):
        raise DataError(f"{role} has several values named {repeated(keys)!r}. Drop the others.")
    return record


def values_by_name(record: Mapping[Any, Any], names: Sequence[str], label: str) -> list[Any]:
    """Return the record's values in the order of `names`. `label` names the record in errors."""
    # A `defaultdict` would make up a value for a key that it lacks.
    if all(map(record.__contains__, names)):
        return [record[name] for name in names]
    values = list(record.values())
    return [values[at] for at in find_columns(names, list(map(name_of, record)), label)]


def table_of_rows(rows: Sequence[Any], role: str) -> ColumnTable:
    """Return a list of named rows as a table, whose columns are in the first row's order."""
    names = read_names(list(as_record(rows[0], 0, role)), role) or ()
    ordered = [
        values_by_name(as_record(row, at, role), names, f"Row {at} of {role}")
        for at, row in enumerate(rows)
    ]
    columns = [
        read_objects(values, f"column {name!r} of {role}")
        for name, *values in zip(names, *ordered, strict=True)
    ]
    return ColumnTable(columns, names, False, role)
