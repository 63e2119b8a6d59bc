"""Helpers for text cells and names: trimming, missing markers and merging spellings."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError
from hedgerow.toolkit import counted, listed, shown
from hedgerow.toolkit.data import folded
from hedgerow_io.messages import note, option

_PADDING = " \t\r\n\0\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{IDEOGRAPHIC SPACE}"
# Up to this share of a column, other spellings are taken for typing mistakes.
_SLIP_SHARE = 0.05
# Beside this many different values, so few words are more likely marks for a gap than categories.
_VARIED, _FEW_MARKS = 10, 3

# Matched in any letter case. Text columns keep them, since they may be words (NA is Namibia).
MISSING_MARKERS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?")

#: While a table of several files is read: the row at which each starts, and its name.
FILE_STARTS: ContextVar[Sequence[tuple[int, str]]] = ContextVar("FILE_STARTS", default=())


def composed(text: str) -> str:
    """Normalise to Unicode NFC, which joins accents to their letters. macOS stores them apart."""
    return unicodedata.normalize("NFC", text)


def markers_to_remember(missing: Iterable[str]) -> tuple[str, ...]:
    """Return the markers for a model to store. The usual words are missing in any later file."""
    return tuple(sorted({text for text in missing if text.lower() not in MISSING_MARKERS}))


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a dictionary-encoded column as its plain values, and any other as it is."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def nulled(cells: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(where, None, cells) if pc.any(where).as_py() else cells


def trimmed(cells: pa.ChunkedArray, missing: Sequence[str]) -> pa.ChunkedArray:
    """Return the cells without padding. The empty ones, and those in `missing`, are null."""
    cells = pc.utf8_trim(cells, _PADDING)
    return nulled(cells, pc.is_in(cells, pa.array(["", *missing])))


def without_markers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return cells of numbers, dates or truth values, with nulls for words that mean missing."""
    return nulled(cells, pc.is_in(pc.utf8_lower(cells), pa.array([*MISSING_MARKERS, "none"])))


def matching(cells: pa.ChunkedArray, pattern: str) -> int:
    """Count the cells that match a regular expression."""
    return int(pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py())


def are_mostly_gaps(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether the cells that do not match look like marks for gaps among the others."""
    distinct = pc.unique(cells).drop_null()
    others = distinct.filter(pc.invert(pc.match_substring_regex(distinct, pattern)))
    least = _VARIED if matching(others, r"[\pL\pN]") else 1
    return len(others) <= _FEW_MARKS and len(distinct) - len(others) >= least


def first_where(cells: pa.ChunkedArray, where: pa.ChunkedArray) -> str:
    """Describe the first cell at which `where` is true, and its row, for a message."""
    return f"{shown(cells[pc.index(where, True).as_py()].as_py())} in {first_row(where)}"


def first_row(where: pa.ChunkedArray) -> str:
    """Name the first row at which `where` is true, and its file if there are several."""
    row = pc.index(where, True).as_py()
    starts = [(start, f" of {name}") for start, name in FILE_STARTS.get() if start <= row]
    start, of_file = starts[-1] if starts else (0, "")
    return f"data row {row - start + 1:,}{of_file}"


def first_unread(cells: pa.ChunkedArray, read: pa.ChunkedArray) -> str:
    """Describe the first cell that has text, but of which parsing made a null."""
    return first_where(cells, pc.and_(pc.is_valid(cells), pc.is_null(read)))


def mapped(
    cells: pa.ChunkedArray, convert: Callable[[Any], object], to: pa.DataType
) -> pa.ChunkedArray:
    """Apply `convert` to a column, calling it once for each distinct value."""
    distinct = pc.unique(cells).drop_null()
    converted = pa.array([convert(value) for value in distinct.to_pylist()], to)
    return pa.chunked_array([converted]).take(pc.index_in(cells, distinct))


def grouped(values: Iterable[Any], key: Callable[[Any], Hashable]) -> dict[Hashable, list[Any]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return dict(groups)


def one_spelling(name: str, cells: pa.ChunkedArray, spellings: str | None) -> pa.ChunkedArray:
    """Replace texts that are equal under `folded` with their commonest spelling."""
    cells = mapped(cells, composed, cells.type)
    if spellings == "keep":
        return cells
    counts = {row["values"]: row["counts"] for row in cells.drop_null().value_counts().to_pylist()}
    commonest_first = sorted(counts, key=lambda text: (-counts[text], text))
    usual = {
        other: group[0]
        for group in grouped(commonest_first, folded).values()
        for other in group[1:]
    }
    if not usual:
        return cells
    changed = sum(counts[other] for other in usual)
    other = next(iter(usual))
    if spellings is None and changed > max(1, _SLIP_SHARE * sum(counts.values())):
        raise DataError(
            f"Column {shown(name)} has both {listed([usual[other], other])}. Pass "
            f"{option('spellings', 'merge')} if such values are the same, or "
            f"{option('spellings', 'keep')} if they differ."
        )
    note(
        f"Column {shown(name)}: gave {counted(changed, 'cell')} the usual spelling, such as "
        f"{shown(usual[other])} for {shown(other)}. "
        f"{option('spellings', 'keep')} leaves them apart."
    )
    return mapped(cells, lambda text: usual.get(text, text), cells.type)
