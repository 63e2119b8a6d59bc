"""From a model file to a fitted estimator."""

import os
from typing import Any, Final

from hedgerow._model import read_model
from hedgerow.interfaces import ModelFileError, ParameterError

from .boosting import BoostingClassifier, BoostingRegressor
from .parameters import NOT_STORED, checked
from .tasks import Classifier

_ESTIMATORS: Final = {kind.__name__: kind for kind in (BoostingRegressor, BoostingClassifier)}


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator in a model file. Loading runs no code from the file."""
    with open(path, "rb") as file:
        model, _ = read_model(file, os.fspath(path))
    kind = _ESTIMATORS.get(model.estimator)
    if kind is None or issubclass(kind, Classifier) == (model.targets.task == "regression"):
        raise ModelFileError(
            f"{path} holds a {model.targets.task} {model.estimator}, unknown to this release."
        )
    estimator = kind(n_estimators=max(model.n_rounds, 1))
    settable = estimator.get_params().keys() - NOT_STORED | {"split_evaluator"}
    for name, value in model.parameters.items():
        try:
            if name not in settable:
                raise ParameterError(f"this release has no parameter {name!r} to load.")
            setattr(estimator, name, checked(name, value))
        except ParameterError as error:
            raise ModelFileError(f"{path} is damaged or from a newer Hedgerow: {error}") from error
    estimator._adopt(model)
    return estimator
