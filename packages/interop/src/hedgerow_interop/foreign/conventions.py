"""Settings whose meaning in LightGBM or XGBoost depends on others, above all on the objective.

The table in `settings.py` renames each setting alone. These functions then change the renamed dict
in place, and yield a sentence for each combination that Hedgerow cannot match.
"""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, Final

from hedgerow.interfaces import ParameterError
from hedgerow.toolkit import shown

from .settings import DEFAULTS, at_lengths, is_on
from .values import own_metrics

#: By default, both libraries multiply a Poisson Hessian by e to this power.
_POISSON_DAMPING: Final = 0.7

#: Beyond this power of e, a damped Hessian overflows float32.
_MOST_DAMPING: Final = 80

#: Hedgerow caps the leaves of these objectives unless it is told not to. Neither library does.
_CAPPED: Final = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox")

_LIGHTGBM_VARIANTS: Final = {
    "multi:softprob": "multi:lightgbm",
    "reg:absoluteerror": "reg:lightgbm-l1",
    "reg:quantileerror": "reg:lightgbm-quantile",
    "rank:ndcg": "rank:lightgbm",
}

_CATEGORY_LIMITS: Final = ("max_cat_to_onehot", "max_cat_threshold")

_LIGHTGBM_LENGTHS: Final = (1, 2, 3, 4, 5)

#: Hedgerow has objectives of these names, but no rate makes their steps those of XGBoost's.
_UNLIKE_XGBOOST: Final = {
    "reg:absoluteerror": "XGBoost takes Newton steps on a smoothed loss, and Hedgerow's leaves are "
    "exact medians",
    "reg:quantileerror": "XGBoost takes Newton steps on a smoothed loss, and Hedgerow's leaves are "
    "exact quantiles",
    "reg:pseudohubererror": "XGBoost's steps grow with the errors' cubes, and Hedgerow's never "
    "overshoot",
    "reg:squaredlogerror": "XGBoost adds its trees to the prediction, and Hedgerow to log(1 + y)",
    "rank:map": "XGBoost also weighs a pair by how near its scores are",
    "survival:aft": "XGBoost starts at a time of 0.5, and its steps may pass a row's time",
}


def follow_lightgbm(ours: dict[str, Any], given: Mapping[str, Any]) -> Iterator[str]:
    """Make `ours` train as LightGBM does with the `given` settings, which have its main names."""
    if ours.get("objective") == "quantile":
        ours["objective"] = "reg:quantileerror"
    objective = ours.get("objective")
    if not given.get("bagging_freq"):
        ours.pop("subsample", None)  # LightGBM then ignores it.
    if any(ours[name] != DEFAULTS["lightgbm"][name] for name in _CATEGORY_LIMITS):
        # A split on the categories' statistics would get round the limit that was asked for.
        ours["cat_statistics"] = False
    yield from _follow_lightgbm_metrics(ours, given)
    if objective == "reg:quantileerror" or "quantile" in (ours.get("eval_metric") or ()):
        ours.setdefault("quantile_alpha", 0.9)
    else:
        ours.pop("quantile_alpha", None)
    if objective in ("reg:absoluteerror", "reg:quantileerror") and ours.get("max_delta_step"):
        yield (
            f"max_delta_step has no counterpart under objective={given['objective']!r}. LightGBM "
            "then applies it to the search for splits alone, and Hedgerow to the leaves alone."
        )
    if objective == "count:poisson":
        _multiply_hessians(ours, math.exp(_POISSON_DAMPING))
    _lift_default_cap(ours)
    yield from _choose_lightgbm_variant(ours, given)


def _choose_lightgbm_variant(ours: dict[str, Any], given: Mapping[str, Any]) -> Iterator[str]:
    """Choose the objective that trains as LightGBM's, which weighs classes only if they are two."""
    objective, is_weighed = ours.get("objective"), ours.get("scale_pos_weight", 1) != 1
    unbalanced = "-unbalanced" * is_on(given.get("is_unbalance"))
    if objective is None:
        ours["objective"] = f"auto:lightgbm{unbalanced}"
    elif objective != "binary:logistic":
        ours.pop("scale_pos_weight", None)
        if isinstance(objective, str):
            ours["objective"] = _LIGHTGBM_VARIANTS.get(objective, objective)
        return
    elif unbalanced or is_weighed or ours.get("class_weight") is not None:
        ours["objective"] = f"binary:lightgbm{unbalanced}"
    if unbalanced and is_weighed:
        yield "is_unbalance and scale_pos_weight exclude each other, as they do in LightGBM."


