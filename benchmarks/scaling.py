"""Measure training on several ranks of this machine: its speed and its memory.

Run it on an idle Linux machine with at least two cores.
"""

import argparse
import inspect
import json
import logging
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

import hedgerow as hr
from contenders import Job, hedgerow
from memory import peak_mib, reset_peak
from races import Method, duration
from results import Result, print_table
from synthetic import make_data

MPIEXEC = Path(__file__).resolve().parents[1] / "scripts/local-mpiexec"
LAYOUTS = ("row", "column")
SHAPE = (1_000_000, 28, 8)
TARGETS = {"mpi": 1.7, "dask": 1.5}
NAMES = {"mpi": "MPI", "dask": "Dask"}
TREES = 30
ROWS_PER_RANK = 400_000
PARTITIONS_PER_WORKER = 4
PARQUET_SHAPE, PARQUET_FILES = (3_000_000, 50), 24


def new_model(trees, **execution):
    return hedgerow(Job("regression", trees), n_jobs=1, **execution)


def alternate(fits, trees, runs, before=lambda: None):
    """The median seconds of each ``fit(trees)``, after one that loads the kernels."""
    seconds = {name: [] for name in fits}
    for run in range(runs + 1):
        for name, fit in fits.items():
            before()
            start = time.perf_counter()
            fit(trees if run else 1)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(own[1:]) for name, own in seconds.items()}


def fit_for_memory(X, Y, **execution):
    new_model(3, **execution).fit(X, Y, eval_set=[(X, Y)])


def on_mpi(size, program, *arguments):
    """What rank 0 returns from a function of one of these scripts."""
    call = json.dumps([Path(inspect.getfile(program)).stem, program.__name__, *arguments])
    command = [MPIEXEC, "-n", str(size), sys.executable, "-m", "mpi4py", __file__, "--call", call]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return json.loads(subprocess.check_output(command, env=os.environ | {"PATH": path}))


def be_a_rank(module, name, *arguments):
    from mpi4py import MPI

    result = getattr(import_module(module), name)(MPI.COMM_WORLD, *arguments)
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(result))


def mpi_seconds(world, n_rows, trees, runs):
    X, Y = make_data(n_rows, *SHAPE[1:])

    def meet():
        # A rank that spun would slow the one that is being timed.
        request = world.Ibarrier()
        while not request.Test():
            time.sleep(0.002)

    def spread(by):
        own_X = np.ascontiguousarray(hr.shard(X, world.rank, world.size, by))
        own_Y = hr.shard(Y, world.rank, world.size) if by == "row" else Y
        return lambda trees: new_model(trees, communicator="mpi", data_split=by).fit(own_X, own_Y)

    def apart(trees):
        new_model(trees).fit(*(hr.shard(table, world.rank, world.size) for table in (X, Y)))
        meet()

    fits = {"one": lambda trees: world.rank or new_model(trees).fit(X, Y), "apart": apart}
    return alternate(fits | {by: spread(by) for by in LAYOUTS}, trees, runs, meet)


def mpi_peak(world):
    X, Y = make_data(ROWS_PER_RANK, *SHAPE[1:], seed=world.rank)
    fit_for_memory(X[:20_000], Y[:20_000], communicator="mpi")
    before = reset_peak()
    fit_for_memory(X, Y, communicator="mpi")
    return max(world.allgather(peak_mib() - before))


