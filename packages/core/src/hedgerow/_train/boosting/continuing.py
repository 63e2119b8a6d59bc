"""``init_model``: making an earlier model the start of a fit on new data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow._data import Feature, Schema, Table
from hedgerow._model import FittedModel, Model, model_of
from hedgerow._params.defaults import AUTO
from hedgerow.interfaces import INDEX, DataError, Objective, ParameterError, Trees

#: Two names for one loss.
_LOGISTIC: Final = {"binary:logistic", "reg:logistic"}


def earlier_model(init_model: Any) -> FittedModel | None:
    """The model of a fitted estimator or a file, cut to the rounds that predict."""
    if init_model is None:
        return None
    if isinstance(init_model, str | os.PathLike):
        model = Model.load(init_model)
    else:
        model = model_of(init_model, "init_model must be a fitted Hedgerow estimator or a path")
    return replace(
        model.first_rounds(model.used_rounds),
        best_iteration=None,
        objective=None,
        objective_settings=None,
    )


def with_earlier_categoricals(
    earlier: FittedModel, table: Table, chosen: Sequence[str | int] | None
) -> list[str | int]:
    """`categorical_features`, with the columns that were categorical before."""
    names = earlier.schema.names if table.names is not None or not table.n_columns else None
    known = np.flatnonzero(earlier.schema.n_categories).tolist()
    if chosen and isinstance(chosen[0], bool):
        chosen = np.flatnonzero(chosen).tolist()
    return [*(chosen or ()), *(names[index] if names else index for index in known)]


def continued(
    earlier: FittedModel,
    estimator: str,
    parameters: Mapping[str, Any],
    schema: Schema,
    objective: Objective,
    link: str,
) -> FittedModel:
    """The earlier model, knowing the categories of `schema` too. It predicts as it did."""
    if earlier.estimator != estimator or (
        earlier.link != link and {earlier.link, link} != _LOGISTIC
    ):
        raise ParameterError(
            f"init_model is a {earlier.estimator} for {earlier.link}, "
            f"which a {estimator} for {link} cannot continue."
        )
    for name in ("multi_strategy", "quantile_alpha"):
        if parameters[name] not in (earlier.parameters[name], AUTO):
            raise ParameterError(f"init_model has {name}={earlier.parameters[name]!r}: keep it.")
    if not (objective.scales_targets or earlier.scaling.is_identity):
        raise ParameterError(
            f"init_model has scaled targets, so the objective {objective.name} cannot continue it."
        )
    old, new = earlier.schema.columns, schema.columns
    if earlier.schema.names and schema.names:
        by_name = {column.name: column for column in new}
        # Encoding names any column that is absent.
        new = tuple(by_name.get(column.name, column) for column in old)
    elif len(old) != len(new):
        raise DataError(f"X has {len(new)} features, but init_model has {len(old)}.")
    merged = replace(earlier.schema, columns=tuple(map(_merged, old, new, range(len(old)))))
    return replace(earlier, schema=merged, trees=_recoded(earlier.trees, earlier.schema, merged))


def _merged(old: Feature, new: Feature, index: int) -> Feature:
    if old.kind == "empty":
        return replace(new, name=old.name)
    if new.kind != old.kind or old.takes_codes:
        return old
    if new.categories and not old.categories:
        raise DataError(f"The column {old.name or index!r} is not categorical in init_model.")
    return replace(old, categories=tuple(sorted({*old.categories, *new.categories})))


def _recoded(trees: Trees, old: Schema, new: Schema) -> Trees:
    """Bitsets over the new vocabularies. A new category goes where it went when it was unknown."""
    if np.array_equal(old.n_categories, new.n_categories):
        return trees
    known = {}
    for feature in np.flatnonzero(old.n_categories).tolist():
        before = set(old.columns[feature].categories)
        known[feature] = np.array([level in before for level in new.columns[feature].categories])
    n_words, bitsets = np.zeros(len(trees.feature), INDEX), [trees.bitsets[:0]]
    for node in np.flatnonzero(trees.n_words).tolist():
        was_known = known[trees.feature[node]]
        left = np.full(len(was_known), trees.missing_left[node])
        left[was_known] = trees.categories_left(node, was_known.sum())
        bitsets.append(Trees.bitset_of(left))
        n_words[node] = len(bitsets[-1])
    return replace(trees, n_words=n_words, bitsets=np.concatenate(bitsets))
