"""A feature as it was seen in training, and the encoding of new columns to match it."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, repeat
from typing import Any, Final

import numpy as np

from hedgerow._words import listed
from hedgerow.interfaces import DataError, HostArray

from .columns import KIND_WORDS, Column, ColumnKind
from .iso_8601 import TIME_KINDS, read_times
from .spellings import DATE_SPELLINGS, SPELLINGS
from .units import number_in_unit

PADDING: Final = " \t\r\n\0\N{ZERO WIDTH SPACE}"


@dataclass(frozen=True)
class Feature:
    """The name, kind and categories of one column of the training data."""

    name: str | None
    kind: ColumnKind

    #: The values seen, in sorted order; none unless the column is categorical.
    categories: tuple[Any, ...] = ()

    #: Whether the categories are instead all that its type declared, in that order. Trees then
    #: split their codes at thresholds, as they do numbers.
    is_ordered: bool = False

    #: Whether values are already category codes. The last code stands for any out of range.
    takes_codes: bool = False

    #: Whether a value loses its fraction towards zero before it is matched, as in LightGBM.
    truncates_codes: bool = False

    #: Whether `from_lightgbm` had to presume that it was a pandas category, or that it was none.
    #: The type of each later column must bear that out.
    is_presumed: bool = False

    #: Whether an absent entry of a sparse matrix is missing rather than zero.
    absent_is_missing: bool = False

    #: Whether its texts are read, and not only matched. It then takes any text, and its categories
    #: are only those that several rows shared. A data set leaves those for the fit to find.
    is_open: bool = False

    #: The key in `SPELLINGS` by which an open column's texts are read as numbers or dates.
    spelling: str | None = None

    #: The currency and the unit of the numbers that it spells. A text in another has no number.
    unit: str = ""

    #: The order, such as "dmy", in which the training file spelled this column of dates.
    date_order: str | None = None

    @property
    def is_number(self) -> bool:
        """Whether it holds plain numbers, if anything."""
        return self.kind in ("number", "empty") and not self.categories

    @property
    def is_unordered(self) -> bool:
        """Whether it holds categories that trees split by sets."""
        return bool(self.categories) and not self.is_ordered

    @property
    def is_date(self) -> bool:
        """Whether it holds dates, or texts that spell them."""
        is_typed = self.kind.endswith("datetime") and not self.categories
        return is_typed or self.spelling in DATE_SPELLINGS

    @property
    def is_words(self) -> bool:
        """Whether it holds free text."""
        return self.is_open and self.spelling is None

    @property
    def read_text(self) -> Callable[[str], float]:
        """The function that gives the number or the date in one of its texts, or else NaN."""
        read = SPELLINGS[str(self.spelling)]
        return read if self.spelling in DATE_SPELLINGS else partial(number_in_unit, read, self.unit)

    def reading(self, cells: Any) -> Any:
        """Return what derived features are computed from: floats, or free text as it is.

        `cells` are a column that `conformed` gave, or one value, which is NaN if it is missing.
        """
        if not isinstance(cells, Column):
            if not (self.spelling and cells == cells):
                return cells
            return self._spelled([cells], f"column {self.name!r}")[0]
        if cells.kind == "empty":
            cells = Column(cells.label, self.kind, np.empty(0), np.full(cells.n_rows, -1))
        if self.spelling and cells.kind == "text":
            return cells.spread(self._spelled(cells.values.tolist(), cells.label), np.nan)
        return cells if self.is_words else cells.floats()

    def _spelled(self, texts: list[str], label: str) -> HostArray:
        """Return the texts' numbers or dates. Raise for a new date in the other order.

        Such a date is all that shows that the dates beside it, which fit both, would be misread.
        """
        numbers = np.fromiter(map(self.read_text, texts), np.float64, len(texts))
        if self.spelling in DATE_SPELLINGS and (are_unread := np.isnan(numbers)).any():
            (other,) = set(DATE_SPELLINGS) - {self.spelling}
            for text in compress(texts, are_unread):
                if text not in self.positions and not math.isnan(SPELLINGS[other](text)):
                    raise DataError(
                        f"Found dates in {label}, such as {text!r}, that have the {other}, but in "
                        f"training they had the {self.spelling}. Spell them as in training, or "
                        "convert the column to dates."
                    )
        return numbers

    @property
    def _spelled_kind(self) -> ColumnKind | None:
        """The kind that its texts spell. Later columns may come as that instead."""
        if self.spelling is None:
            return None
        return "datetime" if self.spelling in DATE_SPELLINGS else "number"

    @cached_property
    def _spelled_positions(self) -> dict[float, int]:
        """Map a number or a date to the code of the only category that spells it."""
        numbers = list(map(self.read_text, self.categories))
        counts = Counter(numbers)
        return {number: code for code, number in enumerate(numbers) if counts[number] == 1}

    def encode(self, column: Column, unknown_category: str) -> HostArray:
        """Encode a column as one float per row: its number, or its category's position."""
        if "empty" in (self.kind, column.kind):
            # No tree splits on a column that had no values, so it may now hold anything.
            if column.kind == "number":
                return column.floats()
            return np.full(column.n_rows, np.nan, np.float32)
        if self.is_presumed:
            self._check_presumption(column)
        if self.takes_codes:
            return self._codes(column)
        column = self.conformed(column)
        if not self.categories:
            return np.full(column.n_rows, np.nan, np.float32) if self.is_open else column.floats()

        if self.truncates_codes and column.values.dtype.kind == "f":
            column = replace(column, values=np.trunc(column.values, dtype=np.float64))
        column = column.coded()
        if column.kind == self._spelled_kind:
            codes = map(self._spelled_positions.get, column.values.tolist(), repeat(np.nan))
            return column.spread(np.fromiter(codes, np.float32, len(column.values)), np.nan)
        self._check_precision(column)
        found = map(self.positions.get, column.values.tolist(), repeat(np.nan))
        positions = np.fromiter(found, np.float32, len(column.values))
        if (unseen := np.isnan(positions)).any() and column.kind == "number":
            positions[unseen] = self._positions_across_widths(column.values[unseen])
        elif unseen.any() and column.kind == "text":
            positions[unseen] = list(map(self.position_of_text, column.values[unseen].tolist()))
        if unknown_category == "error" and not self.is_open and np.isnan(positions).any():
            raise DataError(
                f"Found categories in {column.label} that training did not see: "
                f"{listed(column.values[np.isnan(positions)].tolist())}. "
                "With unknown_category='missing' they count as missing values."
            )
        return column.spread(positions, np.nan)

    def conformed(self, column: Column) -> Column:
        """Return a column with any times in ISO 8601 read. Raise if it holds another kind."""
        if column.kind == "text" and self.kind in TIME_KINDS:
            column = read_times(column, self.kind)
        if column.kind not in (self.kind, self._spelled_kind, "empty"):
            raise DataError(
                f"Found {column.example()} in {column.label}, which held "
                f"{KIND_WORDS[self.kind]} in training. {_advice(self.kind, column.kind)}"
            )
        return column

    def _check_presumption(self, column: Column) -> None:
        if column.is_category != bool(self.categories):
            found = "categories" if column.is_category else "plain numbers"
            raise DataError(
                f"Found {found} in {column.label}, and LightGBM's file does not say whether that "
                "was a pandas category. Import it with from_lightgbm(path, like=X), where X has "
                "the types of training."
            )

    def code_of_number(self, value: float) -> float:
        """Return what `encode` gives for one value, if it `takes_codes` or `truncates_codes`."""
        if math.isfinite(value):
            value = math.trunc(value) if self.truncates_codes else math.floor(value)
        other = len(self.categories) - 1 if self.takes_codes and value == value else math.nan
        return self.positions.get(value, other)

    def _codes(self, column: Column) -> HostArray:
        if column.is_category or column.kind != "number":
            raise DataError(
                f"The model has codes but no names for the categories of {column.label}. Pass the "
                "codes that it was trained on, as `.cat.codes` gives them, with NaN for missing."
            )
        whole = np.trunc if self.truncates_codes else np.floor
        codes, last = whole(column.floats()), len(self.categories) - 1
        return np.where((codes < 0) | (codes > last), last, codes)

    @cached_property
    def positions(self) -> dict[Any, int]:
        """Each category's code."""
        return {category: position for position, category in enumerate(self.categories)}

    def position_of_text(self, text: str) -> float:
        """Return the code of a text, or of the one category that it is a spelling of, or NaN."""
        code = self.positions.get(text)
        return self.positions_by_key.get(_spelling_key(text), math.nan) if code is None else code

    @cached_property
    def positions_by_key(self) -> dict[str, int]:
        """Map what a text's spellings have in common to the code of the only such category."""
        keys = list(map(_spelling_key, self.categories))
        counts = Counter(keys)
        return {key: code for code, key in enumerate(keys) if counts[key] == 1}

    @cached_property
    def fractions_in_float32(self) -> dict[float, int]:
        """Map a fraction in float32 to the code of the only category that rounds to it.

        Whole numbers are left out: they are often identifiers, whose neighbours are other things.
        """
        if not any(type(category) is float for category in self.categories):
            return {}
        rounded = _in_float32(self.categories)
        counts = Counter(rounded)
        return {
            value: code
            for code, value in enumerate(rounded)
            if counts[value] == 1 and math.isfinite(value) and not value.is_integer()
        }

    def _positions_across_widths(self, values: HostArray) -> HostArray:
        """Return the codes of values such as 0.1 that are float32 either here or in training."""
        positions = np.full(len(values), np.nan, np.float32)
        if fractions := self.fractions_in_float32:
            for at, rounded in enumerate(_in_float32(values)):
                code = fractions.get(rounded)
                if code is not None and rounded in (float(values[at]), self.categories[code]):
                    positions[at] = code
        return positions

    @cached_property
    def _rounded(self) -> dict[np.dtype[Any], dict[float, Any]]:
        """A cache by float dtype: each category that it cannot hold, keyed by its rounded value."""
        return {}

    def _check_precision(self, column: Column) -> None:
        """Refuse categories that were rounded on their way here, and so would match wrongly."""
        dtype = column.values.dtype
        if dtype.kind != "f":
            return
        if dtype not in self._rounded:
            with np.errstate(over="ignore"):
                rounded = np.array(self.categories, np.float64).astype(dtype).tolist()
            pairs = zip(rounded, self.categories, strict=True)
            matched = self.fractions_in_float32 if dtype == np.float32 else {}
            self._rounded[dtype] = {
                value: exact for value, exact in pairs if value != exact and value not in matched
            }
        lost = self._rounded[dtype]
        if lost and (hit := lost.keys() & column.values.tolist()):
            raise DataError(
                f"The category {lost[min(hit)]!r} does not fit the {dtype} of {column.label}. "
                "Pass the column with the type that it had in training."
            )


def folded(text: str) -> str:
    """Return a text without what tells its spellings apart: case, width, padding, a full stop."""
    plain = unicodedata.normalize("NFKC", text).casefold().strip(PADDING)
    return plain.removesuffix(".") or plain


def _spelling_key(text: str) -> str:
    """Return what Oslo has in common with OSLO, and 01234 with a spreadsheet's 1234 or 1234.0."""
    key = folded(text)
    digits = key.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else key


def _in_float32(numbers: Any) -> list[float]:
    with np.errstate(over="ignore"):
        return list(np.array(numbers, np.float64).astype(np.float32).tolist())


def _advice(trained: ColumnKind, arrived: ColumnKind) -> str:
    if {trained, arrived} == {"datetime", "utc_datetime"}:
        return "Give it a time zone both in training and here, or in neither."
    if trained == "text":
        return "Read it as text, so that a code such as 01234 keeps its spelling."
    if arrived == "text":
        return f"Convert it to {KIND_WORDS[trained]}, with None or NaN for missing values."
    return "Pass it with the type that it had in training, and check the order of the columns."
