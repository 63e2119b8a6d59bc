"""The cells of an explained table, in the two forms that the shap package's plots take."""

from typing import Final, Self

import numpy as np

from hedgerow.interfaces import Floats, HostArray
from hedgerow.toolkit.models import Feature, Schema

from .words import value_text

_TIMES: Final = ("datetime", "utc_datetime", "duration", "time")


class _Shown(float):
    """A number that prints as a text. For plain texts, a scatter plot would draw a tick each."""

    _text: str

    def __new__(cls, number: float, text: str = "") -> Self:
        own = super().__new__(cls, number)
        own._text = text
        return own

    def __str__(self) -> str:
        return self._text


def plotted_cells(schema: Schema, features: HostArray) -> tuple[HostArray, HostArray | None]:
    """Return by input column the numbers for axes and colours, and the cells for labels.

    The second is None if all columns hold plain numbers.
    """
    places = schema.places[:-1].copy()
    # A column that spells numbers or dates is shown by them, and not by its few categories.
    for number, (own, _) in schema.derived_features.items():
        if own.kind == "spelled":
            places[own.columns[0]] = number
    columns = [schema.features[at] for at in places.tolist()]
    numbers = features[:, places] if schema.derived else features
    named = [at for at, own in enumerate(columns) if own.categories or own.kind != "number"]
    if not named:
        return numbers, None
    numbers, labels = numbers.astype(np.float64), numbers.astype(object)
    for at in named:
        column, values = columns[at], numbers[:, at]
        if column.categories or column.is_open:
            labels[:, at] = _category_names(column, values)
        elif column.kind in _TIMES:
            texts = ["missing" if np.isnan(own) else value_text(column, own) for own in values]
            if column.is_date:
                numbers[:, at] = _years(values)
            labels[:, at] = list(map(_Shown, numbers[:, at], texts))
    return numbers, labels


def _category_names(column: Feature, codes: Floats) -> HostArray:
    distinct, places = np.unique(codes, return_inverse=True)
    other = "free text" if column.is_open else "missing"
    names = (
        other if np.isnan(code) else value_text(column, column.categories[int(code)])
        for code in distinct.tolist()
    )
    return np.array(list(map(_as_drawn, names)), object)[places]


def _as_drawn(name: str) -> str:
    """Guard a name against matplotlib's formulas, and against shap's stripping of last zeros."""
    name = name.replace("$", r"\$") if name.count("$") > 1 else name
    return f"{name} " if name.endswith("0") else name


def _years(seconds: Floats) -> Floats:
    """Return dates as years with a fraction, since shap's axes take only numbers."""
    years = np.floor(np.nan_to_num(seconds)).astype("M8[s]").astype("M8[Y]")
    ends = years, years + np.timedelta64(1, "Y")
    start, end = (own.astype("M8[s]").astype(np.int64) for own in ends)
    return np.asarray(1970 + years.astype(np.int64) + (seconds - start) / (end - start))
