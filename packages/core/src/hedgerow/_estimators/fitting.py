"""From an estimator's parameters and the arguments of `fit` to a training, on every rank."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow import _registry
from hedgerow._data import (
    Schema,
    Targets,
    agree_schema,
    agree_targets,
    labels_to_agree_on,
    table_on,
)
from hedgerow._model import FittedModel, TargetScaling
from hedgerow._objectives import callable_name
from hedgerow._training.checkpoints import FileJournal, model_digest
from hedgerow._training.datasets import Dataset
from hedgerow._training.fit import BoostingJob, Training
from hedgerow._training.layout import Layout
from hedgerow._training.settings import BoostingSettings, TreeSettings
from hedgerow.interfaces import (
    VALUE,
    Collective,
    DataError,
    Journal,
    Objective,
    ParameterError,
    SingleRank,
    SplitEvaluator,
    TreeBackend,
    Trees,
)

from . import matching
from .continuing import continued, earlier_model, with_earlier_categoricals
from .execution import open_backend
from .inputs import Encoder, evaluation_sets
from .losses import check_combination, choose_metrics, choose_objective
from .parameters import checked, settings_from, storable


class Kind(NamedTuple):
    """Which estimator is being fitted."""

    name: str
    classifies: bool


def start_training(
    kind: Kind,
    raw_parameters: Mapping[str, Any],
    ranks: Collective,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    eval_set: Any,
    base_margin: Any = None,
    init_model: Any = None,
    all_labels: Any = None,
) -> Training:
    """`all_labels`, if given, says what the classes are, of which `y` may lack some."""
    with ranks.together():
        parameters = {name: checked(name, value) for name, value in raw_parameters.items()}
        backend = open_backend(parameters["backend"], parameters["n_jobs"], ranks)
        evaluator, stored = _choose_evaluator(parameters, backend)
        table, eval_sets = table_on(backend, X), evaluation_sets(eval_set)
        labels = labels_to_agree_on(
            backend, y if all_labels is None else all_labels, kind.classifies
        )
        if parameters["early_stopping_rounds"] and not eval_sets:
            raise ParameterError("early_stopping_rounds needs an eval_set to watch.")
        earlier, categorical = earlier_model(init_model), parameters["categorical_features"]
        if earlier is not None:
            categorical = with_earlier_categoricals(earlier, table, categorical)
    _check_ranks_agree(ranks, stored, parameters, len(eval_sets), earlier)

    by = parameters["data_split"]
    row_ranks, column_ranks = (ranks, SingleRank()) if by == "row" else (SingleRank(), ranks)
    schema, columns = agree_schema(table, categorical, ranks, by)
    with column_ranks.together():
        targets = earlier.targets if earlier else agree_targets(labels, kind.classifies, row_ranks)
    targets = column_ranks.allgather_objects(targets)[0]
    with ranks.together():
        objective, link, targets = choose_objective(parameters, targets)
        if earlier is not None:
            earlier = continued(earlier, kind.name, stored, schema, objective, link)
            if column_ranks.size > 1 and len(schema) != len(earlier.schema):
                raise DataError("Under data_split='column', X must have init_model's columns.")
            schema = earlier.schema
            columns = columns if column_ranks.size > 1 else range(len(schema))
        choices = parameters["eval_metric"] or [objective.default_metric]
        metrics = choose_metrics(choices, parameters, targets)
        check_combination(parameters, objective, metrics, targets)
        settings = _settings(parameters, stored, schema, targets, objective)
        weights = matching.target_weights(parameters["target_weights"], targets)

    layout = Layout(backend, row_ranks, column_ranks, columns)
    encoder = Encoder(layout, schema, targets, objective, weights)
    train = encoder.dataset(
        "training set", X, y, sample_weight, base_margin, unknown_category="error"
    )
    evaluation = [
        encoder.dataset(f"eval_set[{at}]", *data, unknown_category=parameters["unknown_category"])
        for at, data in enumerate(eval_sets)
    ]
    _check_data(ranks, targets, train, evaluation)

    n_outputs = train.rows.labels.shape[1]
    start = earlier or FittedModel(
        estimator=kind.name,
        parameters=stored,
        schema=schema,
        targets=targets,
        link=link,
        scaling=TargetScaling.identity(n_outputs),
        base_margin=np.zeros(n_outputs, VALUE),
        trees=Trees.none(n_outputs if settings.multi_strategy == "multi_output_tree" else 1),
        best_iteration=None,
        curves={},
    )
    job = BoostingJob(
        layout=layout,
        train=train,
        evaluation=evaluation,
        objective=objective,
        metrics=metrics,
        evaluator=evaluator,
        settings=settings,
        tree_settings=settings_from(TreeSettings, parameters),
        callbacks=parameters["callbacks"] or (),
        journal=open_journal(parameters["checkpoint"], ranks),
    )
    return Training(job, replace(start, parameters=stored))


def _settings(
    parameters: Mapping[str, Any],
    stored: dict[str, Any],
    schema: Schema,
    targets: Targets,
    objective: Objective,
) -> BoostingSettings:
    """Match the parameters with the data, and leave them in `stored` as JSON can hold them."""
    repeats = len(objective.leaf_quantiles) or 1
    signs = matching.monotone_signs(parameters["monotone_constraints"], schema, targets)
    stored["monotone_constraints"] = matching.signs_to_store(signs, schema)
    stored["target_weights"] = matching.target_weights_to_store(
        parameters["target_weights"], targets
    )
    matched = {
        "signs": None if signs is None else signs.repeat(repeats, axis=1),
        "feature_groups": matching.feature_groups(parameters["interaction_constraints"], schema),
    }
    return settings_from(BoostingSettings, {**parameters, **matched})


def _check_data(
    ranks: Collective, targets: Targets, train: Dataset, evaluation: Sequence[Dataset]
) -> None:
    totals = train.rows.total_weights
    with ranks.together():
        if not totals.all():
            at = int(totals.argmin()) * targets.n_columns // len(totals)
            target = targets.names[at] if targets.names else at
            raise DataError(f"The target {target!r} has no label whose weight is above zero.")
    if train.offsets is not None and any(data.offsets is None for data in evaluation):
        warnings.warn(
            "The training set has a base_margin, but an evaluation set has none, so its metrics "
            "are of the trees alone. Pass it as (X, y, sample_weight, base_margin).",
            stacklevel=4,
        )


def _choose_evaluator(
    parameters: Mapping[str, Any], backend: TreeBackend
) -> tuple[SplitEvaluator, dict[str, Any]]:
    """The evaluator, and the parameters to store, which name it if it changes the model."""
    choice, stored = parameters["split_evaluator"], storable(parameters)
    if choice is None:
        return backend.split_evaluator(), stored
    named = isinstance(choice, str)
    evaluator = _registry.create("split_evaluator", choice) if named else choice
    if evaluator.changes_model:
        stored["split_evaluator"] = choice if named else callable_name(choice)
    return evaluator, stored


def _check_ranks_agree(
    ranks: Collective,
    stored: Mapping[str, Any],
    parameters: Mapping[str, Any],
    n_eval_sets: int,
    earlier: FittedModel | None,
) -> None:
    own = {
        **stored,
        "n_estimators": parameters["n_estimators"],
        "data_split": parameters["data_split"],
        "whether there is a checkpoint": parameters["checkpoint"] is not None,
        "the length of eval_set": n_eval_sets,
        "init_model": model_digest(earlier) if earlier and ranks.size > 1 else None,
    }
    first = ranks.allgather_objects(own)[0]
    with ranks.together():
        for name in sorted(own | first):
            if own.get(name) != first.get(name):
                raise ParameterError(
                    f"The ranks disagree on {name}: rank 0 has {first.get(name)!r}, "
                    f"and rank {ranks.rank} has {own.get(name)!r}."
                )


def open_journal(
    checkpoint: str | os.PathLike[str] | Journal | None, ranks: Collective
) -> Journal | None:
    if checkpoint is None or isinstance(checkpoint, Journal):
        return checkpoint
    return FileJournal(checkpoint, ranks.rank)
