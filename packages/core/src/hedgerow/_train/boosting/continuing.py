"""``init_model``: making an earlier model the start of a fit on new data."""

import os
from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow._data import Feature, Schema, table_on
from hedgerow._data.derived import PairStatistics
from hedgerow._data.names import by_any_spelling
from hedgerow._dataset.dataset import Dataset
from hedgerow._dataset.given import GivenData, with_named_columns
from hedgerow._dataset.state import DatasetState
from hedgerow._model import FittedModel, Model, model_of
from hedgerow._params.config import BoostingConfig, Config
from hedgerow._params.matching import spelled
from hedgerow._train.fit import Job
from hedgerow.interfaces import INDEX, DataError, Objective, ParameterError, Trees

from .finishing import with_log_factors

#: Two names for one loss.
_LOGISTIC: Final = {"binary:logistic", "reg:logistic"}


def earlier_model(init_model: Any) -> FittedModel | None:
    """Return the model of a fitted estimator or a file, cut to the rounds that predict."""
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
    earlier: FittedModel, job: Job, data: GivenData, config: Config
) -> tuple[GivenData, Config]:
    """Name the earlier model's categories in `categorical_features`, and its texts likewise."""
    if isinstance(data.X, Dataset):
        return data, config
    if known_combinations := [own.spelling for own in earlier.schema.combinations]:
        config = replace(config, derived_features=spelled(known_combinations, earlier.schema))
    X, labels = with_named_columns(data.X, data.labels, job.ranks, config.data_split)
    with job.ranks.together():
        table = table_on(job.backend, X)
    names = earlier.schema.names if table.names is not None or not table.n_columns else None
    if names and table.names:
        spelt = by_any_spelling(table.names, table.names)
        names = tuple(spelt.get(name, name) for name in names)
    columns = dict(enumerate(earlier.schema.columns))
    known = [at for at, own in columns.items() if own.categories and not own.is_open]
    chosen = config.categorical_features or ()
    if chosen and isinstance(chosen[0], bool):
        chosen = np.flatnonzero(chosen).tolist()
    chosen = [*chosen, *(names[index] if names else index for index in known)]
    texts = [names[at] if names else at for at, own in columns.items() if own.is_open]
    config = replace(config, categorical_features=chosen, text_features=texts)
    return GivenData(table, labels), config


def continued(
    earlier: FittedModel,
    config: BoostingConfig,
    dataset: DatasetState,
    objective: Objective,
    link: str,
) -> tuple[FittedModel, DatasetState]:
    """Return the earlier model and the data set on one schema, which has the categories of both.

    The model's trees predict as they did, but it loses what it learned after its last round.
    """
    _check_can_continue(earlier, config, objective, link)
    schema = _merged_schema(earlier.schema, dataset.schema)
    read = _as_read(schema, dataset.schema if dataset.source is None else schema)
    if dataset.source is None and read != dataset.schema:
        raise DataError(
            "init_model has other columns or categories than this Dataset. Make the Dataset with "
            "like=the one that trained that model, or pass X and y."
        )
    if dataset.data_split != "column" or dataset.ranks.size == 1:
        dataset = replace(dataset, columns=range(len(schema)))
    elif len(dataset.schema) != len(schema):
        raise DataError("Under data_split='column', X must have init_model's columns.")
    trees = _recoded(earlier.trees, earlier.schema, schema)
    model = replace(earlier, schema=schema, trees=trees, baseline=None)
    model = with_log_factors(model, 0.0) if objective.has_spread else model
    return model, replace(dataset, schema=read)


def _as_read(schema: Schema, opening: Schema) -> Schema:
    """Return a model's schema as a data set has it, with the columns open that `opening` has so."""
    pairs = enumerate(zip(schema.columns, opening.columns, strict=False))
    texts = [at for at, (own, other) in pairs if own.kind == "text" and other.is_open]
    opened = {at: Feature(schema.columns[at].name, "text", is_open=True) for at in texts}
    return replace(schema.changed(opened), derived=())


def _check_can_continue(
    earlier: FittedModel, config: BoostingConfig, objective: Objective, link: str
) -> None:
    estimator = config.estimator.name
    is_same_loss = earlier.link == link or {earlier.link, link} == _LOGISTIC
    if earlier.estimator != estimator or not is_same_loss:
        raise ParameterError(
            f"init_model is a {earlier.estimator} for {earlier.link}, "
            f"which a {estimator} for {link} cannot continue."
        )
    for name in ("multi_strategy", "quantile_alpha"):
        if name not in config.automatic and getattr(config, name) != earlier.parameters[name]:
            raise ParameterError(f"init_model has {name}={earlier.parameters[name]!r}: keep it.")
    if not (objective.scales_targets or earlier.scaling.is_identity):
        raise ParameterError(
            f"init_model has scaled targets, so the objective {objective.name} cannot continue it."
        )


def _merged_schema(earlier: Schema, schema: Schema) -> Schema:
    old, new = earlier.columns, schema.columns
    if earlier.names and schema.names:
        by_name = by_any_spelling(schema.names, new)
        # Encoding names any column that is absent.
        new = tuple(by_name.get(str(column.name), column) for column in old)
    elif len(old) != len(new):
        raise DataError(f"X has {len(new)} features, but init_model has {len(old)}.")
    columns = tuple(map(_merged, old, new, range(len(old))))
    derived = (
        own.recoded(old, columns) if isinstance(own, PairStatistics) else own
        for own in earlier.derived
    )
    return replace(earlier, columns=columns, derived=tuple(derived))


def _merged(old: Feature, new: Feature, index: int) -> Feature:
    if old.kind == "empty":
        return replace(new, name=old.name)
    if new.kind != old.kind or old.takes_codes or old.is_open or old.is_ordered:
        return old
    if new.categories and not old.categories:
        raise DataError(f"The column {old.name or index!r} is not categorical in init_model.")
    return replace(old, categories=tuple(sorted({*old.categories, *new.categories})))


def _recoded(trees: Trees, old: Schema, new: Schema) -> Trees:
    """Return the trees for the new categories, each of which goes where unknown ones went."""
    if np.array_equal(old.n_categories, new.n_categories):
        return trees
    known = {}
    for feature in np.flatnonzero(old.n_categories).tolist():
        before = set(old.features[feature].categories)
        known[feature] = np.array([level in before for level in new.features[feature].categories])
    n_words, bitsets = np.zeros(len(trees.feature), INDEX), [trees.bitsets[:0]]
    for node in np.flatnonzero(trees.n_words).tolist():
        was_known = known[trees.feature[node]]
        left = np.full(len(was_known), trees.missing_left[node])
        left[was_known] = trees.categories_left(node, was_known.sum())
        bitsets.append(Trees.bitset_of(left))
        n_words[node] = len(bitsets[-1])
    return replace(trees, n_words=n_words, bitsets=np.concatenate(bitsets))
