"""Time a fit from Parquet files on Spark, on Dask and in one process, and watch Spark's workers.

Each has two cores: two ranks of one thread, or one process of two threads.
"""

from tempfile import TemporaryDirectory

import pandas as pd

import local_spark
from memory import peak_mib, restart_peak
from results import Result
from scaling import TREES, alternate, dask_workers, new_model, write_parquet

SHAPE, N_FILES = (2_000_000, 50), 16
TITLE = "2M x 50 from Parquet"


def measure(method):
    if not local_spark.has_java():
        yield Result(f"{TITLE}, on Spark", None, None, "needs Java 17 or later")
        return
    trees = max(2, TREES // method.shrink)
    with TemporaryDirectory() as folder:
        raw_mib = write_parquet(folder, SHAPE[0] // method.shrink, SHAPE[1], N_FILES)
        on_spark, peaks = _on_spark(folder, trees, method.repeats)
        seconds = {
            "in one process": _in_one_process(folder, trees, method.repeats),
            "on two Dask workers": _on_dask(folder, trees, method.repeats),
            "on two Spark executors": on_spark,
        }
    for place, own in seconds.items():
        yield Result(f"{TITLE}, {place}", own, None, unit=" s")
    for number, (idle, peak) in enumerate(peaks):
        title, share = f"Spark's Python worker {number}: peak over its raw share", raw_mib / 2
        note = f"{peak - idle:.0f} of {share:.0f} MiB, above {idle:.0f} MiB when idle"
        yield Result(title, (peak - idle) / share, 1, note, is_budget=True)


def _in_one_process(folder, trees, runs):
    def fit(trees):
        new_model(trees).set_params(n_jobs=2).fit(pd.read_parquet(folder), "target")

    return alternate({"fit": fit}, trees, runs)["fit"]


def _on_dask(folder, trees, runs):
    import dask.dataframe as dd

    def fit(trees):
        new_model(trees).fit(dd.read_parquet(folder), "target")

    with dask_workers(2):
        return alternate({"fit": fit}, trees, runs)["fit"]


def _on_spark(folder, trees, runs):
    """Return a fit's seconds, and the idle and peak MiB of each Python worker in the first fit."""
    with local_spark.local_cluster() as spark:

        def fit(trees, frame=None):
            new_model(trees, min_workers=2).fit(frame or spark.read.parquet(folder), "target")

        # A small fit loads the libraries and the kernels, and leaves little freed memory to reuse.
        fit(trees, spark.read.parquet(folder).limit(50_000))
        idle = {worker.pid: restart_peak(worker.pid) for worker in local_spark.python_workers()}
        fit(trees)
        # A worker that is new has no idle size, so all its memory counts.
        pids = [worker.pid for worker in local_spark.python_workers()]
        peaks = [(idle.get(pid, 0), peak_mib(pid)) for pid in pids]
        return alternate({"fit": fit}, trees, runs)["fit"], peaks
