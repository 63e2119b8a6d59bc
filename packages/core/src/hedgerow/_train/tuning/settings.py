"""The step of a fit that gives a value to every setting that the user left open."""

from dataclasses import replace
from typing import Any

from hedgerow._params.losses import (
    choose_metrics,
    choose_objective,
    default_metric_weighs_classes,
    unused_parameter_warnings,
)
from hedgerow._params.resolving import for_features, resolve_boosting
from hedgerow._progress import phase
from hedgerow._train.deriving import with_listed_combinations
from hedgerow._train.fingerprint import open_checkpoints
from hedgerow._train.fit import BoostingFit, with_weight_unit
from hedgerow.interfaces import Trees

from .choosing import Choice, choose_automatic_values
from .noise import NOISE_PARAMETERS, choose_noise


def choose_settings(fit: BoostingFit) -> BoostingFit:
    """Return the fit with its `members`: from its checkpoint, from pilot fits or from a recipe."""
    fit = with_weight_unit(fit)
    checkpoints = open_checkpoints(fit)
    fit = with_listed_combinations(fit)
    given = fit.config
    if checkpoints is not None and (saved := checkpoints.saved) is not None:
        # Pilots would choose otherwise for another n_estimators, and the saved rounds not suit.
        choice = Choice(saved.model.resolved or {}, saved.model.validation)
        noise = {name: own for name, own in choice.settings.items() if name in NOISE_PARAMETERS}
        fit = _with_noise(fit, noise)
    else:
        with phase("Choosing settings"):
            fit = _with_noise(fit, noise := choose_noise(fit))
            choice = choose_automatic_values(fit)

    if chosen := choice.settings.get("derived_features"):
        places, config = fit.start.schema.places, replace(fit.config, derived_features=chosen)
        fit = with_listed_combinations(replace(fit, config=config))
        given = for_features(given, fit.start.schema, places)
    rows, start, settings = fit.train, fit.start, noise | choice.settings
    if "n_estimators" not in given.automatic:
        # A resumed fit may be given more rounds than its pilots chose.
        settings.pop("n_estimators", None)
    elif "n_estimators" in settings:
        fit = replace(fit, config=replace(fit.config, n_estimators=settings["n_estimators"]))
    members, resolved = resolve_boosting(
        given, settings, start.schema, rows.n_rows, rows.labels.shape[1]
    )
    for warning in unused_parameter_warnings(given, fit.objective, fit.metrics):
        fit.job.warn(warning)
    if given.objective is None:
        resolved["objective"] = fit.objective.name
    if given.eval_metric is None:
        # Named in `params_`, the metric would lose its class weights in a fit made from those.
        is_weighed = default_metric_weighs_classes(given)
        resolved["eval_metric"] = None if is_weighed else [fit.metrics[0].name]
    strategy = members[0].multi_strategy
    if fit.init_model is None and strategy == "one_output_per_tree":
        start = replace(start, trees=Trees.none(1))
    start = replace(
        start,
        parameters=start.parameters | {"multi_strategy": strategy},
        resolved=resolved,
        validation=choice.validation,
    )
    return replace(fit, start=start, members=members, checkpoints=checkpoints)


def _with_noise(fit: BoostingFit, noise: dict[str, Any]) -> BoostingFit:
    """Make the objective and the metrics again, with the chosen noise of a failure time model."""
    if not noise:
        return fit
    config, targets = fit.config.with_values(noise), fit.start.targets
    objective, _, _ = choose_objective(config, targets)
    metrics = choose_metrics(config.eval_metric, config.parameters, targets, objective)
    return replace(fit, config=config, objective=objective, metrics=metrics)
