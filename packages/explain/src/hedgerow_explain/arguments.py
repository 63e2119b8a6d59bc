"""Checking what the user passes to the explaining functions, and what those need installed."""

from collections.abc import Sequence
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np

from hedgerow.interfaces import ParameterError
from hedgerow.toolkit import listed, suggest


def checked_count(least: int, name: str, value: Any) -> int:
    """Return an argument as an int, or raise if it is not a whole number from `least` up."""
    if not _is_whole(value) or value < least:
        raise ParameterError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def checked_limit(name: str, value: Any) -> int | None:
    """Return an argument that is a count above zero, or None for no limit."""
    return None if value is None else checked_count(1, name, value)


def position_of(name: str, choice: Any, labels: Sequence[Any]) -> int:
    """Return the position of a chosen label. A number is a position if all labels are text."""
    if np.isscalar(choice) and choice in labels:
        return labels.index(choice)
    named = all(isinstance(label, str) for label in labels)
    if named and _is_whole(choice) and 0 <= choice < len(labels):
        return int(choice)
    raise ParameterError(
        f"{name} must be one of {listed(labels)}"
        + (f", or a position below {len(labels):,}" if named else "")
        + f", not {choice!r}."
        + (suggest(choice, labels) if named and isinstance(choice, str) else "")
    )


def optional_library(module: str) -> Any:
    """Import a module, or raise an error that says what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        name = module.partition(".")[0]
        raise ImportError(f"This needs {name}. Install it with `pip install {name}`.") from error


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
