"""The labels of survival: what is known of the time of each row's event."""

from functools import partial
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import DataError, Flags, Floats, HostArray

from .inputs import read_table
from .tables import Table

_TIMES: Final = np.dtype([("event", bool), ("time", np.float64)])
_BOUNDS: Final = np.dtype([("lower", np.float64), ("upper", np.float64)])


def censored(time: Any = None, event: Any = None, *, lower: Any = None, upper: Any = None) -> Any:
    """The `y` of `BoostingSurvival`, as a structured array that scikit-learn can split.

    `event` is true or 1 where it happened at `time`, and false or 0 where it had not by then. That
    array is the one that scikit-survival takes. Or give the bounds of each event's time: `upper` is
    infinity if it was not seen, `lower` is 0 if it had already happened, and they are equal if its
    time is known. Dask's series or arrays give a lazy result.
    """
    every = {"time": time, "event": event, "lower": lower, "upper": upper}
    given = {name: values for name, values in every.items() if values is not None}
    if given.keys() not in ({"time", "event"}, {"lower", "upper"}):
        raise DataError("Call censored(time, event), or censored(lower=..., upper=...).")
    names, (first, second) = tuple(given), given.values()
    if type(first).__module__.startswith("pyspark"):
        raise DataError(
            "On Spark, pass the names of two columns of X in place of censored(...): "
            "y=[time, 'event'] or y=['lower', 'upper']."
        )
    if hasattr(first, "to_frame") and hasattr(first, "dask"):
        return first.to_frame(names[0]).assign(**{names[1]: second})
    if hasattr(first, "map_blocks"):
        dtype = _TIMES if "time" in given else _BOUNDS
        return first.map_blocks(partial(_records, names), second, meta=np.empty(0, dtype))
    return _records(names, first, second)


def _records(names: tuple[str, ...], *columns: Any) -> HostArray:
    first, second = (_one_column(*pair) for pair in zip(columns, names, strict=True))
    if len(first) != len(second):
        raise DataError(f"{names[0]} has {len(first):,} rows, but {names[1]} has {len(second):,}.")
    are_times = names[0] == "time"
    _checked_bounds(first, second, are_times)
    records = np.empty(len(first), _TIMES if are_times else _BOUNDS)
    records[names[0]], records[names[1]] = first, second
    return records


def _one_column(values: Any, name: str) -> Floats:
    table, _ = read_table(values, name)
    if table.n_columns != 1:
        raise DataError(f"{name} has {table.n_columns} columns, but it must have one.")
    return _numbers(table, 0)


def _numbers(table: Table, position: int) -> Floats:
    advice = (
        "Times must be numbers, and events 0 or 1. Divide a duration by its unit, as in "
        "(end - start) / np.timedelta64(1, 'D'), and compare a status with its event's value."
    )
    values = table.numbers([position], advice)
    if not isinstance(values, np.ndarray):
        raise DataError(f"{table.label(position)} must be a dense array on the host.")
    return values[:, 0].astype(np.float64)


def holds_bounds(table: Table) -> bool:
    return sorted(name.lower() for name in table.names or ()) == ["lower", "upper"]


def read_bounds(y: Any) -> Floats:
    """Return the earliest and the latest time of each row's event, as (rows, 2)."""
    table, _ = read_table(y, "y")
    if table.n_rows == 0:
        return np.empty((0, 2))
    names = [name.lower() for name in table.names or ()]
    if holds_bounds(table):
        lower = names.index("lower")
        return _checked_bounds(_numbers(table, lower), _numbers(table, 1 - lower), False)
    if len(names) == 2 and names.count("event") == 1:
        event = names.index("event")
        return _checked_bounds(_numbers(table, 1 - event), _numbers(table, event), True)
    # No type, place or other name tells an event from its opposite: published tables use "cens"
    # and "status" for both.
    found = ""
    if table.names and len(names) == 2:
        found = (
            f"y has the columns {table.names[0]!r} and {table.names[1]!r}, and neither is named "
            "'event', so it does not say whether a true flag means an event or a censored row. "
        )
    raise DataError(
        f"{found}Survival needs y=hedgerow.censored(time, event=...), where event is true or 1 if "
        "it happened at that time, and false or 0 if the row is censored. Or pass "
        "censored(lower=..., upper=...), or two columns with either pair of names."
    )


def _checked_bounds(first: Floats, second: Floats, are_times: bool) -> Floats:
    def refuse(wrong: Flags, values: Floats, name: str, rule: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            found = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
            raise DataError(f"The {name} in row {row} is {found}. It must be {rule}.")

    name = "time" if are_times else "lower bound"
    refuse(~(np.isfinite(first) & (first >= 0)), first, name, "a finite number of at least 0")
    if are_times:
        rule = "1 or true if it happened, and 0 or false if the time is censored"
        refuse((second != 0) & (second != 1), second, "event", rule)
        second = np.where(second == 1, first, np.inf)
    refuse(np.isnan(second), second, "upper bound", "infinity if the event was not seen")
    refuse(first > second, first, "lower bound", "no more than the upper bound")
    return np.column_stack((first, second)) + 0.0
