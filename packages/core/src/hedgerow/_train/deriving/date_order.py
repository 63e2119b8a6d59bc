"""Finding whether a column's dates have the day or the month first, without guessing."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Final

from hedgerow._data import Feature
from hedgerow._data.spellings import DATE_SPELLINGS, SPELLINGS
from hedgerow._data.tables import column_label
from hedgerow._train.fit import Fit

#: A date in the other order is a slip if this many distinct dates show the column's order.
_DATES_PER_SLIP: Final = 20

#: The start of any date whose order matters. It spares most texts the slow reading.
_TWO_NUMBERS: Final = re.compile(r"\D*(\d\d?)\D+(\d\d?)\D")


def with_date_order(
    fit: Fit[Any], position: int, column: Feature, sampled: list[str]
) -> Feature | None:
    """Return a column of dates with the order that its texts show, or warn and return None.

    `sampled` are distinct texts that all row ranks have. Slips in the other order become
    categories, by which the model knows not to refuse them.
    """
    (other,) = set(DATE_SPELLINGS) - {column.spelling}
    doubt = None
    for order, wrong in ((str(column.spelling), other), (other, str(column.spelling))):
        texts = (text for _, cells in fit.train.raw.pieces(position) for text in cells.values)
        parts = fit.layout.row_ranks.allgather_objects(set(_showing(wrong, texts)))
        slips = set[str]().union(*parts)
        needed = max(1, _DATES_PER_SLIP * len(slips))
        if len(shown := list(islice(_showing(order, sampled), needed))) == needed:
            categories = tuple(sorted(slips.union(column.categories)))
            return replace(column, spelling=order, categories=categories)
        if not slips:
            if (example := next(filter(_is_two_dates, sampled), None)) is None:
                return column
            doubt = f"such as {example!r}, which all fit with the day or the month first"
            break
        if shown:
            doubt = f"with the {order}, in {shown[0]!r}, and the {wrong}, in {min(slips)!r}"
    fit.job.warn(
        f"The {column_label(fit.start.schema.names, position, 'X')} has dates "
        f"{doubt or 'in no clear order of day and month'}. It was kept as plain categories, so a "
        "new date counts as missing. Convert it to dates, as pandas.to_datetime does with "
        "format= or dayfirst=, or spell them as 2024-01-31."
    )
    return None


def _showing(order: str, texts: Iterable[str]) -> Iterator[str]:
    """Yield the texts that are dates in this order alone."""
    (other,), day = set(DATE_SPELLINGS) - {order}, 1 if order == "day first" else 2
    for text in texts:
        may_show = (start := _TWO_NUMBERS.match(text)) and int(start[day]) > 12
        if (
            may_show
            and math.isnan(SPELLINGS[other](text))
            and not math.isnan(SPELLINGS[order](text))
        ):
            yield text


def _is_two_dates(text: str) -> bool:
    if not _TWO_NUMBERS.match(text):
        return False
    first, second = (SPELLINGS[order](text) for order in DATE_SPELLINGS)
    return abs(first - second) > 0
