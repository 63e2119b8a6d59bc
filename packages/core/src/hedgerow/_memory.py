"""How much memory this process has, and how much more it may take."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final, NamedTuple

_CONTAINER_LIMITS: Final = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)


class Usage(NamedTuple):
    """In bytes. Zeros where the system does not say."""

    private: int = 0  #: in use, without mapped files
    reserved: int = 0  #: what ``ulimit -d`` counts
    addresses: int = 0  #: what ``ulimit -v`` counts


def usage() -> Usage:
    with suppress(OSError):
        size, resident, shared, _, _, data, _ = Path("/proc/self/statm").read_text().split()
        pages = int(resident) - int(shared), int(data), int(size)
        return Usage(*(count * os.sysconf("SC_PAGE_SIZE") for count in pages))
    return Usage()


@cache
def machine_memory() -> float:
    """The machine's memory in bytes, or the container's limit if lower. Infinite if unknown."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def free_memory(share: float) -> float:
    """What is left of this process's share of the machine, and under its own limits."""
    used = usage()
    room = [share - used.private]
    with suppress(ImportError):
        import resource

        for kind, taken in (
            (resource.RLIMIT_DATA, used.reserved),
            (resource.RLIMIT_AS, used.addresses),
        ):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(limit - taken)
    return max(0.0, min(room))
