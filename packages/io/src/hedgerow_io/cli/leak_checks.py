"""Warnings of columns that should not be features: identifiers, and leaks of the target."""

import re
from collections.abc import Iterator
from typing import Final

import numpy as np
import pyarrow as pa

from hedgerow.interfaces import Flags, Floats
from hedgerow.toolkit import listed
from hedgerow.toolkit.data import MANY_LEVELS, Column, as_table
from hedgerow_io.messages import option
from hedgerow_io.reading.file_data import FileData

#: The rows that are looked at: fewer where rows times features times targets would pass the last.
_LEAST_SAMPLE, _MOST_SAMPLE, _MOST_CELLS = 200, 20_000, 2 * 10**7

#: Fewer rows than this, or half as many off the commonest label, can line up by chance.
_LEAST_ROWS: Final = 20

#: A value tells its rows' label only if values have this many rows each, on average.
_ROWS_PER_VALUE: Final = 5

_ID_NAME: Final = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr)$|^id[\W_])|[a-z]I[dD]$")


def warnings_about(data: FileData, classifies: bool) -> Iterator[str]:
    """Yield a warning for each kind of doubtful column. LIBSVM has none that could be dropped."""
    features, n_rows = data.features, data.targets.num_rows
    if not isinstance(features, pa.Table) or n_rows < _LEAST_ROWS:
        return
    wanted = _MOST_CELLS // (features.num_columns * data.targets.num_columns)
    size = min(n_rows, max(_LEAST_SAMPLE, min(wanted, _MOST_SAMPLE)))
    rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    X, y = (as_table(_taken(table, rows)) for table in (features, data.targets))
    labels = _Labels([y.column(at) for at in range(y.n_columns)], classifies)
    identifiers, leaks = [], {}
    times = data.per_row.get("timestamps", pa.table({})).column_names
    for at, name in enumerate(features.column_names):
        column = X.column(at)
        if name not in times and _is_identifier(name, column, n_rows):
            identifiers.append(name)
        elif (told := labels.told_by(column)).any():
            leaks[name] = data.targets.column_names[told.argmax()]
    if identifiers:
        yield (
            f"Each row has its own value in {listed(identifiers)}, as in an identifier, from which "
            f"trees learn only the order of the file. If it is one, pass "
            f"{option('drop', identifiers[0])}, and give predict {option('keep', identifiers[0])}."
        )
    for target in dict.fromkeys(leaks.values()):
        names = [name for name in leaks if leaks[name] == target]
        yield (
            f"{'Each of ' * (len(names) > 1)}{listed(names)} alone predicts {listed([target])} "
            "perfectly. If it is made from the target, or is not known at the time of "
            f"prediction, pass {option('drop', names[0])}."
        )


def _taken(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Take rows a batch at a time. Arrow would first join a mapped table's chunks in memory."""
    parts, start = [], 0
    for batch in table.to_batches():
        first, stop = rows.searchsorted([start, start + len(batch)])
        parts.append(batch.take(rows[first:stop] - start))
        start += len(batch)
    return pa.Table.from_batches(parts)


def _numbers(column: Column) -> Floats:
    """Return a column as floats, with NaN for missing and arbitrary codes for text."""
    if column.kind == "text":
        return column.spread(np.arange(len(column.values), dtype=np.float64), np.nan)
    return column.floats().astype(np.float64)


def _is_identifier(name: str, column: Column, n_rows: int) -> bool:
    if len(column.coded().values) < column.n_rows:
        return False
    if column.kind == "text":
        return n_rows < MANY_LEVELS  # The fit itself warns of more.
    values = _numbers(column)
    is_whole = column.kind == "number" and np.isfinite(values).all() and (values % 1 == 0).all()
    return bool(is_whole and (np.ptp(values) < 1.25 * n_rows or _ID_NAME.search(name)))


class _Labels:
    """A sample's targets, against which each feature is tried."""

    def __init__(self, columns: list[Column], classifies: bool) -> None:
        # Ranks in place of the labels, with a masked cell last.
        found = [np.unique(_numbers(own), return_inverse=True)[1] for own in columns]
        self._ranks, self._classifies = np.column_stack(found), classifies
        commonest = np.array([np.bincount(own).max() for own in found])
        self._varies = len(self._ranks) - commonest >= _LEAST_ROWS // 2
        self._n_values = self._ranks.max(axis=0) + 1

    def told_by(self, column: Column) -> Flags:
        """Return for each target whether it is a plain function of the column.

        That is a table of a few values, a range of numbers for each class, or a monotone curve.
        """
        order = (values := _numbers(column)).argsort()
        values, steps = values[order], np.diff(self._ranks[order], axis=0)
        is_tie = (values[1:] == values[:-1]) | np.isnan(values[:-1])
        most_values = len(values) / _ROWS_PER_VALUE
        is_plain = np.full(len(self._varies), np.count_nonzero(~is_tie) < most_values)
        if column.kind != "text":
            among = steps[~np.isnan(values[1:])]
            if self._classifies:
                has_ranges = np.count_nonzero(among, axis=0) < self._n_values
                is_plain |= has_ranges & (self._n_values <= most_values)
            else:
                is_plain |= (among >= 0).all(axis=0) | (among <= 0).all(axis=0)
        return np.asarray(self._varies & is_plain & ~steps[is_tie].any(axis=0))
