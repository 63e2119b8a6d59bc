"""Column names: reading them, comparing them, and finding columns by them."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from hedgerow.interfaces import DataError


def read_names(headers: Sequence[Any], role: str) -> tuple[str, ...] | None:
    """None if all headers are integers, which is how pandas marks an array's columns."""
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


def suggest(name: str, names: Sequence[str]) -> str:
    """A sentence with the nearest names, or nothing."""
    folded = {other.casefold(): other for other in names}
    nearest = [folded[match] for match in get_close_matches(name.casefold(), folded)]
    return f" The nearest names to {name!r} are: {listed(nearest)}." if nearest else ""


def listed(values: Sequence[Any], limit: int = 5) -> str:
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(f"{value!r:.80}" for value in values[:limit]) + more
