"""Turns `--set NAME=VALUE` into an estimator's parameters."""

import ast
from collections.abc import Mapping, Sequence
from shlex import quote
from typing import Any

from hedgerow.interfaces import ParameterError
from hedgerow.toolkit import advice_on_setting, shown
from hedgerow_io.messages import suggestion

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_settings(settings: Sequence[str], known: Sequence[str]) -> dict[str, Any]:
    """Return the parameters that the settings give. Raise for a name that is not `known`."""
    parameters = {}
    for setting in settings:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not (equals and value):
            raise ParameterError(
                f"--set takes NAME=VALUE, as in max_depth=4, not {shown(setting)}."
            )
        name = name.lower().replace("-", "_")
        if name not in known:
            advice = advice_on_setting(name, {name: _value(value)}, known, _as_flags)
            raise ParameterError(
                f"There is no parameter {shown(name)}. {advice or suggestion(name, known)}"
            )
        if name == "categorical_features":
            raise ParameterError("Name categorical columns with --categorical COL.")
        parameters[name] = _value(value)
    return parameters


def _as_flags(settings: Mapping[str, Any]) -> str:
    if "categorical_features" in settings:
        return "Name categorical columns with --categorical COL."
    flags = (f"--set {quote(f'{name}={own}')}" for name, own in settings.items())
    return f"Write {' '.join(flags)}."


def _value(text: str) -> Any:
    """Parse a Python literal, a word, or a list of these joined by commas."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        if text.startswith("[") or ("," in text and not text.startswith("{")):
            return [_value(part.strip()) for part in text.strip("[]").split(",")]
        return text
    return list(value) if isinstance(value, tuple) else value
