"""Helpers that word counts, values and suggestions in errors, notes and reports."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Final

_MOST_SHOWN: Final = 60
_MOST_LISTED: Final = 8


def counted(count: int, one: str, several: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def quantity(value: float, digits: int = 3) -> str:
    """Format a number for a reader: with so many significant digits, or all its whole ones."""
    if 1 <= abs(value) < 1e12:
        digits = max(digits, len(f"{abs(value):.0f}"))
    return f"{value + 0.0:,.{digits}g}"


def shown(value: object) -> str:
    """A user's value, cut short. Text is quoted, with its control characters made visible."""
    if isinstance(value, str):
        return repr(value[:_MOST_SHOWN] + "..." * (len(value) > _MOST_SHOWN))
    return repr(value)[:_MOST_SHOWN]


def listed(values: Sequence[object]) -> str:
    more = len(values) - _MOST_LISTED
    first = ", ".join(map(shown, values[:_MOST_LISTED]))
    return f"{first} and {more:,} more" if more > 0 else first


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """Up to three of the `known` names closest to `name`, best first, ignoring letter case."""
    folded = {other.casefold(): other for other in known}
    return [folded[match] for match in get_close_matches(name.casefold(), folded)]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known names, to end an error with. It may be empty."""
    near = nearest(name, known)
    return f" The nearest names to {name!r} are: {listed(near)}." if near else ""


def warn_user(message: str) -> None:
    """Warn at the line of the user's program that called Hedgerow."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("hedgerow.", "hedgerow_")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
