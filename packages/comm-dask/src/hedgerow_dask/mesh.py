"""Collective operations (allreduce, allgather, broadcast, reduce-scatter) between Dask workers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Final

import numpy as np

from hedgerow.interfaces import Collective, CommunicationError, HostArray, Reduction

from .links import PeerAddress, PeerLinks
from .transfers import TransferLoop, receive_message, send_message

#: An allreduce below this takes one exchange. Above it, two exchanges that send less are faster.
_ONE_EXCHANGE_BYTES: Final = 2**14

_OPERATIONS: Final = {"sum": np.add, "max": np.maximum}


class MeshCollective(Collective):
    """One rank's collective, over a full mesh of sockets: a link between every two ranks.

    Creating it blocks until this rank is connected to all the others.
    """

    def __init__(
        self,
        links: PeerLinks,
        rank: int,
        peers: Sequence[PeerAddress],
        secret: bytes,
        loop: TransferLoop,
    ) -> None:
        self.rank, self.size = rank, len(peers)
        hosts = [peer.host for peer in peers]
        self.local_rank = hosts[:rank].count(hosts[rank])
        self.local_size = hosts.count(hosts[rank])
        self._names = [peer.worker for peer in peers]
        # Each rank starts with another neighbour, so that they do not all send to the same one.
        self._others = [(rank + step) % self.size for step in range(1, self.size)]
        self._loop = loop
        self._links = links
        self._sockets = links.connect_all(rank, peers, secret, loop)

    def allreduce(self, array: HostArray, reduction: Reduction = "sum") -> HostArray:
        if self.size <= 2 or array.nbytes < _ONE_EXCHANGE_BYTES:
            return self._reduce([array] * self.size, reduction)
        share = self._reduce(np.array_split(array.reshape(-1), self.size), reduction)
        return np.concatenate(self.allgather(share)).reshape(array.shape)

    def allgather(self, array: HostArray) -> list[HostArray]:
        row_bytes = array.itemsize * math.prod(array.shape[1:])
        if row_bytes == 0:
            # The size of a message cannot tell how many empty rows it holds.
            lengths = self.allgather(np.array([len(array)], np.int64))
            return [np.empty((length[0], *array.shape[1:]), array.dtype) for length in lengths]
        messages = self._exchange(dict.fromkeys(self._others, array), self._others)
        parts = {
            rank: self._decode(rank, message, (len(message) // row_bytes, *array.shape[1:]), array)
            for rank, message in messages.items()
        }
        return [parts.get(rank, array) for rank in range(self.size)]

    def broadcast(self, array: HostArray, root: int) -> HostArray:
        if self.rank == root:
            self._exchange(dict.fromkeys(self._others, array), [])
            return array
        return self._decode(root, self._exchange({}, [root])[root], array.shape, array)

    def reduce_scatter(self, parts: Sequence[HostArray]) -> HostArray:
        return self._reduce(parts, "sum")

    def abort(self, error: BaseException) -> None:
        """Close the links, which fails the other ranks. The client asks each rank for the cause."""
        self._links.close()

    def _reduce(self, parts: Sequence[HostArray], reduction: Reduction) -> HostArray:
        """Combine every rank's ``parts[self.rank]``."""
        total = own = parts[self.rank]
        messages = self._exchange({rank: parts[rank] for rank in self._others}, self._others)
        for rank, message in messages.items():
            other = self._decode(rank, message, own.shape, own)
            total = _OPERATIONS[reduction](total, other, out=other)
        return total

    def _exchange(
        self, outgoing: Mapping[int, HostArray], sources: Iterable[int]
    ) -> dict[int, HostArray]:
        """Send and receive together, since two ranks that both sent first would block."""
        sources = list(sources)
        sends = [
            (self._names[rank], send_message(self._sockets[rank], _bytes(array)))
            for rank, array in outgoing.items()
        ]
        receives = [(self._names[rank], receive_message(self._sockets[rank])) for rank in sources]
        return dict(zip(sources, self._loop.run([*sends, *receives])[len(sends) :], strict=True))

    def _decode(
        self, rank: int, message: HostArray, shape: tuple[int, ...], like: HostArray
    ) -> HostArray:
        """View a message from `rank` as an array of `shape`, with the dtype of `like`."""
        if len(message) != math.prod(shape) * like.itemsize:
            raise CommunicationError(
                f"The ranks are out of step: rank {rank} sent {len(message):,} bytes where rank "
                f"{self.rank} expected {like.dtype} of shape {shape}."
            )
        return message.view(like.dtype).reshape(shape)


def _bytes(array: HostArray) -> HostArray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
