"""Calls from a coordinator to its ranks, for an engine that has no way to carry them.

Each rank opens a link to the coordinator, as it does to its partners, and answers calls on it.
"""

import concurrent.futures
import math
import pickle
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, Final

import cloudpickle

from ..errors import CommunicationError
from ..launcher import Outcomes
from .coordinator import RankGroup
from .errors import RankLostError, RankStoppedError, SilenceError
from .inputs import FitInputs
from .links import NetworkConfig, PeerAddress, PeerLinks, address_towards
from .rank import HaltReport, RankConfig, RankRunner
from .transfers import TransferLoop

#: The coordinator links to the ranks as the lowest of them, so that they all call it.
_COORDINATOR: Final = -1

_LINK_ERRORS: Final = (OSError, EOFError, pickle.UnpicklingError)
_SECONDS_TO_CONNECT: Final = 60.0
_SECONDS_BETWEEN_CHECKS: Final = 0.1

#: How long the coordinator waits for the ranks to report their rounds and errors after a failure.
_SECONDS_TO_REPORT: Final = 3.0


class DirectGroup(RankGroup):
    """Ranks that call this process at `address`, on its interface that leads to the cluster's host.

    Start a task for each rank that calls `run_for_direct_group`, `admit` them, and `close` this.
    """

    def __init__(self, cluster_host: str | None, timeout: float | None) -> None:
        host = address_towards(cluster_host)
        self._listener = PeerLinks(NetworkConfig(host, host), "the coordinator")
        self.address, self.secret = self._listener.own, secrets.token_bytes(32)
        self._timeout = timeout
        self._links: list[socket.socket] = []
        # A thread for each link, so that a call which Ctrl-C abandons leaves its link in step.
        self._threads: list[concurrent.futures.ThreadPoolExecutor] = []

    def admit(
        self, size: int, inputs: FitInputs, seconds: float, check: Callable[[], None]
    ) -> None:
        """Wait that long for the ranks to call. `check` raises if the engine has given them up."""
        self._inputs, self._check = inputs, check
        self.workers = [f"rank {rank}" for rank in range(size)]
        callers = {rank: PeerAddress(name, "", 0) for rank, name in enumerate(self.workers)}
        loop = TransferLoop(seconds, check)
        try:
            links = self._listener.connect_all(_COORDINATOR, callers, self.secret, loop)
        except SilenceError:
            raise RankLostError(f"The cluster did not start {size} tasks at once.") from None
        self._links = [links[rank] for rank in range(size)]
        self._threads = [concurrent.futures.ThreadPoolExecutor(1) for _ in links]

    def peers(self) -> list[PeerAddress]:
        peers = [self.call(rank, "address") for rank in range(len(self._links))]
        self.workers = [peer.worker for peer in peers]
        return peers

    def start(self, config_of: Callable[[int, FitInputs], RankConfig]) -> None:
        for rank in range(len(self._links)):
            self.call(rank, "start", config_of(rank, self._inputs))

    def call(self, rank: int, method: str, *args: Any) -> Any:
        self._check()
        return self.call_survivor(rank, method, *args)

    def call_survivor(self, rank: int, method: str, *args: Any) -> Any:
        call = self._threads[rank].submit(self._exchange, rank, method, args)
        deadline = time.monotonic() + (self._timeout or math.inf)
        while concurrent.futures.wait([call], _SECONDS_BETWEEN_CHECKS).not_done:
            if time.monotonic() > deadline:
                raise SilenceError.of([self.workers[rank]], self._timeout)
        return call.result()

    def outcomes(self) -> Outcomes:
        for rank in range(len(self._links)):
            while not (status := self.call(rank, "poll", -1, False)).ended:
                pass
            if not status.succeeded:
                raise RankStoppedError(f"Rank {rank} has failed.")
        return Outcomes([self.call(n, "result") for n in range(len(self._links))], None, None)

    def halt(self) -> dict[int, HaltReport]:
        calls = [own.submit(self._exchange, n, "halt", ()) for n, own in enumerate(self._threads)]
        done = concurrent.futures.wait(calls, _SECONDS_TO_REPORT).done
        return {n: c.result() for n, c in enumerate(calls) if c in done and not c.exception()}

    def close(self) -> None:
        """End the links, which ends the ranks' tasks and any call that still waits."""
        for link, thread in zip(self._links, self._threads, strict=True):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            thread.shutdown(cancel_futures=True)
        self._listener.close()

    def _exchange(self, rank: int, method: str, args: tuple[Any, ...]) -> Any:
        request, link = cloudpickle.dumps((method, args)), self._links[rank]
        try:
            link.setblocking(True)
            link.sendall(pickle.dumps(request))
            with link.makefile("rb") as stream:
                reply = pickle.load(stream)
        except _LINK_ERRORS:
            raise RankLostError(f"The task on {self.workers[rank]} was lost.") from None
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result


def run_for_direct_group(runner: RankRunner, coordinator: PeerAddress, secret: bytes) -> None:
    """Run a rank, and answer a `DirectGroup` until it closes.

    A task that the engine runs again finds nobody there, and returns at once.
    """
    host, loop = runner.address().host, TransferLoop(_SECONDS_TO_CONNECT)
    with (
        closing(runner),
        closing(PeerLinks(NetworkConfig(host, host), "")) as links,
        suppress(CommunicationError),
    ):
        (link,) = links.connect_all(runner.rank, {_COORDINATOR: coordinator}, secret, loop).values()
        server = threading.Thread(target=_serve, args=[runner, link], daemon=True)
        server.start()
        runner.run()
        server.join()


def _serve(runner: RankRunner, link: socket.socket) -> None:
    """Answer calls until the coordinator closes the link or dies, and then stop the rank."""
    link.setblocking(True)
    with suppress(*_LINK_ERRORS), link.makefile("rb") as stream:
        while True:
            link.sendall(pickle.dumps(runner.answer(pickle.load(stream))))
    runner.halt()
