"""The collective of a rank on a worker: the core's steps, over sockets between workers."""

from collections.abc import Sequence

from ..dtypes import HostArray
from ..stepwise import StepwiseCollective
from .links import PeerAddress, PeerLinks
from .transfers import TransferLoop, receive_message, send_message


class MeshCollective(StepwiseCollective):
    """A collective over TCP. Creating it blocks until this rank is linked to its partners.

    The launcher sets `local_rank`, since only it knows which devices each worker is shown.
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
        self.local_size = sum(peer.host == peers[rank].host for peer in peers)
        self._names = [peer.worker for peer in peers]
        self._loop = loop
        self._links = links
        partners = {other: peers[other] for other in self.partners(rank, self.size)}
        self._sockets = links.connect_all(rank, partners, secret, loop)

    def exchange(self, message: HostArray, target: int, source: int) -> HostArray:
        # Together, since ranks that all sent first would block each other.
        send = self._names[target], send_message(self._sockets[target], message)
        receive = self._names[source], receive_message(self._sockets[source])
        received: HostArray = self._loop.run([send, receive])[1]
        return received

    def abort(self, error: BaseException) -> None:
        """Close the links, which fails the other ranks. The client asks each rank for the cause."""
        self._links.close()
