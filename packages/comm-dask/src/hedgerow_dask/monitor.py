"""Waiting for Dask tasks and calls, while detecting workers that have died or frozen."""

import asyncio
import concurrent.futures
import math
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Final

from distributed import KilledWorker
from distributed.scheduler import heartbeat_interval

from hedgerow.interfaces import CommunicationError

from .errors import RankLostError

_POLL_SECONDS: Final = 0.005
_SECONDS_BETWEEN_WORKER_CHECKS: Final = 0.5

#: How long a fit with no `timeout` waits for a cluster that has no running worker.
_SECONDS_FOR_A_WORKER: Final = 60.0

#: The heartbeat intervals that are added to the timeout before a silent worker counts as frozen.
_LATE_HEARTBEATS: Final = 4


class ClusterMonitor:
    """Submits and waits for the tasks of one attempt at a fit, and checks their workers' health.

    A wait raises `RankLostError` if a required worker leaves the cluster, and `CommunicationError`
    if its heartbeats stop for longer than the timeout.
    """

    def __init__(self, client: Any, timeout: float | None) -> None:
        self.client = client
        self.timeout = timeout
        self._required_workers: set[str] = set()
        self._tasks: list[Any] = []
        self._heartbeats: dict[str, tuple[float, float]] = {}
        self._next_worker_check = time.monotonic() + _SECONDS_BETWEEN_WORKER_CHECKS
        self._last_had_workers = time.monotonic()

    def submit(self, worker: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Submit a task that is pinned to `worker`, which becomes a required worker.

        Dask would leave the task waiting for ever if that worker died, hence `_check_workers`.
        """
        self._required_workers.add(worker)
        task = self.client.submit(function, *args, workers=[worker], pure=False, **options)
        self._tasks.append(task)
        return task

    def release_all_except(self, tasks: Iterable[Any], workers: Iterable[str]) -> None:
        """Release all tasks but `tasks`, and require only `workers` from now on.

        Releasing the task of a rank stops that rank.
        """
        kept = {task.key for task in tasks}
        for task in self._tasks:
            if task.key not in kept:
                task.release()
        self._tasks = [task for task in self._tasks if task.key in kept]
        self._required_workers = set(workers)

    def detach(self, tasks: list[Any]) -> None:
        """Wait for tasks, then unpin them and stop tracking them, so they outlive the attempt.

        If the result of one is lost later, Dask may rerun it on any worker.
        """
        anywhere = dict.fromkeys(task.key for task in tasks)
        self.wait(tasks)
        self.wait_for_call(
            self.start_call(lambda: self.client.scheduler.set_restrictions(worker=anywhere))
        )
        self._tasks = [task for task in self._tasks if task.key not in anywhere]

    def for_worker(self, worker: str) -> "ClusterMonitor":
        """A new monitor that requires only this worker."""
        monitor = ClusterMonitor(self.client, self.timeout)
        monitor._required_workers = {worker}
        return monitor

    def running_workers(self) -> list[str]:
        """The addresses of the running workers, once there is at least one."""
        while not (running := self._check_workers()):
            time.sleep(_SECONDS_BETWEEN_WORKER_CHECKS)
        return running

    def wait(self, tasks: Iterable[Any]) -> None:
        for task in tasks:
            while task.status != "finished":
                self._check()
                _raise_failure(task)
                time.sleep(_POLL_SECONDS)

    def results(self, tasks: list[Any]) -> list[Any]:
        async def gather() -> Any:
            return await self.client.gather(tasks, asynchronous=True)

        self.wait(tasks)
        return list(self.wait_for_call(self.start_call(gather)))

    def start_call(
        self, call: Callable[[], Coroutine[Any, Any, Any]]
    ) -> concurrent.futures.Future[Any]:
        """Start a call on the client's event loop. Dask's blocking form could wait for ever."""
        self._check_client()
        return asyncio.run_coroutine_threadsafe(call(), self.client.loop.asyncio_loop)

    def wait_for_call(self, call: concurrent.futures.Future[Any]) -> Any:
        """Wait for the result of a `start_call`, checking the cluster meanwhile."""
        try:
            while True:
                self._check()
                if concurrent.futures.wait([call], _SECONDS_BETWEEN_WORKER_CHECKS).done:
                    return call.result()
        finally:
            call.cancel()

    def _check_client(self) -> None:
        if self.client.status != "running":
            raise CommunicationError("The Dask client was closed, or has lost its scheduler.")

    def _check(self) -> None:
        self._check_client()
        if time.monotonic() >= self._next_worker_check:
            self._check_workers()
            for task in self._tasks:
                _raise_failure(task)

    def _check_workers(self) -> list[str]:
        """Raise if a required worker has left or frozen. Return the running workers."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        now = time.monotonic()
        self._next_worker_check = now + _SECONDS_BETWEEN_WORKER_CHECKS
        if gone := self._required_workers - workers.keys():
            raise RankLostError(f"The worker {min(gone)} has left the cluster.")

        silence = (self.timeout or math.inf) + _LATE_HEARTBEATS * heartbeat_interval(len(workers))
        for address in self._required_workers or workers:
            # The scheduler's clock is not ours, so only a change in its stamp means anything.
            stamp = workers[address]["last_seen"]
            if self._heartbeats.get(address, (None,))[0] != stamp:
                self._heartbeats[address] = stamp, now
            elif now - self._heartbeats[address][1] > silence:
                raise CommunicationError(
                    f"Nothing came from {address} for timeout={self.timeout:g} seconds. "
                    "That worker is frozen: restart it."
                )

        running = sorted(address for address in workers if workers[address]["status"] == "running")
        patience = self.timeout or _SECONDS_FOR_A_WORKER
        if running or self._required_workers:
            self._last_had_workers = now
        elif now - self._last_had_workers > patience:
            raise CommunicationError(
                f"The Dask cluster has had no running worker for {patience:g} seconds. Start "
                "some, or raise `timeout` to wait for longer."
            )
        return running


def _raise_failure(task: Any) -> None:
    if task.status == "cancelled":
        raise RankLostError(f"The cluster has dropped the task {task.key}.")
    if task.status == "error":
        error = task.exception()
        if isinstance(error, KilledWorker):
            raise RankLostError(str(error))
        raise error.with_traceback(task.traceback())
