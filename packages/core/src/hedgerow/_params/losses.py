"""From the `objective` and `eval_metric` parameters to objects that fit the task."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Final

from hedgerow import _registry
from hedgerow._data import Targets
from hedgerow._objectives import Average, CallableMetric, CallableObjective, quantile_levels
from hedgerow._objectives.by_output import threshold_of
from hedgerow._objectives.normal import NormalLoss, OfMeans
from hedgerow.interfaces import Metric, Objective, ParameterError

from .config import BoostingConfig, TreeConfig

_DEFAULT_OBJECTIVES: Final = {
    "regression": "reg:squarederror",
    "binary": "binary:logistic",
    "multilabel": "binary:logistic",
    "multiclass": "multi:softprob",
    "ranking": "rank:ndcg",
    "survival": "survival:cox",
}

#: XGBoost's regressor takes these tasks' objectives too, so its users come with them.
_OWN_ESTIMATORS: Final[dict[tuple[str, ...], str]] = {
    ("ranking",): "Use BoostingRanker, and give its fit qid.",
    ("survival",): "Use BoostingSurvival, with y=censored(time, event). XGBoost's Cox labels, "
    "which are negative where censored, are censored(abs(y), y > 0).",
}


#: A loss's own parameter: its default, and the objective and the metric that read it.
_READERS: Final = {
    "huber_slope": (1.0, "reg:pseudohubererror", "mphe"),
    "tweedie_variance_power": (1.5, "reg:tweedie", "tweedie-deviance"),
    "aft_loss_distribution": (None, "survival:aft", "aft-nloglik"),
    "aft_loss_distribution_scale": (None, "survival:aft", "aft-nloglik"),
}


def choose_objective(config: TreeConfig, targets: Targets) -> tuple[Objective, str, Targets]:
    """Return the objective, the name of the one that predicts, and the targets as it needs them."""
    if not isinstance(config, BoostingConfig):
        return Average(targets.task), Average.name, targets
    choice, parameters = config.objective, config.parameters
    default = _DEFAULT_OBJECTIVES[targets.task]
    if choice is None or isinstance(choice, str):
        with_task = {**parameters, "task": targets.task}
        choice = _registry.create("objective", choice or default, with_task)
    if not isinstance(choice, Objective):
        _refuse_function("objective", targets)
        link = _registry.create("objective", default, parameters)
        return CallableObjective(choice, link, targets.task, targets.flat), default, targets
    if targets.task == "binary" and choice.tasks == ("multiclass",):
        targets = replace(targets, task="multiclass")
    _check_task("objective", choice, targets)
    return choice, choice.name, targets


def choose_metrics(
    choices: Sequence[Any] | None,
    parameters: Mapping[str, Any],
    targets: Targets,
    objective: Objective,
) -> list[Metric]:
    """Return the metrics that were chosen, or else the objective's own."""
    metrics: list[Metric] = []
    several = objective.outputs_per_target > 1
    for choice in choices or [objective.default_metric]:
        if isinstance(choice, str):
            choice = metric_named(choice, {**parameters, "task": targets.task})
            if isinstance(choice, NormalLoss) and not objective.has_spread:
                raise ParameterError(f"The metric {choice.name!r} is for objective='reg:normal'.")
            if objective.has_spread and not isinstance(choice, NormalLoss):
                choice = OfMeans(choice)
        elif not isinstance(choice, Metric):
            _refuse_function("metric", targets)
            is_flat = targets.flat and not several
            choice = CallableMetric(choice, targets.task, is_flat, threshold_of(parameters))
        _check_task("metric", choice, targets)
        if any(metric.name == choice.name for metric in metrics):
            raise ParameterError(f"Two metrics are named {choice.name!r}.")
        metrics.append(choice)
    return metrics


