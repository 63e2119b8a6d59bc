"""One attempt at a fit on Dask: choosing the workers, placing the data and starting the ranks."""

from typing import Any

import dask.config

from hedgerow.interfaces import Assignment, FitObservers, Outcomes
from hedgerow.interfaces.cluster import FitCoordinator, FitInputs

from .monitor import ClusterMonitor
from .placement import place
from .rank_group import WorkerGroup
from .roster import logger, wait_for_workers, warn_if_more_may_come


class DaskCoordinator(FitCoordinator):
    """Runs one fit on the workers of a client."""

    def __init__(
        self, client: Any, assignment: Assignment, inputs: FitInputs, observers: FitObservers
    ) -> None:
        super().__init__(assignment, observers)
        self._client = client
        self._inputs = inputs
        self._size: int | None = None
        self._may_warn = assignment.min_workers is None and not assignment.workers

    def fit(self) -> Outcomes:
        wait_for_workers(self._new_monitor(), self._assignment.min_workers)
        return self.run(dask.config.get("distributed.scheduler.allowed-failures"), logger)

    def attempt(self) -> Outcomes:
        monitor = self._new_monitor()
        try:
            if self._assignment.keeps_size and self._size is None:
                self._size = len(monitor.running_workers())
            placed = place(monitor, self._inputs, self._assignment.by, self._size)
            if self._may_warn:
                self._may_warn = False
                warn_if_more_may_come(self._client, len(monitor.running_workers()))
            return self.supervise(WorkerGroup(monitor, placed))
        finally:
            monitor.release_all_except([], [])

    def _new_monitor(self) -> ClusterMonitor:
        return ClusterMonitor(self._client, self._assignment.timeout, self._assignment.workers)
