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

from hedgerow.interfaces import CommunicationError, Outcome, Parts
from hedgerow.interfaces.cluster import SilenceError

from . import internals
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
    """Return one rank's per-row output, such as its out-of-bag predictions. This is a task."""
    return _outcome(group_id, rank).rows


def _outcome(group_id: str, rank: int) -> Outcome:
    """Return the outcome of a rank that is running in this process.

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
    """A handle on every rank's `PartActor`, for use on the client or inside a task."""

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
        loop = internals.event_loop(caller)
        call = asyncio.run_coroutine_threadsafe(self._map(caller, function), loop)
        try:
            return call.result()
        finally:
            call.cancel()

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
                if gone := silent - await internals.worker_addresses(caller):
                    raise _lost_part_error(f"The worker {min(gone)}")
                if self._timeout and time.monotonic() - start > self._timeout:
                    raise SilenceError.of(list(silent), self._timeout)
        finally:
            for call in calls:
                call.cancel()

    async def _call(self, caller: Any, key: str, worker: str, function: Callable[[Any], T]) -> T:
        result: T
        try:
            result, error = await internals.call_actor(
                caller, worker, key, "apply", function, is_client=self.lease is not None
            )
        except (OSError, KeyError) as failure:
            raise _lost_part_error(f"The worker {worker}") from failure
        if error is not None:
            raise error
        return result


async def _hold_actors(client: Any, lease: str, actors: Sequence[Any]) -> None:
    """Keep the actors alive, by holding their futures, until no task needs the lease."""
    with suppress(OSError):
        while client.status == "running" and await internals.is_in_memory(client, lease):
            await asyncio.sleep(_SECONDS_BETWEEN_WORKER_CHECKS)
