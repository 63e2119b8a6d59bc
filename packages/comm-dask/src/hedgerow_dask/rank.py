"""The worker's side of a fit: the task that trains one rank and answers the client's calls."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final

import cloudpickle
from distributed import get_worker, secede
from tblib import pickling_support

from hedgerow.interfaces import (
    Assignment,
    Batches,
    CommunicationError,
    FitObservers,
    Journal,
    Outcome,
)

from . import internals
from .allocator import keeping_freed_memory
from .devices import local_rank_of, on_own_device
from .errors import RankStoppedError
from .inputs import FitInputs
from .links import NetworkConfig, PeerAddress, PeerLinks
from .mesh import MeshCollective
from .rpc import NoSuchRankError, find_runner, registered
from .stowing import as_share
from .transfers import TransferLoop
from .worker_memory import make_room, usable_memory

_SECONDS_BETWEEN_CHECKS: Final = 0.05
_SECONDS_BETWEEN_POLLS: Final = 0.25
_SECONDS_TO_STOP: Final = 1.0


@dataclass(frozen=True)
class RankConfig:
    """What the client sends a rank to start it: all but the data already on its worker."""

    assignment: Assignment
    inputs: FitInputs  #: with the tables that come from the client's memory
    peers: Sequence[PeerAddress]
    secret: bytes = field(repr=False)
    snapshot: bytes | None
    snapshot_name: str
    is_own_snapshot: bool  #: whether an earlier attempt at this fit took it
    #: Whether rank 0 waits after each round to hear what the client's callbacks say.
    lockstep: bool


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


@dataclass(frozen=True)
class OutcomeSummary:
    """A rank's outcome, with only a description of what stays on its worker."""

    result: Any
    has_part: bool
    rows: tuple[tuple[int, ...], Any] | None  #: the shape and dtype of `Outcome.rows`


def run_rank(group_id: str, rank: int) -> None:
    """Run one rank, as a task that lasts until the client releases its future."""
    worker = get_worker()
    # This also detects a dead client.
    is_wanted = partial(internals.is_wanted, worker, worker.get_current_task())
    # Two fits could otherwise each hold a thread that the other is waiting for.
    secede()
    runner = RankRunner(rank, worker, is_wanted)
    with registered(group_id, rank, runner):
        runner.run()


def hand_over(group_id: str, rank: int, pieces: Mapping[str, list[list[Any]]]) -> None:
    """Give a rank its data, as a task. Dask would keep the inputs of `run_rank` to the end."""
    if (runner := find_runner(group_id, rank)) is None:
        raise NoSuchRankError("A rank is no longer running on its worker.")
    runner.tables = {name: as_share(bands) for name, bands in pieces.items()}


class RankRunner(Journal):
    """Trains one rank on its worker, and serves the client's remote calls meanwhile.

    `run` executes on the task's thread. The client calls `address`, `start`, `poll`,
    `outcome_summary`, `halt` and `snapshot` through `rpc`, on other threads. The runner is also the
    rank's `Journal`: it keeps the latest snapshot in memory for the client to fetch.
    """

    def __init__(self, rank: int, worker: Any, is_wanted: Callable[[], bool]) -> None:
        self.tables: dict[str, Any] = {}
        self._rank = rank
        self._worker = worker
        self._links = PeerLinks(NetworkConfig.of(worker), worker.address)
        self._mesh: MeshCollective | None = None
        self._is_wanted = is_wanted
        self._changed = threading.Condition()
        self._config: RankConfig
        self._started = self._halted = self._ended = False
        self._progress: Any = None
        self._answer = (-1, False)
        self._recorded: tuple[int, Callable[[], bytes] | None] = (0, None)
        self.outcome: Outcome | None = None
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._wait_until(lambda: self._started)
            self.outcome = self._fit()
        except BaseException as error:
            self._error = _picklable(error)
        self._links.close()
        self.tables = {}
        self._set_and_notify(_ended=True)
        # Stay alive, since the client may still ask for this rank's error, snapshot or outcome.
        with self._changed:
            while self._is_wanted():
                self._changed.wait(_SECONDS_BETWEEN_CHECKS)
        # A traceback leads back here, and that cycle would keep the training data alive.
        self._error = None

    def address(self) -> PeerAddress:
        return self._links.own

    def start(self, config: RankConfig) -> None:
        self._set_and_notify(_config=config, _started=True)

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

    def outcome_summary(self) -> OutcomeSummary:
        """Wait for this rank to end, and summarise its outcome for the client."""
        self._wait_until(lambda: self._ended)
        if (outcome := self.outcome) is None:
            raise RankStoppedError(f"Rank {self._rank} has failed.")
        rows = None if outcome.rows is None else (outcome.rows.shape, outcome.rows.dtype)
        return OutcomeSummary(outcome.result, outcome.part is not None, rows)

    def halt(self) -> HaltReport:
        self._set_and_notify(_halted=True)
        with self._changed:
            self._changed.wait_for(lambda: self._ended, _SECONDS_TO_STOP)
            is_copy = self._mesh is not None and self._mesh.raised_a_copy
            return HaltReport(self._recorded[0], self._error, is_copy, not self._ended)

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

    def _fit(self) -> Outcome:
        config, worker = self._config, self._worker
        self.tables = {**config.inputs.tables, **self.tables}
        make_room(worker, sum(t.n_bytes for t in self.tables.values() if isinstance(t, Batches)))
        loop = TransferLoop(config.assignment.timeout, self._raise_if_stopped)
        mesh = MeshCollective(self._links, self._rank, config.peers, config.secret, loop)
        self._mesh, mesh.scratch_folder = mesh, worker.local_directory
        mesh.local_rank = local_rank_of(worker)
        if limit := usable_memory(worker):
            workers = [peer.worker for peer in config.peers]
            mesh.memory_limit = limit // workers.count(workers[self._rank])
        callbacks = [self._run_client_callbacks] if config.lockstep and self._rank == 0 else []
        observers = FitObservers(callbacks, [self._record_progress], self)
        n_threads = internals.thread_count(worker)
        # This thread ends with the rank, so it can stay on the device.
        backend = config.assignment.take_device(mesh.local_rank)
        self.tables = {name: on_own_device(table, backend) for name, table in self.tables.items()}
        inputs = config.inputs.with_tables(self.tables)
        with keeping_freed_memory():
            return config.assignment.run(mesh, n_threads, inputs.arguments(), observers)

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
        if self._halted or not self._is_wanted():
            raise RankStoppedError(f"The rank on {self._links.own.worker} was stopped.")


def _picklable(error: BaseException) -> BaseException:
    """Return the error with its traceback if it can be sent to the client, else its text."""
    try:
        pickling_support.install(error)
        cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        return CommunicationError(f"{type(error).__name__}: {error}")
    return error
