"""The client's side of a fit: callbacks, checkpoints, and recovery from lost workers."""

import secrets
import time
from contextlib import suppress
from typing import Any, Final

import dask.config

from hedgerow.interfaces import (
    Assignment,
    CheckpointMismatchError,
    CommunicationError,
    DataError,
    FitObservers,
    Outcomes,
)

from .errors import RankLostError, RankStoppedError, SilenceError
from .inputs import FitInputs
from .monitor import ClusterMonitor
from .placement import place
from .rank import RankConfig, RankStatus
from .rank_group import RankGroup
from .roster import logger, wait_for_workers, warn_if_more_may_come

#: After copying a snapshot to the client, a fit works this many times as long before the next.
_WORK_PER_COPY: Final = 20

#: With no checkpoint to write, the client's copy only matters if all workers are lost at once.
_SECONDS_BETWEEN_SPARE_COPIES: Final = 2.0


class FitCoordinator:
    """Runs one fit from the client, and retries it when a worker is lost.

    Each attempt places the data and starts a new `RankGroup`. It resumes from the latest snapshot,
    which is the serialised training state after a finished round.
    """

    def __init__(
        self, client: Any, assignment: Assignment, inputs: FitInputs, observers: FitObservers
    ) -> None:
        self._client = client
        self._inputs = inputs
        self._observers = observers
        self._assignment = assignment
        self._size: int | None = None
        self._snapshot = observers.journal.recall() if observers.journal else None
        self._is_own_snapshot = False
        self._rounds_saved = 0
        self._last_reported = -1
        self._may_warn = assignment.min_workers is None and not assignment.workers

    def run(self) -> Outcomes:
        failures = 0
        wait_for_workers(self._new_monitor(), self._assignment.min_workers)
        while True:
            rounds_before, monitor = self._rounds_saved, self._new_monitor()
            try:
                return self._attempt(monitor)
            except RankLostError as loss:
                failures = 1 if self._rounds_saved > rounds_before else failures + 1
                if failures > dask.config.get("distributed.scheduler.allowed-failures"):
                    raise CommunicationError(
                        f"The fit lost a worker {failures} times without getting further. Their "
                        "logs may show that they ran out of memory, or that they cannot reach "
                        f"each other. The last time: {loss}"
                    ) from None
                logger.warning("%s Training goes on from round %d.", loss, self._rounds_saved)
            finally:
                monitor.release_all_except([], [])

    def _new_monitor(self) -> ClusterMonitor:
        return ClusterMonitor(self._client, self._assignment.timeout, self._assignment.workers)

    def _attempt(self, monitor: ClusterMonitor) -> Outcomes:
        if self._assignment.keeps_size and self._size is None:
            self._size = len(monitor.running_workers())
        placed = place(monitor, self._inputs, self._assignment.by, self._size)
        if self._may_warn:
            self._may_warn = False
            warn_if_more_may_come(self._client, len(monitor.running_workers()))
        group = RankGroup(monitor, placed)
        peers, secret = group.peers(), secrets.token_bytes(32)

        def config_of(rank: int) -> RankConfig:
            return RankConfig(
                self._assignment,
                placed[rank].inputs,
                peers,
                secret,
                self._snapshot if rank == 0 else None,
                str(self._observers.journal),
                self._is_own_snapshot,
                lockstep=bool(self._observers.callbacks),
            )

        try:
            group.start(config_of)
            self._poll_until_done(group)
            return group.outcomes()
        except BaseException as symptom:
            cause = self._stop_and_find_cause(group, symptom)
            if cause is symptom:
                raise
        raise cause

    def _poll_until_done(self, group: RankGroup) -> None:
        """Poll rank 0 until it ends, running the callbacks and copying snapshots to the client."""
        journal = self._observers.journal
        least_pause = 0.0 if journal else _SECONDS_BETWEEN_SPARE_COPIES
        answered, stop, next_copy = -1, False, time.monotonic() + least_pause
        while True:
            status: RankStatus = group.call(0, "poll", answered, stop)
            if status.progress is not None:
                answered = status.progress.iteration
                stop = stop or self._run_callbacks(status.progress)
            if status.ended and status.succeeded:
                if journal:
                    self._save_snapshot(*group.call(0, "snapshot"), final=True)
                return
            if status.ended:
                raise RankStoppedError("Rank 0 has failed.")
            if status.rounds > self._rounds_saved and (start := time.monotonic()) >= next_copy:
                self._save_snapshot(*group.call(0, "snapshot"), final=False)
                now = time.monotonic()
                next_copy = now + max(least_pause, _WORK_PER_COPY * (now - start))

    def _run_callbacks(self, progress: Any) -> bool:
        """Report a round to the callbacks and displays, and return whether to stop.

        A round that is trained again after a worker was lost is not reported twice.
        """
        if progress.iteration < 0 and self._last_reported < 0:
            # The pilot fits, which callbacks do not see.
            for display in self._observers.displays:
                display(progress)
        if progress.iteration <= self._last_reported:
            return False
        self._last_reported = progress.iteration
        stop_requests = [bool(callback(progress)) for callback in self._observers.callbacks]
        for display in self._observers.displays:
            display(progress)
        if any(stop_requests):
            # A later attempt must end here too.
            self._assignment.stop_after(progress)
        return any(stop_requests)

    def _save_snapshot(self, rounds: int, snapshot: bytes | None, *, final: bool) -> None:
        """Keep a snapshot for the next attempt, and write it to the checkpoint if there is one."""
        if snapshot is None:
            return
        self._snapshot, self._is_own_snapshot, self._rounds_saved = snapshot, True, rounds
        if self._observers.journal:
            self._observers.journal.record(rounds, lambda: snapshot, final=final)

    def _stop_and_find_cause(self, group: RankGroup, symptom: BaseException) -> BaseException:
        """Stop the ranks after a failure, and return the error that caused it.

        Their latest snapshot is saved if a retry or a checkpoint can use it.
        """
        if self._client.status != "running":
            return symptom
        reports = group.halt()
        cause = symptom
        if isinstance(symptom, RankLostError):
            errors = [(own.error, own.is_copy) for own in reports.values() if own.error]
            # What the client saw comes first: stopping the ranks closes healthy links too.
            cause = min([(symptom, False), *errors], key=_distance_from_cause)[0]
        # A rank that times out names its partner, which may only be waiting for another.
        stuck = [w for n, w in enumerate(group.workers) if n not in reports or reports[n].is_busy]
        if isinstance(cause, SilenceError) and stuck:
            cause = SilenceError.of(stuck, self._assignment.timeout)
        goes_on = isinstance(cause, RankLostError)
        if reports and (goes_on or self._observers.journal):
            furthest = max(reports, key=lambda rank: reports[rank].rounds)
            with suppress(CommunicationError):
                self._save_snapshot(*group.call_survivor(furthest, "snapshot"), final=not goes_on)
        if isinstance(cause, CheckpointMismatchError) and self._is_own_snapshot:
            return DataError(
                "A worker was lost, and its data cannot be recomputed: computing it again gave "
                "other values, or another order. Write it to files first, and train from those."
            )
        return cause


def _distance_from_cause(failure: tuple[BaseException, bool]) -> tuple[bool, ...]:
    """Return a sort key that puts the original error before those that it caused on other ranks.

    Those ranks see only a copy of the error, its text, or a closed link.
    """
    error, is_copy = failure
    kinds = RankStoppedError, RankLostError, CommunicationError
    return *(isinstance(error, kind) for kind in kinds), is_copy
