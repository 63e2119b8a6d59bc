"""Spark frames for the tests, and fits on them that are held to a fit in one process."""

import sys
import time
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.base import clone

from pages import ROOT
from support import model_bytes, tickets

sys.path.append(str(ROOT / "benchmarks"))
import local_spark
from hedgerow.interfaces import cluster
from hedgerow_spark import rank

QUICK = {"n_estimators": 4, "max_depth": 3}
PLAIN = ["size", "team", "count", "hours"]


def orders(n_rows, seed=0):
    """Return an Arrow table with text, times and nulls, and a column for each role in a fit."""
    X, hours = tickets(n_rows, seed)
    random = np.random.default_rng(seed)
    cents, gaps = random.integers(-500, 500, n_rows), random.random(n_rows) < 0.1
    X = X.assign(
        id=np.arange(n_rows),
        day=X["opened"].dt.date,
        cost=[Decimal(int(own)) / 100 for own in cents],
        count=random.integers(5, size=n_rows),
        hours=hours + cents / 200,
        late=np.where(hours > np.median(hours), "late", "prompt"),
        grade=np.digitize(hours, np.quantile(hours, [0.5, 0.8])),
        query=random.integers(n_rows // 10 + 1, size=n_rows),
        weight=random.integers(3, size=n_rows) / 2,
        start=random.normal(size=n_rows),
        time=np.exp(hours / 8),
        event=random.random(n_rows) < 0.7,
    )
    table = pa.Table.from_pandas(
        X.astype({"opened": "datetime64[us, UTC]", "due": "datetime64[us, UTC]"})
    )
    table = table.append_column("paid", pa.array(cents > 0, mask=gaps))
    return table.append_column("items", pa.array(cents // 100, pa.int16(), mask=gaps))


def stored(spark, table, folder):
    """Return the table as a frame of Parquet files that differ in size, of which one is empty."""
    edges = [int(share * len(table)) for share in (0, 0.1, 0.1, 0.7, 1)]
    for at, (start, stop) in enumerate(pairwise(edges)):
        pq.write_table(table[start:stop], folder / f"{at}.parquet")
    return spark.read.parquet(str(folder))


def fit_both(model, frame, *arguments, eval_set=None, **keywords):
    """Fit on Spark, and return the model if a local fit on `toPandas` has the same bytes."""

    def fit(convert, own):
        sets = eval_set and {"eval_set": [(convert(X), *names) for X, *names in eval_set]}
        return own.fit(convert(frame), *arguments, **keywords, **(sets or {}))

    unwatched = dict.fromkeys(model.get_params().keys() & {"callbacks", "checkpoint"})
    local = fit(lambda X: X.toPandas(), clone(model).set_params(**unwatched))
    assert model_bytes(fit(lambda X: X, model)) == model_bytes(local)
    return model


def at_round(iteration, action):
    return lambda progress: action() if progress.iteration == iteration else None


def executors():
    return local_spark.processes("CoarseGrainedExecutorBackend")


def kill_executor(at=0):
    """Kill an executor's JVM, and wait until its Python workers have followed it."""
    victim = executors()[at]
    workers = victim.children(recursive=True)
    victim.kill()
    eventually(lambda: not any(map(_is_alive, workers)))


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def changing_ranks(monkeypatch, change):
    """Have each rank's task call ``change(runner)`` first. That must travel as code."""

    def run(spark_host, driver, secret, batches):
        change(runner := rank.ExecutorRank(spark_host, batches))
        cluster.run_for_direct_group(runner, driver, secret)
        yield from ()

    monkeypatch.setattr("hedgerow_spark.launcher.run_attended", run)


def listening_hosts():
    """Return the address of every TCP server in this process and those below it."""
    hosts = []
    for process in [psutil.Process(), *local_spark.processes("")]:
        with suppress(psutil.NoSuchProcess):
            hosts += [own.laddr.ip for own in process.net_connections() if own.status == "LISTEN"]
    return [host.removeprefix("::ffff:") for host in hosts]
