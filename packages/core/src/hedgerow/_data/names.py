"""Column names: reading them, comparing them, and finding columns by them."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from hedgerow._words import listed, suggest
from hedgerow.interfaces import DataError, ParameterError

T = TypeVar("T")


def read_names(headers: Sequence[Any], role: str) -> tuple[str, ...] | None:
    """Column names as text, or None if all headers are integers, as pandas gives an array."""
    if all(isinstance(header, Integral) for header in headers):
        return None
    names = tuple(map(name_of, headers))
    if (name := repeated(names)) is not None:
        raise DataError(f"{role} has several columns named {name!r}. Rename or drop the others.")
    return names


def name_of(header: Any) -> str:
    """Return a header as text. A MultiIndex's is written as a tuple of Python's own values."""
    if isinstance(header, tuple):
        header = tuple(own.item() if isinstance(own, np.generic) else own for own in header)
    return str(header)


def with_levels_joined(name: str) -> str:
    """XGBoost's name for a column of a MultiIndex. Any other name stays as it is."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if name.startswith("(") and str(levels := ast.literal_eval(name)) == name:
            return " ".join(map(str, levels)) if isinstance(levels, tuple) else name
    return name


def with_underscores(name: str) -> str:
    """Return a column's name as LightGBM saves it, with underscores for its spaces."""
    return name.replace(" ", "_")


def by_any_spelling(names: Sequence[str], items: Sequence[T]) -> dict[str, T]:
    """Return each item under its name, and under that name as LightGBM saves it."""
    own = dict(zip(names, items, strict=True))
    return {with_underscores(name): item for name, item in own.items()} | own


def repeated(names: Sequence[str]) -> str | None:
    return None if len(set(names)) == len(names) else Counter(names).most_common(1)[0][0]


def find_columns(wanted: Sequence[str], names: Sequence[str], role: str) -> list[int]:
    """The position in `names` of each wanted column."""
    positions = {name: position for position, name in enumerate(names)}
    # An imported model has its columns' names as the other library spelled them.
    for respell in with_levels_joined, with_underscores:
        if not positions.keys() >= (sought := set(wanted)):
            others = [name if name in sought else respell(name) for name in names]
            if not repeated(others):
                positions = {name: position for position, name in enumerate(others)} | positions
    if absent := [name for name in wanted if name not in positions]:
        unused = sorted(set(names).difference(wanted))
        raise DataError(
            f"{role} lacks {len(absent)} of the columns seen in training: {listed(absent)}."
            + suggest(absent[0], unused)
        )
    return [positions[name] for name in wanted]


def column_names_in(argument: Any) -> list[str] | None:
    """Return the names if an argument is a column's name or a list of names, and else None."""
    if isinstance(argument, str):
        return [argument]
    if isinstance(argument, list | tuple) and argument:
        return list(argument) if all(isinstance(name, str) for name in argument) else None
    return None


def is_row_index(name: str) -> bool:
    """Return whether this is the name under which pandas stores an unnamed row index."""
    return name.startswith("__index_level_")


def names_in(argument: str, value: Any) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ParameterError(
            f"{argument} takes a column's name or a list of names, not {value!r:.60}."
        )
    return list(map(str, names))


def check_names(argument: str, wanted: Iterable[str], names: Collection[str] | None) -> None:
    known = set(names or ())
    for name in wanted:
        if name not in known:
            hint = (
                suggest(name, names) or f" The columns are {listed(list(names))}."
                if names
                else " The batch has no column names."
            )
            raise DataError(f"There is no column {name!r}, which {argument} names.{hint}")
