"""How much memory this process has, and how much more it may take."""

import math
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Final, NamedTuple
from weakref import WeakSet

#: What PyArrow's allocator reserves when it runs out, and what it takes if that is refused.
_ARROW_RESERVE: Final = 2**30
_SMALL_ARROW_RESERVE: Final = 2**27

#: The shared mappings of this process's scratch files. Unmapping their pages loses nothing.
MAPPED_FILES: Final[WeakSet[mmap.mmap]] = WeakSet()

#: At some gigabytes a second, a fit maps some tens of megabytes between two looks.
_SECONDS_BETWEEN_LOOKS: Final = 0.005
_RESIDENT_SHARE: Final = 0.75


class Usage(NamedTuple):
    """In bytes. Zeros where the system does not say."""

    private: int = 0  #: in use, without mapped files
    reserved: int = 0  #: what ``ulimit -d`` counts
    addresses: int = 0  #: what ``ulimit -v`` counts
    mapped: int = 0  #: the pages of files that are in use


def usage() -> Usage:
    with suppress(OSError):
        size, resident, shared, _, _, data, _ = Path("/proc/self/statm").read_text().split()
        pages = int(resident) - int(shared), int(data), int(size), int(shared)
        return Usage(*(count * os.sysconf("SC_PAGE_SIZE") for count in pages))
    return Usage()


@cache
def machine_memory() -> float:
    """The machine's memory in bytes, or its control group's limit if lower, or else infinity."""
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
    """What is left of `limit`, or of an equal share of the machine, and under ``ulimit``."""
    share = limit or machine_memory() / n_processes
    return max(0.0, min(share - usage().private, _left_under_limits()))


@contextmanager
def mapping_within(limit: int | None) -> Iterator[None]:
    """Give the pages of `MAPPED_FILES` back to the system's cache whenever they near the limit.

    The system would do that by itself, but a worker's monitor counts them, and kills the process.
    """
    if limit is None or not hasattr(mmap, "MADV_DONTNEED"):
        yield
        return
    most, done = _RESIDENT_SHARE * limit + usage().mapped, threading.Event()

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_LOOKS * (1 if MAPPED_FILES else 10)):
            if MAPPED_FILES and (now := usage()).private + now.mapped > most:
                with suppress(RuntimeError):  # Another thread added one. The next look will do.
                    for content in list(MAPPED_FILES):
                        content.madvise(mmap.MADV_DONTNEED)

    threading.Thread(target=watch, name="hedgerow-memory", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def keep_arrow_from_taking_the_limit() -> None:
    """Have PyArrow reserve a little now, by hiding most of what is free while it does.

    ``ulimit -d`` and ``-v`` count a reservation in full, however little of it is used. PyArrow's
    own switch for this is read on import, which may be long past.
    """
    if not _ARROW_RESERVE < _left_under_limits() < 4 * _ARROW_RESERVE:
        return
    with suppress(ImportError, OSError):
        allocate = import_module("pyarrow").allocate_buffer
        hidden = int(_left_under_limits()) - _ARROW_RESERVE // 2
        with mmap.mmap(-1, max(hidden, 1), mmap.MAP_PRIVATE):
            # Two reserves, which is what reading in batches takes.
            _ = [allocate(2**20) for _ in range(_SMALL_ARROW_RESERVE * 3 // 2**21)]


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
