"""The parts of a `hedgerow.Model`, for packages that read, explain or convert one."""

from typing import Any

from hedgerow._data import Feature, Schema, Targets, declared_categories
from hedgerow._data.columns import KIND_WORDS, MAX_CATEGORIES
from hedgerow._data.margins import is_one_number
from hedgerow._data.names import repeated, with_levels_joined, with_underscores
from hedgerow._data.schema import NEAR_ZERO
from hedgerow._memory import free_memory
from hedgerow._model import (
    Model,
    TargetScaling,
    Validation,
    by_output,
    check_model,
    feature_importances,
    model_of,
    target_importances,
)
from hedgerow._model.levels import levels, splits_by_level
from hedgerow._model.other_files import TELLING_BYTES, refuse_other_files
from hedgerow._model.parameters import default_parameters
from hedgerow._params.execution import open_backend

__all__ = [
    "KIND_WORDS",
    "MAX_CATEGORIES",
    "NEAR_ZERO",
    "TELLING_BYTES",
    "Feature",
    "Schema",
    "TargetScaling",
    "Targets",
    "Validation",
    "by_output",
    "check_model",
    "declared_categories",
    "default_parameters",
    "estimator_of",
    "feature_importances",
    "free_memory",
    "is_one_number",
    "levels",
    "model_of",
    "open_backend",
    "refuse_other_files",
    "repeated",
    "splits_by_level",
    "target_importances",
    "with_levels_joined",
    "with_underscores",
]


def estimator_of(model: Model) -> Any:
    """Return a fitted estimator around a model that `check_model` has passed."""
    # Only here is scikit-learn needed.
    from hedgerow._estimators import loading

    return loading.estimator_of(model)
