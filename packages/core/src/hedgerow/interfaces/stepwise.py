"""Collective operations whose steps and links grow with the logarithm of the number of ranks.

Picture the ranks on a circle. In each step, every rank sends to the one that is a fixed distance
away, and the distance halves, rounded up, from step to step. With 6 ranks the distances are 3, 2
and 1. This is Träff's circulant schedule, which loads all ranks alike whatever their number.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Final

import numpy as np

from .collective import Collective, Reduction
from .dtypes import HostArray
from .errors import CommunicationError

#: If all ranks' arrays together are smaller, an allreduce gathers them, in half as many steps.
_GATHERED_BYTES: Final = 2**15

_OPERATIONS: Final = {"sum": np.add, "max": np.maximum}

#: A message starts with numbers of this type, which keeps the values after them aligned.
_HEADER: Final = np.dtype(np.int64)


class StepwiseCollective(Collective):
    """A collective for a transport that can only pass bytes between two ranks."""

    @abstractmethod
    def exchange(self, message: HostArray, target: int, source: int) -> HostArray:
        """Send flat bytes to `target` while receiving those of `source`, which are returned.

        The result must be new, writable and aligned, as `numpy.empty` gives it.
        """

    @staticmethod
    def distances(size: int) -> list[int]:
        """Return how far a message goes in each step of a reduction among that many ranks."""
        return [-(-size // 2**step) for step in range(1, (size - 1).bit_length() + 1)]

    @classmethod
    def partners(cls, rank: int, size: int) -> list[int]:
        """Return the only ranks that `exchange` is ever called with."""
        return sorted({(rank + way * far) % size for far in cls.distances(size) for way in (-1, 1)})

    def allreduce(self, array: HostArray, reduction: Reduction = "sum") -> HostArray:
        flat = array.reshape(-1)
        if self.size <= 2 or self.size * array.nbytes <= _GATHERED_BYTES:
            rows = np.concatenate(self.allgather(flat[None]))
            total = _OPERATIONS[reduction].reduce(rows, dtype=array.dtype)
        else:
            own = self._reduce(np.array_split(flat, self.size), reduction)
            total = np.concatenate(self.allgather(own))
        return np.asarray(total).reshape(array.shape)

    def allgather(self, array: HostArray) -> list[HostArray]:
        held = [array]  # those of this rank and the next ones
        for reach, distance in reversed(list(pairwise([self.size, *self.distances(self.size)]))):
            sent = held[: reach - distance]
            message = _message([len(part) for part in sent], sent, array.dtype)
            lengths, values = self._step(message, -distance, len(sent))
            shapes = [(length, *array.shape[1:]) for length in lengths]
            held += self._arrays(values, array.dtype, shapes)
        return held[-self.rank :] + held[: -self.rank]

    def broadcast(self, array: HostArray, root: int) -> HostArray:
        return self.allgather(array[None][: int(self.rank == root)])[root].reshape(array.shape)

    def reduce_scatter(self, parts: Sequence[HostArray]) -> HostArray:
        return self._reduce(parts, "sum")

    def _reduce(self, parts: Sequence[HostArray], reduction: Reduction) -> HostArray:
        """In each step, hand on the sums for the farther half of the ranks that are still owed."""
        owed, dtype = [*parts[self.rank :], *parts[: self.rank]], parts[0].dtype
        for distance in self.distances(self.size):
            owed, sent = owed[:distance], owed[distance:]
            narrow = _narrowest(sent, dtype)
            (width,), values = self._step(_message([narrow.itemsize], sent, narrow), distance, 1)
            shapes = [own.shape for own in owed[: len(sent)]]
            theirs = self._arrays(values, np.dtype(f"{dtype.kind}{width}"), shapes)
            owed[: len(sent)] = map(_OPERATIONS[reduction], owed, theirs)
        return np.asarray(owed[0])

    def _step(
        self, message: HostArray, distance: int, header_length: int
    ) -> tuple[list[int], HostArray]:
        """Send a message that far around the circle. Return the parts of the one that arrives."""
        target, source = ((self.rank + way * distance) % self.size for way in (1, -1))
        received, end = self.exchange(message, target, source), header_length * _HEADER.itemsize
        if len(received) < end:
            raise self._out_of_step(len(received), end)
        return received[:end].view(_HEADER).tolist(), received[end:]

    def _arrays(
        self, values: HostArray, dtype: np.dtype[Any], shapes: list[tuple[int, ...]]
    ) -> list[HostArray]:
        ends = list(accumulate(map(math.prod, shapes), initial=0))
        if len(values) != ends[-1] * dtype.itemsize:
            raise self._out_of_step(len(values), ends[-1] * dtype.itemsize)
        flat, spans = values.view(dtype), zip(pairwise(ends), shapes, strict=True)
        return [flat[start:stop].reshape(shape) for (start, stop), shape in spans]

    def _out_of_step(self, found: int, expected: int) -> CommunicationError:
        return CommunicationError(
            f"The ranks are out of step: rank {self.rank} got {found:,} bytes where it expected "
            f"{expected:,}."
        )


def _message(header: list[int], arrays: Sequence[HostArray], dtype: np.dtype[Any]) -> HostArray:
    start = len(header) * _HEADER.itemsize
    message = np.empty(start + sum(array.size for array in arrays) * dtype.itemsize, np.uint8)
    message[:start].view(_HEADER)[:] = header
    rest = message[start:].view(dtype)
    for array in arrays:
        if array.size:
            rest[: array.size].reshape(array.shape)[...] = array
            rest = rest[array.size :]
    return message


def _narrowest(arrays: Sequence[HostArray], dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the smallest type that holds these values. Few sums need all 64 bits."""
    if dtype.kind != "i":
        return dtype
    bounds = (min(int(a.min()), -int(a.max()) - 1) for a in arrays if a.size)
    return np.min_scalar_type(min(bounds, default=-1))
