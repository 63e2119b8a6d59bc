"""Reads the formats that store their columns' types: Parquet, Feather and JSON."""

import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from hedgerow._cli.reading.numbers import without_marked_numbers
from hedgerow._cli.reading.text import nulled
from hedgerow._words import shown
from hedgerow.interfaces import DataError


@dataclass(frozen=True)
class Typed:
    """A table from a file that stores its column types."""

    table: pa.Table


def _seekable(stream: io.BufferedReader) -> io.BufferedReader | pa.BufferReader:
    return stream if stream.seekable() else pa.BufferReader(stream.read())


def _read_json(stream: io.BufferedReader) -> pa.Table:
    """A record on each line, or one list of records."""
    if not stream.peek().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        return pyarrow.json.read_json(stream)
    try:
        return pa.Table.from_struct_array(pa.array(json.load(stream)))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DataError(f"This is not a JSON list of records: {error}") from error


TYPED_FORMATS: dict[str, Callable[[io.BufferedReader], pa.Table]] = {
    "parquet": lambda stream: pq.ParquetFile(_seekable(stream)).read(),
    "feather": lambda stream: pa.ipc.open_file(_seekable(stream)).read_all(),
    "json": _read_json,
}


def read_typed(format: str, stream: io.BufferedReader, missing: Sequence[str]) -> Typed:
    table = TYPED_FORMATS[format](stream)
    if len(set(table.column_names)) < table.num_columns:
        raise DataError("Two columns have the same name. Rename one.")
    if format == "json" and table.num_rows == 1:
        for field in filter(lambda field: pa.types.is_nested(field.type), table.schema):
            raise DataError(
                f"{shown(field.name)} holds many values. JSON must have one record for each row, "
                'as pandas writes with orient="records".'
            )
    # pandas stores an unnamed row index under such names; it is no feature.
    index = [name for name in table.column_names if name.startswith("__index_level_")]
    table = table.drop_columns(index)
    columns = [_plain(column, missing) for column in table.columns]
    return Typed(pa.table(columns, names=table.column_names))


def _plain(column: pa.ChunkedArray, missing: Sequence[str]) -> pa.ChunkedArray:
    """With nulls for the markers, and text as `large_string`, which all Arrow's functions take."""
    stored = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if stored not in (pa.string(), pa.large_string(), pa.string_view()):
        return without_marked_numbers(column, missing)
    column = column.cast(pa.large_string())
    return nulled(column, pc.is_in(column, pa.array(missing, column.type))) if missing else column
