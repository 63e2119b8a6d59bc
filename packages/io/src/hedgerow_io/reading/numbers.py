"""Numbers in text cells, with either decimal mark."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError, Floats
from hedgerow.toolkit import shown
from hedgerow.toolkit.data import SPELLINGS, marked_numbers
from hedgerow_io.messages import option
from hedgerow_io.reading.text import (
    are_mostly_gaps,
    first_unread,
    first_where,
    matching,
    nulled,
    without_markers,
)

_MINUS = "\N{MINUS SIGN}"
_GAPS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_CURRENCIES = "$€£¥₹"
_SIGN = f"[-+{_MINUS}]?"
_EXPONENT = r"([eE][-+]?\d+)?"
_GROUPING = {".": f"[,{_GAPS}]", ",": f"[.{_GAPS}]"}
_PLAIN = rf"^{_SIGN}((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))$"
_POINT_OR_THOUSANDS = rf"^{_SIGN}[1-9]\d{{0,2}}\.\d{{3}}$"
_SAMPLE_ROWS = 2000
_FEW_NAMES = 20

# What a person would take for a number, even with a currency, a percent sign or brackets.
NUMBER_LIKE = (
    rf"^[-+({_MINUS}]?[{_CURRENCIES}]? ?{_SIGN}[.,]?\d([\d.,{_GAPS}]*\d)?\.?{_EXPONENT}"
    rf"[{_GAPS}]?[%{_CURRENCIES}]?[-)]?$"
)
_WITH_UNIT = re.compile(r"[-+]?[\d.,]*\d ?(?!(?:st|nd|rd|th)$)([^\W\d_]+[²³]?|°[CF]?)")


def _pattern(decimal: str) -> str:
    """Return a regular expression for numbers with this decimal mark, grouped or not."""
    whole = rf"(\d+|[1-9]\d{{0,2}}({_GROUPING[decimal]}\d{{3}})+)"
    return rf"^{_SIGN}(({whole}([{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}|(?i:inf|infinity))$"


def find_decimal_mark(table: pa.Table, separator: str) -> str | None:
    """Return the decimal mark that the numbers prove, if any: 37,93 does, and 1,234 does not."""
    proven = set()
    for column in table.slice(0, _SAMPLE_ROWS).columns:
        if not matching(column, "[.,]"):
            continue
        if 2 * matching(column, NUMBER_LIKE) >= len(column) - column.null_count:
            for mark, other in (".,", ",."):
                marked = column.filter(pc.match_substring(column, mark))
                if matching(marked, _pattern(mark)) > matching(marked, _pattern(other)):
                    proven.add(mark)
        if "." in proven:
            return "."
    # Where commas separate the fields, "1,2" is as likely to be a list.
    return "," if proven and separator != "," else None


def plain_numbers(cells: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | None:
    """Return the cells as float64 if Arrow can read them all, which is much the fastest way."""
    if decimal == ",":
        return None
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return nulled(numbers, pc.is_nan(numbers))


def parse_numbers(cells: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    """Return the cells as float64, with nulls for those that are not numbers."""
    if (numbers := plain_numbers(cells, decimal)) is not None:
        return numbers
    valid = pc.match_substring_regex(cells, _pattern(decimal) if decimal else _PLAIN)
    cells = pc.replace_substring(pc.if_else(valid, cells, None), _MINUS, "-")
    if decimal:
        cells = pc.replace_substring_regex(cells, _GROUPING[decimal], "")
        cells = pc.replace_substring(cells, decimal, ".")
    return cells.cast(pa.float64())


def read_numbers(
    name: str, cells: pa.ChunkedArray, decimal: str | None, advice: str = ""
) -> pa.ChunkedArray:
    """Parse a column that must hold numbers. `advice` is appended to the error if it does not."""
    if (numbers := plain_numbers(cells, decimal)) is not None:
        return numbers
    cells = without_markers(cells)
    numbers = parse_numbers(cells, decimal)
    if numbers.null_count == cells.null_count:
        return numbers
    value = cells.filter(pc.is_null(numbers)).drop_null()[0].as_py()
    if marks := [mark for mark in ".," if re.search(_pattern(mark), value, re.ASCII)]:
        remedy = f"Name the decimal mark with {' or '.join(option('decimal', m) for m in marks)}"
    elif re.match(r"[^#]*\d", value):  # not a spreadsheet's error, such as #DIV/0!
        remedy = "Write the plain number, without units, brackets or words"
    else:
        remedy = f"Correct it, or pass {option('missing', value[:60])} if it means missing"
    raise DataError(
        f"Column {shown(name)} holds numbers, but has {first_unread(cells, numbers)}. "
        f"{remedy}.{advice}"
    )


def refuse_doubtful_points(name: str, cells: pa.ChunkedArray) -> None:
    """Raise if every point could mark thousands, as 1.000 often does in files with semicolons."""
    doubtful = pc.match_substring_regex(cells, _POINT_OR_THOUSANDS)
    if 0 < matching(cells, _POINT_OR_THOUSANDS) == matching(cells, r"\."):
        raise DataError(
            f"Column {shown(name)} has {first_where(cells, doubtful)}, where the point may mark "
            "decimals or thousands. Name the decimal mark with "
            f"{option('decimal', '.')} or {option('decimal', ',')}"
        )


def without_marked_numbers(column: pa.ChunkedArray, missing: Sequence[str]) -> pa.ChunkedArray:
    """Return the column with nulls for marked numbers, so that -999 also stands for -999.0."""
    kind, marked = column.type, marked_numbers(missing)
    if not len(marked) or not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return column
    wide = column if kind == pa.float32() else column.cast(pa.float64(), safe=False)
    return nulled(column, pc.is_in(wide, pa.array(marked).cast(wide.type, safe=False)))


def mostly_numbers(cells: pa.ChunkedArray) -> bool:
    """Return whether at least half the cells are numbers, bare or followed by one same unit.

    So is a column of varied numbers whose gaps are filled with a dash or a few words.
    """
    sample = cells.drop_null()[:_SAMPLE_ROWS].to_pylist()
    units = Counter(match[1] for cell in sample if (match := _WITH_UNIT.fullmatch(cell)))
    share_with_unit = max(units.values(), default=0) / max(1, len(sample))
    share_bare = matching(cells, NUMBER_LIKE) / max(1, len(cells) - cells.null_count)
    if not share_bare and _are_names(sample, share_with_unit):
        return False
    return share_bare + share_with_unit >= 0.5 or are_mostly_gaps(cells, NUMBER_LIKE)


def are_amounts(cells: pa.ChunkedArray) -> bool:
    """Return whether a model would rightly read these as numbers with signs or units, like $1,788.

    A few cells with a unit or a word among plain numbers are more likely mistakes.
    """
    distinct = pc.unique(cells).drop_null()
    is_bare = pc.match_substring_regex(distinct, f"{_pattern('.')}|{_pattern(',')}")
    others = distinct.filter(pc.invert(is_bare))
    amounts = others.filter(~np.isnan(_as_a_model_reads(others)).all(axis=0))
    if not len(amounts):
        return False
    n_amounts = pc.sum(pc.is_in(cells, amounts)).as_py()
    are_most = 2 * n_amounts >= len(cells) - cells.null_count
    return bool(are_most or matching(amounts, NUMBER_LIKE) == len(others))


def refuse_doubtful_amounts(name: str, cells: pa.ChunkedArray) -> None:
    """Raise if a file may have decimal commas, but a model would read its amounts by the point."""
    distinct = pc.unique(cells).drop_null()
    by_point, by_comma = _as_a_model_reads(distinct)
    differ = abs(by_point - by_comma) > 0
    if differ.any() and np.isnan(by_point).sum() <= np.isnan(by_comma).sum():
        example = first_where(cells, pc.is_in(cells, distinct.filter(differ)))
        raise DataError(
            f"Column {shown(name)} has {example}, where the mark may stand for decimals or "
            "thousands. Write the plain number, without its currency or unit."
        )


def _as_a_model_reads(texts: pa.Array) -> Floats:
    """Return (2, texts) numbers or NaN: by a decimal point, and by a decimal comma."""
    names = "decimal point", "decimal comma"
    return np.array([list(map(SPELLINGS[name], texts.to_pylist())) for name in names])


def _are_names(cells: list[str], share_with_unit: float) -> bool:
    """Return whether these are a few names that start with digits, such as 1Story and 2Story."""
    distinct = set(cells)
    are_reused = len(cells) > 2 * len(distinct) and not any(" " in cell for cell in distinct)
    return len(distinct) <= _FEW_NAMES and (share_with_unit < 1 or are_reused)
