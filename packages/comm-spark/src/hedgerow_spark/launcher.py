"""The driver's side of a fit: choosing the number of ranks, and running them as one Spark job."""

import logging
import pickle
import secrets
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any, Final

from hedgerow.interfaces import (
    Assignment,
    CommunicationError,
    FitObservers,
    Launcher,
    Outcomes,
    ParameterError,
    cluster,
)

from .jobs import PATIENCE, SparkJob, count_slots, on_executors
from .placement import Placement
from .prediction import predict_frame
from .rank import run_attended, run_unattended

logger: Final = logging.getLogger("hedgerow.spark")

#: A table gets no more ranks than can each have this many rows, unless that is fewer than two.
_ROWS_PER_RANK: Final = 10_000

#: Shuffling the rows may take this many times as long as counting them did.
_SHUFFLE_OVER_COUNT: Final = 20


class SparkLauncher(Launcher):
    keeps_parts = False

    def fit(self, assignment: Assignment, arguments: Any, observers: FitObservers) -> Outcomes:
        if assignment.workers:
            raise ParameterError("Spark chooses the executors itself: leave workers unset.")
        return SparkCoordinator(assignment, arguments, observers).run(3, logger)

    def predict(
        self, estimator: Any, method: str, X: Any, arguments: Mapping[str, Any], parts: Any = None
    ) -> Any:
        if method != "predict_frame":
            raise ParameterError(
                "The rows of a Spark frame have no positions to match an array with. Use "
                "predict_frame(X, keep=[...]), with proba=True for probabilities."
            )
        return predict_frame(estimator, X, **arguments)


class SparkCoordinator(cluster.FitCoordinator):
    """Runs one fit from the driver, or from a client of Spark Connect."""

    def __init__(self, assignment: Assignment, arguments: Any, observers: FitObservers) -> None:
        super().__init__(assignment, observers)
        self._placement = Placement(arguments, assignment.model_columns)
        setting = self._placement.session.conf.get
        self._spark_host = setting("spark.driver.host", None)
        # A barrier stage starts all its tasks or none, but dynamic allocation forbids it.
        self._is_barrier = str(setting("spark.dynamicAllocation.enabled", None)).lower() != "true"
        self._size, self._seconds_to_start = 0, assignment.timeout or PATIENCE

    def attempt(self) -> Outcomes:
        with closing(cluster.DirectGroup(self._spark_host, self._assignment.timeout)) as group:
            if not self._choose_size(group.address):
                return self._run_unattended()
            with self._start(run_attended, group.address, group.secret) as job:
                try:
                    inputs, check = self._placement.inputs, partial(job.wait_for_ranks, 0)
                    group.admit(self._size, inputs, self._seconds_to_start, check)
                    return self.supervise(group)
                finally:
                    group.close()
                    # Cancelling a task kills its Python worker, which the next fit could use.
                    with suppress(CommunicationError):
                        job.wait_for_ranks(2)

    def _choose_size(self, address: cluster.PeerAddress) -> bool:
        """Set the number of ranks, and return whether the executors can reach that address."""
        task, placement = self._assignment, self._placement
        # After a loss, the fit goes on with the executors that are left.
        least = (task.keeps_size and self._size) or (not self._size and task.min_workers) or 1
        n_slots, is_reached = count_slots(placement.session, least, address, task.timeout)
        if not self._size:
            start = time.monotonic()
            placement.count()
            self._seconds_to_start += _SHUFFLE_OVER_COUNT * (time.monotonic() - start)
            if not self._is_barrier:  # Dynamic allocation has added executors for that job.
                n_slots, is_reached = count_slots(placement.session, least, address, task.timeout)
        if not (self._size and task.keeps_size):
            n_rows, n_columns = placement.shape
            size = max(least, min(n_slots, max(2, n_rows // _ROWS_PER_RANK)))
            self._size = min(size, n_rows if task.by == "row" else n_columns)
        return is_reached

    def _run_unattended(self) -> Outcomes:
        problem = "The executors cannot connect to this process"
        if self._observers.callbacks or self._observers.journal or not self._is_barrier:
            raise CommunicationError(
                f"{problem}, as they must for callbacks, a checkpoint or dynamic allocation. Do "
                "without those, or run it where they can reach its ephemeral TCP ports."
            )
        logger.warning("%s, so the fit shows no progress and keeps no snapshots.", problem)
        secret = secrets.token_bytes(32)
        config = cluster.RankConfig(self._assignment, self._placement.inputs, (), secret)
        with self._start(run_unattended, config) as job:
            job.wait_for_ranks(None)
        contents = [b"".join(own for at, own in job.rows if at == n) for n in range(self._size)]
        workers, reports, results = zip(*map(pickle.loads, contents), strict=True)
        if any(report.error for report in reports):
            symptom, timeout = cluster.RankStoppedError(), self._assignment.timeout
            raise cluster.original_error(symptom, dict(enumerate(reports)), workers, timeout)
        return Outcomes(list(results), None, None)

    def _start(self, run_rank: Any, *arguments: Any) -> SparkJob:
        task = on_executors(partial(run_rank, self._spark_host, *arguments))
        shares = self._placement.shares(self._size, self._assignment.by)
        return SparkJob(shares.mapInArrow(task, "rank long, content binary", self._is_barrier))
