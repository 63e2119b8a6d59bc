"""The features of dates. Plain arithmetic on seconds serves one record and a whole column alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final

import numpy as np

from hedgerow._data.feature import Feature
from hedgerow.interfaces import Floats

from .derivation import Derivation

DAY: Final = 86_400

SEASON: Final = "day of the year"
PARTS: Final = ("hour", "weekday", "day of the month", SEASON)


@dataclass(frozen=True)
class Calendar(Derivation):
    """The parts of a date on the clocks of its time zone.

    An hour has its minutes as a fraction, and Monday is weekday 0. Days count from 1, and those of
    the year as in a leap year, so that a holiday has the same number in every year.
    """

    kind = "calendar"

    parts: tuple[str, ...]
    zone: str | None = None
    #: The moments at which the zone's clocks change. With them a model needs no table of zones.
    changes: tuple[int, ...] = ()
    #: The seconds by which they are ahead of UTC: before the first change, and after each.
    offsets: tuple[int, ...] = (0,)

    def features(self, *inputs: Feature) -> list[Feature]:
        return [Feature(f"{part} of {inputs[0].name}", "number") for part in self.parts]

    def compute(self, *inputs: Any) -> Iterator[Any]:
        (seconds,), date = inputs, None
        changes, offsets = self._clocks
        seconds = seconds + offsets[changes.searchsorted(seconds, "right") if self.changes else 0]
        days = _floor(seconds / DAY)
        for part in self.parts:
            if part == "hour":
                yield _floor((seconds - days * DAY) / 60) / 60
            elif part == "weekday":
                yield days + 3 - 7 * _floor((days + 3) / 7)
            else:
                date = date or _days_of_month_and_year(days)
                yield date[part == SEASON]

    def is_sound(self, *inputs: Feature) -> bool:
        changes, offsets = self._clocks
        fits = offsets.shape == (len(changes) + 1,) and changes.ndim == 1
        fits = fits and all(type(own) is int for own in (*self.changes, *self.offsets))
        return fits and set(self.parts) <= set(PARTS) and [f.is_date for f in inputs] == [True]

    @cached_property
    def _clocks(self) -> tuple[Floats, Floats]:
        return np.array(self.changes, np.float64), np.array(self.offsets, np.float64)


@dataclass(frozen=True)
class DaysBetween(Derivation):
    """The days from one column's date to another's."""

    kind = "days between"

    def features(self, *inputs: Feature) -> list[Feature]:
        return [Feature(f"days from {inputs[0].name} to {inputs[1].name}", "number")]

    def compute(self, *inputs: Any) -> list[Any]:
        return [(inputs[1] - inputs[0]) / DAY]

    def is_sound(self, *inputs: Feature) -> bool:
        return [own.is_date for own in inputs] == [True, True]


def _floor(values: Any) -> Any:
    # Each way is several times faster than the other on its own type.
    return values // 1 if isinstance(values, float) else np.floor(values)


def _days_of_month_and_year(days: Any) -> tuple[Any, Any]:
    """Return both for days since 1970. Years start in March here, so a leap day comes last."""
    days = days + 719_468  # From 1 March of the year 0.
    centuries = _floor((4 * days + 3) / 146_097)
    days = days - _floor(146_097 * centuries / 4)
    years = _floor((4 * days + 3) / 1461)
    days = days - _floor(1461 * years / 4)
    months = _floor((5 * days + 2) / 153)
    return days - _floor((153 * months + 2) / 5) + 1, days + 61 - 366 * (days >= 306)
