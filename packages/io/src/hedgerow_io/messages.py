"""Notes on standard error, and helpers that word the command line's messages."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from shlex import quote

import click

from hedgerow._progress import LOG
from hedgerow._words import listed, nearest, shown


def note(message: str) -> None:
    """Tell the user of a choice made for them. Standard output is kept for results."""
    click.echo(message, err=True)


@contextmanager
def showing_the_log(is_shown: object) -> Iterator[None]:
    handler, level = logging.StreamHandler(), LOG.level
    if is_shown:
        LOG.addHandler(handler)
        LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)


def flag(option: str, value: str) -> str:
    """An option as the user would type it in a shell."""
    return f"{option} {quote(value)}"


def with_margin_flag(message: str) -> str:
    """Return a message of the library with its argument `base_margin` spelt as the flag."""
    # A quoted column or a file may have that name too, but not between spaces.
    return re.sub(r"(?<!\S)base_margin(?=[=, ])", "--base-margin", message).replace(
        "--base-margin=", "--base-margin "
    )


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the known names nearest to a misspelt one."""
    if near := nearest(name, known):
        return f"Did you mean {' or '.join(map(shown, near))}?"
    return f"The names are {listed(known)}."
