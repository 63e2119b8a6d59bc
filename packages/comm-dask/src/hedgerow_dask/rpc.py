"""The client's calls to running ranks.

They go through the scheduler, since a client often cannot reach the workers. `Client.run` takes the
same route, but would write a line to the worker's log for every round.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

import cloudpickle
from distributed import get_worker
from distributed.protocol.serialize import to_serialize

from .errors import RankLostError

_OPERATION: Final = "hedgerow_call"
_POLL_SECONDS: Final = 0.002
_POLLS_FOR_A_RANK: Final = 250

#: By job and number, since the workers of an in-process cluster share this module.
_RANKS: dict[tuple[str, int], Any] = {}


class NoSuchRankError(RankLostError):
    """The worker answered, but the rank's task has not begun, or is over."""


def install() -> None:
    """A task that makes its worker take calls."""
    get_worker().handlers[_OPERATION] = _answer


@contextmanager
def reachable(job: str, number: int, rank: Any) -> Iterator[None]:
    _RANKS[job, number] = rank
    try:
        yield
    finally:
        del _RANKS[job, number]


def local_rank(job: str, number: int) -> Any:
    """The rank, if it is running in this process."""
    return _RANKS.get((job, number))


async def call(client: Any, worker: str, job: str, number: int, request: bytes) -> Any:
    """The result of a rank's method. `request` is the pickle of its name and its arguments."""
    message = {"op": _OPERATION, "job": job, "number": number, "request": to_serialize(request)}
    replies = await client.scheduler.broadcast(msg=message, workers=[worker], on_error="ignore")
    if worker not in replies:
        raise RankLostError(f"The worker {worker} cannot be reached.")
    result, error = await asyncio.to_thread(cloudpickle.loads, replies[worker]["reply"])
    if error is not None:
        raise error
    return result


async def _answer(job: str, number: int, request: bytes) -> dict[str, Any]:
    for _ in range(_POLLS_FOR_A_RANK):
        if (job, number) in _RANKS:
            break
        await asyncio.sleep(_POLL_SECONDS)
    reply = await asyncio.to_thread(_carry_out, local_rank(job, number), request)
    return {"reply": to_serialize(reply)}


def _carry_out(rank: Any, request: bytes) -> bytes:
    try:
        if rank is None:
            raise NoSuchRankError("A rank is no longer running on its worker.")
        method, args = cloudpickle.loads(request)
        return bytes(cloudpickle.dumps((getattr(rank, method)(*args), None)))
    except Exception as error:
        # An exception that left the handler would look like a worker that cannot be reached.
        return bytes(cloudpickle.dumps((None, error)))
