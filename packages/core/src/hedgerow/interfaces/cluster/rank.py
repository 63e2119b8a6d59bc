"""The worker's side of a fit: training one rank, and answering the coordinator's calls."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

import cloudpickle
from tblib import pickling_support

from ..errors import CommunicationError
from ..journal import Journal
from ..launcher import Assignment, FitObservers, Outcome
from .errors import RankStoppedError
from .inputs import FitInputs
from .links import PeerAddress, PeerLinks
from .mesh import MeshCollective
from .transfers import TransferLoop

_SECONDS_BETWEEN_CHECKS: Final = 0.05
_SECONDS_BETWEEN_POLLS: Final = 0.25
_SECONDS_TO_STOP: Final = 1.0


@dataclass(frozen=True)
class RankConfig:
    """What the client sends a rank to start it: all but the data already on its worker."""

    assignment: Assignment
    inputs: FitInputs  #: with the tables that are not yet on the worker
    peers: Sequence[PeerAddress]
    secret: bytes = field(repr=False)
    snapshot: bytes | None = None
    snapshot_name: str = ""
    is_own_snapshot: bool = False  #: whether an earlier attempt at this fit took it
    #: Whether rank 0 waits after each round to hear what the client's callbacks say.
    lockstep: bool = False


@dataclass(frozen=True)
class RankStatus:
    """The state of a rank's training, as its reply to the client's poll."""

    progress: Any  #: what a callback is told of the last round, if there was one
    rounds: int  #: finished rounds in the latest snapshot
    ended: bool
    succeeded: bool


@dataclass(frozen=True)
class HaltReport:
    """What a rank tells the client when it is stopped."""

    rounds: int
    error: BaseException | None
    is_copy: bool  #: whether the error is a copy of another rank's
    is_busy: bool  #: whether it is in a long step, and has yet to notice
    was_linked: bool  #: whether it had reached all its partners


class RankRunner(Journal):
    """Trains one rank on its worker, and serves the coordinator's remote calls meanwhile.

    `run` executes on the task's thread. The launcher passes the calls to `answer` on other
    threads. The runner is also the rank's `Journal`: it keeps the latest snapshot in memory for
    the coordinator to fetch.
    """

    def __init__(self, rank: int, links: PeerLinks) -> None:
        self.rank = rank
        self._links = links
        self._mesh: MeshCollective | None = None
        self._changed = threading.Condition()
        self._config: RankConfig
        self._started = self._halted = self._ended = False
        self._progress: Any = None
        self._answer = (-1, False)
        self._recorded: tuple[int, Callable[[], bytes] | None] = (0, None)
        self.outcome: Outcome | None = None
        self._error: BaseException | None = None

    @abstractmethod
    def train(self, config: RankConfig, ranks: MeshCollective, observers: FitObservers) -> Outcome:
        """Tell `ranks` about this worker, and run the assignment on this rank's share."""

    def is_wanted(self) -> bool:
        """Return whether the fit still needs this rank. It stops soon after this turns false."""
        return True

    def run(self) -> None:
        """Wait for `start`, and then train. An error is kept for `halt` to report."""
        try:
            self._wait_until(lambda: self._started)
            self.outcome = self._link_and_train()
        except BaseException as error:
            self._error = _picklable(error)
        self.close()
        self._set_and_notify(_ended=True)

    def close(self) -> None:
        """Close this rank's links to the others."""
        self._links.close()

    def answer(self, request: bytes) -> bytes:
        """Answer a pickled ``(method, args)`` with a pickled ``(result, error)``."""
        try:
            method, args = cloudpickle.loads(request)
            return bytes(cloudpickle.dumps((getattr(self, method)(*args), None)))
        except Exception as error:
            # An exception that left here would look like a worker that cannot be reached.
            return bytes(cloudpickle.dumps((None, error)))

    def address(self) -> PeerAddress:
        """Return the address at which this rank's partners can call it."""
        return self._links.own

    def start(self, config: RankConfig) -> None:
        """Let `run` begin to train."""
        self._set_and_notify(_config=config, _started=True)

    def is_linking(self) -> bool:
        """Return whether this rank has yet to reach all its partners. Raise if it has given up."""
        if self._ended and self._mesh is None:
            raise RankStoppedError(f"Rank {self.rank} has failed.")
        return self._mesh is None

    def poll(self, answered: int, stop: bool) -> RankStatus:
        """Deliver the callbacks' decision, `stop`, on round `answered`, and return the status.

        It first waits briefly for the rank to end, or to finish a round that needs a decision.
        """
        self._set_and_notify(_answer=(answered, stop))

        def needs_answer() -> bool:
            return self._config.lockstep and getattr(self._progress, "iteration", -1) > answered

        with self._changed:
            self._changed.wait_for(lambda: self._ended or needs_answer(), _SECONDS_BETWEEN_POLLS)
            return RankStatus(
                self._progress, self._recorded[0], self._ended, self.outcome is not None
            )

    def result(self) -> Any:
        """Return the `Outcome.result` of a rank that has ended, or None if it failed."""
        return self.outcome and self.outcome.result

    def halt(self) -> HaltReport:
        """Stop this rank if it is still training, and report how far it came."""
        self._set_and_notify(_halted=True)
        with self._changed:
            self._changed.wait_for(lambda: self._ended, _SECONDS_TO_STOP)
            return HaltReport(
                rounds=self._recorded[0],
                error=self._error,
                is_copy=self._mesh is not None and self._mesh.raised_a_copy,
                is_busy=not self._ended,
                was_linked=self._mesh is not None,
            )

    def snapshot(self) -> tuple[int, bytes | None]:
        """Return the number of finished rounds, and the training state if any was recorded."""
        rounds, serialise = self._recorded
        return rounds, serialise() if serialise else None

    def recall(self) -> bytes | None:
        return self._config.snapshot

    def recalls_this_run(self) -> bool:
        return self._config.is_own_snapshot

    def record(self, rounds: int, snapshot: Callable[[], bytes], *, final: bool) -> None:
        # Every rank has every tree, so any survivor can serialise the last round when asked.
        self._recorded = rounds, snapshot

    def __str__(self) -> str:
        return self._config.snapshot_name

    def _link_and_train(self) -> Outcome:
        config = self._config
        loop = TransferLoop(config.assignment.timeout, self._raise_if_stopped)
        self._mesh = MeshCollective(self._links, self.rank, config.peers, config.secret, loop)
        callbacks = [self._run_client_callbacks] if config.lockstep and self.rank == 0 else []
        observers = FitObservers(callbacks, [self._record_progress], self)
        return self.train(config, self._mesh, observers)

    def _record_progress(self, progress: Any) -> None:
        self._progress = progress
        # A rank that works alone would not learn from its links that it is to stop.
        self._raise_if_stopped()

    def _run_client_callbacks(self, progress: Any) -> bool:
        """Wait for the client to run its callbacks on this round. Return whether to stop."""
        self._set_and_notify(_progress=progress)
        self._wait_until(lambda: self._answer[0] == progress.iteration)
        return self._answer[1]

    def _set_and_notify(self, **changes: Any) -> None:
        with self._changed:
            vars(self).update(changes)
            self._changed.notify_all()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            while not self._changed.wait_for(condition, _SECONDS_BETWEEN_CHECKS):
                self._raise_if_stopped()

    def _raise_if_stopped(self) -> None:
        if self._halted or not self.is_wanted():
            raise RankStoppedError(f"The rank on {self._links.own.worker} was stopped.")


def _picklable(error: BaseException) -> BaseException:
    """Return the error with its traceback if it can be sent to the client, else its text."""
    try:
        pickling_support.install(error)
        cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        return CommunicationError(f"{type(error).__name__}: {error}")
    return error
