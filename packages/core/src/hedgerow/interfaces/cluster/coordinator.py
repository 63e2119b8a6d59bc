"""The caller's side of a fit: callbacks, checkpoints, and recovery from lost workers."""

import logging
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final

from ..errors import CheckpointMismatchError, CommunicationError, DataError
from ..launcher import Assignment, FitObservers, Outcomes
from .errors import RankLostError, RankStoppedError, SilenceError
from .inputs import FitInputs
from .links import PeerAddress
from .rank import HaltReport, RankConfig, RankStatus

#: After copying a snapshot to the client, a fit works this many times as long before the next.
_WORK_PER_COPY: Final = 20

#: With no checkpoint to write, the client's copy only matters if all workers are lost at once.
_SECONDS_BETWEEN_SPARE_COPIES: Final = 2.0


class RankGroup(ABC):
    """The coordinator's handle on the ranks of one attempt at a fit.

    A method that waits raises `RankLostError` if a rank is gone, and `SilenceError` at the timeout.
    """

    #: The name of each rank's worker, for messages.
    workers: list[str]

    @abstractmethod
    def peers(self) -> list[PeerAddress]:
        """Wait until every rank's task has begun, and return the address that each listens on."""

    @abstractmethod
    def start(self, config_of: Callable[[int, FitInputs], RankConfig]) -> None:
        """Start each rank's training, with the config for that rank and its inputs."""

    @abstractmethod
    def call(self, rank: int, method: str, *args: Any) -> Any:
        """Call a method of one rank's `RankRunner`, and wait for its result."""

    @abstractmethod
    def outcomes(self) -> Outcomes:
        """Wait for every rank to end, and collect the results."""

    @abstractmethod
    def halt(self) -> dict[int, HaltReport]:
        """Stop the ranks. Return the report of each that answers."""

    @abstractmethod
    def call_survivor(self, rank: int, method: str) -> Any:
        """Call a method of one rank, even if the workers of other ranks are lost."""


class FitCoordinator(ABC):
    """Runs one fit from the caller's process, the client, and retries it when a worker is lost.

    Each attempt places the data and starts a new `RankGroup`. It resumes from the latest snapshot,
    which is the serialised training state after a finished round.
    """

    def __init__(self, assignment: Assignment, observers: FitObservers) -> None:
        self._observers = observers
        self._assignment = assignment
        self._snapshot = observers.journal.recall() if observers.journal else None
        self._is_own_snapshot = False
        self._rounds_saved = 0
        self._last_reported = -1

    @abstractmethod
    def attempt(self) -> Outcomes:
        """Place the data, start a `RankGroup` and `supervise` it. Release both before returning."""

    def run(self, allowed_failures: int, logger: logging.Logger) -> Outcomes:
        """Make attempts until one ends the fit, or too many in a row have got no further."""
        failures = 0
        while True:
            rounds_before = self._rounds_saved
            try:
                return self.attempt()
            except RankLostError as loss:
                failures = 1 if self._rounds_saved > rounds_before else failures + 1
                if failures > allowed_failures:
                    raise CommunicationError(
                        f"The fit lost a worker {failures} times without getting further. Their "
                        "logs may show that they ran out of memory, or that they cannot reach "
                        f"each other. The last time: {loss}"
                    ) from None
                logger.warning("%s Training goes on from round %d.", loss, self._rounds_saved)

    def supervise(self, group: RankGroup) -> Outcomes:
        """Have the ranks train to the end. If one fails, stop them all and raise the cause."""
        peers, secret = group.peers(), secrets.token_bytes(32)

        def config_of(rank: int, inputs: FitInputs) -> RankConfig:
            return RankConfig(
                self._assignment,
                inputs,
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
        linking = list(range(1, len(group.workers)))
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
            if status.progress is None:
                # Rank 0 would wait for ever for a rank that cannot call it.
                linking = [rank for rank in linking if group.call(rank, "is_linking")]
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
        reports = group.halt()
        cause = original_error(symptom, reports, group.workers, self._assignment.timeout)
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


def original_error(
    symptom: BaseException,
    reports: Mapping[int, HaltReport],
    workers: Sequence[str],
    timeout: float | None,
) -> BaseException:
    """Return the error behind a failure, from what the client saw and the ranks' reports."""
    cause = symptom
    if isinstance(symptom, RankLostError):
        errors = [(own.error, own.is_copy) for own in reports.values() if own.error]
        # What the client saw comes first: stopping the ranks closes healthy links too.
        cause = min([(symptom, False), *errors], key=_distance_from_cause)[0]
    # A rank that times out names its partner, which may only be waiting for another.
    stuck = [w for n, w in enumerate(workers) if n not in reports or reports[n].is_busy]
    if isinstance(cause, SilenceError) and stuck:
        return SilenceError.of(stuck, timeout)
    failed_links = [
        own.error
        for own in reports.values()
        if not own.was_linked and type(own.error) in (RankLostError, SilenceError)
    ]
    if failed_links and not stuck and isinstance(symptom, RankStoppedError):
        # No worker was lost, so another attempt would fail in the same way.
        refusals = (str(error) for error in failed_links if isinstance(error, RankLostError))
        detail = next(refusals, "The connection timed out.")
        return CommunicationError(
            f"The ranks on {', '.join(workers)} are running, but cannot reach each other. {detail} "
            "Let the workers connect to each other's ephemeral TCP ports, and check that each "
            "listens on an address that the others can reach."
        )
    return cause


def _distance_from_cause(failure: tuple[BaseException, bool]) -> tuple[bool, ...]:
    """Return a sort key that puts the original error before those that it caused on other ranks.

    Those ranks see only a copy of the error, its text, or a closed link.
    """
    error, is_copy = failure
    kinds = RankStoppedError, RankLostError, CommunicationError
    return *(isinstance(error, kind) for kind in kinds), is_copy
