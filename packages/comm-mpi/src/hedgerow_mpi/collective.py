"""Collective operations (allreduce, allgather, broadcast, reduce-scatter) on non-blocking MPI."""

import math
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import (
    Collective,
    CommunicationError,
    HostArray,
    ParameterError,
    Reduction,
)

from .library import duplicate_keyval, load_mpi, world

#: The most that one MPI call sends, since the counts of MPI-3 are 32-bit integers.
MAX_MESSAGE_BYTES = 2**30

#: `allgather` pads unequal parts to one length if that adds at most this plus their total size.
_PADDING_BYTES: Final = 2**20

#: A pause before aborting, since mpiexec then drops any output that it has not yet read.
_SECONDS_TO_FORWARD_OUTPUT: Final = 0.2

_yield_core: Final = getattr(os, "sched_yield", lambda: time.sleep(0))


class MPICollective(Collective):
    """The ranks of an mpi4py communicator, by default all ranks, as a value of ``communicator=``.

    Every rank of `comm` must create one at the same point. A rank that waits for the others for
    more than `timeout` seconds ends the job.
    """

    def __init__(self, comm: Any = None, *, timeout: float | None = None) -> None:
        self._mpi = load_mpi()
        comm = world() if comm is None else comm
        if not isinstance(comm, self._mpi.Intracomm) or comm == self._mpi.COMM_NULL:
            raise ParameterError(
                f"comm must be an mpi4py intracommunicator that holds this rank, not {comm!r}."
            )
        if timeout is not None and not timeout > 0:
            raise ParameterError(f"timeout must be None or above 0, not {timeout!r}.")
        self.rank, self.size = comm.rank, comm.size
        self._timeout = math.inf if timeout is None else timeout
        self._comm = comm
        with self.aborting():
            self._comm = self._duplicate(comm)
            hosts = self.allgather_objects(self._mpi.Get_processor_name())
        self.local_rank = hosts[: self.rank].count(hosts[self.rank])
        self.local_size = hosts.count(hosts[self.rank])

    def allreduce(self, array: HostArray, reduction: Reduction = "sum") -> HostArray:
        result = np.array(array, order="C")
        operation = self._mpi.SUM if reduction == "sum" else self._mpi.MAX
        in_place = self._mpi.IN_PLACE
        self._wait([self._comm.Iallreduce(in_place, some, operation) for some in _chunks(result)])
        return result

    def allgather(self, array: HostArray) -> list[HostArray]:
        own, lengths = np.array([len(array)], np.int64), np.empty(self.size, np.int64)
        self._wait([self._comm.Iallgather(own, lengths)])
        # Not `Iallgatherv`: mpi4py frees its counts while MPI may still read them.
        longest, row_bytes = int(lengths.max()), array.itemsize * math.prod(array.shape[1:])
        affordable = min(2 * int(lengths.sum()) * row_bytes + _PADDING_BYTES, MAX_MESSAGE_BYTES)
        if self.size * longest * row_bytes > affordable:
            parts = [np.empty((length, *array.shape[1:]), array.dtype) for length in lengths]
            parts[self.rank][...] = array
            for root, part in enumerate(parts):
                self._broadcast_in_place(root, part)
            return parts
        padded = np.zeros((self.size, longest, *array.shape[1:]), array.dtype)
        padded[self.rank, : len(array)] = array
        if padded.nbytes:
            self._wait([self._comm.Iallgather(self._mpi.IN_PLACE, _bytes(padded))])
        return [part[:length] for part, length in zip(padded, lengths.tolist(), strict=True)]

    def broadcast(self, array: HostArray, root: int) -> HostArray:
        result = np.array(array, order="C")
        self._broadcast_in_place(root, result)
        return result

    def reduce_scatter(self, parts: Sequence[HostArray]) -> HostArray:
        # MPI's own reduce-scatter takes one buffer, which would cost a copy of every part.
        own = parts[self.rank]
        if self.size == 1:
            return own
        received = np.empty((self.size - 1, *own.shape), own.dtype)
        requests = []
        for step in range(1, self.size):
            source, target = (self.rank - step) % self.size, (self.rank + step) % self.size
            sent = np.ascontiguousarray(parts[target])
            requests += [self._comm.Irecv(some, source) for some in _chunks(received[step - 1])]
            requests += [self._comm.Isend(some, target) for some in _chunks(sent)]
        self._wait(requests)
        total: HostArray = received[0]
        for other in (own, *received[1:]):
            total += other
        return total

    def abort(self, error: BaseException) -> None:
        """Print the error and end every rank, this one too: MPI cannot cancel a collective."""
        if self.size == 1:
            return
        cause = "".join(traceback.format_exception(error))
        sys.stderr.write(f"{cause}Rank {self.rank} of {self.size} is ending the job.\n")
        sys.stderr.flush()
        time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
        self._comm.Abort(130 if isinstance(error, KeyboardInterrupt) else 1)

    def _duplicate(self, comm: Any) -> Any:
        """A private duplicate of `comm`, so that our messages never match the user's.

        It is cached on `comm`, since MPI allows only a limited number of communicators.
        """
        own = comm.Get_attr(duplicate_keyval())
        if own is None:
            own, request = comm.Idup()
            self._wait([request])
            comm.Set_attr(duplicate_keyval(), own)
        return own

    def _broadcast_in_place(self, root: int, array: HostArray) -> None:
        self._wait([self._comm.Ibcast(some, root) for some in _chunks(_bytes(array))])

    def _wait(self, requests: list[Any]) -> None:
        # A blocking call would allow no timeout or Ctrl-C, and would spin on a shared core.
        deadline = time.monotonic() + self._timeout
        while not self._mpi.Request.Testall(requests):
            if time.monotonic() > deadline:
                raise CommunicationError(
                    f"Rank {self.rank} waited for the other ranks for more than "
                    f"timeout={self._timeout:g} seconds. One of them is frozen, or far slower."
                )
            _yield_core()


def _bytes(array: HostArray) -> HostArray:
    return array.reshape(-1).view(np.uint8)


def _chunks(array: HostArray) -> list[HostArray]:
    """Flat views that cover a contiguous array, each small enough for one MPI call."""
    flat, step = array.reshape(-1), MAX_MESSAGE_BYTES // array.itemsize
    return [flat[start : start + step] for start in range(0, len(flat), step)]
