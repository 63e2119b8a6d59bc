"""A feature's values in the user's units, dates and names."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Floats
from hedgerow.toolkit import quantity
from hedgerow.toolkit.models import Feature
from hedgerow_explain.words import shortened, value_text

from .bins import Bins, bins_of
from .encoded import EncodedModel

_WEEKDAYS: Final = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_DAY: Final = 86_400
#: Days of the year are numbered as in a leap year.
_EVE_OF_LEAP_YEAR: Final = date(1999, 12, 31)
_MOST_CATEGORIES: Final = 10


@dataclass(frozen=True)
class Scale:
    """How one feature's values read."""

    name: str
    feature: Feature
    calendar_part: str | None  #: such as "weekday", if the feature is that part of a date
    span: float  #: from its least value to its greatest

    @classmethod
    def of(cls, model: EncodedModel, place: int, values: Floats) -> "Scale":
        """Return the scale of the feature at a place, which takes these values."""
        name, finite = model.name(place), values[np.isfinite(values)]
        derivation = model.derivation(place)
        parts = getattr(derivation, "parts", ())
        part = next((own for own in parts if name.startswith(f"{own} of ")), None)
        span = float(finite.max()) - float(finite.min()) if len(finite) else 0.0
        return cls(shortened(name, 80), model.feature(place), part, span)

    @property
    def is_categorical(self) -> bool:
        """Whether the values are codes of categories."""
        return bool(self.feature.categories) or self.feature.is_open

    @property
    def is_plain(self) -> bool:
        """Whether the values read as the numbers that they are."""
        return self.feature.kind == "number" and self.calendar_part not in (
            "weekday",
            "day of the year",
        )

    def bins(self, values: Floats, most: int) -> Bins:
        """Return up to so many ranges of a number, or the commonest categories."""
        if not self.is_categorical:
            return bins_of(values, most)
        bins = bins_of(values, min(most, _MOST_CATEGORIES), are_categories=True)
        # The rare texts have no code, and no one of them can stand for the rest.
        return bins.without_missing() if self.feature.is_open else bins

    def text(self, value: float, digits: int = 4) -> str:
        """Return a value as the user would write it."""
        feature = self.feature
        if math.isnan(value):
            return "(a rare text, or none)" if feature.is_open else "(missing)"
        if feature.categories:
            return shortened(value_text(feature, feature.categories[int(value)]))
        if self.calendar_part == "weekday":
            return _WEEKDAYS[int(value)]
        if self.calendar_part == "day of the year":
            day = _EVE_OF_LEAP_YEAR + timedelta(value)
            return f"{day.day} {day:%b}"
        if feature.kind == "number" or math.isinf(value):
            # A number of four digits may be a year, which has no comma.
            return quantity(value, digits).replace(",", "," if abs(value) >= 10_000 else "")
        unit = _DAY if self.span > 30 * _DAY else 60 if self.span > 3600 else 1e-6
        text = value_text(feature, value // unit * unit if unit > 1 else value)
        return text.removesuffix(" UTC" if unit == _DAY else "").removesuffix(", 0:00:00")

    def range_text(self, lowest: float, highest: float) -> str:
        """Return a range in words, such as "20 to 35", with enough digits to tell its ends."""
        ends: Any = ()
        for digits in (4, 7, 15):
            ends = dict.fromkeys((self.text(lowest, digits), self.text(highest, digits)))
            if len(ends) == 2:
                break
        return " to ".join(ends)
