"""Running a fit on its ranks: in this process, or through the launcher of a cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from hedgerow._model.checkpoints import open_journal
from hedgerow._params.checking import checked, checked_together
from hedgerow._params.config import TREE_PARALLEL
from hedgerow._params.execution import open_collective, take_device
from hedgerow._progress import Displays, Progress, progress_bar
from hedgerow._words import warn_user
from hedgerow.interfaces import (
    Assignment,
    Collective,
    FitObservers,
    Launcher,
    Outcome,
    Outcomes,
    ParameterError,
    TreeBackend,
)

from .job import EstimatorType, Job, open_job

T = TypeVar("T")

#: One rank's fit, from its job and its share of the arguments of `fit`.
RankFit: TypeAlias = Callable[[Job, Mapping[str, Any], Displays], T]


def run_here(
    fit: RankFit[T], kind: EstimatorType, raw: Mapping[str, Any], arguments: Mapping[str, Any]
) -> T:
    """Fit as one rank of the estimator's communicator, which may be the only one."""
    ranks = open_collective(raw["communicator"], raw["timeout"])
    with ranks.aborting():
        job = open_job(kind, raw, ranks)
        with progress_bar(job.parameters["verbose"] if ranks.rank == 0 else False) as displays:
            return fit(job, arguments, displays)


def run_on_cluster(
    launcher: Launcher,
    fit: RankFit[Outcome],
    kind: EstimatorType,
    raw: Mapping[str, Any],
    arguments: Mapping[str, Any],
) -> Outcomes:
    """Check what can be checked before any data moves, then fit on the launcher's workers."""
    parameters = checked_together(raw, kind.is_forest)
    if parameters["communicator"] is not None:
        raise ParameterError("Data on a cluster brings its own communicator: leave that unset.")
    journal = open_journal(parameters["checkpoint"], rank=0)
    with progress_bar(parameters["verbose"]) as bar:
        observers = FitObservers(parameters.get("callbacks") or (), bar, journal)
        outcomes = launcher.fit(_Assignment(fit, kind, parameters), arguments, observers)
    for caution in outcomes.results[0][1]:
        warn_user(caution)
    return replace(outcomes, results=[result for result, _ in outcomes.results])


class _Assignment(Assignment):
    def __init__(
        self, fit: RankFit[Outcome], kind: EstimatorType, parameters: Mapping[str, Any]
    ) -> None:
        self.by = "column" if parameters["data_split"] == "column" else "row"
        self.keeps_size = parameters["data_split"] == "local"
        self.timeout = parameters["timeout"]
        self.min_workers, self.workers = parameters["min_workers"], parameters["workers"]
        self._fit, self._kind = fit, kind
        stay_here = dict.fromkeys(parameters.keys() & {"callbacks", "checkpoint"})
        self._parameters = {**parameters, **stay_here}
        self._most_rounds: int | None = None

    def run(
        self,
        ranks: Collective,
        n_threads: int,
        arguments: Mapping[str, Any],
        observers: FitObservers,
    ) -> Outcome:
        parameters = self._parameters | {"n_jobs": self._parameters["n_jobs"] or n_threads}
        if parameters["data_split"] not in TREE_PARALLEL:
            parameters["checkpoint"] = observers.journal
        if observers.callbacks:
            parameters["callbacks"] = observers.callbacks
        # Nobody reads a worker's warnings, so they go back with its result.
        cautions: list[str] = []
        with ranks.aborting():
            job = open_job(self._kind, parameters, ranks, cautions.append)
            outcome = self._fit(
                replace(job, most_rounds=self._most_rounds), arguments, observers.displays
            )
        return replace(outcome, result=(outcome.result, cautions))

    def take_device(self, local_rank: int) -> TreeBackend:
        return take_device(self._parameters["backend"], local_rank)

    def stop_after(self, progress: Progress) -> None:
        self._most_rounds = progress.iteration + 1


def measure_on_cluster(
    launcher: Launcher,
    measure: Callable[[Collective, int, Mapping[str, Any]], T],
    raw: Mapping[str, Any],
    arguments: Mapping[str, Any],
) -> T:
    """Call `measure` on every worker, with its threads and its rows. All must find the same."""
    settings = (checked(name, raw[name]) for name in ("backend", "timeout", "workers"))
    assignment = _Measurement(measure, *settings)
    found: T = launcher.fit(assignment, arguments, FitObservers((), (), None)).results[0]
    return found


@dataclass
class _Measurement(Assignment):
    measure: Callable[[Collective, int, Mapping[str, Any]], Any]
    backend: str
    timeout: float | None
    workers: Sequence[str | int] | None

    by, keeps_size, min_workers = "row", False, 1

    def run(
        self,
        ranks: Collective,
        n_threads: int,
        arguments: Mapping[str, Any],
        observers: FitObservers,
    ) -> Outcome:
        with ranks.aborting():
            return Outcome(self.measure(ranks, n_threads, arguments))

    def take_device(self, local_rank: int) -> TreeBackend:
        return take_device(self.backend, local_rank)

    def stop_after(self, progress: Progress) -> None:
        """It has no rounds."""
