"""The parts of a `hedgerow.Model`, for packages that read, explain or convert one."""

from typing import Any

from hedgerow._data import Feature, Schema, Targets
from hedgerow._model import Model, TargetScaling, Validation, check_model, model_of
from hedgerow._model.parameters import default_parameters

__all__ = [
    "Feature",
    "Schema",
    "TargetScaling",
    "Targets",
    "Validation",
    "check_model",
    "default_parameters",
    "estimator_of",
    "model_of",
]


def estimator_of(model: Model) -> Any:
    """Return a fitted estimator around a model that `check_model` has passed."""
    # Only here is scikit-learn needed.
    from hedgerow._estimators import loading

    return loading.estimator_of(model)
