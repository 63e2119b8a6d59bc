"""Column names: reading them, comparing them, and finding columns by them."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from hedgerow._words import listed, suggest
from hedgerow.interfaces import DataError


def read_names(headers: Sequence[Any], role: str) -> tuple[str, ...] | None:
    """Column names as text, or None if all headers are integers, as pandas gives an array."""
    if all(isinstance(header, Integral) for header in headers):
        return None
    names = tuple(map(str, headers))
    if (name := repeated(names)) is not None:
        raise DataError(f"{role} has several columns named {name!r}. Rename or drop the others.")
    return names


def repeated(names: Sequence[str]) -> str | None:
    return None if len(set(names)) == len(names) else Counter(names).most_common(1)[0][0]


def find_columns(wanted: Sequence[str], names: Sequence[str], role: str) -> list[int]:
    """The position in `names` of each wanted column."""
    positions = {name: position for position, name in enumerate(names)}
    if absent := [name for name in wanted if name not in positions]:
        unused = sorted(set(names).difference(wanted))
        raise DataError(
            f"{role} lacks {len(absent)} of the columns seen in training: {listed(absent)}."
            + suggest(absent[0], unused)
        )
    return [positions[name] for name in wanted]
