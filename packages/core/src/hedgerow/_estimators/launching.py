"""Handing a fit to the launcher of a distributed collection."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from hedgerow._model import FittedModel
from hedgerow._training.fit import Progress
from hedgerow._training.forests.shares import APART
from hedgerow.interfaces import (
    Assignment,
    Collective,
    Launcher,
    Outcome,
    Outcomes,
    Oversight,
    ParameterError,
    SingleRank,
)

from .fitting import start_training
from .inputs import evaluation_sets
from .parameters import checked_together
from .preparing import Kind, open_journal
from .progress import progress_bar

Displays: TypeAlias = Sequence[Callable[[Progress], object]]

#: One rank's fit, from the parameters and its share of the arguments.
RankFit: TypeAlias = Callable[
    [Kind, Mapping[str, Any], Collective, Mapping[str, Any], Displays], Outcome
]


def launch(
    launcher: Launcher, estimator: Any, X: Any, y: Any, arguments: Mapping[str, Any]
) -> FittedModel:
    """Boost on a cluster."""
    arguments = {"X": X, "y": y, **arguments, "eval_set": evaluation_sets(arguments["eval_set"])}
    model: FittedModel = launch_ranks(launcher, estimator, arguments, _boost).results[0]
    return model


def launch_ranks(
    launcher: Launcher, estimator: Any, arguments: Mapping[str, Any], fit: RankFit
) -> Outcomes:
    """Check what can be checked before any data moves, then fit on the cluster."""
    parameters = checked_together(estimator._parameters, estimator._kind.is_forest)
    if parameters["communicator"] is not None:
        raise ParameterError("Data on a cluster brings its own communicator: leave that unset.")
    journal = open_journal(parameters["checkpoint"], SingleRank())
    with progress_bar(parameters["verbose"]) as bar:
        oversight = Oversight(parameters.get("callbacks") or (), bar, journal)
        return launcher.fit(_Assignment(fit, estimator._kind, parameters), arguments, oversight)


class _Assignment(Assignment):
    def __init__(self, fit: RankFit, kind: Kind, parameters: Mapping[str, Any]) -> None:
        self.by = "column" if parameters["data_split"] == "column" else "row"
        self.keeps_size = parameters["data_split"] == "local"
        self.timeout = parameters["timeout"]
        self._fit, self._kind = fit, kind
        stay_here = dict.fromkeys(parameters.keys() & {"callbacks", "checkpoint"})
        self._parameters = {**parameters, **stay_here}

    def run(
        self, ranks: Collective, n_threads: int, arguments: Mapping[str, Any], oversight: Oversight
    ) -> Outcome:
        parameters = self._parameters | {"n_jobs": self._parameters["n_jobs"] or n_threads}
        if parameters["data_split"] not in APART:
            parameters["checkpoint"] = oversight.journal
        if oversight.callbacks:
            parameters["callbacks"] = oversight.callbacks
        with ranks.aborting():
            return self._fit(self._kind, parameters, ranks, arguments, oversight.displays)

    def stop_after(self, progress: Progress) -> None:
        self._parameters["n_estimators"] -= progress.n_rounds - 1 - progress.iteration


def _boost(
    kind: Kind,
    parameters: Mapping[str, Any],
    ranks: Collective,
    arguments: Mapping[str, Any],
    displays: Displays,
) -> Outcome:
    arguments = {"eval_set": None, **arguments}
    model = start_training(kind, parameters, ranks, **arguments).run(displays)
    return Outcome(None if ranks.rank else model)
