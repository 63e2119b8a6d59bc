"""Reads what each row has beside features and labels: weight, margins, query, group and time."""

from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError, Flags, Roles
from hedgerow.interfaces.sources import ROLE_OF_ARGUMENT
from hedgerow.toolkit import counted, shown
from hedgerow_io.messages import option
from hedgerow_io.reading import text
from hedgerow_io.reading.dates import mostly_dates
from hedgerow_io.reading.holding import held_columns
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.numbers import mostly_numbers, without_marked_numbers
from hedgerow_io.reading.roles import columns_by_role, constant_margin

#: The columns for each argument of `fit` that the roles name, under the names in the file.
PerRow: TypeAlias = dict[str, pa.Table]


def read_per_row(table: pa.Table, reader: CellReader, roles: Roles) -> PerRow:
    """Return the columns of `table` that `roles`, which are spelt as in it, name."""
    found = _constant_margin(roles, table.num_rows)
    for argument, role in ROLE_OF_ARGUMENT.items():
        if argument != "y" and (names := columns_by_role(roles).get(role)):
            columns = ((name, _read(reader, roles, role, name, table[name])) for name in names)
            held = held_columns(columns, reader.options.cache)
            # Two outputs may share a column, but the columns of a table need different names.
            distinct = [name + " " * names[:at].count(name) for at, name in enumerate(names)]
            found[argument] = pa.table([held[name] for name in names], distinct)
    return found


def per_sparse_row(content: SparseRows, roles: Roles, is_ranked: bool) -> PerRow:
    """Return what the rows of a LIBSVM file can have: their queries, and a constant margin."""
    for role in columns_by_role(roles):
        raise DataError(f"LIBSVM has its label first and no names. Leave out {option(role)}.")
    queries = {"qid": pa.table({"qid": content.queries})} if is_ranked else {}
    return queries | _constant_margin(roles, len(content.labels))


def check_filled(per_row: PerRow, used: Flags | None = None) -> None:
    """Raise if a row lacks its margin, group or time. Only the rows flagged in `used` count."""
    for argument in ("base_margin", "groups", "timestamps"):
        table = per_row.get(argument, pa.table({}))
        for name, column in zip(table.column_names, table.columns, strict=True):
            lacking = pc.is_null(column)
            if pa.types.is_floating(column.type):
                lacking = pc.invert(pc.is_finite(column).fill_null(False))
            lacking = lacking if used is None else pc.and_(lacking, used)
            if count := pc.sum(lacking).as_py():
                raise DataError(
                    f"{option(argument)} needs a value in every row, but the column {shown(name)} "
                    f"is missing or infinite in {counted(count, 'row')}, first in "
                    f"{text.first_row(lacking)}. Give each a value, or remove those rows."
                )


def _constant_margin(roles: Roles, n_rows: int) -> PerRow:
    if (margin := constant_margin(roles)) is None:
        return {}
    return {"base_margin": pa.table([pa.repeat(margin, n_rows)], ["margin"])}


def _read(
    reader: CellReader, roles: Roles, role: str, name: str, column: pa.ChunkedArray
) -> pa.ChunkedArray:
    column = text.decoded(column)
    is_identifier = role in ("qid", "groups")
    if not text.is_text(column):
        is_amount = role in ("weight", "base_margin")
        if pa.types.is_nested(column.type) or (is_amount and pa.types.is_temporal(column.type)):
            raise DataError(
                f"{option(role)} cannot use the column {shown(name)}, which holds {column.type}."
            )
        return without_marked_numbers(column, reader.options.missing)
    cells = text.trimmed(column, reader.options.missing)
    if is_identifier:
        return cells if name in roles.categorical else text.without_markers(cells)
    if role == "timestamps":
        return _times(reader, name, text.without_markers(cells))
    return reader.numbers(name, cells, f" {option(role)} needs numbers.")


def _times(reader: CellReader, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    advice = (
        f" {option('timestamps')} needs dates, such as 2024-01-31, or numbers that grow with time."
    )
    if mostly_dates(cells):
        return reader.dates(name, cells, advice)
    if cells.null_count == len(cells) or mostly_numbers(cells):
        return reader.numbers(name, cells, advice)
    first = text.first_where(cells, pc.is_valid(cells))
    raise DataError(f"Column {shown(name)} has {first}, which is no date.{advice}")
