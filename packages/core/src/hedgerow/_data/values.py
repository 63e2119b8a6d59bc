"""Reading a column from a NumPy array or from Python objects."""

import datetime as dt
from collections import defaultdict
from decimal import Decimal
from itertools import count
from numbers import Integral, Real
from types import NoneType
from typing import Any, Final
from uuid import UUID

import numpy as np

from hedgerow.interfaces import DataError, HostArray

from .columns import EXACT_INTEGERS, KIND_WORDS, NUMERIC, Column, ColumnKind
from .zones import common_zone, zone_name

_TICKS_PER_SECOND: Final = {
    unit: 1000**power for power, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
}

#: Recognised by name, since pandas may not be installed.
_MISSING_TYPES: Final = ("NoneType", "NAType", "NaTType")


class UnreadableValueError(DataError, TypeError):
    """A cell holds an object of no usable type; scikit-learn's callers expect a TypeError."""


def read_array(values: HostArray, label: str, *, zone: Any = None) -> Column:
    """Read a 1-D array of any dtype. Datetimes that came with a time `zone` are in UTC."""
    kind: ColumnKind = "number"
    if values.dtype.kind == "m":
        kind, values = "duration", _seconds(values)
    elif values.dtype.kind == "M":
        kind, values = "utc_datetime" if zone else "datetime", _seconds(values)
    elif values.dtype.kind not in NUMERIC:
        return read_objects(values.tolist(), label)
    elif values.dtype.itemsize > 8:
        values = values.astype(np.float64)
    if all_missing(values[:, None])[0]:
        return Column(label, "empty", values)
    return Column(label, kind, values, zone=zone_name(zone) if zone else None)


def read_objects(items: list[Any], label: str) -> Column:
    if isinstance(next(iter(items), None), float) and set(map(type, items)) <= {float, NoneType}:
        return read_array(np.array(items, np.float64), label)
    try:
        codes, levels = numbered(items)
    except TypeError:
        # Reading each cell either names the one that cannot be hashed, or finds it missing.
        return read_levels(np.arange(len(items)), items, label)
    if any(issubclass(own, dt.datetime) for own in set(map(type, levels))):
        # When clocks go back an hour comes twice, and Python takes its two moments for equal.
        codes, pairs = numbered([(item, getattr(item, "fold", 0)) for item in items])
        levels = [item for item, _ in pairs]
    return read_levels(codes, levels, label)


def numbered(items: list[Any]) -> tuple[HostArray, list[Any]]:
    """Return each item's position among the distinct items, and those."""
    positions: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, items), np.int32, len(items))
    return codes, list(positions)


def read_levels(
    codes: HostArray, levels: list[Any], label: str, *, is_category: bool = False
) -> Column:
    """Read rows given as positions in `levels`, all of which occur; -1 is missing."""
    if set(map(type, levels)) == {str}:
        return Column(label, "text", np.array(levels, object), codes, True)

    cells = [read_value(level, label) for level in levels]
    examples = {kind: level for (kind, _), level in zip(cells, levels, strict=True)}
    examples.pop("empty", None)
    if len(examples) > 1:
        found = " and ".join(f"{KIND_WORDS[k]} such as {v!r:.60}" for k, v in examples.items())
        raise DataError(
            f"Found both {found} in {label}. Convert it to one type, with None or NaN for "
            "missing values."
        )
    if not examples:
        return Column(label, "empty", np.empty(0, np.float32), np.full(len(codes), -1))

    (kind,) = examples
    present = np.array([found != "empty" for found, _ in cells])
    if not present.all():
        codes = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).take(codes)
    values = pack([value for found, value in cells if found != "empty"])
    are_intervals = kind == "text" and all(
        type(level).__name__ == "Interval" and isinstance(level.left, Real)
        for (found, _), level in zip(cells, levels, strict=True)
        if found != "empty"
    )
    zone = None
    if kind == "utc_datetime":
        zone = common_zone(zone_name(own.tzinfo) for own in levels if getattr(own, "tzinfo", None))
    return Column(label, kind, values, codes, is_category or kind == "text", are_intervals, zone)


