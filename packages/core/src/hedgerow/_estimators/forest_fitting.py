"""From a forest's parameters and the arguments of `fit` to a training."""

import math
from collections.abc import Mapping
from typing import Any

from hedgerow._objectives import Average
from hedgerow._training.forests.fit import ForestJob, ForestTraining
from hedgerow._training.forests.shares import APART
from hedgerow._training.settings import ForestSettings, TreeSettings
from hedgerow.interfaces import Collective, ParameterError

from . import matching
from .inputs import Encoder
from .parameters import settings_from
from .preparing import Kind, open_journal, prepare


def start_forest(
    kind: Kind,
    raw_parameters: Mapping[str, Any],
    ranks: Collective,
    X: Any,
    y: Any,
    sample_weight: Any,
) -> ForestTraining:
    ready = prepare(kind, raw_parameters, ranks, X, y)
    parameters, stored, targets = ready.parameters, ready.stored, ready.targets
    with ranks.together():
        _check_combination(parameters, ranks)
        weights = matching.target_weights(parameters["target_weights"], targets)
        stored["target_weights"] = matching.target_weights_to_store(
            parameters["target_weights"], targets
        )
        class_weight = matching.class_weights(parameters.get("class_weight"), targets)
        if not isinstance(class_weight, str | None):
            stored["class_weight"] = class_weight.tolist()
        node_features = _node_features(parameters["max_features"], len(ready.schema))

    encoder = Encoder(ready.layout, ready.schema, targets, Average(targets.task), weights)
    train = encoder.dataset("training set", ready.table, y, sample_weight, unknown_category="error")
    ready.check_labelled(train)
    n_rows, n_outputs = train.rows.n_rows, train.rows.labels.shape[1]
    with ranks.together():
        matched = {
            "class_weight": class_weight,
            "node_features": node_features,
            "min_samples_leaf": _of_rows(parameters["min_samples_leaf"], n_rows),
            "bootstrap_mean": _bootstrap_mean(parameters, n_rows),
        }
    job = ForestJob(
        layout=ready.layout,
        train=train,
        evaluator=ready.evaluator,
        settings=settings_from(ForestSettings, parameters | matched),
        tree_settings=settings_from(TreeSettings, parameters | matched),
        journal=open_journal(parameters["checkpoint"], ranks),
    )
    return ForestTraining(job, ready.blank_model(Average.name, n_outputs, n_outputs))


def _check_combination(parameters: Mapping[str, Any], ranks: Collective) -> None:
    if not parameters["bootstrap"] and parameters["max_samples"] is not None:
        raise ParameterError("max_samples needs bootstrap=True. Without it, use subsample.")
    if parameters["oob_score"] and not parameters["bootstrap"] and parameters["subsample"] == 1:
        raise ParameterError("oob_score needs rows that a tree leaves out: set bootstrap=True.")
    if ranks.size > 1:
        check_checkpoint(parameters)


def check_checkpoint(parameters: Mapping[str, Any]) -> None:
    """For a fit on several ranks."""
    if (data_split := parameters["data_split"]) in APART and parameters["checkpoint"] is not None:
        raise ParameterError(
            f"Under data_split={data_split!r} the ranks keep their trees to themselves while they "
            "grow, so there is no checkpoint. Use 'row' or 'column'."
        )


def _node_features(choice: str | int | float | None, n_features: int) -> int:
    match choice:
        case "sqrt":
            return math.isqrt(n_features)
        case "log2":
            return max(1, n_features.bit_length() - 1)
        case float():
            return max(1, int(choice * n_features))
        case int():
            return min(choice, n_features)
    return n_features


def _of_rows(count_or_share: int | float, n_rows: int) -> int:
    return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * n_rows)


def _bootstrap_mean(parameters: Mapping[str, Any], n_rows: int) -> float | None:
    if not parameters["bootstrap"]:
        return None
    choice = parameters["max_samples"] or 1.0
    if choice > n_rows:
        raise ParameterError(f"max_samples is {choice:,}, but there are only {n_rows:,} rows.")
    return max(choice, 1 / n_rows) if isinstance(choice, float) else choice / n_rows
