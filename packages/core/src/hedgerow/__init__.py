"""Gradient-boosted trees for one output or a thousand: the same model wherever it is trained."""

from importlib.metadata import version as _version

from ._data import shard
from ._estimators import BoostingClassifier, BoostingRegressor, cv, load
from ._explain import describe, plot_importances, plot_learning_curves, plot_tree, shap_values
from ._registry import plugins

__version__ = _version("hedgerow")

__all__ = [
    "BoostingClassifier",
    "BoostingRegressor",
    "cv",
    "describe",
    "load",
    "plot_importances",
    "plot_learning_curves",
    "plot_tree",
    "plugins",
    "shap_values",
    "shard",
]
