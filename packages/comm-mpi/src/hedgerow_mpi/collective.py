"""Collective operations on non-blocking MPI.

Allgather and reduce-scatter are the core's, from pairwise exchanges. MPI's own would pad or copy
parts of unequal size, and would send every sum in 64 bits.
"""

import math
import os
import sys
import time
import traceback
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import (
    CommunicationError,
    HostArray,
    ParameterError,
    Reduction,
    StepwiseCollective,
)

from .library import duplicate_keyval, load_mpi, world

#: The most that one MPI call sends, since the counts of MPI-3 are 32-bit integers.
MAX_MESSAGE_BYTES = 2**30

#: A pause before aborting, since mpiexec then drops any output that it has not yet read.
_SECONDS_TO_FORWARD_OUTPUT: Final = 0.2

_yield_core: Final = getattr(os, "sched_yield", lambda: time.sleep(0))


class MPICollective(StepwiseCollective):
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
            host = self._mpi.Get_processor_name()
            places = self.allgather_objects((host, os.environ.get("CUDA_VISIBLE_DEVICES")))
        self.local_rank = places[: self.rank].count(places[self.rank])
        self.local_size = sum(other == host for other, _ in places)

    def allreduce(self, array: HostArray, reduction: Reduction = "sum") -> HostArray:
        result = np.array(array, order="C")
        operation = self._mpi.SUM if reduction == "sum" else self._mpi.MAX
        in_place = self._mpi.IN_PLACE
        self._wait([self._comm.Iallreduce(in_place, some, operation) for some in _chunks(result)])
        return result

    def broadcast(self, array: HostArray, root: int) -> HostArray:
        result = np.array(array, order="C")
        content = result.reshape(-1).view(np.uint8)
        self._wait([self._comm.Ibcast(some, root) for some in _chunks(content)])
        return result

    def exchange(self, message: HostArray, target: int, source: int) -> HostArray:
        own_length, length = np.array([len(message)], np.int64), np.empty(1, np.int64)
        sends = [self._comm.Isend(some, target) for some in (own_length, *_chunks(message))]
        self._wait([self._comm.Irecv(length, source)])
        received = np.empty(length[0], np.uint8)
        self._wait([*sends, *(self._comm.Irecv(some, source) for some in _chunks(received))])
        return received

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
        """Return a private duplicate of `comm`, so that our messages never match the user's.

        It is cached on `comm`, since MPI allows only a limited number of communicators.
        """
        own = comm.Get_attr(duplicate_keyval())
        if own is None:
            own, request = comm.Idup()
            self._wait([request])
            comm.Set_attr(duplicate_keyval(), own)
        return own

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


def _chunks(array: HostArray) -> list[HostArray]:
    """Return flat views that cover a contiguous array, each small enough for one MPI call."""
    flat, step = array.reshape(-1), MAX_MESSAGE_BYTES // array.itemsize
    return [flat[start : start + step] for start in range(0, len(flat), step)]
