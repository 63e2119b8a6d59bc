"""The scikit-learn estimators."""

from .boosting import BoostingClassifier, BoostingRegressor
from .cv import cv
from .forests import ForestClassifier, ForestRegressor
from .loading import from_xgboost, load

__all__ = [
    "BoostingClassifier",
    "BoostingRegressor",
    "ForestClassifier",
    "ForestRegressor",
    "cv",
    "from_xgboost",
    "load",
]
