"""Other libraries' names for objectives, metrics and tree methods."""

from collections.abc import Mapping
from typing import Any, Final, Literal

from hedgerow import _registry


def _by_spelling(spellings: Mapping[str, str]) -> dict[str, str]:
    return {theirs: ours for ours, words in spellings.items() for theirs in words.split()}


#: These name the same losses as ours do, so an estimator takes them as they are.
SYNONYMS: Final = {
    "objective": _by_spelling(
        {
            "reg:squarederror": "regression regression_l2 l2 mse mean_squared_error rmse l2_root "
            "root_mean_squared_error reg:linear",
            "reg:absoluteerror": "regression_l1 l1 mae mean_absolute_error",
            "count:poisson": "poisson",
            "reg:gamma": "gamma",
            "reg:tweedie": "tweedie",
            "reg:logistic": "cross_entropy xentropy",
            "binary:logistic": "binary",
            "multi:softprob": "multiclass softmax multi:softmax",
            "rank:ndcg": "lambdarank",
        }
    ),
    "metric": _by_spelling(
        {
            "rmse": "l2_root root_mean_squared_error",
            "mae": "l1 regression_l1 mean_absolute_error",
            "mape": "mean_absolute_percentage_error",
            "logloss": "binary_logloss binary",
            "mlogloss": "multi_logloss multiclass softmax",
            "error": "binary_error",
            "merror": "multi_error",
            "aucpr": "average_precision",
            "ndcg": "lambdarank",
            "map": "mean_average_precision",
        }
    ),
}

#: These give other numbers than ours, but put any two models in the same order.
SIMILAR_METRICS: Final = _by_spelling(
    {
        "rmse": "l2 mse mean_squared_error regression regression_l2",
        "poisson-deviance": "poisson poisson-nloglik",
        "gamma-deviance": "gamma gamma_deviance gamma-nloglik",
        "tweedie-deviance": "tweedie tweedie-nloglik",
    }
)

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


def own_spelling(kind: Literal["objective", "metric"], choice: Any) -> Any:
    """Hedgerow's name for a synonym. A plugin that has taken the name keeps it."""
    is_synonym = isinstance(choice, str) and choice in SYNONYMS[kind]
    return SYNONYMS[kind][choice] if is_synonym and choice not in _registry.names(kind) else choice


def similar_metric(name: str) -> str | None:
    """XGBoost writes the Tweedie power after an @."""
    return SIMILAR_METRICS.get(name.partition("@")[0])


def own_metrics(choice: Any) -> list[Any]:
    """Return Hedgerow's metrics for another library's: one, a list, or a text with commas."""
    names = choice.split(",") if isinstance(choice, str) else choice
    ours = [
        SYNONYMS["metric"].get(name) or similar_metric(name) or name
        if isinstance(name, str)
        else name
        for name in (names if isinstance(names, list | tuple | set) else [names])
        if name not in _NO_METRIC
    ]
    # A set's order would change from one run to the next.
    return list(dict.fromkeys(sorted(ours, key=str) if isinstance(names, set) else ours))
