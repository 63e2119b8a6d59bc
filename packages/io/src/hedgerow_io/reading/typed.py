"""Tidies the tables of the formats that store their columns' types: Parquet, Feather and JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError
from hedgerow.toolkit import listed
from hedgerow.toolkit.data import is_row_index
from hedgerow_io.messages import note, option
from hedgerow_io.reading.numbers import without_marked_numbers
from hedgerow_io.reading.purpose import Purpose
from hedgerow_io.reading.text import is_text, nulled

_TEXT_TYPES: Final = (pa.string(), pa.large_string(), pa.string_view())
ORDERED_TEXT: Final = pa.dictionary(pa.int32(), pa.large_string(), ordered=True)


@dataclass(frozen=True)
class Typed:
    """A table from a file that stores its column types."""

    table: pa.Table
    dates_are_text: bool = False  #: JSON has no type for them.


def index_columns(schema: pa.Schema) -> list[str]:
    """Return the columns in which pandas or Dask stored a frame's row index."""
    # A range of numbers is stored as a description, and has no column.
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in schema.names if name in stored or is_row_index(name)]


def data_columns(schema: pa.Schema, purpose: Purpose) -> list[str]:
    """Return the names of a file's columns, without a row index that nothing asks for."""
    if len(set(schema.names)) < len(schema):
        raise DataError("Two columns have the same name. Rename one.")
    index = [name for name in index_columns(schema) if not purpose.asks_for(name)]
    index = [name for name in index if name not in purpose.roles.drop]
    if purpose.schema is None and (named := [own for own in index if not own.startswith("__")]):
        note(
            f"Left out the row index {listed(named)}. To train on it, pass "
            f"{option('numeric', named[0])} or {option('categorical', named[0])}."
        )
    return [name for name in schema.names if name not in index]


def tidied(table: pa.Table, purpose: Purpose) -> pa.Table:
    """Return the table with every column made `plain`. A kept column keeps its markers.

    A feature to train on keeps the order of its texts, which a monotone constraint needs.
    """
    roles, options, columns = purpose.roles, purpose.options, []
    features = roles.features_among(table.column_names) if purpose.schema is None else ()
    may_have_order = set(features).difference(roles.numeric, roles.timestamps)
    for name, stored in zip(table.column_names, table.columns, strict=True):
        column = plain(stored, () if options.keeps(name) else options.missing)
        if name in may_have_order and getattr(stored.type, "ordered", False) and is_text(column):
            column = _with_order(column, stored)
        columns.append(column)
    return pa.table(columns, table.column_names)


def _with_order(texts: pa.ChunkedArray, stored: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return plain texts with the ordered dictionaries in which they were `stored`."""
    chunks, start = [], 0
    for chunk in stored.chunks:
        order = chunk.dictionary.cast(pa.large_string())
        codes = pc.index_in(texts.slice(start, len(chunk)), order, skip_nulls=True).combine_chunks()
        chunks.append(pa.DictionaryArray.from_arrays(codes, order, ordered=True))
        start += len(chunk)
    return pa.chunked_array(chunks, ORDERED_TEXT)


def plain(column: pa.ChunkedArray, missing: Sequence[str]) -> pa.ChunkedArray:
    """Return a column with nulls for the markers, and any text as `large_string`."""
    stored = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if stored not in _TEXT_TYPES:
        return without_marked_numbers(column, missing) if missing else column
    column = column.cast(pa.large_string())  # All of Arrow's functions take this type.
    return nulled(column, pc.is_in(column, pa.array(missing, column.type))) if missing else column