def _follow_lightgbm_metrics(ours: dict[str, Any], given: Mapping[str, Any]) -> Iterator[str]:
    """List the metrics that LightGBM reports, ending with the one that stops it early."""
    objective, stops = ours.get("objective"), ours.get("early_stopping_rounds")
    is_ranking = objective == "rank:ndcg" or (objective is None and "eval_at" in given)
    lengths, metrics = given.get("eval_at", _LIGHTGBM_LENGTHS), []
    for metric in own_metrics(ours.get("eval_metric", ["ndcg"] * is_ranking)):
        if metric in ("ndcg", "map"):
            metrics += at_lengths(metric, lengths)
        else:
            metrics.append("mape-lightgbm" if metric == "mape" else metric)
    if is_on(given.get("first_metric_only")):
        metrics = metrics[1:] + metrics[:1]
    elif stops and len(metrics) > 1:
        yield (
            f"early_stopping_round has no counterpart with the metrics {shown(metrics)}. LightGBM "
            "stops when any of them stalls, and Hedgerow watches one. Set first_metric_only=True, "
            "or give one metric and one eval_at."
        )
    if stops and not metrics and objective == "reg:logistic":
        yield (
            f"early_stopping_round has no counterpart under objective={given['objective']!r}, "
            "whose own metric Hedgerow lacks. Set a metric, such as 'l2'."
        )
    if metrics or "eval_metric" in ours:
        ours["eval_metric"] = metrics or None


def follow_xgboost(ours: dict[str, Any], given: Mapping[str, Any]) -> Iterator[str]:
    """Make `ours` train as XGBoost does with the `given` settings, which have its main names."""
    objective = ours.get("objective")
    if isinstance(objective, str) and objective in _UNLIKE_XGBOOST:
        yield (
            f"objective={objective!r} has no counterpart that trains alike: "
            f"{_UNLIKE_XGBOOST[objective]}. Give the estimator Hedgerow's objective of that name, "
            "and tune it afresh or leave its settings at 'auto'."
        )
    if "eval_metric" in ours:
        yield from _follow_tweedie_metrics(ours)
        ours["eval_metric"] = own_metrics(ours["eval_metric"]) or None
    if ours["multi_strategy"] == "multi_output_tree":
        ours |= {"scale_targets": False, "split_outputs": None}
    if objective == "count:poisson":
        # One number is both the power of the damping and the cap on the damped leaf.
        ours.setdefault("max_delta_step", _POISSON_DAMPING)
        _multiply_hessians(ours, math.exp(_number(ours, "max_delta_step", _MOST_DAMPING)))
    elif objective in ("rank:ndcg", "rank:pairwise"):
        ours["objective"] = objective.replace(":", ":xgboost-")
    elif ours.get("scale_pos_weight", 1) != 1:
        if objective in (None, "binary:logistic", "reg:logistic"):
            ours["objective"] = "binary:xgboost"
        elif objective == "multi:softprob":
            del ours["scale_pos_weight"]
    _lift_default_cap(ours)


def _follow_tweedie_metrics(ours: Mapping[str, Any]) -> Iterator[str]:
    """Refuse a Tweedie metric with a power of its own, since Hedgerow's takes the objective's."""
    metrics, power = ours["eval_metric"], ours.get("tweedie_variance_power", 1.5)
    for metric in metrics if isinstance(metrics, list | tuple | set) else [metrics]:
        name, _, own_power = str(metric).partition("@")
        if name == "tweedie-nloglik" and own_power.rstrip("0") != str(power).rstrip("0"):
            yield (
                f"eval_metric={metric!r} has no counterpart. Hedgerow's Tweedie metric has the "
                f"power of tweedie_variance_power, which is {power}."
            )


def _multiply_hessians(ours: dict[str, Any], factor: float) -> None:
    """Rescale the settings to grow the trees that Hessians `factor` times as large would grow.

    The leaf ``G / (factor * H + λ)`` is ``G / (H + λ / factor)`` over `factor`, and so is the gain.
    """
    for name in ("learning_rate", "reg_lambda", "min_child_weight"):
        ours[name] = _number(ours, name) / factor
    for name in ("gamma", "max_delta_step"):
        if name in ours:
            ours[name] = _number(ours, name) * factor


def _lift_default_cap(ours: dict[str, Any]) -> None:
    if ours.get("objective") in _CAPPED and not ours.get("max_delta_step"):
        ours["max_delta_step"] = None


def _number(ours: Mapping[str, Any], name: str, most: float = math.inf) -> float:
    """Return a setting that is to be rescaled, or raise if it is not a number in range."""
    value = ours[name]
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= most):
        raise ParameterError(f"{name} must be a number from 0 to {most}, not {shown(value)}.")
    return float(value)
