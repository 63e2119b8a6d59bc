"""The one set of columns and types in which several files are read as one table."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError
from hedgerow.toolkit import listed, shown
from hedgerow_io.reading.purpose import Purpose
from hedgerow_io.reading.typed import ORDERED_TEXT


class FileOutline(NamedTuple):
    """What the joining needs to know of a file."""

    name: str
    schema: pa.Schema
    n_rows: int
    #: Reads one column, in pieces. It is called only where the files' types differ.
    read_column: Callable[[str], Iterable[pa.ChunkedArray]]


def common_schema(files: Sequence[FileOutline], purpose: Purpose) -> pa.Schema:
    """Return the first file's columns, in types that hold all files' values.

    A file without rows has no say, and a column that is not used may hold anything.
    """
    first, *others = filled = [file for file in files if file.n_rows] or files[:1]
    if all(file.schema == first.schema for file in others):
        return first.schema
    wanted = set(first.schema.names)
    for file in others:
        if absent := sorted(wanted - set(file.schema.names)):
            fault = f"lacks the column {listed(absent)}, which {first.name} has"
        elif added := sorted(set(file.schema.names) - wanted):
            fault = f"has the column {listed(added)}, which {first.name} lacks"
        else:
            continue
        raise DataError(f"{file.name}: It {fault}. All files must have the same columns.")
    return pa.schema((name, _common_type(filled, name, purpose)) for name in first.schema.names)


def as_types(table: pa.Table, schema: pa.Schema, is_exact: Callable[[str], bool]) -> pa.Table:
    """Return the schema's columns of a table, in its types. Raise if that would change a value.

    But an integer may be rounded to a float in a column whose name is not `is_exact`.
    """
    table = table.select(schema.names)
    if table.schema == schema:
        return table
    columns = []
    for field, column in zip(schema, table.columns, strict=True):
        if column.type == field.type:
            columns.append(column)
        elif pa.types.is_null(field.type) or _is_empty(column):
            columns.append(pa.nulls(len(table), field.type))
        else:
            may_round = pa.types.is_floating(field.type) and not is_exact(field.name)
            try:
                columns.append(column.cast(field.type, safe=not may_round))
            except pa.ArrowInvalid as error:
                raise DataError(
                    f"Column {shown(field.name)} holds {column.type}, and the other files make it "
                    f"{field.type}, which would change a value. Give it one type in all. {error}"
                ) from error
    return pa.table(columns, schema.names)


def _common_type(files: Sequence[FileOutline], name: str, purpose: Purpose) -> pa.DataType:
    def type_in(file: FileOutline) -> pa.DataType:
        return file.schema.field(name).type

    if len(set(map(type_in, files))) == 1:
        return type_in(files[0])
    if not purpose.uses(name):
        return pa.null()
    typed = [file for file in files if not pa.types.is_null(type_in(file))]
    filled = [file for file in typed if not all(map(_is_empty, file.read_column(name)))]
    filled = filled or typed[:1]
    if len(set(map(type_in, filled))) == 1:
        return type_in(filled[0])
    # pandas writes integers as floats in the files where one is missing.
    has_integers = any(pa.types.is_integer(type_in(file)) for file in filled)
    prefers_integers = has_integers and purpose.needs_every_digit(name)
    common = pa.null()
    for file in filled:
        own = _widened(type_in(file))
        if prefers_integers and pa.types.is_floating(own):
            own = pa.int64() if all(map(_is_whole, file.read_column(name))) else own
        try:
            pair = [pa.schema({name: kind}) for kind in (common, own)]
            common = pa.unify_schemas(pair, promote_options="permissive").types[0]
        except pa.ArrowException:
            raise DataError(
                f"{file.name}: Column {shown(name)} holds {_words(type_in(file))}, but in "
                f"{filled[0].name} it holds {_words(type_in(filled[0]))}. Give it one type in all."
            ) from None
    return common


def _widened(kind: pa.DataType) -> pa.DataType:
    """Return a type with the same values, which Arrow can join with others of its kind."""
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, "UTC")
    if kind == ORDERED_TEXT:
        return pa.large_string()
    if pa.types.is_date(kind):
        return pa.timestamp("ms")
    return pa.int8() if pa.types.is_boolean(kind) else kind


def _words(kind: pa.DataType) -> str:
    return "text" if kind in (pa.large_string(), ORDERED_TEXT) else str(kind)


def _is_empty(column: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.is_null(column, nan_is_null=True), min_count=0).as_py())


def _is_whole(floats: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.equal(floats, pc.floor(floats)), min_count=0).as_py())
