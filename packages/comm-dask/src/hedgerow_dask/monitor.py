"""Waiting for Dask tasks and calls, while detecting workers that have died, frozen or paused."""

import asyncio
import concurrent.futures
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Final, TypeAlias

from distributed import KilledWorker

from hedgerow.interfaces import CommunicationError
from hedgerow.interfaces.cluster import RankLostError, SilenceError

from . import internals

_POLL_SECONDS: Final = 0.005
SECONDS_BETWEEN_WORKER_CHECKS: Final = 0.5

#: How long a fit with no `timeout` waits for a cluster that has no running worker.
_SECONDS_FOR_A_WORKER: Final = 60.0

#: The heartbeat intervals that are added to the timeout before a silent worker counts as frozen.
_LATE_HEARTBEATS: Final = 4

#: What the scheduler says of each worker, by address.
Workers: TypeAlias = Mapping[str, Mapping[str, Any]]


class WorkerPausedError(RankLostError):
    """A worker starts no tasks, since it is short of memory. The fit is retried without it."""


def names_of(address: str, state: Mapping[str, Any]) -> set[str]:
    """Return every name by which `workers=` may refer to a worker."""
    return {address, address.partition("://")[2], str(state["name"]), state["host"]}


class ClusterMonitor:
    """Submits and waits for the tasks of one attempt at a fit, and checks their workers' health.

    A wait raises `RankLostError` if a required worker leaves the cluster or a paused one holds it
    up, and `SilenceError` if a worker's heartbeats stop for longer than the timeout.
    """

    def __init__(
        self, client: Any, timeout: float | None, named: Sequence[str | int] | None = None
    ) -> None:
        self.client = client
        self.timeout = timeout
        #: The only workers to train on, or None for all.
        self.named = [str(name) for name in named] if named else None
        self._patience = timeout or _SECONDS_FOR_A_WORKER
        self._required_workers: set[str] = set()
        self._tasks: dict[Any, Any] = {}
        self._heartbeats: dict[str, tuple[float, float]] = {}
        self._paused_since: dict[str, float] = {}
        self._next_worker_check = time.monotonic() + SECONDS_BETWEEN_WORKER_CHECKS
        self._last_had_workers = time.monotonic()

    def submit(self, worker: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Submit a task that is pinned to `worker`, which becomes a required worker.

        Dask would leave the task waiting for ever if that worker died, hence `_check_workers`.
        """
        self._required_workers.add(worker)
        task = self.client.submit(function, *args, workers=[worker], pure=False, **options)
        return self.adopt([task])[0]

    def adopt(self, tasks: list[Any]) -> list[Any]:
        """Watch these tasks, and release them with the rest."""
        self._tasks.update((task.key, task) for task in tasks)
        return tasks

    def release(self, tasks: Iterable[Any]) -> None:
        """Release these tasks. Releasing the task of a rank stops that rank."""
        for task in tasks:
            self._tasks.pop(task.key).release()

    def release_all_except(self, tasks: Iterable[Any], workers: Iterable[str]) -> None:
        """Release all tasks but `tasks`, and require only `workers` from now on."""
        kept = {task.key for task in tasks}
        self.release([task for key, task in self._tasks.items() if key not in kept])
        self._required_workers = set(workers)

    def detach(self, tasks: list[Any]) -> None:
        """Wait for tasks, then unpin them and stop tracking them, so they outlive the attempt.

        If the result of one is lost later, Dask may rerun it on any worker.
        """
        self.wait(tasks)
        self.ask(lambda: internals.unpin(self.client, [task.key for task in tasks]))
        for task in tasks:
            del self._tasks[task.key]

    def for_worker(self, worker: str) -> "ClusterMonitor":
        """Return a new monitor that requires only this worker."""
        monitor = ClusterMonitor(self.client, self.timeout)
        monitor._required_workers = {worker}
        return monitor

    def survey(self) -> Workers:
        workers: Workers = self.ask(lambda: internals.worker_states(self.client))
        paused = [address for address in workers if workers[address]["status"] == "paused"]
        self._paused_since = {at: self._paused_since.get(at, time.monotonic()) for at in paused}
        return workers

    def usable(self, workers: Workers) -> list[str]:
        """Return the addresses of the running workers that the fit may train on."""
        return sorted(
            address
            for address, state in workers.items()
            if state["status"] == "running"
            and (self.named is None or not names_of(address, state).isdisjoint(self.named))
        )

    def running_workers(self) -> list[str]:
        """Return the addresses of the `usable` workers, once there is at least one."""
        while not (running := self._check_workers()):
            time.sleep(SECONDS_BETWEEN_WORKER_CHECKS)
        return running

    def preference(self) -> dict[str, Any]:
        """Return the options with which `Client.persist` prefers the named workers."""
        if self.named is None:
            return {}
        return {"workers": self.running_workers(), "allow_other_workers": True}

    def about_paused_workers(self) -> str:
        if not self._paused_since:
            return ""
        return f" The worker {min(self._paused_since)} is paused, since it is short of memory."

    def wait(self, tasks: Iterable[Any]) -> None:
        for task in tasks:
            since = time.monotonic()
            while task.status != "finished":
                if self._check():
                    self.check_not_held_up(since)
                _raise_failure(task)
                time.sleep(_POLL_SECONDS)

    def check_not_held_up(self, since: float) -> None:
        """Raise if a task that has been awaited since that time may be waiting for a paused worker.

        A worker that is already training goes on when it is paused, so only this is a fault.
        """
        now = time.monotonic()
        for address, start in self._paused_since.items():
            if now - max(start, since) > self._patience / 2 and (
                address in self._required_workers or self.ask(self.client.processing).get(address)
            ):
                raise WorkerPausedError(f"The worker {address} is paused, for lack of memory.")

    def results(self, tasks: list[Any]) -> list[Any]:
        self.wait(tasks)
        gathering = self.start_call(lambda: self.client.gather(tasks, asynchronous=True))
        return list(self.wait_for_call(gathering))

    def start_call(self, call: Callable[[], Awaitable[Any]]) -> concurrent.futures.Future[Any]:
        """Start a call on the client's event loop. Dask's blocking form could wait for ever."""

        async def run() -> Any:
            return await call()

        self._check_client()
        return asyncio.run_coroutine_threadsafe(run(), internals.event_loop(self.client))

    def wait_for_call(self, call: concurrent.futures.Future[Any]) -> Any:
        """Wait for the result of a `start_call`, checking the cluster meanwhile."""
        try:
            while True:
                self._check()
                if concurrent.futures.wait([call], SECONDS_BETWEEN_WORKER_CHECKS).done:
                    return call.result()
        finally:
            call.cancel()

    def ask(self, question: Callable[[], Awaitable[Any]]) -> Any:
        """Return the result of a call that only the scheduler has to answer."""
        call, deadline = self.start_call(question), time.monotonic() + (self.timeout or math.inf)
        try:
            while not concurrent.futures.wait([call], SECONDS_BETWEEN_WORKER_CHECKS).done:
                self._check_client()
                if time.monotonic() > deadline:
                    raise CommunicationError(
                        f"The Dask scheduler has not answered for timeout={self.timeout:g} seconds."
                    )
            return call.result()
        finally:
            call.cancel()

    def _check_client(self) -> None:
        if self.client.status != "running":
            raise closed_client_error()

    def _check(self) -> bool:
        """Return whether it was time to check the workers too."""
        self._check_client()
        if is_due := time.monotonic() >= self._next_worker_check:
            self._check_workers()
            for task in self._tasks.values():
                _raise_failure(task)
        return is_due

    def _check_workers(self) -> list[str]:
        """Raise if a required worker has left or frozen. Return the usable workers."""
        workers, now = self.survey(), time.monotonic()
        heartbeat = internals.heartbeat_seconds(len(workers))
        self._next_worker_check = now + max(SECONDS_BETWEEN_WORKER_CHECKS, heartbeat)
        if gone := self._required_workers - workers.keys():
            raise RankLostError(f"The worker {min(gone)} has left the cluster.")

        running = self.usable(workers)
        silence = (self.timeout or math.inf) + _LATE_HEARTBEATS * heartbeat
        for address in self._required_workers or workers:
            # The scheduler's clock is not ours, so only a change in its stamp means anything.
            stamp = workers[address]["last_seen"]
            if self._heartbeats.get(address, (None,))[0] != stamp:
                self._heartbeats[address] = stamp, now
            elif now - self._heartbeats[address][1] > silence:
                raise SilenceError.of([address], self.timeout)

        if running or self._required_workers:
            self._last_had_workers = now
        elif now - self._last_had_workers > self._patience:
            among = " among those that `workers` names" if self.named else ""
            raise CommunicationError(
                f"The Dask cluster has had no running worker{among} for {self._patience:g} seconds."
                f"{self.about_paused_workers()} Start some, or raise `timeout` to wait for longer."
            )
        return running


def closed_client_error() -> CommunicationError:
    return CommunicationError("The Dask client was closed, or has lost its scheduler.")


def _raise_failure(task: Any) -> None:
    if task.status == "cancelled":
        raise RankLostError(f"The cluster has dropped the task {task.key}.")
    if task.status == "error":
        error = task.exception()
        if isinstance(error, KilledWorker):
            raise RankLostError(str(error))
        raise error.with_traceback(task.traceback())
