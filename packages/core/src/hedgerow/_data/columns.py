"""One column of input, in a form that no longer depends on the library that held it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Final, Literal, Self, TypeAlias
from zlib import crc32

import numpy as np

from hedgerow.interfaces import DataError, HostArray

#: What a column holds. Booleans are numbers, dates are datetimes, and "empty" is all missing.
ColumnKind: TypeAlias = Literal[
    "number", "text", "datetime", "utc_datetime", "duration", "time", "empty"
]

KIND_WORDS: Final[dict[ColumnKind, str]] = {
    "number": "numbers",
    "text": "text",
    "datetime": "datetimes without a time zone",
    "utc_datetime": "datetimes with a time zone",
    "duration": "durations",
    "time": "times of day",
    "empty": "no values",
}

MAX_CATEGORIES: Final = 1_000_000

#: The NumPy dtype kinds that are real numbers.
NUMERIC: Final = "biuf"

#: Every integer of smaller magnitude is a float64.
EXACT_INTEGERS: Final = 2**53


@dataclass(frozen=True, eq=False)
class Column:
    """A column of values of one kind. Dates, times and durations are float64 seconds."""

    #: How errors refer to the column, such as "column 'age' of X".
    label: str
    kind: ColumnKind

    #: One value per row, where NaN is missing. With `codes`, the distinct values instead.
    values: HostArray

    #: Each row's position in `values`, where -1 is missing.
    codes: HostArray | None = None

    #: Whether the column's own type makes it categorical.
    is_category: bool = False

    #: Whether the text stands for pandas' intervals of numbers.
    holds_intervals: bool = False

    #: The name of the time zone of a "utc_datetime", whose values are in UTC all the same.
    zone: str | None = None

    @property
    def n_rows(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def coded(self) -> Self:
        """The same column, dictionary-encoded as distinct `values` and `codes`."""
        if self.codes is not None:
            return self
        values, codes = _distinct_numbers(self.values)
        return replace(self, values=values, codes=codes)

    def take(self, rows: HostArray) -> Self:
        """Return these rows. Of a coded column, only the values that they have are kept."""
        if self.codes is None:
            return replace(self, values=self.values[rows])
        used, codes = _distinct_numbers(self.codes[rows])
        has_missing = int(len(used) > 0 and used[0] < 0)
        return replace(self, values=self.values[used[has_missing:]], codes=codes - has_missing)

    def spread(self, per_value: HostArray, missing: float) -> HostArray:
        """Expand an array with an entry for each of `values` to one with an entry for each row."""
        if self.codes is None:
            return per_value
        return np.append(per_value, np.array(missing, per_value.dtype)).take(self.codes)

    def of_texts(self, function: Callable[[list[str]], Iterable[int]], missing: int) -> HostArray:
        """Return a whole number for each row, from a function of the distinct texts, if any."""
        if self.kind != "text":
            return np.full(self.n_rows, missing)
        numbers = np.fromiter(function(self.values.tolist()), np.int64, len(self.values))
        return self.spread(numbers, missing)

    def checksums(self) -> HostArray:
        """Return the CRC-32 of each row's text, or -1 if it has none."""
        how = repeat("utf-8"), repeat("surrogatepass")
        return self.of_texts(lambda texts: map(crc32, map(str.encode, texts, *how)), -1)

    def floats(self) -> HostArray:
        """The column as one float per row. Its kind must not be text."""
        return self.spread(as_floats(self.values), np.nan)

    def cells(self) -> HostArray:
        """The column as one value per row, in a type that holds them exactly."""
        if self.codes is None:
            return self.values
        if not len(self.values):
            return self.floats()
        return with_missing(self.values.take(self.codes), self.codes < 0)

    def levels(self) -> list[Any]:
        """The values that occur, as Python objects in no set order."""
        values = self.coded().values
        check_level_count(len(values), self.label)
        return list(values.tolist())

    def example(self) -> str:
        """Describe the column's content, with an example value, for an error message."""
        words = KIND_WORDS[self.kind]
        if self.kind not in ("number", "text"):
            return words
        values = self.coded().values
        # The cell that turned a column of numbers into text is the one to show.
        odd = (value for value in values if self.kind == "text" and not _spells_number(value))
        return f"{words} such as {next(odd, values[:1].tolist()[0])!r:.60}"


def check_level_count(count: int, label: str) -> None:
    if count > MAX_CATEGORIES:
        raise DataError(
            f"Found at least {count:,} distinct values in {label}, and the limit is "
            f"{MAX_CATEGORIES:,} categories. Drop it if it is an identifier, and name it in "
            "text_features if it is free text."
        )


def as_floats(values: HostArray) -> HostArray:
    """Return numbers as floats: as they are, or as float32 if that is exact, or as float64."""
    if values.dtype == np.float64 or values.dtype == np.float32:
        return values
    return values.astype(np.float32 if fits_float32(values) else np.float64)


def fits_float32(values: HostArray) -> bool:
    if values.size == 0 or np.can_cast(values.dtype, np.float32):
        return True
    if values.dtype.kind in "iu":
        return bool(values.min() >= -(2**24) and values.max() <= 2**24)
    if values.dtype.kind != "f":
        return False
    # The first rows are checked apart, since most float64 data already fails there.
    with np.errstate(over="ignore"):
        return all(
            ((part.astype(np.float32) == part) | np.isnan(part)).all()
            for part in (values[:16], values[16:])
        )


def with_missing(values: HostArray, missing: HostArray) -> HostArray:
    """Mark the `missing` cells with NaN, NaT or None, widening the dtype so that nothing rounds."""
    if not missing.any():
        return values
    if values.dtype.kind in "mM":
        return np.where(missing, np.array("NaT", values.dtype), values)
    if values.dtype.kind == "f":
        return np.where(missing, np.nan, values)
    if values.dtype.kind in NUMERIC:
        floats = values.astype(np.float64)
        if np.abs(floats).max() < EXACT_INTEGERS:
            return np.where(missing, np.nan, floats)
    objects = values.astype(object)
    objects[missing] = None
    return objects


def _distinct_numbers(numbers: HostArray) -> tuple[HostArray, HostArray]:
    if numbers.dtype.kind == "i" and len(numbers):
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < 4 * len(numbers):
            # Counting is several times faster than sorting, and codes are usually close together.
            offsets = numbers.astype(np.int64) - low
            occurs = np.bincount(offsets) > 0
            return np.flatnonzero(occurs) + low, (np.cumsum(occurs) - 1).take(offsets)
    values, codes = np.unique(numbers, return_inverse=True)
    if len(values) and np.isnan(values[-1]):
        values = values[:-1]
        codes[codes == len(values)] = -1
    return values, codes


def _spells_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
