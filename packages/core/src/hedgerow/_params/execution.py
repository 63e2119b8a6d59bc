"""From execution parameters to a back end and a collective."""

from typing import Any, Final

from hedgerow import _registry
from hedgerow.interfaces import Collective, Execution, SingleRank, TreeBackend

from .checking import checked

#: More threads than this only take memory.
_MAX_THREADS: Final = 256

_ALONE: Final = SingleRank()


def open_collective(communicator: Any, timeout: Any) -> Collective:
    communicator = checked("communicator", communicator)
    if isinstance(communicator, str):
        communicator = _registry.create("communicator", communicator, checked("timeout", timeout))
    return communicator or SingleRank()


def thread_count(n_jobs: Any, ranks: Collective) -> int:
    """Return a rank's threads: `n_jobs`, which if negative counts back from its share of cores."""
    n_threads = checked("n_jobs", n_jobs) or -1
    if n_threads < 0:
        import joblib

        n_threads += joblib.cpu_count() // ranks.local_size + 1
    return min(max(n_threads, 1), _MAX_THREADS)


def open_backend(name: Any, n_jobs: Any, ranks: Collective = _ALONE) -> TreeBackend:
    return _backend(name, Execution(thread_count(n_jobs, ranks), ranks.local_rank))


def take_device(name: Any, local_rank: int) -> TreeBackend:
    """Move this thread to a local rank's device, where the work that it does alone then runs."""
    backend = _backend(name, Execution(1, local_rank))
    backend.make_current()
    return backend


def _backend(name: Any, execution: Execution) -> TreeBackend:
    backend: TreeBackend = _registry.create("backend", checked("backend", name), execution)
    return backend
