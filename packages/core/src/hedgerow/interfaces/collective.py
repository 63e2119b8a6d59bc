"""Collective communication between the ranks of one job: allreduce, allgather and broadcast."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np

from .dtypes import Array, HostArray
from .errors import CommunicationError

Reduction: TypeAlias = Literal["sum", "max"]
T = TypeVar("T")

_RAISED_TOGETHER = "_hedgerow_raised_together"


class Collective(ABC):
    """A group of ranks that make the same calls in the same order.

    No call changes its arguments, and the caller may reuse them as soon as it returns. Arrays are
    on the host, and may be empty or not contiguous. A result may share memory with an argument.
    """

    rank: int
    size: int

    #: This rank's position among those on its machine that are shown the same devices.
    local_rank: int = 0
    #: How many ranks its machine has in all.
    local_size: int = 1

    #: This rank's memory limit in bytes, or None if only its share of the machine limits it.
    memory_limit: int | None = None

    #: A folder on this rank's machine for temporary files, or None for the system's.
    scratch_folder: str | None = None

    #: Whether the last error that came out of `together` was a copy of another rank's.
    raised_a_copy: bool = False

    @abstractmethod
    def allreduce(self, array: Array, reduction: Reduction = "sum") -> Array:
        """Combine arrays of one shape and dtype, element by element. Only integers are summed."""

    @abstractmethod
    def allgather(self, array: HostArray) -> list[HostArray]:
        """Return each rank's array, in rank order. They may differ in their first dimension."""

    @abstractmethod
    def broadcast(self, array: HostArray, root: int) -> HostArray:
        """Return the array of `root`. The other ranks pass one of the same shape and dtype."""

    @abstractmethod
    def abort(self, error: BaseException) -> None:
        """End the job on the other ranks, with `error` as the cause. This rank then raises it."""

    def reduce_scatter(self, parts: Sequence[Array]) -> Array:
        """Return the sum over all ranks of their ``parts[self.rank]``."""
        return [self.allreduce(part) for part in parts][self.rank]

    def allgather_objects(self, value: T) -> list[T]:
        """Return each rank's picklable value, in rank order."""
        if self.size == 1:
            return [value]
        payload = np.frombuffer(pickle.dumps(value), np.uint8)
        return [pickle.loads(part.tobytes()) for part in self.allgather(payload)]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Run local work, with no collective call in it. If a rank fails, every rank raises."""
        failure: Exception | None = None
        try:
            yield
        except Exception as error:
            if self.size == 1:
                raise
            failure = error
        self._share_outcome(None, failure)

    def allgather_results(self, work: Callable[[], T]) -> list[T]:
        """Run local work as `together` does, and return each rank's result, all in one call."""
        try:
            result = work()
        except Exception as error:
            if self.size == 1:
                raise
            return self._share_outcome(None, error)
        return self._share_outcome(result, None)

    @contextmanager
    def aborting(self) -> Iterator[None]:
        """Abort the job on any error that did not come out of `together`, so that no rank hangs."""
        try:
            yield
        except BaseException as error:
            if not getattr(error, _RAISED_TOGETHER, False):
                self.abort(error)
            raise

    def _share_outcome(self, result: Any, failure: Exception | None) -> list[Any]:
        outcomes = self.allgather_objects((result, _portable(failure)))
        for rank, (_, reported) in enumerate(outcomes):
            if reported is not None:
                self.raised_a_copy = failure is None
                if failure is None:
                    failure = reported
                    failure.add_note(f"Raised on rank {rank} of {self.size}.")
                setattr(failure, _RAISED_TOGETHER, True)
                raise failure
        return [own for own, _ in outcomes]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # A collective holds open connections, so scikit-learn's `clone` must share it.
        return self


class SingleRank(Collective):
    """The collective of one process."""

    rank = 0
    size = 1

    def allreduce(self, array: Array, reduction: Reduction = "sum") -> Array:
        return array

    def allgather(self, array: HostArray) -> list[HostArray]:
        return [array]

    def broadcast(self, array: HostArray, root: int) -> HostArray:
        return array

    def abort(self, error: BaseException) -> None:
        """Do nothing, since there is no other rank to stop."""


def _portable(error: Exception | None) -> Exception | None:
    """Return the error itself if another process can unpickle it, or else one with its text."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return CommunicationError(f"{type(error).__name__}: {error}")
    return error
