"""A whole fit on the client: one attempt after another, each from the last finished round."""

import logging
import secrets
import time
from contextlib import suppress
from typing import Any, Final

import dask.config

from hedgerow.interfaces import (
    Assignment,
    CommunicationError,
    DataError,
    Outcomes,
    Oversight,
    ParameterError,
)

from .errors import RankLostError
from .inputs import FitInputs
from .monitor import ClusterMonitor
from .placement import place
from .rank import RankConfig, RankStatus
from .rank_group import RankGroup

logger: Final = logging.getLogger("hedgerow.dask")

#: After copying a snapshot to the client, a fit works this many times as long before the next.
_WORK_PER_COPY: Final = 20

#: With no checkpoint to write, the client's copy only matters if all workers are lost at once.
_SECONDS_BETWEEN_SPARE_COPIES: Final = 2.0

_OWN_SNAPSHOT: Final = "that this fit took before it lost a worker"


class FitCoordinator:
    def __init__(
        self, client: Any, assignment: Assignment, inputs: FitInputs, oversight: Oversight
    ) -> None:
        self._client = client
        self._inputs = inputs
        self._oversight = oversight
        self._assignment = assignment
        self._size: int | None = None
        self._snapshot = oversight.journal.recall() if oversight.journal else None
        self._snapshot_name = str(oversight.journal)
        self._rounds_kept = 0
        self._last_told = -1

    def run(self) -> Outcomes:
        setbacks = 0
        while True:
            rounds_before = self._rounds_kept
            monitor = ClusterMonitor(self._client, self._assignment.timeout)
            try:
                return self._attempt(monitor)
            except RankLostError as loss:
                setbacks = 1 if self._rounds_kept > rounds_before else setbacks + 1
                if setbacks > dask.config.get("distributed.scheduler.allowed-failures"):
                    raise CommunicationError(
                        f"The fit lost a worker {setbacks} times without getting further. Their "
                        "logs may show that they ran out of memory, or that they cannot reach "
                        f"each other. The last time: {loss}"
                    ) from None
                logger.warning("%s Training goes on from round %d.", loss, self._rounds_kept)
            finally:
                monitor.keep_only([], [])

    def _attempt(self, monitor: ClusterMonitor) -> Outcomes:
        if self._assignment.keeps_size and self._size is None:
            self._size = len(monitor.running_workers())
        placed = place(monitor, self._inputs, self._assignment.by, self._size)
        group = RankGroup(monitor, placed)
        peers, secret = group.peers(), secrets.token_bytes(32)

        def orders_of(number: int) -> RankConfig:
            return RankConfig(
                self._assignment,
                placed[number].inputs,
                peers,
                secret,
                self._snapshot if number == 0 else None,
                self._snapshot_name,
                lockstep=bool(self._oversight.callbacks),
            )

        try:
            group.start(orders_of)
            self._follow(group)
            return group.outcomes()
        except BaseException as symptom:
            cause = self._wind_up(group, symptom)
            if cause is symptom:
                raise
        raise cause

    def _follow(self, group: RankGroup) -> None:
        """Listen to rank 0 until it ends."""
        journal = self._oversight.journal
        least_pause = 0.0 if journal else _SECONDS_BETWEEN_SPARE_COPIES
        answered, stop, next_copy = -1, False, time.monotonic() + least_pause
        while True:
            news: RankStatus = group.ask(0, "news", answered, stop)
            if news.progress is not None:
                answered = news.progress.iteration
                stop = stop or self._tell(news.progress)
            if news.ended and news.succeeded:
                if journal:
                    self._keep(*group.ask(0, "snapshot"), final=True)
                return
            if news.ended:
                raise RankLostError("Rank 0 has failed.")
            if news.rounds > self._rounds_kept and (start := time.monotonic()) >= next_copy:
                self._keep(*group.ask(0, "snapshot"), final=False)
                now = time.monotonic()
                next_copy = now + max(least_pause, _WORK_PER_COPY * (now - start))

    def _tell(self, progress: Any) -> bool:
        """Whether to stop. A round that is trained again after a loss is not told again."""
        if progress.iteration <= self._last_told:
            return False
        self._last_told = progress.iteration
        wishes = [bool(callback(progress)) for callback in self._oversight.callbacks]
        for display in self._oversight.displays:
            display(progress)
        if any(wishes):
            # A later attempt must end here too.
            self._assignment.stop_after(progress)
        return any(wishes)

    def _keep(self, rounds: int, snapshot: bytes | None, *, final: bool) -> None:
        if snapshot is None:
            return
        self._snapshot, self._snapshot_name, self._rounds_kept = snapshot, _OWN_SNAPSHOT, rounds
        if self._oversight.journal:
            self._oversight.journal.record(rounds, lambda: snapshot, final=final)

    def _wind_up(self, group: RankGroup, symptom: BaseException) -> BaseException:
        """Stop the ranks, save their last round if it is of use, and find the cause."""
        if self._client.status != "running":
            return symptom
        reports = group.halt()
        cause = symptom
        if isinstance(symptom, RankLostError):
            cause = min([*(e for _, e in reports.values() if e), symptom], key=_remoteness)
        goes_on = isinstance(cause, RankLostError)
        if reports and (goes_on or self._oversight.journal):
            furthest = max(reports, key=lambda number: reports[number][0])
            with suppress(CommunicationError):
                self._keep(*group.ask_survivor(furthest, "snapshot"), final=not goes_on)
        if isinstance(cause, ParameterError) and _OWN_SNAPSHOT in str(cause):
            return DataError(
                "A worker was lost, and its data cannot be recomputed: computing it again gave "
                "other values, or another order. Write it to files first, and train from those."
            )
        return cause


def _remoteness(error: BaseException) -> tuple[bool, ...]:
    """Lowest for a cause. The other ranks have only a copy of it, its text, or a closed link."""
    is_copy = any(note.startswith("Raised on rank") for note in getattr(error, "__notes__", ()))
    return isinstance(error, RankLostError), isinstance(error, CommunicationError), is_copy