def pack(values: list[Any]) -> HostArray:
    """Convert Python numbers or strings to an array whose dtype holds them exactly."""
    types = set(map(type, values))
    if types == {bool}:
        return np.array(values, np.bool_)
    if str not in types:
        largest = max((abs(value) for value in values if type(value) is int), default=0)
        if largest < (EXACT_INTEGERS if float in types else 2**63):
            return np.array(values, np.float64 if float in types else np.int64)
    return np.array(values, object)


def all_missing(numbers: HostArray) -> HostArray:
    """Which columns of a 2-D numeric array have no value."""
    missing = np.asarray(np.isnan(numbers[:64]).all(axis=0))
    if len(numbers) > 64 and missing.any():
        # `fmax` skips NaN, and needs no temporary the size of the data.
        return np.asarray(np.isnan(np.fmax.reduce(numbers, axis=0)))
    return missing


def _seconds(times: HostArray) -> HostArray:
    unit, _ = np.datetime_data(times.dtype)
    unit = unit if unit in _TICKS_PER_SECOND else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    # Splitting off whole seconds makes the rounding the same whichever unit stored the value.
    whole, fraction = np.divmod(ticks, _TICKS_PER_SECOND[unit])
    return np.where(np.isnat(times), np.nan, whole + fraction / _TICKS_PER_SECOND[unit])


def read_value(value: Any, label: str) -> tuple[ColumnKind, Any]:
    """A cell's kind, and its value as a plain bool, int, float or str."""
    if isinstance(value, str):
        return "text", str.__str__(value)
    if type(value).__name__ in _MISSING_TYPES or value is np.ma.masked:
        return "empty", None
    if isinstance(value, bool | np.bool_):
        return "number", bool(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        column = read_array(np.array([value]), label)
        return column.kind, float(column.values[0])
    if isinstance(value, int | Integral):
        return "number", int(value)
    if isinstance(value, float | Real | Decimal):
        if value != value:
            return "empty", None
        if isinstance(value, Decimal) and value.is_finite() and value == int(value):
            return "number", int(value)
        return "number", float(value)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _read_time(value)
    if isinstance(value, bytes):
        return "text", value.decode(errors="backslashreplace")
    if isinstance(value, UUID):
        return "text", str(value)
    if type(value).__name__ == "Interval":
        return "text", _interval_text(value)
    if type(value).__name__ == "Period":
        return _read_time(value.start_time)
    if isinstance(value, complex | np.complexfloating):
        raise DataError(f"Complex data not supported: found {value!r} in {label}.")
    raise UnreadableValueError(
        f"Found a {type(value).__name__}, {value!r:.60}, in {label}. Each cell of the argument "
        "must be a string, a number, a date or time, or missing."
    )


def _read_time(value: dt.date | dt.time | dt.timedelta) -> tuple[ColumnKind, float]:
    kind: ColumnKind
    if isinstance(value, dt.timedelta):
        kind, span = "duration", value
    elif isinstance(value, dt.time):
        kind, span = "time", dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min
    elif not isinstance(value, dt.datetime):
        kind, span = "datetime", value - dt.date(1970, 1, 1)
    elif value.utcoffset() is None:
        kind, span = "datetime", value - dt.datetime(1970, 1, 1)
    else:
        kind, span = "utc_datetime", value - dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    nanoseconds = span.microseconds * 1000 + getattr(span, "nanoseconds", 0)
    return kind, span.days * 86400 + span.seconds + nanoseconds / 10**9


def _interval_text(interval: Any) -> str:
    # pandas turns the ends of an integer interval into floats once its column has a missing value.
    ends = (interval.left, interval.right)
    if all(isinstance(end, float) and end.is_integer() for end in ends):
        interval = type(interval)(*map(int, ends), interval.closed)
    return str(interval)
