"""A fitted model's metrics on labelled rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hedgerow import _registry
from hedgerow._dataset.given import GivenLabels, with_named_columns
from hedgerow._dataset.scoring import rows_to_score
from hedgerow._model import Model, predictions_from
from hedgerow._params.checking import checked
from hedgerow._params.losses import choose_metrics, split_cut
from hedgerow.interfaces import Collective, SingleRank, TreeBackend


def evaluate(
    model: Model, X: Any, y: Any, metrics: Sequence[str] | None = None, **per_row: Any
) -> dict[str, float]:
    """Return metrics by name, as an estimator's `evaluate` does in one process."""
    model = replace(model, backend=model.backend or "cpu")  # NumPy alone has no exact sums.
    chosen = metrics or usable_metrics(model.parameters.get("eval_metric"))
    rows = with_labels_apart(model, X, GivenLabels(y, **per_row))
    return metrics_over_ranks(model, SingleRank(), *rows, chosen, per_target=False)


def usable_metrics(eval_metric: Any) -> list[Any]:
    """Return a fit's metrics, but for a user's functions of which a file has only the names."""
    choices, known = checked("eval_metric", eval_metric) or (), _registry.names("metric")
    return [own for own in choices if not isinstance(own, str) or split_cut(own)[0] in known]


def with_labels_apart(model: Model, X: Any, given: GivenLabels) -> tuple[Any, GivenLabels]:
    """Return the rows to predict, and their labels with any that name columns of `X` read."""
    X, base_margin = model._with_offsets(X, given.base_margin)
    features, given = with_named_columns(X, given._replace(base_margin=base_margin))
    # A model with names passes over other columns by itself.
    return X if model.schema.names else features, given


def metrics_over_ranks(
    model: Model, ranks: Collective, X: Any, given: GivenLabels, metrics: Any, per_target: bool
) -> dict[str, Any]:
    """Return the metrics, or the objective's own, over the rows of all ranks."""
    (backend, margins), link = model._tree_margins(X, None), model.link_objective
    data = rows_to_score(model, cast(TreeBackend, backend), ranks, given, len(margins))
    margins = margins if data.kept is None else margins[data.kept]
    predictions = predictions_from(backend, link, model.scaling, margins, data.offsets)
    choices = checked("eval_metric", metrics or None)
    chosen = choose_metrics(choices, model.loss_parameters, model.targets, link)
    if not per_target:
        return {metric.name: metric(data, predictions) for metric in chosen}
    width, xp = predictions.shape[1] // model.targets.n_columns, backend.xp
    spans = [slice(start, start + width) for start in range(0, predictions.shape[1], width)]
    parts = [(data.of_outputs(own), xp.ascontiguousarray(predictions[:, own])) for own in spans]
    return {metric.name: np.array([metric(*part) for part in parts]) for metric in chosen}
