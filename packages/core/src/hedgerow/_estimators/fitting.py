"""From a boosting estimator's parameters and the arguments of `fit` to a training."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hedgerow._training.fit import BoostingJob, Training
from hedgerow._training.settings import BoostingSettings, TreeSettings
from hedgerow.interfaces import Collective, DataError, Objective

from . import matching
from .continuing import continued
from .defaults import resolved
from .inputs import Encoder
from .losses import check_combination, choose_metrics, choose_objective
from .parameters import settings_from
from .preparing import Kind, Prepared, open_journal, prepare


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
    labels = y if all_labels is None else all_labels
    ready = prepare(kind, raw_parameters, ranks, X, labels, eval_set, init_model)
    parameters = ready.parameters
    with ranks.together():
        objective, link, targets = choose_objective(parameters, ready.targets)
        ready = _going_on(replace(ready, targets=targets), objective, link)
        choices = parameters["eval_metric"] or [objective.default_metric]
        metrics = choose_metrics(choices, parameters, targets)
        check_combination(parameters, objective, metrics, targets)
        matched = _matched(ready, objective)
        weights = matching.target_weights(parameters["target_weights"], targets)

    replaced = 0.0 if ready.earlier is None else ready.earlier.replaced_margin
    encoder = Encoder(ready.layout, ready.schema, targets, objective, weights, replaced)
    train = encoder.dataset(
        "training set", ready.table, y, sample_weight, base_margin, unknown_category="error"
    )
    evaluation = [
        encoder.dataset(f"eval_set[{at}]", *data, unknown_category=parameters["unknown_category"])
        for at, data in enumerate(ready.eval_sets)
    ]
    ready.check_labelled(train)
    if train.offsets is not None and any(data.offsets is None for data in evaluation):
        warnings.warn(
            "The training set has a base_margin, but an evaluation set has none, so its metrics "
            "are of the trees alone. Pass it as (X, y, sample_weight, base_margin).",
            stacklevel=3,
        )

    sizes = train.rows.n_rows, len(ready.schema), float(train.rows.total_weights.min())
    parameters = resolved(parameters, targets.task, *sizes) | matched
    settings = settings_from(BoostingSettings, parameters)
    n_outputs = train.rows.labels.shape[1]
    leaf_width = n_outputs if settings.multi_strategy == "multi_output_tree" else 1
    start = ready.earlier or ready.blank_model(link, n_outputs, leaf_width)
    job = BoostingJob(
        layout=ready.layout,
        train=train,
        evaluation=evaluation,
        objective=objective,
        metrics=metrics,
        evaluator=ready.evaluator,
        settings=settings,
        tree_settings=settings_from(TreeSettings, parameters),
        callbacks=parameters["callbacks"] or (),
        journal=open_journal(parameters["checkpoint"], ranks),
    )
    return Training(job, replace(start, parameters=ready.stored))


def _going_on(ready: Prepared, objective: Objective, link: str) -> Prepared:
    """With the columns of `init_model`, if there is one, and their new categories."""
    if ready.earlier is None:
        return ready
    layout, schema = ready.layout, ready.schema
    earlier = continued(ready.earlier, ready.kind.name, ready.stored, schema, objective, link)
    if layout.column_ranks.size == 1:
        layout = replace(layout, columns=range(len(earlier.schema)))
    elif len(schema) != len(earlier.schema):
        raise DataError("Under data_split='column', X must have init_model's columns.")
    return replace(ready, layout=layout, schema=earlier.schema, earlier=earlier)


def _matched(ready: Prepared, objective: Objective) -> dict[str, Any]:
    """Match the parameters with the data, and leave them in `stored` as JSON can hold them."""
    parameters, stored = ready.parameters, ready.stored
    schema, targets = ready.schema, ready.targets
    repeats = len(objective.leaf_quantiles) or 1
    signs = matching.monotone_signs(parameters["monotone_constraints"], schema, targets)
    stored["monotone_constraints"] = matching.signs_to_store(signs, schema)
    stored["target_weights"] = matching.target_weights_to_store(
        parameters["target_weights"], targets
    )
    return {
        "signs": None if signs is None else signs.repeat(repeats, axis=1),
        "feature_groups": matching.feature_groups(parameters["interaction_constraints"], schema),
    }
