"""Dates and times in text cells."""

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError
from hedgerow.toolkit import shown
from hedgerow_io.messages import note, option
from hedgerow_io.reading.database import connect, query
from hedgerow_io.reading.text import (
    are_mostly_gaps,
    first_unread,
    first_where,
    matching,
    without_markers,
)

# Two-digit years come first: %Y would read 24 as the year 24.
DATE_ORDERS = {
    "dmy": ["%d %m %y", "%d %m %Y"],
    "mdy": ["%m %d %y", "%m %d %Y"],
    "ymd": ["%y %m %d"],
}
_CLEAR_DATES = ["%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
# No %z here: with it, DuckDB rolls 30 February over into March.
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_SHAPES = [
    _YEAR_FIRST,
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d",
    r"\d\d[-.]\d\d[-.]\d\d",  # one-digit parts would make dates of versions, such as 1.2.10
    rf"\d\d?[-/. ]+{_MONTH}[-/., ]+(\d\d|\d{{4}})",
    rf"{_MONTH}[-/. ]+\d\d?[-/, ]+\d{{4}}",
]
_DATE_LIKE = rf"(?i)^({'|'.join(_SHAPES)})($|[T, ]+\d\d?:)"
_OFFSET = r"(?i):\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
# The cast reads ISO 8601, and needs seconds before an offset.
_PARSE = r"""
    SELECT epoch_us(CASE
        WHEN regexp_matches(cell, $1)
        THEN coalesce(try_cast(iso AS TIMESTAMPTZ)::TIMESTAMP, try_strptime(spaced, $2))
        ELSE try_strptime(spaced, $3) END)
    FROM (
        SELECT cell,
            regexp_replace(cell, '([T ]\d\d:\d\d)([-+Z])', '\1:00\2') AS iso,
            trim(regexp_replace(cell, '^(\w+)[-/. ]+(\w+)[-/., ]+(\d+)[T, ]*', '\1 \2 \3 '))
                AS spaced
        FROM cells)
"""


def mostly_dates(cells: pa.ChunkedArray) -> bool:
    """Return whether half the cells look like dates, or all do but for a few marks for gaps."""
    count, filled = matching(cells, _DATE_LIKE), len(cells) - cells.null_count
    return count > 0 and (2 * count >= filled or are_mostly_gaps(cells, _DATE_LIKE))


def read_dates(
    name: str, cells: pa.ChunkedArray, order: str | None, usual_order: str | None, advice: str
) -> tuple[pa.ChunkedArray, list[str]]:
    """Parse a column of dates, and return the orders of day, month and year that give those.

    Without an `order`, the `usual_order` is taken if it fits. Failing that, all orders that fit
    must give the same dates.
    """
    cells = without_markers(cells)
    readings = _readings(cells, [order] if order else list(DATE_ORDERS))
    whole = {key: read for key, read in readings.items() if read.null_count == cells.null_count}
    if not whole:
        nearest = min(readings.values(), key=lambda read: read.null_count)
        raise DataError(
            f"Column {shown(name)} holds dates, but has {first_unread(cells, nearest)}. Write "
            f"dates as 2024-01-31 or 2024-01-31 13:45:00, check {option('date_order')}, or name a "
            f"word that means missing with {option('missing')}.{advice}"
        )
    if usual_order in whole:
        whole = {usual_order: whole[usual_order]}
    first, *others = whole.values()
    for other in others:
        if not first.equals(other):
            choices = " or ".join(option("date_order", key) for key in whole)
            raise DataError(
                f"Column {shown(name)} has {first_where(cells, pc.not_equal(first, other))}, which "
                f"can be more than one date. Pass {choices}."
            )
    with_offset = matching(cells, _OFFSET)
    if 0 < with_offset < len(cells) - cells.null_count:
        note(f"Column {shown(name)}: took the times without an offset for UTC.")
    return first.cast(pa.timestamp("us", "UTC")) if with_offset else first, list(whole)


def _readings(cells: pa.ChunkedArray, orders: list[str]) -> dict[str, pa.ChunkedArray]:
    """Parse the column in each order of day, month and year. A cell that does not fit is null."""
    distinct = pc.unique(cells)
    distinct = distinct.filter(pc.match_substring_regex(distinct, _DATE_LIKE))
    positions = pc.index_in(cells, distinct)
    readings = {}
    with connect() as database:
        database.register("cells", pa.table({"cell": distinct}))
        for order in orders:
            formats = [_with_times(["%Y %m %d"]), _with_times(DATE_ORDERS[order] + _CLEAR_DATES)]
            moments = query(database, _PARSE, [f"^{_YEAR_FIRST}", *formats]).column(0)
            readings[order] = moments.take(positions).cast(pa.timestamp("us"))
    return readings


def _with_times(dates: list[str]) -> list[str]:
    return [date + time for date in dates for time in _TIMES]
