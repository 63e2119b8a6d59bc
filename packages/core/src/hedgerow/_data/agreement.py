"""Finding the one schema of a table whose rows or columns are spread over ranks."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from hedgerow._words import listed, suggest
from hedgerow.interfaces import Collective, DataError, ParameterError

from .columns import KIND_WORDS
from .limits import check_shape
from .orders import common_order
from .ranks import Outline, Surveyed, pool_levels, stack_columns, stack_rows
from .schema import Schema
from .spellings import has_much_to_read
from .tables import column_label


def agree_schema(
    table: Surveyed,
    categorical_features: Iterable[str | int] | None,
    collective: Collective,
    by: str,
    text_features: Iterable[str | int] | None = None,
) -> tuple[Schema, range]:
    """The schema of the whole table, and the features that this rank holds.

    `by` is "row" or "column". Every rank gets the same schema, or raises the same error.
    """
    with collective.together():
        check_split(by)
        local = Outline.of(table)
    outlines = collective.allgather_objects(local)

    with collective.together():
        if by == "row":
            whole = stack_rows(outlines, "X")
            owned = range(len(whole.kinds))
        else:
            whole = stack_columns(outlines)
            start = sum(len(part.kinds) for part in outlines[: collective.rank])
            owned = range(start, start + table.n_columns)
        check_shape(whole.n_rows, len(whole.kinds), "X")
        if not whole.kinds:
            raise DataError(
                f"X has 0 feature(s) (shape=({whole.n_rows}, 0)) while a minimum of 1 is required."
            )
        kept_whole = pick_columns(categorical_features, whole.names, len(whole.kinds))
        named = _named_texts(text_features, whole, kept_whole)
        categorical = kept_whole | whole.categorical
        texts = {j for j in categorical - kept_whole if whole.kinds[j] == "text"}
        own = {j for j in categorical if j in owned and table.n_rows}
        opened = named | {
            j for j in (own & texts) - named if table.has_much_to_read(j - owned.start)
        }
        levels = {j: table.levels(j - owned.start) for j in sorted(own - opened)}
        orders = {j: table.orders(j - owned.start) for j in sorted(own)}
    reports = collective.allgather_objects(((categorical, named), levels, opened, orders))
    choices, parts, found, declared = zip(*reports, strict=True)

    with collective.together():
        if any(choice != choices[0] for choice in choices):
            raise ParameterError(
                "categorical_features must be the same on every rank, as must text_features."
            )
        opened = opened.union(*found)
        pooled: dict[int, Iterable[Any]] = {
            j: pool_levels((part.get(j, ()) for part in parts), column_label(whole.names, j, "X"))
            for j in sorted(categorical - opened)
        }
        if collective.size > 1:
            opened |= {j for j in texts - opened if has_much_to_read(pooled[j])}
        closed = {j: pooled[j] for j in pooled.keys() - opened}
        common = {j: common_order(part.get(j, ()) for part in declared) for j in categorical}
        schema = Schema.build(whole.names, whole.kinds, closed)
        schema = replace(schema, declared_orders={j: own for j, own in common.items() if own})
        return schema.changed({j: replace(schema.columns[j], is_open=True) for j in opened}), owned


def _named_texts(text_features: Any, whole: Outline, kept_whole: set[int]) -> set[int]:
    """Return the columns with any text that `text_features` names, or raise if it names others."""
    named = pick_columns(text_features, whole.names, len(whole.kinds), "text_features")
    for j in sorted(named):
        label = column_label(whole.names, j, "X")
        if j in kept_whole:
            raise ParameterError(f"Both text_features and categorical_features name the {label}.")
        if whole.kinds[j] not in ("text", "empty"):
            raise ParameterError(
                f"text_features names the {label}, which holds {KIND_WORDS[whole.kinds[j]]}."
            )
    return {j for j in named if whole.kinds[j] == "text"}


def check_split(by: str) -> None:
    if by not in ("row", "column"):
        raise ParameterError(f"Data is split by 'row' or by 'column', not by {by!r}.")


def pick_columns(
    features: Any,
    names: tuple[str, ...] | None,
    count: int,
    parameter: str = "categorical_features",
) -> set[int]:
    """Return the columns that a parameter picks, by name, by index or as a mask."""
    if features is None:
        return set()
    if isinstance(features, str | bytes) or not isinstance(features, Iterable):
        raise ParameterError(
            f"{parameter} must be a list of column names or indices, not {features!r}. "
            "Text and category columns are categorical without it."
        )
    features = list(features)
    if len(features) == count and all(isinstance(flag, bool | np.bool_) for flag in features):
        return set(np.flatnonzero(features).tolist())

    positions = {name: position for position, name in enumerate(names or ())}
    chosen = set()
    for feature in features:
        if isinstance(feature, str):
            if feature not in positions:
                raise ParameterError(
                    f"{parameter} names {feature!r}, which is not a column of X."
                    + _name_hint(feature, names)
                )
            chosen.add(positions[feature])
        elif (
            isinstance(feature, Integral)
            and not isinstance(feature, bool)
            and 0 <= int(feature) < count
        ):
            chosen.add(int(feature))
        else:
            raise ParameterError(
                f"{parameter} holds {feature!r}, but it takes column names, indices "
                f"from 0 to {count - 1}, or one boolean for each of the {count} columns."
            )
    return chosen


def _name_hint(name: str, names: tuple[str, ...] | None) -> str:
    if names is None:
        return " X has no column names, so give indices."
    return suggest(name, names) or f" Its columns are {listed(names)}."
