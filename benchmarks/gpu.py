"""Hedgerow against XGBoost on one GPU: whole fits, alternating, with held-out loss.

python benchmarks/gpu.py                 10M x 50, with one target and with 32
python benchmarks/gpu.py --profile       and the device time of each kernel
python benchmarks/gpu.py --sweep         and the histogram kernel's time under other tunings
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import xgboost

import contenders
from hedgerow_gpu.backend import GpuBackend
from hedgerow_gpu.device import Kernel, open_device
from hedgerow_gpu.tuning import Tuning
from synthetic import make_data

HELD_OUT = 200_000
ROWS, FEATURES = 10_000_000, 50
SWEEP = {
    "histogram_threads": (256, 512),
    "tile_bytes": (48 * 1024, 110 * 1024),
    "tile_words": (1, 2, 4, 6, 17),
    "histogram_waves": (1, 2, 8, 16),
    "min_chunk_rows": (512, 8192),
}


def contestants(n_trees: int, n_targets: int) -> dict[str, Callable[[], Any]]:
    job = contenders.Job("regression", n_trees)
    peers = [contenders.xgboost, *[contenders.xgboost_vector_leaves] * (n_targets > 1)]
    entries = {"hedgerow": partial(contenders.hedgerow, job, backend="gpu")}
    return entries | {peer.__name__: partial(peer, job, device="cuda") for peer in peers}


def tables(n_rows: int, n_features: int, n_targets: int) -> tuple[Any, Any]:
    """X and Y to train on, and X and Y held out."""
    data = make_data(n_rows + HELD_OUT, n_features, n_targets)
    return [array[:n_rows] for array in data], [array[n_rows:] for array in data]


def usual_trees(n_targets: int) -> int:
    return 100 if n_targets == 1 else 30


def timed_fit(estimator: Any, X: Any, Y: Any) -> float:
    """Each fit starts with no device memory in CuPy's pool, as the first in a process does."""
    device = open_device()
    device.cupy.get_default_memory_pool().free_all_blocks()
    device.synchronize()
    start = time.perf_counter()
    estimator.fit(X, Y)
    device.synchronize()
    return time.perf_counter() - start


def compare(entries: dict[str, Callable[[], Any]], train: Any, held_out: Any, repeats: int) -> Any:
    """The fastest peer's time over ours, and our loss over that of the last peer."""
    seconds, losses = defaultdict(list), {}
    for make in entries.values():
        make().set_params(n_estimators=2).fit(*(array[:100_000] for array in train))
    for _ in range(repeats):
        for name, make in entries.items():
            estimator = make()
            seconds[name].append(timed_fit(estimator, *train))
            errors = estimator.predict(open_device().put(held_out[0]))
            errors = (errors.get() if hasattr(errors, "get") else errors) - held_out[1]
            losses[name] = float(np.sqrt(np.mean(np.square(errors, dtype=np.float64))))
    ours = statistics.median(seconds["hedgerow"])
    for name, times in seconds.items():
        median = statistics.median(times)
        print(
            f"    {name:24}{median:8.2f} s ({min(times):.2f} to {max(times):.2f})"
            f"{median / ours:8.2f}x ours    held-out RMSE {losses[name]:.5f}",
            flush=True,
        )
    _, *peers = entries
    fastest = min(statistics.median(seconds[peer]) for peer in peers)
    return fastest / ours, losses["hedgerow"] / losses[peers[-1]]


def against_xgboost(n_targets: int, repeats: int, shrink: int) -> tuple[str, float, float]:
    """The device's name, and what `compare` finds from NumPy arrays."""
    name = open_device().name
    if not xgboost.build_info()["USE_CUDA"]:
        raise RuntimeError("this XGBoost was built without CUDA")
    print(f"\n{name}, {n_targets} target(s)")
    entries = contestants(max(2, usual_trees(n_targets) // shrink), n_targets)
    return name, *compare(entries, *tables(ROWS // shrink, FEATURES, n_targets), repeats)


def kernel_times(estimator: Any, train: Any) -> dict[str, list[float]]:
    """The milliseconds of each launch in one fit, by kernel."""
    cuda, launch, events = open_device().cupy.cuda, Kernel.launch, []

    def recorded(kernel: Kernel, *arguments: Any, **keywords: Any) -> None:
        start, stop = cuda.Event(), cuda.Event()
        start.record()
        launch(kernel, *arguments, **keywords)
        stop.record()
        events.append((kernel.name, start, stop))

    with mock.patch.object(Kernel, "launch", recorded):
        timed_fit(estimator, *train)
    times = defaultdict(list)
    for name, start, stop in events:
        times[name].append(cuda.get_elapsed_time(start, stop))
    return times


def profile(estimator: Any, train: Any) -> None:
    print("  kernels in one fit")
    for name, times in sorted(kernel_times(estimator, train).items(), key=lambda k: -sum(k[1])):
        print(f"    {name:24}{sum(times):10.1f} ms in {len(times):,} launches", flush=True)


def sweep(estimator: Any, train: Any) -> None:
    print("  histograms in the first five trees")
    changes: list[dict[str, int]] = [{}]
    changes += [{name: value} for name, values in SWEEP.items() for value in values]
    for change in changes:
        with mock.patch.object(GpuBackend, "tuning", replace(Tuning(), **change)):
            times = kernel_times(estimator.set_params(n_estimators=5), train)["dense_histograms"]
        print(f"    {change or 'default'!s:32}{sum(times):8.1f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--features", type=int, default=FEATURES)
    parser.add_argument("--targets", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--trees", type=int, help="default: 100 for one target, else 30")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inputs", nargs="*", choices=["numpy", "cupy"], default=["numpy", "cupy"])
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--sweep", action="store_true")
    options = parser.parse_args()

    device = open_device()
    print(f"{device.name}, CuPy {device.cupy.__version__}, XGBoost {xgboost.__version__}")
    for n_targets in options.targets:
        n_trees = options.trees or usual_trees(n_targets)
        print(f"{options.rows:,} x {options.features}, {n_targets} target(s), {n_trees} trees")
        on_host, held_out = tables(options.rows, options.features, n_targets)
        inputs = {"numpy": on_host, "cupy": [device.put(array) for array in on_host]}
        entries = contestants(n_trees, n_targets)
        for kind in options.inputs:
            print(f"  from {kind} arrays")
            compare(entries, inputs[kind], held_out, options.repeats)
        if options.profile:
            profile(entries["hedgerow"](), inputs["cupy"])
        if options.sweep:
            sweep(entries["hedgerow"](), inputs["cupy"])


if __name__ == "__main__":
    main()
