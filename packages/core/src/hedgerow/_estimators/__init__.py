"""The scikit-learn estimators."""

from .boosting import BoostingClassifier, BoostingRegressor
from .loading import from_xgboost, load
from .validation import cv

__all__ = ["BoostingClassifier", "BoostingRegressor", "cv", "from_xgboost", "load"]
