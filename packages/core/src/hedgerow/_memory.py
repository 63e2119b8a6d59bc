"""How much memory this process has, and how much more it may take."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class Usage(NamedTuple):
    """A process's memory in bytes. The counts are zero where the system does not give them."""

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
    """Return the machine's bytes of memory, or its control group's limit if that is lower."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limit for limit in (*limits, cgroup_limit(Path("/"))) if limit > 0)


def cgroup_limit(root: Path) -> float:
    """Return the least memory limit of this process's control group and of those above it.

    `root` is the folder that holds ``proc`` and ``sys``. Without a limit the result is infinite.
    """
    # A container sees its own group at the top of the mount, whatever path the kernel gives.
    version_1 = version_2 = PurePosixPath("/")
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                version_2 = PurePosixPath(path)
            elif "memory" in controllers.split(","):
                version_1 = PurePosixPath(path)
    limits = [math.inf]
    for mount, group, name in (
        ("sys/fs/cgroup/memory", version_1, "memory.limit_in_bytes"),
        ("sys/fs/cgroup", version_2, "memory.max"),
    ):
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # Version 2 writes "max" for no limit.
                limits.append(int(root.joinpath(mount, *folder.parts[1:], name).read_text()))
    return min(limits)


def free_memory(limit: float | None, n_processes: int) -> float:
    """Return the bytes left of `limit`, or of an equal share of the machine, and of ``ulimit``."""
    share = limit or machine_memory() / n_processes
    return max(0.0, min(share - usage().private, _left_under_limits()))


def spare_the_limit_from_arrow() -> None:
    """Under ``ulimit -d`` or ``-v``, have PyArrow use the system's allocator once it is imported.

    Its own reserves a gibibyte at once, all of which counts against the limit. `set_memory_pool`
    would not do: the Parquet reader, `to_numpy` and `nbytes` all ignore it.
    """
    if _left_under_limits() < math.inf:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _left_under_limits() -> float:
    used, room = usage(), [math.inf]
    with suppress(ImportError):
        import resource

        for kind, taken in (
            (resource.RLIMIT_DATA, used.reserved),
            (resource.RLIMIT_AS, used.addresses),
        ):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(limit - taken)
    return min(room)
