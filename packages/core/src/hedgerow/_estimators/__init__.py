"""The scikit-learn estimators."""

from .boosting import BoostingClassifier, BoostingRegressor
from .loading import load

__all__ = ["BoostingClassifier", "BoostingRegressor", "load"]
