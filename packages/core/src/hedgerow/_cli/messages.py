"""The wording that notes and errors share."""

from collections.abc import Sequence
from difflib import get_close_matches
from shlex import quote

import click

_MOST_LISTED = 8


def note(message: str) -> None:
    """Tell the user of a choice made for them. Standard output is kept for results."""
    click.echo(message, err=True)


def flag(option: str, value: str) -> str:
    """An option as the user would type it in a shell."""
    return f"{option} {quote(value)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(text: object, limit: int = 60) -> str:
    """Text from a file, quoted, cut short and with control characters made visible."""
    whole = str(text)
    return repr(whole if len(whole) <= limit else whole[:limit] + "...")


def listed(names: Sequence[object]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(map(shown, names[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")


def nearest(name: str, known: Sequence[str]) -> list[str]:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    return [by_lower_case[near] for near in get_close_matches(name.lower(), by_lower_case)]


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the known names nearest to a misspelt one."""
    if near := nearest(name, known):
        return f"Did you mean {' or '.join(map(shown, near))}?"
    return f"The names are {listed(known)}."
