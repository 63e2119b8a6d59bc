"""Making a fitted estimator from a model, or from its file."""

import os
from typing import Any, Final

from hedgerow import _registry
from hedgerow._model import Model
from hedgerow._params.checking import checked

from .boosting import BoostingClassifier, BoostingRegressor
from .forests import ForestClassifier, ForestRegressor
from .ranker import BoostingRanker
from .survival import BoostingSurvival

_ESTIMATORS: Final = {
    "BoostingRegressor": BoostingRegressor,
    "BoostingClassifier": BoostingClassifier,
    "BoostingRanker": BoostingRanker,
    "BoostingSurvival": BoostingSurvival,
    "ForestRegressor": ForestRegressor,
    "ForestClassifier": ForestClassifier,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Return the fitted estimator in a model file. Loading runs no code from the file."""
    return estimator_of(Model.load(path))


def estimator_of(model: Model) -> Any:
    """Return a fitted estimator that has this model, and the parameters that it was given."""
    given = model.given_parameters()
    estimator = _ESTIMATORS[model.estimator](
        n_estimators="auto" if "n_estimators" in (model.resolved or {}) else model.n_estimators,
        **{name: checked(name, given[name]) for name in given.keys() - {"objective_parameters"}},
    )
    estimator._adopt(model)
    has_settings = "objective_parameters" in given or model.objective_settings
    if has_settings and model.link in _registry.names("objective"):
        estimator.objective = model.link_objective
    return estimator
