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

from . import rpc
from .actors import PartActor, WorkerParts, outcome_rows
from .links import PeerAddress
from .monitor import ClusterMonitor
from .placement import RankData
from .rank import OutcomeSummary, run_rank

#: How long the client waits for the ranks to report their rounds and errors after a failure.
_SECONDS_TO_REPORT: Final = 3.0


class RankGroup:
    """The client's handle on the ranks of one attempt at a fit.

    Creating it submits a `run_rank` task for each rank. A random group id tells these ranks from
    those of other fits and attempts on the same workers.
    """

    def __init__(self, monitor: ClusterMonitor, placed: Sequence[RankData]) -> None:
        self._monitor = monitor
        self._workers = [own.worker for own in placed]
        self._group_id = secrets.token_hex(8)
        monitor.wait([monitor.submit(worker, rpc.install_handler) for worker in self._workers])
        for rank, own in enumerate(placed):
            monitor.submit(own.worker, run_rank, self._group_id, rank, own.futures)

    def peers(self) -> list[PeerAddress]:
        """The address that each rank listens on. This waits until every rank's task has begun."""
        peers: list[PeerAddress] = []
        while len(peers) < len(self._workers):
            with suppress(rpc.NoSuchRankError):
                peers.append(self.call(len(peers), "address"))
        return peers

    def start(self, config_of: Callable[[int], Any]) -> None:
        """Send each rank its `RankConfig`, which starts its training."""
        calls = [self._start_call(n, "start", config_of(n)) for n in range(len(self._workers))]
        for call in calls:
            self._monitor.wait_for_call(call)

    def outcomes(self) -> Outcomes:
        """Wait for every rank to end, and collect the results.

        What stays on a worker moves out of the rank's task: a part of the model into an actor, and
        per-row output into a chunk of a Dask array.
        """
        monitor, group_id = self._monitor, self._group_id
        calls = [self._start_call(rank, "outcome_summary") for rank in range(len(self._workers))]
        summaries: list[OutcomeSummary] = [monitor.wait_for_call(call) for call in calls]
        parts = rows = None
        if summaries[0].has_part:
            actors = [
                monitor.submit(worker, PartActor, group_id, rank, actor=True)
                for rank, worker in enumerate(self._workers)
            ]
            lease = monitor.submit(self._workers[0], str, group_id)
            monitor.detach([*actors, lease])
            parts = WorkerParts(actors, self._workers, lease, monitor.timeout)
        if chunks := {
            monitor.submit(self._workers[rank], outcome_rows, group_id, rank): summary.rows
            for rank, summary in enumerate(summaries)
            if summary.rows is not None
        }:
            monitor.detach(list(chunks))
            rows = da.concatenate([da.from_delayed(task, *chunks[task]) for task in chunks])
        return Outcomes([summary.result for summary in summaries], parts, rows)

    def call(self, rank: int, method: str, *args: Any) -> Any:
        """Call a method of one rank's `RankRunner`, and wait for its result."""
        return self._monitor.wait_for_call(self._start_call(rank, method, *args))

    def halt(self) -> dict[int, tuple[int, BaseException | None]]:
        """Stop the ranks. Return the finished rounds and the error of each rank that answers."""
        calls = [self._start_call(rank, "halt") for rank in range(len(self._workers))]
        deadline = time.monotonic() + _SECONDS_TO_REPORT
        awaited = calls
        while concurrent.futures.wait(awaited, 0.1).not_done and time.monotonic() < deadline:
            # The scheduler goes on trying to reach a dead worker long after it has dropped it.
            present = self._monitor.client.nthreads()
            awaited = [c for c, w in zip(calls, self._workers, strict=True) if w in present]
        return {n: c.result() for n, c in enumerate(calls) if not c.cancel() and not c.exception()}

    def call_survivor(self, rank: int, method: str) -> Any:
        """Like `call`, but it does not fail if the workers of other ranks are lost."""
        return self._monitor.for_worker(self._workers[rank]).wait_for_call(
            self._start_call(rank, method)
        )

    def _start_call(self, rank: int, method: str, *args: Any) -> concurrent.futures.Future[Any]:
        client, worker = self._monitor.client, self._workers[rank]
        request = cloudpickle.dumps((method, args))
        return self._monitor.start_call(
            lambda: rpc.call(client, worker, self._group_id, rank, request)
        )
