"""A graph's inputs, and the features that it makes of them: from a matrix, or from raw columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import LEAF, ExportError, FeatureCoding, PortableModel
from hedgerow.toolkit.encoding import (
    NEAR_ZERO,
    Calendar,
    Combination,
    Derivation,
    PairStatistics,
    pair_keys,
)
from hedgerow.toolkit.models import Schema

from ..common import on_features, takes_numbers
from .categories import number_codes, text_codes
from .graph import TEXT, Graph, Value, is_storable
from .spellings import spelled
from .texts import alphabet_of, text_features


def read_matrix(graph: Graph, model: PortableModel) -> Value:
    """Add the input X, and return it with NaN for all that the model takes for missing."""
    return _cleaned(graph.input("X", np.float32, len(model.features)), model)


def column_names(schema: Schema) -> list[str]:
    """Return the names of the inputs, or raise if a column's cannot be one."""
    names = list(map(schema.label, range(len(schema))))
    for name in names:
        if not name or "\0" in name or not is_storable(name):
            raise ExportError(
                f"An ONNX input cannot be named {name!r:.60}. Rename that column and train again."
            )
    return names


def read_columns(graph: Graph, model: PortableModel, source: Model) -> tuple[PortableModel, Value]:
    """Add an input for each column, and compute those features that the trees split on.

    Return the model with only those features, and their (rows, features) float64 values.
    """
    schema = source.schema
    cells = [
        graph.input(name, TEXT if column.kind == "text" else np.float64)
        for name, column in zip(column_names(schema), schema.columns, strict=True)
    ]
    split = set(model.trees.feature.tolist()) - {LEAF} or {0}
    wanted = [own for own in schema.combinations if split.intersection(schema.numbers_of(own))]
    combined = [number for own in wanted for number in schema.numbers_of(own)]
    places = {at: int(schema.places[at]) for own in wanted for at in own.columns}
    used = sorted(split.difference(combined).union(places.values()))
    found = _own_features(cells, schema, set(used), source.unknown_category == "error")
    found |= _read_features(cells, schema, set(used))
    features = graph.concat([found[number][:, None] for number in used], 1)
    model = on_features(model, used + combined)
    is_derived = np.isin(used, list(schema.derived_features))
    features = _cleaned(features, replace(model, features=model.features[: len(used)]), is_derived)
    return model, with_combinations(
        features, wanted, {at: used.index(own) for at, own in places.items()}
    )


def with_combinations(
    features: Value, wanted: Sequence[Combination], places: Mapping[int, int] | range
) -> Value:
    """Return a matrix with the combinations' features after its own. `places` finds the inputs."""
    graph, parts = features.graph, [features]

    @cache
    def column(at: int) -> Value:
        return features[:, places[at]].astype(np.float64)

    for own in wanted:
        inputs = map(column, own.columns)
        if isinstance(own, PairStatistics):
            keys, table = own.with_new_pair
            rows = pair_keys(*inputs).looked_up(dict(zip(keys.tolist(), count())))
            parts.append(graph.constant(table, np.int8)[rows].astype(features.dtype))
        else:
            parts += [each[:, None].astype(features.dtype) for each in own.compute(*inputs)]
    return graph.concat(parts, 1) if wanted else features


def _cleaned(features: Value, model: PortableModel, is_derived: Any = False) -> Value:
    """Return the features with NaN for markers of missing values, and with whole codes in range."""
    # No comparison with NaN holds, so it spares the features to which a step does not apply.
    is_plain = takes_numbers(model) & np.logical_not(is_derived)
    for marker in model.missing_numbers:
        features = features.unless(features.equals(np.where(is_plain, marker, np.nan)), np.nan)
    if model.zero_is_missing:
        is_zero = np.abs(features) <= np.where(is_plain, NEAR_ZERO, np.nan)
        features = features.unless(is_zero, np.nan)
    if not any(own.categories for own in model.features):
        return features
    least, stop, others = np.array(list(map(_range_of_codes, model.features))).T
    is_outside = (features <= least) | (features >= stop)
    # A code that is truncated may lie between -1 and 0.
    codes = features.apply("Abs").apply("Floor").where(features > least, features)
    return codes.unless(is_outside, others)


def _range_of_codes(feature: FeatureCoding) -> tuple[float, float, float]:
    """Return the numbers between which a feature's codes lie, and what any other stands for."""
    if not (n_codes := len(feature.categories)):
        return np.nan, np.nan, np.nan
    truncates = feature.takes_codes and feature.truncates_codes
    below_zero = -1 if truncates else -np.finfo(np.float32).smallest_normal
    return float(below_zero), n_codes, n_codes - 1 if feature.takes_codes else np.nan


def _own_features(
    cells: Sequence[Value], schema: Schema, used: set[int], refuses_unknown: bool
) -> dict[int, Value]:
    """Return by their numbers as features the used columns, with codes for their categories."""
    found, texts = {}, []
    for at, column in enumerate(schema.columns):
        is_strict = refuses_unknown and bool(column.categories) and not column.is_open
        if schema.places[at] not in used and not is_strict:
            continue
        if column.kind == "text":
            texts.append(at)
        elif column.categories and not column.takes_codes:
            found[at] = number_codes(cells[at], column, is_strict)
        else:
            found[at] = cells[at]
    columns = [schema.columns[at] for at in texts]
    codes = text_codes([cells[at] for at in texts], columns, refuses_unknown)
    found |= dict(zip(texts, codes, strict=True))
    return {int(schema.places[at]): value for at, value in found.items()}


def _read_features(cells: Sequence[Value], schema: Schema, used: set[int]) -> dict[int, Value]:
    """Return by their numbers the features of dates and text, if one of their kind is used."""

    @cache
    def reading(at: int) -> Value:
        return spelled(cells[at], schema.columns[at]) if schema.columns[at].spelling else cells[at]

    found: dict[int, Value] = {}
    of_texts: dict[int, list[tuple[Derivation, list[int]]]] = {}
    for own in schema.readings:
        if used.isdisjoint(numbers := schema.numbers_of(own)):
            continue
        if schema.columns[own.columns[0]].is_words:
            of_texts.setdefault(own.columns[0], []).append((own, numbers))
        else:
            found.update(zip(numbers, _traced(own, *map(reading, own.columns)), strict=True))
    if not of_texts:
        return found
    alphabet = alphabet_of(cells[0].graph, schema.derived)
    for at, pairs in of_texts.items():
        values = text_features(cells[at], schema.columns[at], [own for own, _ in pairs], alphabet)
        found.update(zip([n for _, numbers in pairs for n in numbers], values, strict=True))
    return found


def _traced(derivation: Derivation, *readings: Value) -> list[Value]:
    """Return the features of numbers or dates, by running the core's own arithmetic on them."""
    if isinstance(derivation, Calendar):
        readings = (readings[0] + _clock_offsets(readings[0], derivation),)
        derivation = replace(derivation, changes=(), offsets=(0,))
    return list(derivation.compute(*readings))


def _clock_offsets(seconds: Value, calendar: Calendar) -> Value:
    """Return the seconds by which the zone is ahead of UTC at each moment, by a binary search."""
    graph, n_steps = seconds.graph, len(calendar.changes).bit_length()
    changes = np.full(2**n_steps, np.nan)
    changes[1 : 1 + len(calendar.changes)] = calendar.changes
    n_passed = graph.constant(0)
    for step in reversed(range(n_steps)):
        tried = n_passed + 2**step
        n_passed = tried.where(graph.constant(changes)[tried] <= seconds, n_passed)
    return graph.constant(calendar.offsets, np.float64)[n_passed]
