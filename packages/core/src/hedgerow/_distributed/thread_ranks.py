"""Ranks on threads, to run a distributed fit inside one process."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from hedgerow.interfaces import Collective, CommunicationError, HostArray, Reduction

T = TypeVar("T")


class _Meeting:
    """A barrier at which the ranks of one job exchange their arrays."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.cause: BaseException | None = None
        self._changed = threading.Condition()
        self._arrived: dict[int, HostArray] = {}
        self._complete: list[HostArray] = []
        self._turn = 0

    def exchange(self, rank: int, array: HostArray) -> list[HostArray]:
        with self._changed:
            turn = self._turn
            self._arrived[rank] = np.array(array)
            if len(self._arrived) == self.size:
                self._complete = [self._arrived.pop(other) for other in range(self.size)]
                self._turn += 1
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._turn > turn or self.cause is not None)
            if self._turn == turn:
                raise CommunicationError(f"The job was aborted: {self.cause!r}") from self.cause
            return [part.copy() for part in self._complete]

    def close(self, cause: BaseException) -> None:
        with self._changed:
            self.cause = self.cause or cause
            self._changed.notify_all()


class _ThreadRank(Collective):
    def __init__(self, meeting: _Meeting, rank: int) -> None:
        self._meeting = meeting
        self.rank = self.local_rank = rank
        self.size = self.local_size = meeting.size

    def allreduce(self, array: HostArray, reduction: Reduction = "sum") -> Any:
        parts = self.allgather(array)
        if len({(part.shape, part.dtype) for part in parts}) > 1:
            raise CommunicationError("The ranks passed allreduce different shapes or dtypes.")
        return reduce(np.add if reduction == "sum" else np.maximum, parts)

    def allgather(self, array: HostArray) -> list[HostArray]:
        return self._meeting.exchange(self.rank, array)

    def broadcast(self, array: HostArray, root: int) -> HostArray:
        return self.allgather(array)[root]

    def abort(self, error: BaseException) -> None:
        self._meeting.close(error)


def run_ranks(size: int, function: Callable[[Collective], T]) -> list[T]:
    """Call ``function(collective)`` on `size` threads, and return the results in rank order.

    If a rank raises, the others are released, and the first cause is raised here.
    """
    if size < 1:
        raise ValueError(f"size must be at least 1, not {size}.")
    meeting = _Meeting(size)
    failures: list[BaseException] = []

    def run(rank: int) -> T:
        try:
            return function(_ThreadRank(meeting, rank))
        except BaseException as error:
            failures.append(error)
            meeting.close(error)
            raise
        finally:
            meeting.close(CommunicationError(f"rank {rank} returned while others waited for it"))

    with ThreadPoolExecutor(size, thread_name_prefix="hedgerow-rank") as threads:
        futures = [threads.submit(run, rank) for rank in range(size)]
        try:
            for future in futures:
                future.exception()
        except BaseException as interruption:
            meeting.close(interruption)
            raise
    if failures:
        raise meeting.cause if meeting.cause in failures else failures[0]
    return [future.result() for future in futures]
