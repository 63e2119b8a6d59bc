"""Reads JSON records: one list of them, or one after another, as on the lines of a .jsonl file."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from hedgerow.interfaces import DataError
from hedgerow.toolkit import shown

_SPACE: Final = re.compile(r"\s*")
_KINDS: Final = {int: "number", float: "number", str: "string", bool: "boolean"}

_DECODER: Final = json.JSONDecoder(parse_constant=lambda own: None if own == "NaN" else float(own))


def read_json(content: bytes, encoding: str) -> pa.Table:
    """Return a table with a row for each record. NaN and an absent key are missing values."""
    if encoding != "utf-8":
        content = content.decode(encoding).encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    with suppress(ValueError, TypeError, RecursionError, pa.ArrowException):
        if (table := _read_by_arrow(content)) is not None:
            return table
    return _read_by_python(content.decode())


def _read_by_arrow(content: bytes) -> pa.Table | None:
    """Read lines of plain values, several times as fast as Python does.

    It raises for a list of records, for NaN and for a fault. It returns None for nested values,
    and for numbers so large that PyArrow may have rounded an integer.
    """

    def read(**options: Any) -> pa.Table:
        return pyarrow.json.read_json(pa.BufferReader(content), **options)

    table, names = read(), list(json.loads(io.BytesIO(content).readline()))
    table.validate(full=True)  # PyArrow may not have checked that the texts are UTF-8.
    if len(names) < table.num_columns:
        # Threads list the keys that the first record lacks in the order in which they finish.
        names = read(read_options=pyarrow.json.ReadOptions(use_threads=False)).column_names
    for column in table.columns:
        is_large = column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
        if is_large or pa.types.is_nested(column.type):
            return None
    # PyArrow takes some texts for times, by other rules than those for a CSV file's cells.
    if texts := [(own.name, pa.string()) for own in table.schema if pa.types.is_temporal(own.type)]:
        table = read(parse_options=pyarrow.json.ParseOptions(explicit_schema=pa.schema(texts)))
    return table.select(names)


def _read_by_python(text: str) -> pa.Table:
    """Read any records with all their digits, or raise an error that says where the fault is."""
    columns: dict[str, list[Any]] = {}
    n_rows = 0
    try:
        for record in _records(text):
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
