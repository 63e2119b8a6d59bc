"""How much of its worker's memory a rank may take, and freeing some for it."""

import asyncio
import sys
from typing import Any, Final

import psutil

from . import internals

#: A nanny kills its worker at 0.95 of the limit.
_USABLE_SHARE: Final = 0.9

#: Dask's own default target: above it, a worker moves results to disk.
_COMFORTABLE_SHARE: Final = 0.6

#: Results that take less of the limit than this are not worth moving.
_NEGLIGIBLE_SHARE: Final = 0.01


def usable_memory(worker: Any) -> int | None:
    """Return a rank's limit on private memory, less the libraries' pages, which Dask counts."""
    if (limit := internals.memory_limit(worker)) is None:
        return None
    libraries = getattr(psutil.Process().memory_info(), "shared", 0)
    return max(int(_USABLE_SHARE * limit) - libraries, limit // 2)


def make_room(worker: Any, n_bytes: int) -> None:
    """Move the worker's results, such as persisted data, to disk until that many bytes are free.

    Dask would do it only once the memory was taken, too late for a rank that takes it fast.
    """
    if arrow := sys.modules.get("pyarrow"):
        # Its allocator keeps what reading the partitions took, and a rank cannot use that.
        arrow.default_memory_pool().release_unused()
    if (limit := internals.memory_limit(worker)) is None:
        return

    async def spill() -> None:
        while (
            psutil.Process().memory_info().rss + n_bytes > _COMFORTABLE_SHARE * limit
            and internals.spillable_bytes(worker) > _NEGLIGIBLE_SHARE * limit
            and internals.spill_one(worker)
        ):
            await asyncio.sleep(0)

    asyncio.run_coroutine_threadsafe(spill(), internals.event_loop(worker)).result()
