"""The scikit-learn estimators."""

from .boosting import BoostingClassifier, BoostingRegressor
from .forests import ForestClassifier, ForestRegressor
from .loading import from_xgboost, load
from .validation import cv

__all__ = [
    "BoostingClassifier",
    "BoostingRegressor",
    "ForestClassifier",
    "ForestRegressor",
    "cv",
    "from_xgboost",
    "load",
]
