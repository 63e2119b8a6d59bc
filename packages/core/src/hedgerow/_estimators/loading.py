"""From a model file to a fitted estimator."""

import os
from dataclasses import replace
from typing import Any, Final

from hedgerow import _registry
from hedgerow._model import FittedModel, read_model
from hedgerow._params.checking import NOT_STORED, checked, storable
from hedgerow.interfaces import ModelFileError, ParameterError

from .boosting import BoostingClassifier, BoostingRegressor
from .forests import ForestClassifier, ForestRegressor
from .ranker import BoostingRanker
from .survival import BoostingSurvival
from .tasks import Classifier

_ESTIMATORS: Final = {
    kind.__name__: kind
    for kind in (
        *(BoostingRegressor, BoostingClassifier, BoostingRanker, BoostingSurvival),
        *(ForestRegressor, ForestClassifier),
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator in a model file. Loading runs no code from the file."""
    with open(path, "rb") as file:
        model, _ = read_model(file, os.fspath(path))
    return _estimator_of(model, path, "is damaged or from a newer Hedgerow")


def _estimator_of(model: FittedModel, path: str | os.PathLike[str], bad_parameter: str) -> Any:
    kind = _ESTIMATORS.get(model.estimator)
    if kind is None or not (
        model.targets.are_classes
        if issubclass(kind, Classifier)
        else model.targets.task == (kind._task or "regression")
    ):
        raise ModelFileError(
            f"{path} holds a {model.targets.task} {model.estimator}, unknown to this release."
        )
    estimator = kind(n_estimators=max(model.n_estimators, 1))
    settable = estimator.get_params().keys() - NOT_STORED | {"split_evaluator", "data_split"}
    for name, value in model.given_parameters().items():
        if name == "objective_parameters" and isinstance(value, dict):
            continue
        try:
            if name not in settable:
                raise ParameterError(f"this release has no parameter {name!r} to load.")
            setattr(estimator, name, checked(name, value))
        except ParameterError as error:
            raise ModelFileError(f"{path} {bad_parameter}: {error}") from error
    # A file from an earlier release lacks the parameters that were added since.
    defaults = storable(kind().get_params())
    estimator._adopt(replace(model, parameters=defaults | model.parameters))
    has_settings = "objective_parameters" in model.parameters or model.objective_settings
    if has_settings and model.link in _registry.names("objective"):
        estimator.objective = model.link_objective
    return estimator
