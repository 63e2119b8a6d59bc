"""Time Hedgerow and its peers side by side, and print the ratios. Run it on an idle machine."""

import argparse
import ctypes
import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss

import contenders
from contenders import Job
from synthetic import make_data, make_sparse_data

HELD_OUT_ROWS = 100_000


@dataclass(frozen=True)
class Workload:
    n_rows: int
    n_features: int
    n_targets: int
    job: Job
    peers: tuple
    target: float
    density: float | None = None

    def data(self):
        """X, y, and the held-out X and y."""
        shape = self.n_rows + HELD_OUT_ROWS, self.n_features
        if self.density:
            X, y = make_sparse_data(*shape, self.density)
        else:
            X, y = make_data(*shape, self.n_targets, self.job.binary)
        return X[: self.n_rows], y[: self.n_rows], X[self.n_rows :], y[self.n_rows :]

    def loss(self, model, X, y):
        if self.job.binary:
            return log_loss(y, model.predict_proba(X)[:, 1])
        return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


_SCALAR = (contenders.xgboost, contenders.lightgbm, contenders.catboost, contenders.scikit_learn)
_VECTOR = (contenders.xgboost, contenders.xgboost_vector_leaves, contenders.catboost)

WORKLOADS = {
    "binary": Workload(1_000_000, 28, 1, Job(True, 100), _SCALAR, 1.5),
    "8-targets": Workload(200_000, 50, 8, Job(False, 30), _VECTOR, 4),
    "32-targets": Workload(200_000, 50, 32, Job(False, 30), _VECTOR, 4),
    "256-targets": Workload(
        50_000,
        50,
        256,
        Job(False, 30, split_outputs="auto"),
        (contenders.xgboost_vector_leaves,),
        40,
    ),
    "approx": Workload(200_000, 28, 1, Job(True, 30, tree_method="approx"), _SCALAR[:1], 5),
    "sparse": Workload(200_000, 20_000, 1, Job(True, 50), _SCALAR[:2], 1, density=0.002),
}


def warm_up(contender, workload, X, y):
    contender(replace(workload.job, n_trees=2)).fit(X[:5000], y[:5000])


def compare_speed(name, workload, repeats):
    X, y, *held_out = workload.data()
    seconds = {contender: [] for contender in (contenders.hedgerow, *workload.peers)}
    losses = {}
    for contender in seconds:
        warm_up(contender, workload, X, y)
    for _ in range(repeats):
        for contender, times in seconds.items():
            model, start = contender(workload.job), time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - start)
            losses[contender] = workload.loss(model, *held_out)

    medians = {contender: statistics.median(times) for contender, times in seconds.items()}
    ours = medians[contenders.hedgerow]
    print(f"\n{name}: {len(y):,} x {X.shape[1]}, {workload.job.n_trees} trees")
    for contender, median in medians.items():
        spread = f"({min(seconds[contender]):.2f} to {max(seconds[contender]):.2f})"
        print(
            f"  {contender.__name__:23}{median:7.2f} s {spread:17}{median / ours:6.1f}x"
            f"   loss {losses[contender]:.4f}"
        )
    ratio = min(medians[peer] for peer in workload.peers) / ours
    print(f"  against the fastest peer: {ratio:.2f}x (target {workload.target}x)", flush=True)


def _status_mib(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _peak_above_input(contender):
    workload = WORKLOADS["binary"]
    X, y, *_ = workload.data()
    warm_up(contender, workload, X, y)
    # Freed memory that the allocator still holds would hide as much of the fit's.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_mib("VmRSS")
    contender(workload.job).fit(X, y)
    return _status_mib("VmHWM") - before


def compare_memory():
    """Each in a process of its own. It reads Linux's record of the peak resident set."""
    print("\nmemory: the peak above the input on the binary workload")
    for contender in (contenders.hedgerow, contenders.xgboost):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak = process.submit(_peak_above_input, contender).result()
        print(f"  {contender.__name__:23}{peak:7.0f} MiB", flush=True)


def main():
    everything = [*WORKLOADS, "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.only:
        if name == "memory":
            compare_memory()
        else:
            compare_speed(name, WORKLOADS[name], arguments.repeats)


if __name__ == "__main__":
    main()
