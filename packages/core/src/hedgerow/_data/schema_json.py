"""A schema as it is stored in a model file or a scan's cache, and the checks on reading one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Final

from .columns import KIND_WORDS, MAX_CATEGORIES, ColumnKind
from .derived import KINDS
from .names import repeated
from .schema import Schema
from .spellings import LONGEST, SPELLINGS

#: JSON has no token for these.
_INFINITIES: Final = {"inf": math.inf, "-inf": -math.inf}

#: The flags of a `Feature`. The first four are other libraries', which imported models keep.
_RULES: Final = (
    "takes_codes",
    "truncates_codes",
    "is_presumed",
    "absent_is_missing",
    "is_open",
    "is_ordered",
)

#: The fields of a `Feature` that hold a short text, if they apply.
_NOTES: Final = ("unit", "date_order")


def schema_to_json(schema: Schema) -> dict[str, Any]:
    """Return the schema as JSON values, without the entries that are at their defaults."""
    rules = {
        rule: [j for j, column in enumerate(schema.columns) if getattr(column, rule)]
        for rule in _RULES
    }
    spellings = [[j, own.spelling] for j, own in enumerate(schema.columns) if own.spelling]
    notes = {
        note: [[j, text] for j, own in enumerate(schema.columns) if (text := getattr(own, note))]
        for note in _NOTES
    }
    return {
        **{key: entries for key, entries in (rules | notes).items() if entries},
        **({"missing_markers": list(schema.missing_markers)} if schema.missing_markers else {}),
        **({"zero_is_missing": True} if schema.zero_is_missing else {}),
        **({"spellings": spellings} if spellings else {}),
        **({"derived": [own.to_json() for own in schema.derived]} if schema.derived else {}),
        "names": None if schema.names is None else list(schema.names),
        "kinds": [column.kind for column in schema.columns],
        "categories": {
            str(j): [str(c) if c in (math.inf, -math.inf) else c for c in column.categories]
            for j, column in enumerate(schema.columns)
            if column.categories
        },
    }


def schema_from_json(obj: Any) -> Schema:
    """Return the schema that `schema_to_json` wrote, or raise ValueError if it could not have."""
    match obj:
        case {"names": None | list() as names, "kinds": [_, *_] as kinds, "categories": dict()}:
            pass
        case _:
            raise ValueError("A schema must have names, kinds and categories.")
    if not all(isinstance(kind, str) and kind in KIND_WORDS for kind in kinds):
        raise ValueError("The schema has a column of an unknown kind.")
    check_json_names(names, len(kinds))
    levels: dict[int, Iterable[Any]] = {}
    for key, values in obj["categories"].items():
        if not (isinstance(key, str) and key.isdecimal() and int(key) < len(kinds)):
            raise ValueError(f"The schema has categories for {key!r}, which is not a column.")
        is_ordered = int(key) in obj.get("is_ordered", ())
        levels[int(key)] = _read_categories(values, kinds[int(key)], key, is_ordered)
    columns = list(Schema.build(names, kinds, levels).columns)
    for rule in _RULES:
        for j in obj.get(rule, ()):
            if type(j) is not int or not 0 <= j < len(columns):
                raise ValueError(f"The schema has {rule} for {j!r}, which is not a column.")
            columns[j] = replace(columns[j], **{rule: True})  # type: ignore[arg-type]
    for j in obj.get("is_ordered", ()):
        if j not in levels or columns[j].is_open or columns[j].takes_codes:
            raise ValueError(f"The schema has an order for column {j}, which can have none.")
        columns[j] = replace(columns[j], categories=tuple(levels[j]))
    for j, spelling in obj.get("spellings", ()):
        if spelling not in SPELLINGS or not columns[j].is_open:
            raise ValueError(f"The schema has an unknown spelling for column {j}.")
        columns[j] = replace(columns[j], spelling=spelling)
    for note in _NOTES:
        for j, text in obj.get(note, ()):
            if type(text) is not str or len(text) > LONGEST:
                raise ValueError(f"The schema has an unknown {note} for column {j}.")
            columns[j] = replace(columns[j], **{note: text})
    if any(own.kind == "text" and not (own.categories or own.is_open) for own in columns):
        raise ValueError("The schema has a text column without categories.")
    if any(own.is_open and (own.kind != "text" or own.takes_codes) for own in columns):
        raise ValueError("The schema reads the texts of a column that has none.")
    derived = [KINDS[own["kind"]].from_json(own, columns) for own in obj.get("derived", ())]
    if any(column.takes_codes and not column.categories for column in columns):
        raise ValueError("The schema takes codes for a column without categories.")
    markers = obj.get("missing_markers", [])
    if not isinstance(markers, list) or not all(type(text) is str for text in markers):
        raise ValueError("The schema's markers of missing values are not texts.")
    schema = Schema(tuple(columns), tuple(markers), (), bool(obj.get("zero_is_missing")))
    return schema.deriving(derived)


def check_json_names(names: list[Any] | None, count: int) -> None:
    """Raise ValueError unless there are no names, or `count` distinct texts."""
    if names is not None and not (
        len(names) == count and all(type(name) is str for name in names) and repeated(names) is None
    ):
        raise ValueError(f"Expected a distinct name for each of {count} columns.")


def is_increasing(values: Sequence[Any]) -> bool:
    # The first test is for NaN, which a single value would hide from the second.
    return values[0] == values[0] and all(a < b for a, b in pairwise(values))


def _read_categories(values: Any, kind: ColumnKind, key: str, is_ordered: bool) -> list[Any]:
    if isinstance(values, list) and 0 < len(values) <= MAX_CATEGORIES and kind != "empty":
        if kind != "text":
            values = [_INFINITIES.get(v) if isinstance(v, str) else v for v in values]
        allowed = {str} if kind == "text" else {int, float}
        is_typed = set(map(type, values)) <= allowed
        if is_typed and is_increasing(sorted(values) if is_ordered else values):
            return list(values)
    wanted = "without repeats" if is_ordered else "in sorted order"
    raise ValueError(f"The categories of column {key} are not {KIND_WORDS[kind]} {wanted}.")