@contextmanager
def dask_workers(size, **options):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    options |= {"threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    # A nanny sets OMP_NUM_THREADS=1 in this process, which would hold back later contenders.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=size, **local, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def on_workers(client, *tables):
    """Each table as a Dask array, its partitions dealt out to the workers in turn."""
    import dask.array as da

    workers = sorted(client.nthreads()) * PARTITIONS_PER_WORKER

    def deal(table):
        for worker, part in zip(workers, np.array_split(table, len(workers)), strict=True):
            future = client.scatter(part, workers=[worker], hash=False)
            yield da.from_delayed(future, part.shape, part.dtype)

    return [da.concatenate(list(deal(table))) for table in tables]


def dask_seconds(n_rows, trees, runs):
    X, Y = make_data(n_rows, *SHAPE[1:])
    with dask_workers(2) as client:
        data = on_workers(client, X, Y)
        fits = {"one": lambda trees: new_model(trees).fit(X, Y)}
        for by in LAYOUTS:
            fits[by] = lambda trees, by=by: new_model(trees, data_split=by).fit(*data)
        return alternate(fits, trees, runs)


def dask_peak(size):
    X, Y = make_data(ROWS_PER_RANK * size, *SHAPE[1:])
    with dask_workers(size) as client:
        fit_for_memory(*on_workers(client, X[: 20_000 * size], Y[: 20_000 * size]))
        data = on_workers(client, X, Y)
        before = client.run(reset_peak)
        fit_for_memory(*data)
        return max(peak - before[w] for w, peak in client.run(peak_mib).items())


def write_parquet(folder, n_rows, n_columns, n_files):
    """Write a table of float32 with the column "target", and return the MiB of its features."""
    import pandas as pd

    for number in range(n_files):
        X, y = make_data(n_rows // n_files, n_columns, 1, rows_seed=number)
        frame = pd.DataFrame(X).add_prefix("x").assign(target=y)
        frame.to_parquet(f"{folder}/{number:02}.parquet")
    return X.nbytes * n_files / 2**20


def peak_from_parquet(method):
    """A worker's peak above what it held when idle, over its share of the table as float32."""
    import dask.dataframe as dd

    def fit(path):
        frame = dd.read_parquet(path)
        new_model(10).fit(frame.drop(columns="target"), frame["target"])

    n_rows, n_columns = PARQUET_SHAPE[0] // method.shrink, PARQUET_SHAPE[1]
    with TemporaryDirectory() as folder, dask_workers(2) as client:
        share = write_parquet(folder, n_rows, n_columns, PARQUET_FILES) / 2
        fit(f"{folder}/00.parquet")  # It loads the libraries and the kernels.
        before = client.run(reset_peak)
        fit(folder)
        peak = max(peak - before[worker] for worker, peak in client.run(peak_mib).items())
    title, note = "A Dask worker's peak over its raw share", f"{peak:.0f} of {share:.0f} MiB"
    yield Result(title, peak / share, 1, note, is_budget=True)


def seconds_on_hosts():
    """Print the time for a tree on four hosts, without and with delay. Needs a private network."""
    from hosts import dask_on_hosts

    with dask_on_hosts(4) as (client, router):
        data = on_workers(client, *make_data(*SHAPE))
        for by, delay in product(LAYOUTS, (0, 0.001)):
            router.delay.value, ends = delay, []
            callbacks = [lambda progress, ends=ends: ends.append(time.perf_counter())]
            new_model(TREES // 2, data_split=by, callbacks=callbacks).fit(*data)
            seconds = duration(statistics.median(np.diff(ends)))
            print(f"by {by:7}{delay * 1000:.0f} ms each way: {seconds} for a tree", flush=True)


def two_ranks(method, kinds=tuple(TARGETS)):
    """One process's time over that of two ranks, each with one thread."""
    arguments = SHAPE[0] // method.shrink, max(2, TREES // method.shrink), method.repeats
    for kind in kinds:
        title = f"Two {NAMES[kind]} ranks, 1M x 28, 8 targets"
        if not find_spec(f"hedgerow_{kind}"):
            yield Result(title, None, TARGETS[kind], f"needs hedgerow-{kind}")
            continue
        seconds = on_mpi(2, mpi_seconds, *arguments) if kind == "mpi" else dask_seconds(*arguments)
        for by in LAYOUTS:
            note = f"{duration(seconds[by])}; one process {duration(seconds['one'])}"
            yield Result(f"{title}, by {by}", seconds["one"] / seconds[by], TARGETS[kind], note)
        if "apart" in seconds:
            # What this machine's two cores give when nothing is exchanged.
            ceiling, note = seconds["one"] / seconds["apart"], duration(seconds["apart"])
            yield Result("Two unconnected fits of half those rows", ceiling, None, note)


def report_speed(options):
    print_table(two_ranks(Method(options.repeats), options.on))


def report_memory(options):
    print(f"\nLargest peak of a rank above its input, by rows, with {ROWS_PER_RANK:,} rows each")
    for kind in options.on:
        for size in options.ranks:
            peak = on_mpi(size, mpi_peak) if kind == "mpi" else dask_peak(size)
            print(f"{kind:5}{size} ranks {peak:5.0f} MiB", flush=True)


def report_parquet(options):
    print_table(peak_from_parquet(Method(options.repeats)))


def report_hosts(options):
    import hosts

    print("\nFour Dask workers, each in a network namespace of this machine", flush=True)
    program = [sys.executable, "-c", "import scaling; scaling.seconds_on_hosts()"]
    subprocess.run([*hosts.PRIVATE_NETWORK, *program], cwd=Path(__file__).parent, check=True)


def main():
    reports = {"speed": report_speed, "memory": report_memory}
    reports |= {"parquet": report_parquet, "hosts": report_hosts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=reports, default=list(reports))
    parser.add_argument("--on", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--ranks", nargs="+", type=int, default=[2, 4], help="for memory")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        be_a_rank(*options.call)
        return
    for name in options.only:
        reports[name](options)


if __name__ == "__main__":
    main()
