"""Fitting and scoring a `hedgerow.Model`, for a package that must start without scikit-learn."""

from hedgerow._estimators.evaluating import evaluate
from hedgerow._estimators.recipe import Recipe

__all__ = ["Recipe", "evaluate"]
