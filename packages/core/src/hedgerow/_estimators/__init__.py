"""The scikit-learn estimators."""

from .boosting import BoostingClassifier, BoostingRegressor
from .loading import load
from .validation import cv

__all__ = ["BoostingClassifier", "BoostingRegressor", "cv", "load"]
