"""Finds the table in the first lines of a CSV file: its separator, header and first row.

DuckDB's sniffer is not asked. Given one row of another length, it skips the rows above that
row, or reads the file as a single column, and reports neither.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hedgerow.interfaces import DataError
from hedgerow.toolkit import counted, nearest, shown
from hedgerow_io.messages import ON_COMMAND_LINE, note, option
from hedgerow_io.reading.names import name_key
from hedgerow_io.reading.numbers import NUMBER_LIKE
from hedgerow_io.reading.options import ReadOptions

# Ties go to the earlier. The comma is late because it also occurs in numbers and prose.
_SEPARATORS = "\t;,|"
# For a very wide file, fewer lines are inspected.
_MOST_CHARACTERS = 500_000
_FEWEST_LINES = 30
_NUMBERED = re.compile(r"column\d+")


@dataclass(frozen=True)
class CsvLayout:
    """Where the table lies in a CSV file, and the names of its columns."""

    separator: str
    names: list[str]  # empty strings where the header has none
    start: int  # the number of lines above the first data row
    numbered: bool = False  # whether the columns are named only by position


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> list[int]:
        return [i for i, cell in enumerate(self.cells) if cell]


def another_header(n_lines: int) -> str:
    """Spell the options that put the user's names in place of a file's first lines."""
    if ON_COMMAND_LINE.get():
        return f"--skip {n_lines} --names A,B,C"
    return f"hedgerow_io.Files(path, skip={n_lines}, names=[...])"


def numbered_name(position: int) -> str:
    """Return the name of a column that the file does not name."""
    return f"column{position + 1}"


def find_layout(lines: list[str], options: ReadOptions, expected: Sequence[str]) -> CsvLayout:
    """Detect the separator, header and first row. The header should have the `expected` names."""
    skip = options.skip or 0
    lines = lines[: skip + max(_FEWEST_LINES, _MOST_CHARACTERS // max([1, *map(len, lines)]))]
    separator = options.separator or _find_separator(lines, skip)
    rows = _split(lines, skip, separator)
    if not rows:
        raise DataError("The file is empty." if not skip else f"{option('skip')} leaves no rows.")
    width = _usual_width(rows)
    if options.names:
        if len(options.names) != width:
            raise DataError(
                f"{option('names')} has {len(options.names)} names for {width} columns."
            )
        return CsvLayout(separator, list(options.names), rows[0].start)
    header = None if options.no_header else _find_header(rows, width, expected, options)
    if header is None:
        if not options.no_header:
            note(f"Found no header, and read line {rows[0].start + 1} as data.")
        return CsvLayout(separator, list(map(numbered_name, range(width))), rows[0].start, True)
    if header is not rows[0]:
        note(f"Skipped {counted(header.start - skip, 'line')} above the header.")
    return CsvLayout(separator, (header.cells + [""] * width)[:width], header.stop)


def _split(lines: list[str], skip: int, separator: str) -> list[_Row]:
    """Parse the lines after the first `skip` into rows, and leave out the empty rows."""
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=separator != " ")
    rows, start = [], skip
    try:
        for cells in reader:
            rows.append(_Row([cell.strip() for cell in cells], start, skip + reader.line_num))
            start = rows[-1].stop
    except csv.Error:
        pass  # An unclosed quote. The reader of the whole file will report its line.
    return [row for row in rows if row.filled]


def _usual_width(rows: list[_Row]) -> int:
    """Return the commonest number of fields. A tie goes to the wider, as titles are narrow."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _find_separator(lines: list[str], skip: int) -> str:
    """Return the separator that gives the most rows the same number of fields."""

    def regular_rows(separator: str) -> int:
        rows = _split(lines, skip, separator)
        width = _usual_width(rows)
        return sum(len(row.cells) == width > 1 for row in rows)

    best = max(_SEPARATORS, key=regular_rows)
    return best if regular_rows(best) else ","


def _find_header(
    rows: list[_Row], width: int, expected: Sequence[str], options: ReadOptions
) -> _Row | None:
    """Return the row of column names, or None if the file is plainly without one."""
    wanted = set(map(name_key, expected))
    used = {i for row in rows if len(row.cells) == width for i in row.filled}

    def fits(row: _Row) -> bool:
        return max(used) < len(row.cells) and max(row.filled) < width

    def likeness(row: _Row) -> tuple[bool, bool]:
        """Rank a row as a header. Titles and group headings leave most columns empty."""
        return fits(row), 2 * len(row.filled) > len(used)

    candidates = rows if options.skip is None else rows[:1]
    naming = [row for row in candidates if not wanted.isdisjoint(map(name_key, row.cells))]
    if not naming and expected and all(map(_NUMBERED.fullmatch, expected)):
        return None
    header = max(naming or candidates, key=likeness)
    # A header may hold numbers, such as years, and the expected name be misspelt.
    is_near = any(nearest(name, header.cells) for name in expected[:1])
    if not (naming or is_near) and _holds_numbers(header):
        if not expected:
            return None
        raise DataError(
            f"No header names the column {shown(expected[0])}, and line {header.start + 1} looks "
            f"like data. If the file has no header, pass {option('names', like='A,B,C')}, or pass "
            f"{option('no_header', True)} and call the columns column1, column2 and so on."
        )
    if not fits(header):
        raise DataError(
            f"The header on line {header.start + 1} has {counted(len(header.cells), 'field')}, "
            f"but the rows have {width}. Check {option('separator')}, or replace the header with "
            f"{another_header(header.stop)}."
        )
    _refuse_data_above(header, [row for row in rows if likeness(row) == (True, True)])
    return header


def _holds_numbers(row: _Row) -> bool:
    # pandas heads the columns of an array 0, 1, 2 and so on.
    if row.cells == list(map(str, range(len(row.cells)))):
        return False
    return any(re.search(NUMBER_LIKE, cell) for cell in row.cells)


def _refuse_data_above(header: _Row, full_rows: list[_Row]) -> None:
    """Raise if a full row precedes the header: it may be data, as in a file sorted whole."""
    if full_rows and full_rows[0].start < header.start:
        raise DataError(
            f"Line {header.start + 1} looks like the header, but line {full_rows[0].start + 1} "
            f"above it is a full row. To leave out all above the header, "
            f"pass {option('skip', header.start)}."
        )
