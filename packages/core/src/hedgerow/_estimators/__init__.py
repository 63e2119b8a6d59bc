"""The scikit-learn estimators."""

from .boosting import BoostingClassifier, BoostingRegressor
from .cv import cv
from .forests import ForestClassifier, ForestRegressor
from .loading import load
from .ranker import BoostingRanker
from .survival import BoostingSurvival

__all__ = [
    "BoostingClassifier",
    "BoostingRanker",
    "BoostingRegressor",
    "BoostingSurvival",
    "ForestClassifier",
    "ForestRegressor",
    "cv",
    "load",
]
