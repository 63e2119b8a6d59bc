"""What the ranks leave on their workers after a fit, and calls to it from the client or a task.

A part lives in an actor, since that is the one kind of result that Dask never copies or spills.
"""

import asyncio
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Final, TypeVar

from distributed import get_worker
from distributed.protocol.serialize import to_serialize
from distributed.utils import sync

from hedgerow.interfaces import CommunicationError, Outcome, Parts

from .rpc import find_runner

T = TypeVar("T")

_SECONDS_BETWEEN_WORKER_CHECKS: Final = 0.5


class PartActor:
    """The actor that holds one rank's part."""

    def __init__(self, group_id: str, rank: int) -> None:
        self._part = _outcome(group_id, rank).part

    def apply(self, function: Callable[[Any], T]) -> T:
        return function(self._part)


def outcome_rows(group_id: str, rank: int) -> Any:
    return _outcome(group_id, rank).rows


def _outcome(group_id: str, rank: int) -> Outcome:
    """Dask runs a task again if its result is lost. By then the rank is gone, and this says so."""
    outcome: Outcome | None = getattr(find_runner(group_id, rank), "outcome", None)
    if outcome is None:
        raise _lost_part_error(f"The worker of rank {rank}")
    return outcome


def _lost_part_error(worker: str) -> CommunicationError:
    return CommunicationError(
        f"{worker} was lost with its part of the model, which cannot be grown again: the cluster "
        "does not keep the training data. Fit again."
    )


class WorkerParts(Parts):
    """Dask's own handles on actors wait for ever for a dead worker, so this makes the calls."""

    def __init__(
        self, actors: Sequence[Any], workers: Sequence[str], lease: Any, timeout: float | None
    ) -> None:
        #: A small future for tasks to depend on, which keeps the actors. If they depended on those,
        #: a loss would fail them with Dask's words. A copy of this object on a worker has none.
        self.lease = lease
        self._locations = [
            (actor.key, worker) for actor, worker in zip(actors, workers, strict=True)
        ]
        self._timeout = timeout
        client = lease.client
        weakref.finalize(self, client.loop.add_callback, _hold_actors, client, lease.key, actors)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lease": None}

    def map(self, function: Callable[[Any], T]) -> list[T]:
        caller = self.lease.client if self.lease else get_worker()
        if self.lease and caller.status != "running":
            raise CommunicationError(
                "The model is on Dask workers, and the client that fitted it was closed or has "
                "lost its scheduler. Fit again, and save the model before closing the client."
            )
        return list(sync(caller.loop, self._map, caller, function))

    async def _map(self, caller: Any, function: Callable[[Any], T]) -> list[T]:
        calls = [asyncio.ensure_future(self._call(caller, *at, function)) for at in self._locations]
        start, waiting = time.monotonic(), set(calls)
        try:
            while True:
                done, waiting = await asyncio.wait(
                    waiting, timeout=_SECONDS_BETWEEN_WORKER_CHECKS, return_when="FIRST_EXCEPTION"
                )
                for call in done:
                    call.result()
                if not waiting:
                    return [call.result() for call in calls]
                silent = {
                    at[1] for at, c in zip(self._locations, calls, strict=True) if c in waiting
                }
                if gone := silent - (await caller.scheduler.ncores()).keys():
                    raise _lost_part_error(f"The worker {min(gone)}")
                if self._timeout and time.monotonic() - start > self._timeout:
                    raise CommunicationError(
                        f"Nothing came from {min(silent)} for timeout={self._timeout:g} seconds. "
                        "That worker is frozen, or far slower than the others."
                    )
        finally:
            for call in calls:
                call.cancel()

    async def _call(self, caller: Any, key: str, worker: str, function: Callable[[Any], T]) -> T:
        message = {"actor": key, "function": "apply", "args": [to_serialize(function)]}
        try:
            if self.lease:
                # A client often cannot reach the workers.
                message["op"] = "actor_execute"
                reply = await caller.scheduler.proxy(worker=worker, msg=message)
            else:
                reply = await caller.rpc(worker).actor_execute(**message)
        except (OSError, KeyError) as error:
            raise _lost_part_error(f"The worker {worker}") from error
        if reply["status"] != "OK":
            raise reply["exception"]
        result: T = reply["result"]
        return result


async def _hold_actors(client: Any, lease: str, actors: Sequence[Any]) -> None:
    """Refer to the actors, and so keep them, until no task is waiting to use the lease."""
    with suppress(OSError):
        while client.status == "running" and (await client.scheduler.who_has(keys=[lease]))[lease]:
            await asyncio.sleep(_SECONDS_BETWEEN_WORKER_CHECKS)