def metric_named(name: str, parameters: Mapping[str, Any]) -> Metric:
    """Return a registered metric. A name such as ndcg@10 gives its factory the parameter `cut`."""
    plain, cut = split_cut(name)
    metric: Metric = _registry.create("metric", plain, {**parameters, "cut": cut})
    if cut is not None and metric.name == plain:
        raise ParameterError(f"The metric {plain!r} takes no @{cut}. That is for ndcg and map.")
    return metric


def split_cut(name: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(.+)@([1-9][0-9]{0,9})", name)
    if found is None or name in _registry.names("metric"):
        return name, None
    return found[1], int(found[2])


def _refuse_function(kind: str, targets: Targets) -> None:
    if targets.task in ("ranking", "survival"):
        raise ParameterError(
            f"A plain function as the {kind} would not see the rows' queries or times. Subclass "
            f"hedgerow.interfaces.{kind.title()}, whose rows have them."
        )


def check_combination(
    config: BoostingConfig, objective: Objective, metrics: Sequence[Metric], targets: Targets
) -> None:
    """Refuse a parameter that would otherwise be ignored, or could not hold."""
    levels, name = config.quantile_alpha, objective.name

    def is_on(flag: str) -> bool:
        return getattr(config, flag) or any(own.get(flag) for own in config.blend or ())

    if config.scale_pos_weight != 1 and targets.task not in ("binary", "multilabel"):
        raise ParameterError(
            f"scale_pos_weight is not for {targets.task} targets: use sample_weight."
        )
    if config.class_weight is not None and not targets.are_classes:
        raise ParameterError("class_weight is for classes: use sample_weight.")
    if config.class_weight == "balanced_subsample":
        raise ParameterError("class_weight='balanced_subsample' is for forests: use 'balanced'.")
    if config.tree_method == "approx" and is_on("cat_statistics"):
        raise ParameterError("cat_statistics needs tree_method='hist', whose bins stay the same.")
    if is_on("fading_lambda") and targets.task != "binary":
        raise ParameterError(f"fading_lambda is for one binary target, not {targets.task} ones.")
    for_metric = isinstance(levels, float) and any(metric.name == "quantile" for metric in metrics)
    unmet = levels is not None or len(objective.leaf_quantiles) > 1
    if unmet and not for_metric and objective.leaf_quantiles != quantile_levels(config.parameters):
        raise ParameterError(f"quantile_alpha={levels} is for reg:quantileerror, not {name}.")
    if objective.has_split_gradients:
        for other in ("monotone_constraints", "target_weights"):
            if getattr(config, other) is not None:
                raise ParameterError(f"{other} cannot apply to the split gradients of {name}.")


def default_metric_weighs_classes(config: BoostingConfig) -> bool:
    """Return whether the evaluation sets get the class weights of the training rows.

    Class weights shift the probabilities on purpose. An unweighted loss counts that as an error,
    which shrinks as the trees overfit, so early stopping by it would come far too late. A metric
    that the user names keeps its usual meaning, as do those beside another library's objective.
    """
    follows_peer = re.match(r"\w+:(lightgbm|xgboost)\b", str(config.objective))
    is_weighed = config.class_weight is not None or config.scale_pos_weight != 1
    return is_weighed and config.eval_metric is None and not follows_peer


def unused_parameter_warnings(
    config: BoostingConfig, objective: Objective, metrics: Sequence[Metric]
) -> Iterator[str]:
    """Yield a warning for each parameter of another loss that the user has set."""
    for name, (default, own_objective, own_metric) in _READERS.items():
        is_read = objective.name == own_objective or any(m.name == own_metric for m in metrics)
        if objective.built_in_name and getattr(config, name) != default and not is_read:
            yield f"{name} has no effect on {objective.name}. It is for {own_objective}."


def _check_task(kind: str, choice: Objective | Metric, targets: Targets) -> None:
    if targets.task not in choice.tasks:
        advice = _OWN_ESTIMATORS.get(
            choice.tasks, f"Leave it out to get the {kind} that suits them."
        )
        raise ParameterError(
            f"The {kind} {choice.name!r} is for {' or '.join(choice.tasks)} targets, "
            f"but these are {targets.task}. {advice}"
        )
