"""Registers ``communicator="mpi"``."""

from collections.abc import Callable, Iterable
from importlib import import_module

from hedgerow.interfaces import Collective, Plugin, hookimpl

from .collective import MPICollective


@hookimpl
def hedgerow_communicators() -> Iterable[Plugin[Callable[[float | None], Collective]]]:
    return [
        Plugin(
            "mpi",
            lambda timeout: MPICollective(timeout=timeout),
            interface_version=2,
            # Not `mpi4py.MPI`, whose import starts MPI.
            check=lambda: import_module("mpi4py"),
        )
    ]
