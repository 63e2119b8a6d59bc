"""Finding the columns that only tell the time, such as a date or a running number.

Trees can use one to remember what happened when, and then treat every later row as if it came on
the last day. So the pilots also try leaving such columns out.
"""

from typing import Any, Final

import numpy as np
from scipy import sparse

from hedgerow._data import Schema
from hedgerow._data.derived import Calendar, DaysBetween, Spelled
from hedgerow._data.derived.dates import SEASON
from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import Flags

#: A clock's bins have at least this correlation with the order of the rows, in either direction.
_LEAST_CORRELATION: Final = 0.9

_COMPARED_ROWS: Final = 1024


def without_clocks(rows: Rows, schema: Schema) -> dict[str, Any]:
    """Return the `interaction_constraints` that leave out the clocks, but not a date's weekday.

    They are empty if there is no clock, or nothing else.
    """
    follows = find_clocks(rows)
    is_clock = follows[schema.places[:-1]]
    for number, (own, _) in schema.derived_features.items():
        is_clock[own.columns[-1]] |= isinstance(own, Spelled) and follows[number]
    # In any order of the rows, such a date would take the credit that its season should have.
    is_clock[seasonal_columns(schema)] = True
    of_dates = (own for own in schema.derived if isinstance(own, Calendar | DaysBetween))
    has_calendar = any(is_clock[at] for own in of_dates for at in own.columns)
    columns = [schema.columns[at].name or at for at in np.flatnonzero(~is_clock).tolist()]
    if not (is_clock.any() and (columns or has_calendar)):
        return {}
    return {"only": [columns]} | ({"derived": "calendar"} if has_calendar else {})


def seasonal_columns(schema: Schema) -> list[int]:
    """Return the positions of the dates that have a day of the year."""
    calendars = (own for own in schema.derived if isinstance(own, Calendar))
    return [own.columns[0] for own in calendars if SEASON in own.parts]


def find_clocks(rows: Rows) -> Flags:
    """Flag the numeric features that follow the rows' timestamps, or else their order."""
    table = rows.table
    assert table is not None
    some = np.arange(0, rows.n_rows, rows.n_rows // _COMPARED_ROWS + 1)
    order = np.arange(len(some))
    if rows.times is not None:
        order = np.sort(rows.times[some]).searchsorted(rows.times[some])
    bins, features = table.bins(some), table.cuts.bins
    if sparse.issparse(bins):
        # Counted from the bin of zero, the cells that are not stored add nothing to any sum.
        zero_bins = np.zeros(len(features), np.int64)
        zeros = np.flatnonzero(table.cuts.stand_ins == 0)
        owners = features.offsets.searchsorted(zeros, "right") - 1
        zero_bins[owners] = zeros - features.offsets[owners]
        entries = bins.data - zero_bins[bins.indices], bins.indices, bins.indptr
        bins = sparse.csr_array(entries, bins.shape)
    bins, count = bins.astype(np.int64), len(some)
    # Integer sums, which are the same for dense and sparse tables.
    totals = bins.sum(axis=0)
    covariances = 1.0 * (count * (order @ bins) - totals * order.sum())
    variances = 1.0 * (count * (bins * bins).sum(axis=0) - totals * totals)
    variances *= float(count * (order @ order) - order.sum() ** 2)
    follows = covariances * covariances > _LEAST_CORRELATION * _LEAST_CORRELATION * variances
    return np.asarray(follows & ~features.categorical)
