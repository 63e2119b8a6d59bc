"""Reading and writing many non-blocking sockets at once, on the calling thread.

A transfer is a generator that yields what it is waiting for. An event loop on another thread would
add two thread switches to each of the many small calls of a tree.
"""

import math
import selectors
import socket
import ssl
import struct
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import partial
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any, Final, TypeAlias, TypeVar

import numpy as np

from ..dtypes import HostArray
from .errors import RankLostError, SilenceError

T = TypeVar("T")
#: The sockets that a transfer is blocked on, each with the selector event that it needs.
Waits: TypeAlias = list[tuple[socket.socket, int]]
Transfer: TypeAlias = Generator[Waits, None, T]

_LENGTH: Final = struct.Struct("<Q")

#: Below this, copying a message behind its length costs less than a second packet.
_ONE_WRITE_BYTES: Final = 2**15

_SECONDS_BETWEEN_CHECKS: Final = 0.1


def when_ready(link: socket.socket, event: int, operation: Callable[[], T]) -> Transfer[T]:
    """Retry a non-blocking socket operation until it succeeds, yielding while it would block."""
    while True:
        # TLS may have to write in order to read, and the reverse.
        try:
            return operation()
        except ssl.SSLWantReadError:
            wanted = EVENT_READ
        except ssl.SSLWantWriteError:
            wanted = EVENT_WRITE
        except BlockingIOError:
            wanted = event
        yield [(link, wanted)]


def write(link: socket.socket, content: Any) -> Transfer[None]:
    rest = memoryview(content)
    while rest:
        rest = rest[(yield from when_ready(link, EVENT_WRITE, partial(link.send, rest))) :]


def read(link: socket.socket, n_bytes: int) -> Transfer[HostArray]:
    content = np.empty(n_bytes, np.uint8)
    rest = content.data
    while rest:
        count = yield from when_ready(link, EVENT_READ, partial(link.recv_into, rest))
        if count == 0:
            raise ConnectionError("the link was closed")
        rest = rest[count:]
    return content


def send_message(link: socket.socket, content: HostArray) -> Transfer[None]:
    """Send a flat array of bytes, prefixed by its length. It may be reused once this ends."""
    length = _LENGTH.pack(len(content))
    if len(content) < _ONE_WRITE_BYTES:
        yield from write(link, length + content.tobytes())
    else:
        yield from write(link, length)
        yield from write(link, content)


def receive_message(link: socket.socket) -> Transfer[HostArray]:
    (length,) = _LENGTH.unpack((yield from read(link, _LENGTH.size)).data)
    return (yield from read(link, length))


@dataclass(frozen=True)
class TransferLoop:
    """A small event loop that runs transfers concurrently on the calling thread."""

    #: Seconds that may pass with nothing sent or received.
    timeout: float | None = None
    #: Called at the start of `run` and while waiting. It raises to cancel the transfers.
    check: Callable[[], None] = lambda: None

    def run(self, transfers: list[tuple[str, Transfer[Any]]]) -> list[Any]:
        """Run the transfers to completion, and return their results in order.

        Each is paired with the name of its peer, for error messages.
        """
        self.check()
        results: list[Any] = [None] * len(transfers)
        blocked: dict[int, Waits] = {}
        runnable = list(range(len(transfers)))
        try:
            while True:
                for index in runnable:
                    peer, transfer = transfers[index]
                    try:
                        blocked[index] = next(transfer)
                    except StopIteration as end:
                        results[index] = end.value
                        blocked.pop(index, None)
                    except OSError as error:
                        raise RankLostError(f"The link to {peer} failed: {error}.") from None
                if not blocked:
                    return results
                if not (runnable := self._wait(blocked)):
                    silent = {transfers[index][0] for index in blocked}
                    raise SilenceError.of(list(silent), self.timeout)
        finally:
            for _, transfer in transfers:
                transfer.close()

    def _wait(self, blocked: Mapping[int, Waits]) -> list[int]:
        """Block until a socket is ready. Return the transfers that can resume, or [] on timeout."""
        events: dict[socket.socket, int] = {}
        for waits in blocked.values():
            for link, event in waits:
                events[link] = events.get(link, 0) | event
        deadline = time.monotonic() + (self.timeout or math.inf)
        with selectors.DefaultSelector() as selector:
            for link, event in events.items():
                selector.register(link, event)
            while not (ready := selector.select(_SECONDS_BETWEEN_CHECKS)):
                self.check()
                if time.monotonic() > deadline:
                    return []
        links = {key.fileobj for key, _ in ready}
        return [i for i, waits in blocked.items() if any(link in links for link, _ in waits)]
