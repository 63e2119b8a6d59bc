"""Gradient-boosted trees for one output or a thousand: the same model wherever it is trained."""

from importlib.metadata import version as _version

from ._data import shard
from ._estimators import BoostingClassifier, BoostingRegressor, cv, load
from ._registry import plugins

__version__ = _version("hedgerow")

__all__ = ["BoostingClassifier", "BoostingRegressor", "cv", "load", "plugins", "shard"]
