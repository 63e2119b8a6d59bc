"""Handing a fit to the launcher of a distributed collection."""

from collections.abc import Mapping
from typing import Any

from hedgerow._model import FittedModel
from hedgerow.interfaces import Launcher, Oversight, ParameterError, SingleRank

from .inputs import evaluation_sets
from .parameters import checked_together
from .preparing import open_journal
from .progress import progress_bar


def launch(
    launcher: Launcher, estimator: Any, X: Any, y: Any, arguments: Mapping[str, Any]
) -> FittedModel:
    """Check what can be checked before any data moves, then fit on the cluster."""
    parameters = checked_together(estimator._parameters, estimator._kind.is_forest)
    if parameters["communicator"] is not None:
        raise ParameterError("Data on a cluster brings its own communicator: leave that unset.")
    if "eval_set" in arguments:
        arguments = {**arguments, "eval_set": evaluation_sets(arguments["eval_set"])}
    journal = open_journal(parameters["checkpoint"], SingleRank())
    with progress_bar(parameters["verbose"]) as bar:
        oversight = Oversight(parameters.get("callbacks") or (), bar, journal)
        model: FittedModel = launcher.fit(estimator, X, y, arguments, oversight)._fitted
    return model
