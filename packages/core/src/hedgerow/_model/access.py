"""The one way from an estimator to its model, for code outside the estimators."""

from typing import Any

from hedgerow.interfaces import ParameterError

from .model import Model


class NotAnEstimatorError(ParameterError, TypeError):
    """Something else was passed where a Hedgerow estimator belongs."""


def model_of(
    estimator: Any, wanted: str = "Expected a Model or a fitted Hedgerow estimator"
) -> Model:
    """Return a fitted estimator's model, or the argument if it is a `Model` itself."""
    if isinstance(estimator, Model):
        return estimator
    if not hasattr(type(estimator), "_fitted"):
        raise NotAnEstimatorError(
            f"{wanted}, not a {type(estimator).__name__}. Open a file with hedgerow.load; of a "
            "pipeline pass the last step, and of a search its best_estimator_."
        )
    model: Model = estimator._fitted
    return model
