"""Handing a fit to the launcher of a distributed collection."""

from collections.abc import Mapping
from typing import Any

from hedgerow._model import FittedModel
from hedgerow.interfaces import Launcher, Oversight, ParameterError, SingleRank

from .fitting import open_journal
from .inputs import evaluation_sets
from .parameters import checked
from .progress import progress_bar


def launch(
    launcher: Launcher, estimator: Any, X: Any, y: Any, arguments: Mapping[str, Any]
) -> FittedModel:
    """Check what can be checked before any data moves, then fit on the cluster."""
    parameters = {name: checked(name, value) for name, value in estimator.get_params(False).items()}
    if parameters["communicator"] is not None:
        raise ParameterError("Data on a cluster brings its own communicator: leave that unset.")
    arguments = {**arguments, "eval_set": evaluation_sets(arguments["eval_set"])}
    journal = open_journal(parameters["checkpoint"], SingleRank())
    with progress_bar(parameters["verbose"]) as bar:
        oversight = Oversight(parameters["callbacks"] or (), bar, journal)
        model: FittedModel = launcher.fit(estimator, X, y, arguments, oversight)._fitted
    return model
