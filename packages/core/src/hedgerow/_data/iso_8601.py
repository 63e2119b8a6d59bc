"""Dates, times of day and durations as JSON spells them: in ISO 8601."""

import re
from datetime import datetime, time, timedelta
from typing import Final

from hedgerow.interfaces import DataError

from .columns import KIND_WORDS, Column, ColumnKind
from .values import read_levels

TIME_KINDS: Final = ("datetime", "utc_datetime", "time", "duration")

#: Years and months have no fixed length. Some writers put a minus before a part, as in P-1DT2H.
_DURATION: Final = re.compile(
    r"(-?)P(?=.*\d){0}W)?{0}D)?(?:T{0}H)?{0}M)?{0}S)?)?".format(r"(?:(-?\d+(?:\.\d+)?)"), re.ASCII
)

_EXAMPLES: Final = {"time": "'09:30:00'", "duration": "'P1DT2H30M'"}


def read_times(column: Column, kind: ColumnKind) -> Column:
    """Return what a column of texts spells, where training had one of the kinds of time."""
    assert column.codes is not None
    times = [read_time(text, kind, column.label) for text in column.values.tolist()]
    return read_levels(column.codes, times, column.label)


def read_time(text: str, kind: ColumnKind, label: str) -> datetime | time | timedelta:
    """Return what a text spells, in a column of one of the kinds of time."""
    try:
        if kind == "duration":
            return _duration(text)
        return time.fromisoformat(text) if kind == "time" else datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        examples = _EXAMPLES.get(kind, "'2026-03-01' or '2026-03-01T09:30:00'")
        raise DataError(
            f"Found the text {text!r:.60} in {label}, which held {KIND_WORDS[kind]} "
            f"in training. Spell them in ISO 8601, as in {examples}."
        ) from None


def _duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError
    weeks, days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    length = timedelta(weeks=weeks, days=days, hours=hours, minutes=minutes, seconds=seconds)
    return -length if found[1] else length
