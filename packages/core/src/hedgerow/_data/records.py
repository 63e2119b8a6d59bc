"""Rows that come as Python objects: dicts, named tuples or pandas rows, alone or in a list."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import DataError, Features
from hedgerow.interfaces.dtypes import is_sparse

from .feature import Feature
from .frames import ColumnTable
from .iso_8601 import read_time
from .named_rows import as_record, has_names, keys_of, labelled_values, values_by_name
from .names import name_of
from .schema import Schema
from .tables import column_label
from .values import read_objects, read_value

#: More records than this are read sooner a column at a time.
_FEW: Final = 64

#: A float of this size may be the rounding of another whole category.
_LEAST_ROUNDED: Final = 2.0**53


def records_in(X: Any, schema: Schema) -> Sequence[Mapping[Any, Any]] | None:
    """The records that `X` holds, or None if it is something else."""
    if type(X) is dict:
        return [X]
    if isinstance(X, np.ndarray):
        return None
    if isinstance(X, list | tuple):
        if not X or type(first := X[0]) is list:
            return None
        if type(first) is dict or isinstance(first, Mapping) or (schema.names and has_names(first)):
            return [as_record(row, at, "X") for at, row in enumerate(X)]
    if (keys := keys_of(X)) is None:
        # SciPy's DOK format is a dict.
        return [X] if isinstance(X, Mapping) and not is_sparse(X) else None
    # A series may also be a column, whose index has numbers and no feature's name.
    if schema.names is None:
        is_row = len(schema) > 1 and keys == list(range(len(schema)))
    else:
        is_row = tuple(keys) == schema.names or not set(schema.names).isdisjoint(map(name_of, keys))
    return [labelled_values(X, keys, "X")] if is_row else None


def encode_records(
    records: Sequence[Mapping[Any, Any]], schema: Schema, unknown_category: str
) -> Features:
    """Return records as `Schema.encode` gives a frame of them, and ignore any other keys."""
    rows = _rows_of(records, schema)
    if len(rows) <= _FEW:
        # Whatever is amiss or unusual is left to the columns, whose errors name it.
        with suppress(LookupError, DataError):
            cells = [
                [
                    value
                    if is_plain and type(value) is float
                    else _cell(own, value, unknown_category)
                    for own, is_plain, value in zip(
                        schema.columns, schema.are_numbers, row, strict=True
                    )
                ]
                for row in rows
            ]
            features = schema.unmarked(np.array(cells, np.float64), range(len(schema)))
            return _with_derived(features, rows, schema) if schema.derived else features
    return schema.encode(_table_of(rows, schema), unknown_category)


def table_of_records(records: Sequence[Mapping[Any, Any]], schema: Schema) -> ColumnTable:
    """Return records as a table of the schema's columns."""
    return _table_of(_rows_of(records, schema), schema)


def _rows_of(records: Sequence[Mapping[Any, Any]], schema: Schema) -> list[list[Any]]:
    rows = [_values(record, at, schema) for at, record in enumerate(records)]
    for at in schema.date_columns:
        for row in rows:
            if isinstance(row[at], str):
                label = column_label(schema.names, at, "X")
                row[at] = read_time(row[at], schema.columns[at].kind, label)
    return rows


def _table_of(rows: list[list[Any]], schema: Schema) -> ColumnTable:
    columns = [
        read_objects(list(values), f"column {feature.name or at!r} of X")
        for at, (feature, *values) in enumerate(zip(schema.columns, *rows, strict=True))
    ]
    return ColumnTable(columns, schema.names, False, "X")


def _with_derived(inputs: Features, rows: list[list[Any]], schema: Schema) -> Features:
    """Return the encoded input columns of a few rows with their derived features."""
    features = np.empty((len(rows), len(schema.features)))
    features[:, schema.places[:-1]] = inputs
    for row, encoded in zip(rows, features, strict=True):
        values = {at: read_value(row[at], "X")[1] for at in schema.derived_from}
        cells = {at: math.nan if value is None else value for at, value in values.items()}
        for number, value in schema.derive(cells):
            encoded[number] = value
    return schema.combiner.fill(features)


def _values(record: Mapping[Any, Any], number: int, schema: Schema) -> list[Any]:
    """Return the record's values in the order of the features."""
    if schema.names is not None:
        return values_by_name(record, schema.names, f"Record {number} of X")
    if not all(map(record.__contains__, range(len(schema)))):
        raise DataError(
            "The model was trained on columns without names, so it cannot match those of a dict. "
            "Pass a list of rows, each a list of values in the order of training."
        )
    return [record[position] for position in range(len(schema))]


def _cell(feature: Feature, value: Any, unknown_category: str) -> float:
    """Return one value as the trees see it. Raise LookupError if that takes more than a look-up."""
    kind, value = read_value(value, "X")
    if kind == "number" and feature.is_presumed and feature.categories:
        raise LookupError
    if kind == "empty" or feature.kind == "empty":
        return math.nan
    if kind != feature.kind:
        raise LookupError
    if feature.takes_codes:
        return feature.code_of_number(value)
    if not feature.categories:
        return math.nan if feature.is_open else float(value)
    if kind == "text" and (unknown_category == "missing" or feature.is_open):
        return feature.position_of_text(value)
    if isinstance(value, float) and abs(value) >= _LEAST_ROUNDED:
        raise LookupError
    return feature.positions[value]
