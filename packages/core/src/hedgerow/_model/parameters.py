"""The parameters that a model of each estimator holds, known without importing the estimators."""

from typing import Any, Final, Literal, NamedTuple

from hedgerow._params.checking import storable
from hedgerow._params.defaults import AUTO, AUTOMATIC
from hedgerow.interfaces import Task

_IN_ALL: Final = {
    "cat_smooth": 10.0,
    "categorical_features": None,
    "colsample_bylevel": 1.0,
    "colsample_bytree": 1.0,
    "derived_features": AUTO,
    "max_bin": 256,
    "max_cat_threshold": 64,
    "max_cat_to_onehot": 4,
    "min_cat_weight": 3.0,
    "min_samples_leaf": 1,
    "monotone_constraints": None,
    "random_state": 0,
    "scale_targets": True,
    "split_outputs": "auto",
    "target_weights": None,
    "text_features": None,
    "unknown_category": "missing",
}

_IN_BOOSTING: Final = {
    **_IN_ALL,
    **dict.fromkeys(AUTOMATIC, AUTO),
    "aft_loss_distribution": None,
    "aft_loss_distribution_scale": None,
    "blend": None,
    "class_weight": None,
    "early_stopping_rounds": None,
    "effort": "normal",
    "eval_metric": None,
    "gamma": 0.0,
    "huber_slope": 1.0,
    "interaction_constraints": None,
    "max_delta_step": 0.0,
    "objective": None,
    "quantile_alpha": None,
    "reg_alpha": 0.0,
    "scale_pos_weight": 1.0,
    "threshold": 0.5,
    "tree_method": "hist",
    "tweedie_variance_power": 1.5,
    "validation_fraction": 0.1,
}

_IN_FORESTS: Final = {
    **_IN_ALL,
    "bootstrap": True,
    "colsample_bynode": 1.0,
    "grow_policy": "depthwise",
    "max_depth": None,
    "max_features": 1.0,
    "max_leaves": None,
    "max_samples": None,
    "min_child_weight": 0.0,
    "min_weight_fraction_leaf": 0.0,
    "oob_score": False,
    "subsample": 1.0,
}

_CLASS_TASKS: Final = ("binary", "multiclass", "multilabel")


class EstimatorKind(NamedTuple):
    """What is true of every model from one class of estimator."""

    aggregation: Literal["sum", "mean"]
    tasks: tuple[Task, ...]
    defaults: dict[str, Any]  #: of the parameters that shape the model


#: By the name of the estimator's class.
ESTIMATOR_KINDS: Final = {
    "BoostingRegressor": EstimatorKind("sum", ("regression",), _IN_BOOSTING),
    "BoostingClassifier": EstimatorKind("sum", _CLASS_TASKS, _IN_BOOSTING),
    "BoostingRanker": EstimatorKind("sum", ("ranking",), _IN_BOOSTING),
    "BoostingSurvival": EstimatorKind("sum", ("survival",), _IN_BOOSTING),
    "ForestRegressor": EstimatorKind("mean", ("regression",), _IN_FORESTS),
    "ForestClassifier": EstimatorKind(
        "mean",
        _CLASS_TASKS,
        _IN_FORESTS | {"max_features": "sqrt", "class_weight": None, "threshold": 0.5},
    ),
}


def default_parameters(estimator: str) -> dict[str, Any]:
    """Return the `parameters` of a model from the estimator of this name, left at its defaults."""
    return storable(ESTIMATOR_KINDS[estimator].defaults)
