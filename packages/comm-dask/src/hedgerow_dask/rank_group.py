"""The ranks of one attempt at a fit, as the client sees them."""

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
from .actors import PartActor, WorkerParts, kept_rows
from .links import PeerAddress
from .monitor import ClusterMonitor
from .placement import RankData
from .rank import OutcomeSummary, run_rank

#: How long the ranks have to say where they stand, once one of them has failed.
_SECONDS_TO_REPORT: Final = 3.0


class RankGroup:
    def __init__(self, monitor: ClusterMonitor, placed: Sequence[RankData]) -> None:
        self._monitor = monitor
        self._workers = [own.worker for own in placed]
        self._job = secrets.token_hex(8)
        monitor.wait([monitor.submit(worker, rpc.install) for worker in self._workers])
        for number, own in enumerate(placed):
            monitor.submit(own.worker, run_rank, self._job, number, own.futures)

    def peers(self) -> list[PeerAddress]:
        """Where each rank listens. Its task may have to wait for others on a busy worker."""
        peers: list[PeerAddress] = []
        while len(peers) < len(self._workers):
            with suppress(rpc.NoSuchRankError):
                peers.append(self.ask(len(peers), "address"))
        return peers

    def start(self, orders_of: Callable[[int], Any]) -> None:
        calls = [self._call(n, "start", orders_of(n)) for n in range(len(self._workers))]
        for call in calls:
            self._monitor.reply(call)

    def outcomes(self) -> Outcomes:
        """Wait for every rank to end. What stays on a worker passes to a task of its own."""
        monitor, job = self._monitor, self._job
        calls = [self._call(number, "receipt") for number in range(len(self._workers))]
        receipts: list[OutcomeSummary] = [monitor.reply(call) for call in calls]
        parts = rows = None
        if receipts[0].has_part:
            actors = [
                monitor.submit(worker, PartActor, job, number, actor=True)
                for number, worker in enumerate(self._workers)
            ]
            lease = monitor.submit(self._workers[0], str, job)
            monitor.hand_over([*actors, lease])
            parts = WorkerParts(actors, self._workers, lease, monitor.timeout)
        if chunks := {
            monitor.submit(self._workers[number], kept_rows, job, number): receipt.rows
            for number, receipt in enumerate(receipts)
            if receipt.rows is not None
        }:
            monitor.hand_over(list(chunks))
            rows = da.concatenate([da.from_delayed(task, *chunks[task]) for task in chunks])
        return Outcomes([receipt.result for receipt in receipts], parts, rows)

    def ask(self, number: int, method: str, *args: Any) -> Any:
        return self._monitor.reply(self._call(number, method, *args))

    def halt(self) -> dict[int, tuple[int, BaseException | None]]:
        """Stop the ranks. Of each that answers: its finished rounds, and its error."""
        calls = [self._call(number, "halt") for number in range(len(self._workers))]
        deadline = time.monotonic() + _SECONDS_TO_REPORT
        awaited = calls
        while concurrent.futures.wait(awaited, 0.1).not_done and time.monotonic() < deadline:
            # The scheduler goes on trying to reach a dead worker long after it has dropped it.
            present = self._monitor.client.nthreads()
            awaited = [c for c, w in zip(calls, self._workers, strict=True) if w in present]
        return {n: c.result() for n, c in enumerate(calls) if not c.cancel() and not c.exception()}

    def ask_survivor(self, number: int, method: str) -> Any:
        """`ask`, no matter what has become of the other ranks."""
        return self._monitor.of_one(self._workers[number]).reply(self._call(number, method))

    def _call(self, number: int, method: str, *args: Any) -> concurrent.futures.Future[Any]:
        client, worker = self._monitor.client, self._workers[number]
        request = cloudpickle.dumps((method, args))
        return self._monitor.begin(lambda: rpc.call(client, worker, self._job, number, request))
