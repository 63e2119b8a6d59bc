"""Reads JSON records: one list of them, or one after another, as on the lines of a .jsonl file."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Final

import pyarrow as pa

from hedgerow.interfaces import DataError
from hedgerow.toolkit import shown

_SPACE: Final = re.compile(r"\s*")
_KINDS: Final = {int: "number", float: "number", str: "string", bool: "boolean"}

# PyArrow's reader refuses NaN, rounds long integers and takes some texts for times.
_DECODER: Final = json.JSONDecoder(parse_constant=lambda own: None if own == "NaN" else float(own))


def read_json(text: str) -> pa.Table:
    """Return a table with a row for each record. NaN and an absent key are missing values."""
    columns: dict[str, list[Any]] = {}
    n_rows = 0
    try:
        for record in _records(text.removeprefix("\ufeff")):
            if not isinstance(record, dict):
                raise ValueError(f"record {n_rows + 1:,} is {shown(record)}")
            if record.keys() != columns.keys():
                columns |= {name: [None] * n_rows for name in record if name not in columns}
            for name, values in columns.items():
                values.append(record.get(name))
            n_rows += 1
    except (ValueError, RecursionError) as error:
        raise DataError(f"This is not a JSON list of records, or lines of them: {error}") from error
    table = pa.table({name: _as_array(name, columns.pop(name)) for name in list(columns)})
    for field in table.schema if n_rows == 1 else ():
        if pa.types.is_nested(field.type):
            raise DataError(
                f"{shown(field.name)} holds many values. JSON must have one record for each row, "
                'as pandas writes with orient="records".'
            )
    return table


def _records(text: str) -> Iterator[Any]:
    end = 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = _DECODER.raw_decode(text, space.end())
        yield from value if isinstance(value, list) else [value]


def _as_array(name: str, values: list[Any]) -> pa.Array:
    kinds = {_KINDS.get(own, own.__name__) for own in set(map(type, values)) - {type(None)}}
    if len(kinds) > 1:
        found = [_KINDS.get(type(own), type(own).__name__) for own in values]
        first = next(own for own in found if own in kinds)
        row = next(at for at, own in enumerate(found) if own in kinds - {first})
        raise DataError(
            f"Column {shown(name)} changed from {first} to {found[row]} in record {row + 1:,}, "
            f"which has {shown(values[row])}. Give it one type, with null for a missing value."
        )
    try:
        try:
            return pa.array(values)
        except (OverflowError, pa.ArrowInvalid):
            if kinds != {"number"}:
                raise
            # Neither int64 nor float64 holds every digit.
            return pa.array([own if own is None else Decimal(repr(own)) for own in values])
    except (OverflowError, ValueError, TypeError) as error:
        raise DataError(f"Column {shown(name)} cannot be read: {error}") from error
