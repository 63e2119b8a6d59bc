"""Reads the formats that store their columns' types: Parquet, Feather and JSON."""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from hedgerow._data.names import is_row_index
from hedgerow._dataset.scanning.sources import batch_rows
from hedgerow._words import shown
from hedgerow.interfaces import DataError
from hedgerow_io.reading.holding import held_rows
from hedgerow_io.reading.numbers import without_marked_numbers
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.text import nulled


@dataclass(frozen=True)
class Typed:
    """A table from a file that stores its column types."""

    table: pa.Table
    dates_are_text: bool  #: JSON has no type for them.


def _seekable(stream: io.BufferedReader) -> io.BufferedReader | pa.BufferReader:
    return stream if stream.seekable() else pa.BufferReader(stream.read())


def _read_json(stream: io.BufferedReader) -> Iterator[pa.Table]:
    """A record on each line, or one list of records."""
    if not stream.peek().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        table = pyarrow.json.read_json(lines := _seekable(stream))
        # PyArrow takes some texts for times, but not as a CSV file's or a list's are read.
        times = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
        if texts := [(name, pa.string()) for name in times]:
            lines.seek(0)
            parsing = pyarrow.json.ParseOptions(explicit_schema=pa.schema(texts))
            table = pyarrow.json.read_json(lines, parse_options=parsing).select(table.column_names)
    else:
        try:
            table = pa.Table.from_struct_array(pa.array(json.load(stream)))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise DataError(f"This is not a JSON list of records: {error}") from error
    if table.num_rows == 1:
        for field in filter(lambda field: pa.types.is_nested(field.type), table.schema):
            raise DataError(
                f"{shown(field.name)} holds many values. JSON must have one record for each row, "
                'as pandas writes with orient="records".'
            )
    yield table


def _read_parquet(stream: io.BufferedReader) -> Iterator[pa.Table]:
    # Without a buffer, PyArrow reads a whole row group at once.
    file = pq.ParquetFile(_seekable(stream), buffer_size=2**16, pre_buffer=False)
    yield file.schema_arrow.empty_table()
    for batch in file.iter_batches(batch_rows(len(file.schema_arrow))):
        yield pa.Table.from_batches([batch])


def _read_feather(stream: io.BufferedReader) -> Iterator[pa.Table]:
    file = pa.ipc.open_file(_seekable(stream))
    yield file.schema.empty_table()
    for at in range(file.num_record_batches):
        yield pa.Table.from_batches([file.get_batch(at)])


#: Each gives a file's rows in one table or more.
TYPED_FORMATS: dict[str, Callable[[io.BufferedReader], Iterator[pa.Table]]] = {
    "parquet": _read_parquet,
    "feather": _read_feather,
    "json": _read_json,
}


def read_typed(format: str, stream: io.BufferedReader, options: ReadOptions) -> Typed:
    def tidied(table: pa.Table) -> pa.Table:
        if len(set(table.column_names)) < table.num_columns:
            raise DataError("Two columns have the same name. Rename one.")
        table = table.drop_columns(list(filter(is_row_index, table.column_names)))
        columns = zip(table.column_names, table.columns, strict=True)
        cells = [
            plain(own, () if options.keeps(name) else options.missing) for name, own in columns
        ]
        return pa.table(cells, table.column_names)

    table = held_rows(map(tidied, TYPED_FORMATS[format](stream)), options.cache)
    return Typed(table, dates_are_text=format == "json")


def plain(column: pa.ChunkedArray, missing: Sequence[str]) -> pa.ChunkedArray:
    """With nulls for the markers, and text as `large_string`, which all Arrow's functions take."""
    stored = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if stored not in (pa.string(), pa.large_string(), pa.string_view()):
        return without_marked_numbers(column, missing)
    column = column.cast(pa.large_string())
    return nulled(column, pc.is_in(column, pa.array(missing, column.type))) if missing else column
