"""What ranks and workers run. Under mpiexec it writes what each case gave."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np

from backend_gpu.machines import chosen_cupy, on_shim, use_chosen_cupy
from cluster_cases import CASES, FOREST_SPLITS, FORESTS, LAYOUTS, answers, own_rows
from hedgerow_gpu.device import Kernel
from support import model_bytes

CLUSTER_CASES = ("vector leaves", "categories", "sparse")
FOREST = FORESTS["one class on a rank"].having(n_estimators=3)

_devices_used = set()


def to_device(array):
    return chosen_cupy().asarray(np.ascontiguousarray(array))


def prepare_worker():
    from dask.array.dispatch import concatenate_lookup

    use_chosen_cupy()
    if on_shim():
        concatenate_lookup.register(chosen_cupy().ndarray, chosen_cupy().concat)
        chosen_cupy().cuda.runtime.getDeviceCount = lambda: 2
    launch = Kernel.launch

    def noted(kernel, *arguments, **keywords):
        # Every device that is opened tries this one.
        if kernel.name != "widen_all":
            _devices_used.add(kernel._device.index)
        launch(kernel, *arguments, **keywords)

    Kernel.launch = noted


def devices_used():
    """Those on which this worker has launched kernels since the last call."""
    used = set(_devices_used)
    _devices_used.clear()
    return used


def show_devices(visible):
    """Set this worker's list of GPUs, and return the old one. CUDA has already read it."""
    before = os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    return before


def current_device():
    return chosen_cupy().cuda.runtime.getDevice()


def fit_share(case, rank, size, by, communicator, convert=lambda part: part):
    execution = {"backend": "gpu", "communicator": communicator}
    return model_bytes(case.fit_share(rank, size, by, convert, **execution))


if __name__ == "__main__":
    from mpi4py.MPI import COMM_WORLD as WORLD

    from hedgerow_mpi import MPICollective

    use_chosen_cupy()
    # Ranks that each have their own order of the GPUs all take their first.
    before = show_devices(f"{WORLD.rank},{1 - WORLD.rank}")
    apart = MPICollective()
    show_devices(before)
    assert (apart.local_rank, apart.local_size) == (0, 2)
    assert MPICollective().local_rank == WORLD.rank

    for name in CLUSTER_CASES:
        for by in LAYOUTS:
            content = fit_share(CASES[name], WORLD.rank, WORLD.size, by, "mpi")
            Path(sys.argv[1], f"{name} {by} {WORLD.rank}").write_bytes(content)

    place, execution = (WORLD.rank, WORLD.size), {"backend": "gpu", "communicator": "mpi"}
    forests = {by: fit_share(FOREST, *place, by, "mpi", to_device) for by in FOREST_SPLITS}
    left = FOREST.fit_share(*place, "broadcast", gather_trees=False, **execution)
    X, y = own_rows(FOREST, WORLD.rank)
    outcome = forests, answers(left, to_device(X), y)
    Path(sys.argv[1], f"forests {WORLD.rank}").write_bytes(pickle.dumps(outcome))
