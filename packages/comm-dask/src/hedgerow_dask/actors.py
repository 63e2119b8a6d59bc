"""Model parts and per-row output that stay on the workers after a fit, and access to them.

A part is one rank's share of a model, such as its trees of a forest with `gather_trees=False`. It
lives in a Dask actor, since that is the one kind of result that Dask never copies or spills.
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
    """The Dask actor that holds one rank's part of the model."""

    def __init__(self, group_id: str, rank: int) -> None:
        self._part = _outcome(group_id, rank).part

    def apply(self, function: Callable[[Any], T]) -> T:
        return function(self._part)


def outcome_rows(group_id: str, rank: int) -> Any:
    """The task that returns one rank's per-row output, such as its out-of-bag predictions."""
    return _outcome(group_id, rank).rows


def _outcome(group_id: str, rank: int) -> Outcome:
    """The outcome of a rank that is running in this process.

    Dask reruns a task whose result is lost. By then the rank is gone, so this raises an error that
    says that the part was lost.
    """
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
    """A handle on every rank's `PartActor`, for use on the client or inside a task.

    It sends the actor calls itself, since Dask's own handles wait for ever for a dead worker.
    """

    def __init__(
        self, actors: Sequence[Any], workers: Sequence[str], lease: Any, timeout: float | None
    ) -> None:
        #: A small future that prediction tasks depend on. The actors live as long as it does.
        #: Tasks that depended on the actors directly would report a lost worker with Dask's error
        #: instead of ours. It is None in a copy of this object on a worker.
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
    """Keep the actors alive, by holding their futures, until no task needs the lease."""
    with suppress(OSError):
        while client.status == "running" and (await client.scheduler.who_has(keys=[lease]))[lease]:
            await asyncio.sleep(_SECONDS_BETWEEN_WORKER_CHECKS)
