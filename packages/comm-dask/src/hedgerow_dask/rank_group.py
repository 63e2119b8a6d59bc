"""Starting, calling and stopping the ranks of a fit, from the client."""

import concurrent.futures
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Final

import cloudpickle
import dask.array as da

from hedgerow.interfaces import Outcomes
from hedgerow.interfaces.cluster import FitInputs, HaltReport, PeerAddress, RankConfig, RankGroup

from . import rpc
from .actors import PartActor, WorkerParts, outcome_rows
from .monitor import ClusterMonitor
from .placement import RankData
from .rank import OutcomeSummary, hand_over, run_rank

#: How long the client waits for the ranks to report their rounds and errors after a failure.
_SECONDS_TO_REPORT: Final = 3.0


class WorkerGroup(RankGroup):
    """The client's handle on the ranks of one attempt at a fit.

    Creating it submits a `run_rank` task for each rank. A random group id tells these ranks from
    those of other fits and attempts on the same workers.
    """

    def __init__(self, monitor: ClusterMonitor, placed: Sequence[RankData]) -> None:
        self._monitor = monitor
        self._placed = placed
        self.workers = [own.worker for own in placed]
        self._group_id = secrets.token_hex(8)
        monitor.wait([monitor.submit(worker, rpc.install_handler) for worker in self.workers])
        self._tasks = [
            monitor.submit(worker, run_rank, self._group_id, rank)
            for rank, worker in enumerate(self.workers)
        ]

    def peers(self) -> list[PeerAddress]:
        peers: dict[int, PeerAddress] = {}
        since, ranks = time.monotonic(), range(len(self.workers))
        while calls := {n: self._start_call(n, "address") for n in ranks if n not in peers}:
            for rank, call in calls.items():
                with suppress(rpc.NoSuchRankError):
                    peers[rank] = self._monitor.wait_for_call(call)
            self._monitor.check_not_held_up(since)
        return [peers[rank] for rank in ranks]

    def start(self, config_of: Callable[[int, FitInputs], RankConfig]) -> None:
        """Give each rank its data and then its `RankConfig`, which starts its training."""
        self._monitor.wait(
            [
                self._monitor.submit(own.worker, hand_over, self._group_id, rank, own.futures)
                for rank, own in enumerate(self._placed)
            ]
        )
        self._monitor.release_all_except(self._tasks, self.workers)
        calls = [
            self._start_call(rank, "start", config_of(rank, own.inputs))
            for rank, own in enumerate(self._placed)
        ]
        for call in calls:
            self._monitor.wait_for_call(call)

    def outcomes(self) -> Outcomes:
        """Wait for every rank to end, and collect the results.

        What stays on a worker moves out of the rank's task: a part of the model into an actor, and
        per-row output into a chunk of a Dask array.
        """
        monitor, group_id = self._monitor, self._group_id
        calls = [self._start_call(rank, "outcome_summary") for rank in range(len(self.workers))]
        summaries: list[OutcomeSummary] = [monitor.wait_for_call(call) for call in calls]
        parts = rows = None
        if summaries[0].has_part:
            actors = [
                monitor.submit(worker, PartActor, group_id, rank, actor=True)
                for rank, worker in enumerate(self.workers)
            ]
            lease = monitor.submit(self.workers[0], str, group_id)
            monitor.detach([*actors, lease])
            parts = WorkerParts(actors, self.workers, lease, monitor.timeout)
        if chunks := {
            monitor.submit(self.workers[rank], outcome_rows, group_id, rank): summary.rows
            for rank, summary in enumerate(summaries)
            if summary.rows is not None
        }:
            monitor.detach(list(chunks))
            rows = da.concatenate([da.from_delayed(task, *chunks[task]) for task in chunks])
        return Outcomes([summary.result for summary in summaries], parts, rows)

    def call(self, rank: int, method: str, *args: Any) -> Any:
        return self._monitor.wait_for_call(self._start_call(rank, method, *args))

    def halt(self) -> dict[int, HaltReport]:
        if self._monitor.client.status != "running":
            return {}
        calls = [self._start_call(rank, "halt") for rank in range(len(self.workers))]
        deadline = time.monotonic() + _SECONDS_TO_REPORT
        awaited = calls
        while concurrent.futures.wait(awaited, 0.1).not_done and time.monotonic() < deadline:
            # The scheduler goes on trying to reach a dead worker long after it has dropped it.
            present = self._monitor.ask(self._monitor.client.nthreads)
            awaited = [c for c, w in zip(calls, self.workers, strict=True) if w in present]
        return {n: c.result() for n, c in enumerate(calls) if not c.cancel() and not c.exception()}

    def call_survivor(self, rank: int, method: str) -> Any:
        return self._monitor.for_worker(self.workers[rank]).wait_for_call(
            self._start_call(rank, method)
        )

    def _start_call(self, rank: int, method: str, *args: Any) -> concurrent.futures.Future[Any]:
        client, worker = self._monitor.client, self.workers[rank]
        request = cloudpickle.dumps((method, args))
        return self._monitor.start_call(
            lambda: rpc.call(client, worker, self._group_id, rank, request)
        )
