"""Rules for a parameter's value, and the ways to combine them."""

import ast
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Final

from hedgerow._data.names import name_of


@dataclass(frozen=True)
class Rule:
    wanted: str  #: ends the sentence "It must be ..."
    accepts: Callable[[Any], bool]
    #: To one spelling, so that 1 and 1.0 give one file.
    normalise: Callable[[Any], Any] = lambda value: value


def is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def whole(low: int, high: int = 2**31 - 1) -> Rule:
    return Rule(
        f"a whole number from {low} to {high:,}",
        lambda value: is_number(value, Integral) and low <= value <= high,
        int,
    )


def real(wanted: str, accepts: Callable[[float], bool]) -> Rule:
    return Rule(wanted, lambda v: is_number(v) and accepts(v), lambda v: float(v) + 0.0)


def one_of(*choices: Any) -> Rule:
    wanted = " or ".join(map(repr, choices))
    return Rule(wanted, lambda value: isinstance(value, str | None) and value in choices)


def also(spelling: str | int, meaning: Any) -> Rule:
    """Return the rule for another library's way to write one value."""
    return Rule(
        repr(spelling),
        lambda value: isinstance(value, str | Integral) and value == spelling,
        lambda value: meaning,
    )


def instance(wanted: str, *kinds: Any) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, kinds))


def optional(rule: Rule, default: Any = None) -> Rule:
    return Rule(
        f"None or {rule.wanted}",
        lambda value: value is None or rule.accepts(value),
        lambda value: default if value is None else rule.normalise(value),
    )


def list_of(rule: Rule) -> Rule:
    """Return the rule for a list of such values, where one alone stands for a list of one."""

    def items(value: Any) -> list[Any]:
        ordered = isinstance(value, Iterable) and not isinstance(value, str | set | Mapping)
        return list(value) if ordered else [value]

    return Rule(
        f"{rule.wanted}, or a list of them",
        lambda value: all(map(rule.accepts, items(value))),
        lambda value: [rule.normalise(item) for item in items(value)] or None,
    )


def either(*rules: Rule, wanted: str = "") -> Rule:
    return Rule(
        wanted or " or ".join(rule.wanted for rule in rules),
        lambda value: any(rule.accepts(value) for rule in rules),
        lambda value: next(rule for rule in rules if rule.accepts(value)).normalise(value),
    )


def sequence(rule: Rule, least: int = 1) -> Rule:
    def accepts(value: Any) -> bool:
        is_sequence = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
        return is_sequence and len(value) >= least and all(map(rule.accepts, value))

    return Rule("a list of them", accepts, lambda value: list(map(rule.normalise, value)))


COLUMN: Final = Rule(
    "a column's name or index",
    lambda value: isinstance(value, str | tuple) or is_number(value, Integral),
    lambda value: name_of(value) if isinstance(value, str | tuple) else int(value),
)


def per_column(rule: Rule, wanted: str) -> Rule:
    """Return the rule for a value for each column in turn, or a mapping or series of some."""
    mapping = Rule(
        wanted,
        lambda v: (
            hasattr(v, "items")
            and all(COLUMN.accepts(key) and rule.accepts(item) for key, item in v.items())
        ),
        lambda v: {COLUMN.normalise(key): rule.normalise(item) for key, item in v.items()} or None,
    )
    return either(mapping, sequence(rule), wanted=wanted)


def under_keys(**rules: Rule) -> Rule:
    """Return the rule for a mapping with just these keys, each of whose values has its own rule."""
    return Rule(
        "{" + ", ".join(f"{key!r}: {rule.wanted}" for key, rule in rules.items()) + "}",
        lambda value: (
            isinstance(value, Mapping)
            and value.keys() == rules.keys()
            and all(rule.accepts(value[key]) for key, rule in rules.items())
        ),
        lambda value: {key: rule.normalise(value[key]) for key, rule in rules.items()},
    )


def also_as_text(rule: Rule) -> Rule:
    """Return the rule that also takes a value as text, such as XGBoost's ``"(1,0,-1)"``."""

    def parsed(value: Any) -> Any:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(value) if isinstance(value, str) else value
        return value

    return Rule(rule.wanted, lambda v: rule.accepts(parsed(v)), lambda v: rule.normalise(parsed(v)))
