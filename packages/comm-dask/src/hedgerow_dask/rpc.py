"""Remote procedure calls from the client to the `RankRunner` of a running rank.

They go through the scheduler, since a client often cannot reach the workers. `Client.run` takes the
same route, but would write a line to the worker's log for every round.
"""

import asyncio
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

import cloudpickle
from distributed import get_worker

from hedgerow.interfaces.cluster import RankLostError

from . import internals

_OPERATION: Final = "hedgerow_call"
_POLL_SECONDS: Final = 0.002
_POLLS_FOR_A_RANK: Final = 250

#: This process's runners, by group id and rank: the workers of an in-process cluster share it.
_RUNNERS: dict[tuple[str, int], Any] = {}


class NoSuchRankError(RankLostError):
    """The worker answered, but the rank's task has not begun, or is over."""


def install_handler() -> None:
    """Add the handler for these calls to the worker that runs this task."""
    internals.serve(get_worker(), _OPERATION, _handle_request)


@contextmanager
def registered(group_id: str, rank: int, runner: Any) -> Iterator[None]:
    """Make a runner the target of calls to its rank, for the duration of the block."""
    _RUNNERS[group_id, rank] = runner
    try:
        yield
    finally:
        del _RUNNERS[group_id, rank]


def find_runner(group_id: str, rank: int) -> Any:
    """Return the rank's `RankRunner`, or None if it is not running in this process."""
    return _RUNNERS.get((group_id, rank))


async def call(client: Any, worker: str, group_id: str, rank: int, request: bytes) -> Any:
    """Call a method of a rank's runner. `request` is the pickle of its name and its arguments."""
    reply = await internals.request(
        client, worker, _OPERATION, pickle.dumps((group_id, rank, request))
    )
    if reply is None:
        raise RankLostError(f"The worker {worker} cannot be reached.")
    result, error = await asyncio.to_thread(cloudpickle.loads, reply)
    if error is not None:
        raise error
    return result


async def _handle_request(content: bytes) -> bytes:
    """The worker's handler: wait briefly for the rank to register, then call it on a thread."""
    group_id, rank, request = pickle.loads(content)
    for _ in range(_POLLS_FOR_A_RANK):
        if (group_id, rank) in _RUNNERS:
            break
        await asyncio.sleep(_POLL_SECONDS)
    if (runner := find_runner(group_id, rank)) is None:
        return pickle.dumps((None, NoSuchRankError("A rank is no longer running on its worker.")))
    reply: bytes = await asyncio.to_thread(runner.answer, request)
    return reply
