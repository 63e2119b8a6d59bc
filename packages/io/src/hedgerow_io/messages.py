"""Notes and errors, worded for the command line or for Python, whichever is reading."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from shlex import quote
from typing import Final, TypeVar

import pyarrow as pa

from hedgerow.interfaces import DataError
from hedgerow.interfaces.sources import ROLE_OF_ARGUMENT
from hedgerow.toolkit import listed, nearest, shown

T = TypeVar("T")

ON_COMMAND_LINE: Final = ContextVar("ON_COMMAND_LINE", default=False)

#: If it is a list, notes go there and are not shown.
HELD_NOTES: Final[ContextVar[list[str] | None]] = ContextVar("HELD_NOTES", default=None)

#: The options that are arguments of `scan` or `predict_batches`. The others belong to `Files`.
_ARGUMENTS: Final = (*ROLE_OF_ARGUMENT.values(), "drop", "keep")


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable this value within the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def note(message: str) -> None:
    """Tell the user of a choice made for them: on standard error, or from Python in the log."""
    if (held := HELD_NOTES.get()) is not None:
        held.append(message)
    elif ON_COMMAND_LINE.get():
        print(message, file=sys.stderr)
    else:
        logging.getLogger("hedgerow").warning(message)


@contextmanager
def each_note_once() -> Iterator[None]:
    """Hold the block's notes back until it ends, and then show those that differ."""
    held: list[str] = []
    try:
        with setting(HELD_NOTES, held):
            yield
    finally:
        for message in dict.fromkeys(held):
            note(message)


def option(name: str, value: object = None, *, like: str = "") -> str:
    """Spell an option as the user would write it, in a shell or in Python.

    Without a `value`, `like` stands for one in the shell, as N does in ``--skip N``.
    """
    if ON_COMMAND_LINE.get():
        typed = like if value is None or value is True else quote(str(value))
        return f"--{name.replace('_', '-')} {typed}".rstrip()
    if name == "categorical":
        return "categorical_features" + ("" if value is None else f"=[{value!r}]")
    if name in _ARGUMENTS:
        return name if value is None else f"{name}={value!r}"
    return f"hedgerow_io.Files(path, {name}={'...' if value is None else repr(value)})"


def suggestion(name: str, known: Sequence[str]) -> str:
    """Return a sentence that offers the known names nearest to a misspelt one."""
    if near := nearest(name, known):
        return f"Did you mean {' or '.join(map(shown, near))}?"
    return f"The names are {listed(known)}."


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    """Start the message of a data error in the block with the name of its file."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise DataError(f"{name}: A column has a type that cannot be used: {error}") from error
