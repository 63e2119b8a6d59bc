"""Spots the row of totals that spreadsheets put under a table."""

import math

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError
from hedgerow.toolkit.data import folded
from hedgerow_io.messages import option
from hedgerow_io.reading.numbers import parse_numbers

_WORDS = {"total", "totals", "grand total", "sum", "average", "mean"}
# With fewer rows, or in only one column, a matching sum can be a coincidence.
_LEAST_ROWS = 5
_LEAST_SUMS = 2
_PROBED_ROWS = 1000


def refuse_totals(cells: pa.Table, decimal: str | None) -> None:
    """Raise if the last row is called a total, or adds up the rows above it."""
    if cells.num_rows < _LEAST_ROWS:
        return
    filled = [column for column in cells.columns if column[-1].is_valid]
    if not filled:
        return
    word = filled[0][-1].as_py()
    is_called_total = folded(word).rstrip(":") in _WORDS and word not in filled[0][:-1].to_pylist()
    if is_called_total or sum(_ends_in_sum(column, decimal) for column in filled) >= _LEAST_SUMS:
        raise DataError(
            f"The last row looks like totals. Pass {option('skip_footer', 1)} to leave it out, "
            f"or {option('skip_footer', 0)} if it is data."
        )


def _ends_in_sum(cells: pa.ChunkedArray, decimal: str | None) -> bool:
    # Not a slice: pyarrow 18's if_else misreads text that starts at an offset.
    last = parse_numbers(cells.take([len(cells) - 1]), decimal)[0].as_py()
    # A rare 0/1 flag equals its sum if it was set once before; a total dwarfs its terms. The first
    # rows show most columns not to have one.
    for stop in (min(_PROBED_ROWS, len(cells) - 1), -1):
        above = parse_numbers(cells[:stop], decimal)
        if not last or abs(last) <= 2 * (pc.max(pc.abs(above)).as_py() or 0):
            return False
    return math.isclose(last, pc.sum(above, min_count=0).as_py(), rel_tol=1e-4)
