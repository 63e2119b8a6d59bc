"""Choosing the features of dates that the training rows can support."""

from itertools import combinations
from typing import Any, Final

import numpy as np

from hedgerow._data import Schema
from hedgerow._data.derived import Calendar, DaysBetween, Derivation
from hedgerow._data.derived.dates import DAY, PARTS
from hedgerow._data.zones import clock_changes, common_zone
from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._params.config import BoostingConfig
from hedgerow._train.fit import Fit
from hedgerow.interfaces import Collective, Floats

#: The days that the dates must span for each part. In fewer, it would mostly tell the date again.
_LEAST_DAYS: Final = dict(zip(PARTS, (2, 14, 120, 450), strict=True))

#: A column gets its differences from this many columns of dates before it.
_EARLIER_COLUMNS: Final = 4


def read_dates(layout: Layout, schema: Schema, rows: Rows) -> dict[int, Floats]:
    """Return by position the seconds in all columns of dates, whichever rank has them."""
    own = [at for at in schema.raw_columns if schema.columns[at].is_date and at in layout.columns]
    with layout.ranks.together():
        seconds = {at: rows.raw.map(at, schema.columns[at].reading, np.float64) for at in own}
    parts = layout.column_ranks.allgather_objects(seconds)
    return {at: seconds for part in parts for at, seconds in part.items()}


def date_features(fit: Fit[Any], schema: Schema, dates: dict[int, Floats]) -> list[Derivation]:
    """Return the calendar parts and the differences of these columns' seconds, on all ranks."""
    config, ranks, raw = fit.config, fit.layout.row_ranks, fit.train.raw
    signs = config.signs
    groups = config.column_groups if isinstance(config, BoostingConfig) else None
    # A prediction could not rise with a date if it also followed the weekday.
    free = [at for at in sorted(dates) if signs is None or not signs[at].any()]
    zones = fit.layout.ranks.allgather_objects({at: raw.zone(at) for at in free})
    found: list[Derivation] = []
    for at in free:
        zone = common_zone(own[at] for own in zones)
        with fit.layout.ranks.together():
            clocks = clock_changes(zone)
        days = _span(ranks, dates[at]) / DAY
        parts = tuple(part for part in PARTS if days >= _LEAST_DAYS[part])
        values = Calendar((at,), parts, zone, *clocks).compute(dates[at])
        if varied := [part for part, own in zip(parts, values, strict=True) if _span(ranks, own)]:
            found.append(Calendar((at,), tuple(varied), zone, *clocks))
    for (first, start), (second, end) in combinations(enumerate(free), 2):
        is_aware = {schema.columns[at].kind == "utc_datetime" for at in (start, end)}
        may_meet = groups is None or (groups[:, start] & groups[:, end]).any()
        is_near = second - first <= _EARLIER_COLUMNS
        if is_near and may_meet and len(is_aware) == 1 and _span(ranks, dates[end] - dates[start]):
            found.append(DaysBetween((start, end)))
    return found


def _span(ranks: Collective, values: Floats) -> float:
    """Return the distance from all ranks' least value to their greatest, or 0 if there is none."""
    ends = np.array([np.fmax.reduce(own, initial=-np.inf) for own in (values, -values)])
    return max(float(ranks.allreduce(ends, "max").sum()), 0.0)
