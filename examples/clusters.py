"""Two Dask workers or two MPI ranks on this machine, for the examples to train on.

Run as a program under `mpiexec`, this file is one of the ranks.
"""

import hashlib
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import hedgerow as hr

MPIEXEC = Path(__file__).resolve().parents[1] / "scripts/local-mpiexec"


def file_hash(model):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.hrw")
        model.save(path)
        return hashlib.sha256(path.read_bytes()).hexdigest()[:32]


@contextmanager
def two_dask_workers():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, host="127.0.0.1", dashboard_address=None, silence_logs=logging.ERROR
        ) as cluster,
        Client(cluster),
    ):
        yield


def fit_on_dask(estimator, X, y):
    """On the current client. Real data would be read lazily, as by `dd.read_parquet`."""
    import dask.array as da
    import dask.dataframe as dd

    def in_partitions(table):
        if hasattr(table, "iloc"):
            return dd.from_pandas(table, npartitions=4, sort=False)
        return da.from_array(table, chunks={0: table.shape[0] // 4 + 1}, asarray=False)

    # Dask warns of data that starts on the client, as an example's must.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return estimator.fit(in_partitions(X), in_partitions(y))


def fit_on_mpi(estimator, X, y):
    """Start the ranks, and load the model that the first of them saves."""
    # The `mpich` wheel puts `mpiexec` beside Python.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job").write_bytes(pickle.dumps((estimator, X, y)))
        command = [MPIEXEC, "-n", "2", sys.executable, "-m", "mpi4py", __file__, folder]
        subprocess.run(command, env=os.environ | {"PATH": path}, check=True)
        return hr.load(Path(folder, "model.hrw"))


def be_a_rank(folder):
    from mpi4py import MPI

    rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    estimator, X, y = pickle.loads(Path(folder, "job").read_bytes())
    X = hr.shard(X, rank, size, by=estimator.data_split)
    y = hr.shard(y, rank, size) if estimator.data_split == "row" else y
    estimator.set_params(communicator="mpi").fit(X, y)
    if rank == 0:
        estimator.save(Path(folder, "model.hrw"))


if __name__ == "__main__":
    be_a_rank(sys.argv[1])
