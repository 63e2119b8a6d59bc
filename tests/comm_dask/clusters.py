"""Clusters on loopback, and data spread over them."""

import gc
import logging
import time
from contextlib import contextmanager

import pytest

from support import model_bytes

pytest.importorskip("hedgerow_dask")

import dask
import dask.array as da
import dask.dataframe as dd
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context

# Importing takes far longer than the tests' fits, so workers are forked from one that has done it.
dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
get_mp_context().set_forkserver_preload(
    ["dask.dataframe", "hedgerow_cpu.backend", "hedgerow_dask.launcher", "hypothesis", "pytest"]
)

# This long after a worker dies, LocalCluster closes its nanny if it has no worker at that moment.
# The tests kill workers repeatedly, so it could close one that is restarting after a later kill.
dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})


@contextmanager
def local_client(n_workers, **options):
    options = {"protocol": "tcp://", "host": "127.0.0.1", "threads_per_worker": 1, **options}
    options.setdefault("scheduler_kwargs", {"dashboard_address": "127.0.0.1:0"})
    with (
        LocalCluster(
            n_workers=n_workers,
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def spread(table, n_partitions=4):
    if hasattr(table, "iloc"):
        return dd.from_pandas(table, npartitions=n_partitions, sort=False)
    return da.from_array(table, chunks={0: -(-table.shape[0] // n_partitions)}, asarray=False)


def dask_bytes(case, **execution):
    """X and y are partitioned differently."""
    return model_bytes(case.fit(spread, lambda y: spread(y, 3), **execution))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        gc.collect()
        time.sleep(0.05)


def running_ranks(client):
    def count():
        from hedgerow_dask import rpc

        return len(rpc._RUNNERS)

    return sum(client.run(count).values())
