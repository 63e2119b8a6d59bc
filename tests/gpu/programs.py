"""What ranks and workers run. Under mpiexec it writes a model file for each case and layout."""

import sys
from pathlib import Path

import numpy as np

import hedgerow as hr
from cluster_cases import CASES, LAYOUTS, model_bytes
from gpu.machines import chosen_cupy, on_shim, use_chosen_cupy

CLUSTER_CASES = ("vector leaves", "categories", "sparse")


def to_device(array):
    return chosen_cupy().asarray(np.ascontiguousarray(array))


def prepare_worker():
    from dask.array.dispatch import concatenate_lookup

    use_chosen_cupy()
    if on_shim():
        concatenate_lookup.register(chosen_cupy().ndarray, chosen_cupy().concat)


def fit_share(case, rank, size, by, communicator, convert=lambda part: part):
    def features(X):
        return convert(hr.shard(X, rank, size, by))

    labels = features if by == "row" else convert
    execution = {"backend": "gpu", "communicator": communicator, "data_split": by}
    return model_bytes(case.fit(features, labels, **execution))


if __name__ == "__main__":
    from mpi4py.MPI import COMM_WORLD as WORLD

    use_chosen_cupy()
    for name in CLUSTER_CASES:
        for by in LAYOUTS:
            content = fit_share(CASES[name], WORLD.rank, WORLD.size, by, "mpi")
            Path(sys.argv[1], f"{name} {by} {WORLD.rank}").write_bytes(content)
