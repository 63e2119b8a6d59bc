"""Boosted trees and forests for one output or a thousand: one model wherever it is trained.

Each name is imported on first use, so that a service which only predicts starts at once.
"""

import typing as _typing
from importlib import import_module as _import_module

if _typing.TYPE_CHECKING:
    from hedgerow_explain import (
        describe,
        plot_importances,
        plot_learning_curves,
        plot_tree,
        shap_values,
        trees_table,
    )
    from hedgerow_explain.drifting import drift
    from hedgerow_explain.reporting import report
    from hedgerow_interop.exporting import export
    from hedgerow_interop.foreign.translating import translate
    from hedgerow_interop.importing import from_lightgbm, from_xgboost

    from . import mlflow as mlflow
    from ._data import censored, shard
    from ._dataset.dataset import Dataset
    from ._estimators.boosting import BoostingClassifier, BoostingRegressor
    from ._estimators.cv import cv
    from ._estimators.forests import ForestClassifier, ForestRegressor
    from ._estimators.loading import load
    from ._estimators.ranker import BoostingRanker
    from ._estimators.survival import BoostingSurvival
    from ._model import Model
    from ._registry import plugins

__all__ = [
    "BoostingClassifier",
    "BoostingRanker",
    "BoostingRegressor",
    "BoostingSurvival",
    "Dataset",
    "ForestClassifier",
    "ForestRegressor",
    "Model",
    "censored",
    "cv",
    "describe",
    "drift",
    "export",
    "from_lightgbm",
    "from_xgboost",
    "load",
    "plot_importances",
    "plot_learning_curves",
    "plot_tree",
    "plugins",
    "report",
    "shap_values",
    "shard",
    "translate",
    "trees_table",
]

#: The module of each name, but for the estimators and `load`, which one module has.
_HOMES = {
    "Dataset": "._dataset.dataset",
    "Model": "._model",
    "cv": "._estimators.cv",
    "censored": "._data",
    "shard": "._data",
    "plugins": "._registry",
    "describe": "hedgerow_explain",
    "drift": "hedgerow_explain.drifting",
    "report": "hedgerow_explain.reporting",
    "plot_importances": "hedgerow_explain",
    "plot_learning_curves": "hedgerow_explain",
    "plot_tree": "hedgerow_explain",
    "shap_values": "hedgerow_explain",
    "trees_table": "hedgerow_explain",
    "export": "hedgerow_interop.exporting",
    "from_lightgbm": "hedgerow_interop.importing",
    "from_xgboost": "hedgerow_interop.importing",
    "translate": "hedgerow_interop.foreign.translating",
}


def _look_up(name: str) -> _typing.Any:
    if name == "__version__":
        return _import_module("importlib.metadata").version("hedgerow")
    # These are not in `__all__`, where `import *` would put ours in place of MLflow's own module.
    if name in ("interfaces", "mlflow"):
        return _import_module(f".{name}", __name__)
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in __all__:
        error = _import_module("._advice", __name__).UnknownAttributeError
        raise error(f"module {__name__!r}", name, "module")
    home = _HOMES.get(name, "._estimators.loading")
    if not home.startswith("."):
        return _import_module("._companions", __name__).function_of(home, name)
    globals()[name] = found = getattr(_import_module(home, __name__), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# Under its own name, it would hide every misspelt attribute from a type checker.
globals()["__getattr__"] = _look_up

_import_module("._memory", __name__).spare_the_limit_from_arrow()
