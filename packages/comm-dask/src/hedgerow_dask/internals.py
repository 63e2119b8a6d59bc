"""Every use of a part of Dask that is not in its documented interface.

Each function has a test of its own, so a release of Dask that changes one fails under its name.
"""

import asyncio
import os
import pickle
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from distributed import Status, scheduler
from distributed.protocol.serialize import to_serialize


def event_loop(node: Any) -> asyncio.AbstractEventLoop:
    """Return the loop that a client or a worker runs on."""
    loop: asyncio.AbstractEventLoop = node.loop.asyncio_loop
    return loop


def no_rows(frame: Any) -> Any:
    """Return a frame or array with the columns and types of a Dask collection, and no rows."""
    return frame._meta


def heartbeat_seconds(n_workers: int) -> float:
    return float(scheduler.heartbeat_interval(n_workers))


def adaptive_scaler(client: Any) -> Any:
    """Return the `Adaptive` that scales the client's cluster, if this process runs one."""
    scaler = getattr(client.cluster, "_adaptive", None)
    return scaler if getattr(scaler, "periodic_callback", None) else None


async def worker_states(node: Any) -> dict[str, dict[str, Any]]:
    """Return the workers of `Client.scheduler_info`, which would hang for a closed client."""
    return dict((await node.scheduler.identity(n_workers=-1))["workers"])


async def worker_addresses(node: Any) -> set[str]:
    """Ask the scheduler for its workers' addresses, from a client or a worker."""
    return set(await node.scheduler.ncores())


async def environment_values(node: Any, workers: list[str], name: str) -> dict[str, str | None]:
    """Return an environment variable of each of these workers that can be reached."""
    call = {"function": os.getenv, "args": (name,), "kwargs": {}}
    message = {"op": "run", **{key: pickle.dumps(part) for key, part in call.items()}}
    replies = await node.scheduler.broadcast(msg=message, workers=workers, on_error="ignore")
    return {worker: reply["result"] for worker, reply in replies.items()}


async def is_in_memory(client: Any, key: str) -> bool:
    """Return whether a worker holds a result, without a future that would keep it there."""
    return bool((await client.scheduler.who_has(keys=[key]))[key])


async def unpin(client: Any, keys: Iterable[str]) -> None:
    """Let tasks that were submitted to one worker run on any."""
    await client.scheduler.set_restrictions(worker=dict.fromkeys(keys))


def serve(worker: Any, operation: str, handler: Callable[[bytes], Awaitable[bytes]]) -> None:
    """Have a worker answer `request`."""

    async def handle(content: bytes) -> dict[str, Any]:
        return {"content": to_serialize(await handler(content))}

    worker.handlers[operation] = handle


async def request(client: Any, worker: str, operation: str, content: bytes) -> bytes | None:
    """Call a worker through the scheduler. The reply is None if it cannot be reached."""
    message = {"op": operation, "content": to_serialize(content)}
    replies = await client.scheduler.broadcast(msg=message, workers=[worker], on_error="ignore")
    return replies[worker]["content"] if worker in replies else None


async def call_actor(
    node: Any, worker: str, key: str, method: str, argument: Any, *, is_client: bool
) -> tuple[Any, BaseException | None]:
    """Return an actor method's result and error. Dask's own handles hang on a dead worker."""
    message = {"actor": key, "function": method, "args": [to_serialize(argument)]}
    if is_client:
        # A client often cannot reach the workers.
        reply = await node.scheduler.proxy(worker=worker, msg={"op": "actor_execute", **message})
    else:
        reply = await node.rpc(worker).actor_execute(**message)
    return (reply["result"], None) if reply["status"] == "OK" else (None, reply["exception"])


def is_wanted(worker: Any, key: Any) -> bool:
    """Return whether a running task is still awaited. Dask does not interrupt one that is not."""
    state = getattr(worker.state.tasks.get(key), "state", None)
    is_closing = worker.status in (Status.closing, Status.closed)
    return state in ("executing", "long-running") and not is_closing


def thread_count(worker: Any) -> int:
    return int(worker.state.nthreads)


def memory_limit(worker: Any) -> int | None:
    return worker.memory_manager.memory_limit or None


def spillable_bytes(worker: Any) -> int:
    """Return the size of the results that a worker has in memory and could move to its disk."""
    return int(getattr(getattr(worker.data, "fast", None), "total_weight", 0))


def spill_one(worker: Any) -> bool:
    """Move the result that was used longest ago to disk, if possible. Call it on the event loop."""
    return bool(worker.data.evict() >= 0)
