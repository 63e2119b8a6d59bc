"""Opening a link, an authenticated TCP connection, between two ranks of a fit."""

import hmac
import os
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from selectors import EVENT_READ, EVENT_WRITE
from typing import Final

from .transfers import Transfer, TransferLoop, Waits, read, when_ready, write

#: An idle link whose other end has stopped answering fails after half a minute. A limit on unsent
#: data (`TCP_USER_TIMEOUT`) would also fail a link to a rank that is merely busy.
_KEEPALIVE: Final = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 10}

_SECONDS_TO_ANSWER: Final = 3.0


@dataclass(frozen=True)
class NetworkConfig:
    """The hosts that a worker listens on and is reached at, and its TLS contexts if any."""

    listen_host: str
    contact_host: str
    server_tls: ssl.SSLContext | None = None
    client_tls: ssl.SSLContext | None = None


@dataclass(frozen=True)
class PeerAddress:
    """The host and port that a rank listens on, and its worker's name for messages."""

    worker: str
    host: str
    port: int

    def answers(self) -> bool:
        """Return whether this process can open a connection to that port."""
        with (
            suppress(OSError),
            socket.create_connection((self.host, self.port), _SECONDS_TO_ANSWER),
        ):
            return True
        return False


def address_towards(host: str | None) -> str:
    """Return this machine's address on its route to `host`, or loopback if it knows of none."""
    with suppress(OSError):
        family, kind, _, _, address = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as route:
            route.connect(address)  # A datagram socket sends nothing to connect.
            return str(route.getsockname()[0])
    return "127.0.0.1"


class PeerLinks:
    """One rank's sockets to its partners. It listens from creation until all are connected."""

    def __init__(self, network: NetworkConfig, worker: str) -> None:
        self._network = network
        family = socket.AF_INET6 if ":" in network.listen_host else socket.AF_INET
        self._listener = socket.create_server(
            (network.listen_host, 0), family=family, backlog=socket.SOMAXCONN
        )
        self._listener.setblocking(False)
        self._sockets = [self._listener]
        self.own = PeerAddress(worker, network.contact_host, self._listener.getsockname()[1])

    def connect_all(
        self, rank: int, partners: Mapping[int, PeerAddress], secret: bytes, loop: TransferLoop
    ) -> dict[int, socket.socket]:
        """Connect to the lower ranks and accept the higher ones. Return the sockets by rank."""
        lower = [other for other in partners if other < rank]
        tokens = {_auth_token(secret, other, rank): other for other in partners if other > rank}
        callers = ", ".join(partners[other].worker for other in tokens.values())
        calls = [
            (partners[n].worker, self._connect(partners[n], _auth_token(secret, rank, n)))
            for n in lower
        ]
        admitted, *called = loop.run([(callers, self._accept_all(tokens)), *calls])
        links: dict[int, socket.socket] = dict(zip(lower, called, strict=True)) | admitted
        for other in set(self._sockets) - set(links.values()):
            other.close()
        return links

    def close(self) -> None:
        """Close every socket, which fails the ranks at their other ends."""
        for link in self._sockets:
            link.close()

    def _connect(self, peer: PeerAddress, token: bytes) -> Transfer[socket.socket]:
        family, kind, _, _, address = socket.getaddrinfo(
            peer.host, peer.port, type=socket.SOCK_STREAM
        )[0]
        link = self._configure(socket.socket(family, kind))
        with suppress(BlockingIOError):
            link.connect(address)
        yield [(link, EVENT_WRITE)]
        if code := link.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, f"{os.strerror(code)} on port {peer.port}")
        link = yield from self._start_tls(link, self._network.client_tls, server_side=False)
        yield from write(link, token)
        return link

    def _accept_all(self, tokens: dict[bytes, int]) -> Transfer[dict[int, socket.socket]]:
        """Accept a connection from each rank in `tokens`.

        Connections are authenticated concurrently, so one that sends nothing blocks no other.
        """
        admitted: dict[int, socket.socket] = {}
        callers: list[Transfer[None]] = []
        while len(admitted) < len(tokens):
            with suppress(BlockingIOError, ConnectionError):
                callers.append(self._authenticate(self._listener.accept()[0], tokens, admitted))
            steps = [(caller, next(caller, None)) for caller in callers]
            callers = [caller for caller, waits in steps if waits]
            pending: Waits = [wait for _, waits in steps for wait in waits or ()]
            if len(admitted) < len(tokens):
                yield [(self._listener, EVENT_READ), *pending]
        return admitted

    def _authenticate(
        self, link: socket.socket, tokens: dict[bytes, int], admitted: dict[int, socket.socket]
    ) -> Transfer[None]:
        """Add a connection to `admitted` if it sends a valid token, and close it otherwise.

        Nothing but the token is read from it before that.
        """
        with suppress(OSError):
            link = self._configure(link)
            link = yield from self._start_tls(link, self._network.server_tls, server_side=True)
            shown = (yield from read(link, len(next(iter(tokens))))).tobytes()
            for token, rank in tokens.items():
                if hmac.compare_digest(shown, token) and rank not in admitted:
                    admitted[rank] = link
                    return
        link.close()

    def _configure(self, link: socket.socket) -> socket.socket:
        """Set a new socket's options, and track it for `close`."""
        self._sockets.append(link)
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in _KEEPALIVE.keys() & vars(socket):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEPALIVE[option])
        return link

    def _start_tls(
        self, link: socket.socket, context: ssl.SSLContext | None, *, server_side: bool
    ) -> Transfer[socket.socket]:
        if context is None:
            return link
        secured = context.wrap_socket(link, server_side, do_handshake_on_connect=False)
        self._sockets.append(secured)
        yield from when_ready(secured, EVENT_READ, secured.do_handshake)
        return secured


def _auth_token(secret: bytes, caller: int, called: int) -> bytes:
    """Return the HMAC that proves a connection is from this fit's rank `caller` to `called`."""
    return hmac.digest(secret, f"{caller} calls {called}".encode(), "sha256")
