"""From an estimator's parameters and the arguments of `fit` to a fitted model, on every rank."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow import _registry
from hedgerow._data import agree_schema, agree_targets, labels_to_agree_on, table_on
from hedgerow._model import FittedModel, TargetScaling
from hedgerow._objectives import callable_name
from hedgerow._training.checkpoints import FileJournal, model_digest
from hedgerow._training.fit import BoostingJob, fit_boosting
from hedgerow._training.layout import Layout
from hedgerow._training.settings import BoostingSettings, TreeSettings
from hedgerow.interfaces import (
    VALUE,
    Collective,
    DataError,
    Journal,
    ParameterError,
    SingleRank,
    SplitEvaluator,
    TreeBackend,
    Trees,
)

from .continuing import continued, earlier_model, with_earlier_categoricals
from .execution import open_backend
from .inputs import Encoder, evaluation_sets
from .losses import choose_metrics, choose_objective
from .parameters import checked, settings_from, storable
from .progress import progress_bar


def fit_model(
    estimator: str,
    classify: bool,
    raw_parameters: Mapping[str, Any],
    ranks: Collective,
    X: Any,
    y: Any,
    sample_weight: Any,
    eval_set: Any,
    init_model: Any,
) -> FittedModel:
    with ranks.together():
        parameters = {name: checked(name, value) for name, value in raw_parameters.items()}
        backend = open_backend(parameters["backend"], parameters["n_jobs"], ranks)
        evaluator, stored = _choose_evaluator(parameters, backend)
        table, eval_sets = table_on(backend, X), evaluation_sets(eval_set)
        labels = labels_to_agree_on(backend, y, classify)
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
        targets = earlier.targets if earlier else agree_targets(labels, classify, row_ranks)
    targets = column_ranks.allgather_objects(targets)[0]
    with ranks.together():
        objective, link, targets = choose_objective(parameters, targets)
        if earlier is not None:
            earlier = continued(earlier, estimator, schema, objective, link)
            if column_ranks.size > 1 and len(schema) != len(earlier.schema):
                raise DataError("Under data_split='column', X must have init_model's columns.")
            schema = earlier.schema
            columns = columns if column_ranks.size > 1 else range(len(schema))
        choices = parameters["eval_metric"] or [objective.default_metric]
        metrics = choose_metrics(choices, parameters, targets)
        if parameters["scale_pos_weight"] != 1 and targets.task not in ("binary", "multilabel"):
            raise ParameterError(
                f"scale_pos_weight is not for {targets.task} targets: use sample_weight."
            )

    layout = Layout(backend, row_ranks, column_ranks, columns)
    encoder = Encoder(layout, schema, targets)
    train = encoder.dataset("training set", X, y, sample_weight, unknown_category="error")
    evaluation = [
        encoder.dataset(f"eval_set[{at}]", *data, unknown_category=parameters["unknown_category"])
        for at, data in enumerate(eval_sets)
    ]
    weightless = np.flatnonzero(train.rows.total_weights == 0)
    with ranks.together():
        if weightless.size:
            target = targets.names[weightless[0]] if targets.names else int(weightless[0])
            raise DataError(f"The target {target!r} has no label whose weight is above zero.")

    n_outputs = train.rows.labels.shape[1]
    start = earlier or FittedModel(
        estimator=estimator,
        parameters=stored,
        schema=schema,
        targets=targets,
        link=link,
        scaling=TargetScaling.identity(n_outputs),
        base_margin=np.zeros(n_outputs, VALUE),
        trees=Trees.none(n_outputs),
        best_iteration=None,
        curves={},
    )
    with progress_bar(parameters["verbose"] if ranks.rank == 0 else False) as bar:
        job = BoostingJob(
            layout=layout,
            train=train,
            evaluation=evaluation,
            objective=objective,
            metrics=metrics,
            evaluator=evaluator,
            settings=settings_from(BoostingSettings, parameters),
            tree_settings=settings_from(TreeSettings, parameters),
            callbacks=[*(parameters["callbacks"] or ()), *bar],
            journal=open_journal(parameters["checkpoint"], ranks),
        )
        return fit_boosting(job, replace(start, parameters=stored))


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
