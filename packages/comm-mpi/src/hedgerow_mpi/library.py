"""Loading MPI on first use, and saying what is wrong with an installation."""

import os
from functools import cache
from importlib import import_module
from typing import Any, Final

from hedgerow.interfaces import PluginError

#: Where the launchers of MPICH, Open MPI and MVAPICH leave the number of ranks.
_SIZE_VARIABLES: Final = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")

#: Slurm's, for one `srun` and for the whole job. A launcher inside a job may start fewer.
_SLURM_VARIABLES: Final = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")

#: PMIx gives no size, but a rank above zero shows that there are others.
_RANK_VARIABLES: Final = ("PMIX_RANK", "PMI_RANK")


@cache
def load_mpi() -> Any:
    """Import and return `mpi4py.MPI`."""
    try:
        return import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise PluginError(
            "mpi4py found no MPI library. Load your cluster's MPI, or install one with "
            f"`pip install mpich`. It reported: {error}"
        ) from error


def world() -> Any:
    """Return `MPI.COMM_WORLD`, after checking that the launcher is the loaded library's."""
    communicator = load_mpi().COMM_WORLD
    # Under another MPI's launcher, each process would silently train on its own part alone.
    if communicator.size == 1 and (evidence := _sign_of_other_ranks()):
        raise PluginError(
            f"The launcher started {evidence}, but MPI sees only one. Use the mpiexec of the MPI "
            "library that mpi4py loads, or under Slurm the `srun --mpi=...` that it was built for. "
            "To train in this process alone, leave communicator unset."
        )
    return communicator


def _sign_of_other_ranks() -> str | None:
    sizes = [name for name in _SIZE_VARIABLES if os.environ.get(name)]
    for name in sizes or [name for name in _SLURM_VARIABLES if os.environ.get(name)][:1]:
        if os.environ[name] != "1":
            return f"{os.environ[name]} ranks ({name})"
    for name in _RANK_VARIABLES:
        if os.environ.get(name, "0") != "0":
            return f"several ranks ({name} is {os.environ[name]})"
    return None


@cache
def duplicate_keyval() -> int:
    """Return the MPI attribute key that caches our duplicate of a communicator, and frees it."""
    return int(load_mpi().Comm.Create_keyval(delete_fn=lambda comm, key, own: own.Free()))
