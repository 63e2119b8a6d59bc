"""Other libraries' names for objectives, metrics and tree methods."""

from typing import Any, Final

from hedgerow.toolkit import own_spelling

#: These give other numbers than ours, but put any two models in the same order.
SIMILAR_METRICS: Final = {
    **dict.fromkeys(("l2", "mse", "mean_squared_error", "regression", "regression_l2"), "rmse"),
    **dict.fromkeys(("poisson", "poisson-nloglik"), "poisson-deviance"),
    **dict.fromkeys(("gamma", "gamma_deviance", "gamma-nloglik"), "gamma-deviance"),
    **dict.fromkeys(("tweedie", "tweedie-nloglik"), "tweedie-deviance"),
}

#: The nearest thing to each objective that Hedgerow lacks, or that needs more than another name.
OTHER_OBJECTIVES: Final = {
    "quantile": "Write objective='reg:quantileerror', quantile_alpha=0.9, or your own level.",
    "huber": "The nearest is objective='reg:pseudohubererror', with huber_slope for alpha.",
    "fair": "The nearest is objective='reg:pseudohubererror', with huber_slope for fair_c.",
    "mape": "Write objective='reg:absoluteerror', and fit with sample_weight=1 / max(1, |y|).",
    "multiclassova": "The nearest is objective='multi:softprob'.",
    "rank_xendcg": "The nearest is objective='rank:ndcg'.",
    "binary:logitraw": "Write objective='binary:logistic', and call predict_margin.",
    "binary:hinge": "The nearest is objective='binary:logistic'.",
}

_NO_METRIC: Final = ("", "None", "na", "null", "custom")

OTHER_TREE_METHODS: Final = {
    "gpu_hist": "Write tree_method='hist', backend='gpu'.",
    "exact": "The nearest is tree_method='hist', with a larger max_bin.",
}


def similar_metric(name: str) -> str | None:
    """Return the metric that orders models as this one does, ignoring a power after an @."""
    return SIMILAR_METRICS.get(name.partition("@")[0])


def own_metrics(choice: Any) -> list[Any]:
    """Return Hedgerow's metrics for another library's: one, a list, or a text with commas."""
    names = choice.split(",") if isinstance(choice, str) else choice
    ours = [
        similar_metric(name) or own_spelling("metric", name) if isinstance(name, str) else name
        for name in (names if isinstance(names, list | tuple | set) else [names])
        if name not in _NO_METRIC
    ]
    # A set's order would change from one run to the next.
    return list(dict.fromkeys(sorted(ours, key=str) if isinstance(names, set) else ours))
