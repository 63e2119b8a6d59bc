"""Notes on standard error, and helpers that word the command line's messages."""

from collections.abc import Sequence
from shlex import quote

import click

from hedgerow._words import listed, nearest, shown


def note(message: str) -> None:
    """Tell the user of a choice made for them. Standard output is kept for results."""
    click.echo(message, err=True)


def flag(option: str, value: str) -> str:
    """An option as the user would type it in a shell."""
    return f"{option} {quote(value)}"


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the known names nearest to a misspelt one."""
    if near := nearest(name, known):
        return f"Did you mean {' or '.join(map(shown, near))}?"
    return f"The names are {listed(known)}."
