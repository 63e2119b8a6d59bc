"""Loading MPI on first use, and saying what is wrong with an installation."""

import os
from functools import cache
from importlib import import_module
from typing import Any, Final

from hedgerow.interfaces import PluginError

#: Where the launchers of MPICH and Open MPI leave the number of ranks.
_SIZE_VARIABLES: Final = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")


@cache
def load_mpi() -> Any:
    """The module `mpi4py.MPI`."""
    try:
        return import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise PluginError(
            "mpi4py found no MPI library. Load your cluster's MPI, or install one with "
            f"`pip install 'hedgerow-mpi[mpich]'`. It reported: {error}"
        ) from error


def world() -> Any:
    """`MPI.COMM_WORLD`, after checking that the launcher belongs to the loaded MPI library."""
    communicator = load_mpi().COMM_WORLD
    for variable in _SIZE_VARIABLES:
        # Under another MPI's launcher, each process would silently train on its own part alone.
        if communicator.size == 1 and os.environ.get(variable, "1") != "1":
            raise PluginError(
                f"The launcher started {os.environ[variable]} ranks ({variable}), but MPI sees "
                "only one. Use the mpiexec of the MPI library that mpi4py loads."
            )
    return communicator


@cache
def duplicate_keyval() -> int:
    """The MPI attribute key that caches our duplicate of a communicator, and frees it with it."""
    return int(load_mpi().Comm.Create_keyval(delete_fn=lambda comm, key, own: own.Free()))
