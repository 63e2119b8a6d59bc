"""Reads a CSV file as a table of text cells. Types come later, when the columns' uses are known."""

import glob
import string
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError
from hedgerow.interfaces.sources import batch_rows
from hedgerow.toolkit import counted, shown, writing_in
from hedgerow.toolkit.data import unwinding_on_termination
from hedgerow_io.messages import note, option
from hedgerow_io.reading.csv_layout import CsvLayout, another_header, find_layout, numbered_name
from hedgerow_io.reading.database import connect, query_in_batches
from hedgerow_io.reading.holding import changed, filtered, held_rows
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.text import composed, trimmed

_HEAD_LINES = 200
_READ_CSV = """
    FROM read_csv(getvariable('file'), delim = getvariable('separator'),
                  columns = getvariable('types'), quote = '"', escape = '"', header = false,
                  auto_detect = false, hive_partitioning = false, max_line_size = 16000000,
                  buffer_size = 16777216, store_rejects = true, rejects_limit = 1000)
"""
_FIRST_REJECT = "SELECT line, error_type, csv_line FROM reject_errors ORDER BY line LIMIT 1"


@dataclass(frozen=True)
class Cells:
    """A CSV file's cells as trimmed text, null where empty, and the file's layout."""

    table: pa.Table
    layout: CsvLayout


def read_cells(text: TextIO, options: ReadOptions, expected: Sequence[str]) -> Cells:
    """Read a CSV file once. The `expected` names help to find its header."""
    head = [text.readline().removeprefix("\ufeff")]
    head += islice(text, (options.skip or 0) + _HEAD_LINES)
    footer = options.skip_footer or 0
    lines = _without_footer(chain(head, text), footer) if footer else chain(head, text)
    head = list(islice(lines, len(head)))
    layout = find_layout(head, options, expected)
    body = _without_empty_rows(chain(head[layout.start :], lines), layout.separator)
    # DuckDB reads a copy, so it meets one encoding and one line end, and never the user's path,
    # which it would take for a pattern or a URL.
    with (
        unwinding_on_termination(),
        writing_in(options.cache),
        TemporaryDirectory("", "hedgerow-", options.cache) as folder,
    ):
        copy = Path(folder, "rows.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(body)
        table = _parse(copy, layout, options.cache)
    table = _named(table.columns, layout.names, options)
    if options.missing:
        table = changed(table, lambda some: _trimmed(some, options), options.cache)
    _refuse_repeated_header(table)
    return Cells(table, layout)


def _without_footer(lines: Iterable[str], count: int) -> Iterator[str]:
    """Yield the lines except for a footer of `count` non-blank lines."""
    held: deque[str] = deque()
    filled = 0
    for line in lines:
        held.append(line)
        filled += not line.isspace()
        while filled > count:
            filled -= not held[0].isspace()
            yield held.popleft()


def _without_empty_rows(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Replace rows of only spaces and separators with bare line ends, which keeps line numbers."""
    pending = skipped = 0
    has_cells, blanks = False, string.whitespace + separator
    for line in lines:
        if not line.lstrip(blanks):
            pending, has_cells = pending + 1, has_cells or separator in line
        else:
            yield "\n" * pending + line
            skipped, pending, has_cells = skipped + pending, 0, False
    # Trailing blank lines are not reported, but trailing empty cells might have been a row.
    if skipped := skipped + pending * has_cells:
        note(f"Skipped {counted(skipped, 'empty row')}.")


def _trimmed(table: pa.Table, options: ReadOptions) -> pa.Table:
    columns = zip(table.column_names, table.columns, strict=True)
    cells = [trimmed(own, () if options.keeps(name) else options.missing) for name, own in columns]
    return pa.table(cells, table.column_names)


def _parse(path: Path, layout: CsvLayout, folder: Path | None) -> pa.Table:
    width = len(layout.names)
    columns = {numbered_name(position): "VARCHAR" for position in range(width)}
    with connect() as database:
        values = {"file": glob.escape(str(path)), "separator": layout.separator, "types": columns}
        batches = query_in_batches(database, _READ_CSV, values, batch_rows(4 * width))
        table = held_rows((_trimmed(batch, ReadOptions()) for batch in batches), folder)
        rejects = database.execute(_FIRST_REJECT).fetchall()
    if rejects:
        line, fault, content = rejects[0]
        cause = {
            "MISSING COLUMNS": f"has fewer than {width} fields",
            "TOO MANY COLUMNS": f"has more than {width} fields",
            "UNQUOTED VALUE": "has a quote that does not close its field",
        }.get(fault, f"cannot be read ({fault.lower()})")
        raise DataError(
            f"Line {layout.start + line} {cause}: {shown(content.strip())}. Correct the line, or "
            f"pass {option('separator')} if it is not {layout.separator!r}. "
            f"{option('skip', like='N')} and {option('skip_footer', like='N')} leave out lines "
            "above and below the table."
        )
    return table


def _named(columns: list[pa.ChunkedArray], names: list[str], options: ReadOptions) -> pa.Table:
    """Name the columns, and drop what a spreadsheet or a data frame leaves around a table."""
    kept = {}
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        if not name and column.null_count == len(column):
            continue
        may_be_index = not name and position == 0 and not options.keeps(numbered_name(0))
        if may_be_index and pc.count_distinct(column).as_py() == len(column):
            note("Left out the first column, which has no name and looks like a row index.")
            continue
        name = composed(name) or numbered_name(position)
        if name in kept:
            raise DataError(
                f"Two columns are named {shown(name)}. Rename one, "
                f"or replace the header with {another_header(1)}."
            )
        kept[name] = column
    table = pa.table(kept)
    # Rows such as "","","" are as empty as those that were skipped unparsed.
    filled = reduce(pc.or_, map(pc.is_valid, columns))
    if len(columns) == 1 or not (n_empty := pc.sum(pc.invert(filled)).as_py()):
        return table
    note(f"Skipped {counted(n_empty, 'empty row')}.")
    return filtered(table, filled, options.cache)


def _refuse_repeated_header(table: pa.Table) -> None:
    """Raise if a data row repeats the header, as in files that were joined end to end."""
    if table.num_columns < 2:
        return
    ends = [table.column_names[0], table.column_names[-1]]
    repeats = pc.and_(*(pc.equal(table[name], name) for name in ends))
    if (row := pc.index(repeats, True).as_py()) >= 0:
        raise DataError(f"Data row {row + 1:,} repeats the header. Remove it.")
