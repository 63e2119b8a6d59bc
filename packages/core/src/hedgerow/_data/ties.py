"""Reading the arguments that tie rows to each other: their queries, groups and times."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from hedgerow.interfaces import Collective, DataError, Floats, Sums

from .columns import Column
from .inputs import read_table


def read_ties(given: Any, argument: str, n_rows: int, name: str) -> Column:
    """Return `qid`, `groups` or `timestamps` as a column with a value for each of `n_rows` rows.

    `name` says which rows they are, such as "training set".
    """
    table, _ = read_table(np.empty(0) if given is None else given, argument)
    if table.n_rows != n_rows or (n_rows and table.n_columns != 1):
        advice = " For sizes of groups, write np.repeat(np.arange(len(group)), group)."
        raise DataError(
            f"{argument} has {table.n_rows:,} rows and {table.n_columns} column(s), but the {name} "
            f"needs one value for each of its {n_rows:,} rows." + advice * (argument == "qid")
        )
    column = table.column(0) if n_rows else Column(argument, "empty", np.empty(0))
    is_missing = ~np.isfinite(column.values) if column.codes is None else column.codes < 0
    if len(missing := np.flatnonzero(is_missing)):
        raise DataError(
            f"The {name} has no {argument} in row {missing[0]}, the first of {len(missing):,} "
            "such. Give each row a value, or drop it."
        )
    return column


def read_queries(qid: Any, n_rows: int, name: str) -> Column:
    """Return a ranker's queries as a coded column."""
    if qid is None and n_rows:
        raise DataError(
            f"The {name} has no qid. A ranker needs each row's query: pass an array, or the name "
            "of a column of X. An evaluation set takes it in eval_qid."
        )
    return read_ties(qid, "qid", n_rows, name).coded()


def read_times(timestamps: Any, n_rows: int, name: str) -> Floats:
    """Return a number for each row that grows with its time."""
    column = read_ties(timestamps, "timestamps", n_rows, name)
    if column.kind != "text":
        return column.floats().astype(np.float64)
    return column.spread(np.array([_seconds(text) for text in column.values.tolist()]), np.nan)


def _seconds(text: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise DataError(
            f"timestamps holds the text {text!r:.60}, whose order in time is not known. Pass "
            "dates, numbers, or ISO 8601 text such as '2026-03-01'."
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def number_ties(column: Column, ranks: Collective) -> Sums:
    """Number a coded column's queries or groups in their order of appearance over the ranks."""
    codes = column.codes
    assert codes is not None
    firsts = np.full(len(column.values), len(codes))
    firsts[codes[::-1]] = np.arange(len(codes))[::-1]
    present = codes[np.sort(firsts[firsts < len(codes)])]
    own = np.arange(len(present))
    if ranks.size > 1:
        parts = ranks.allgather_objects(column.values[present])
        with ranks.together():
            if len({isinstance(part[0], str) for part in parts if len(part)}) > 1:
                raise DataError(f"The {column.label} is text on some ranks and numbers on others.")
        known: dict[Any, int] = {}
        for part in parts[: ranks.rank + 1]:
            own = np.array([known.setdefault(one, len(known)) for one in part.tolist()], np.int64)
    numbers = np.zeros(len(column.values), np.int64)
    numbers[present] = own
    return numbers[codes]
