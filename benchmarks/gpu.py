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
from typing import Any
from unittest import mock

import numpy as np
import xgboost

import hedgerow as hr
from hedgerow_gpu.backend import GpuBackend
from hedgerow_gpu.device import Kernel, open_device
from hedgerow_gpu.tuning import Tuning
from synthetic import make_data

HELD_OUT = 200_000
SETTINGS: dict[str, Any] = {
    "max_depth": 6,
    "min_child_weight": 1,
    "learning_rate": 0.3,
    "max_bin": 256,
}
SWEEP = {
    "histogram_threads": (256, 512),
    "tile_bytes": (48 * 1024, 110 * 1024),
    "tile_words": (1, 2, 4, 6, 17),
    "histogram_waves": (1, 2, 8, 16),
    "min_chunk_rows": (512, 8192),
}


def contestants(n_trees: int, n_targets: int) -> dict[str, Callable[[], Any]]:
    settings: dict[str, Any] = SETTINGS | {"n_estimators": n_trees}

    def peer(strategy: str) -> Callable[[], Any]:
        return lambda: xgboost.XGBRegressor(device="cuda", multi_strategy=strategy, **settings)

    entries = {"hedgerow": lambda: hr.BoostingRegressor(backend="gpu", **settings)}
    entries["xgboost"] = peer("one_output_per_tree")
    if n_targets > 1:
        entries["xgboost, vector leaves"] = peer("multi_output_tree")
    return entries


def timed_fit(estimator: Any, X: Any, Y: Any) -> float:
    """Each fit starts with no device memory in CuPy's pool, as the first in a process does."""
    device = open_device()
    device.cupy.get_default_memory_pool().free_all_blocks()
    device.synchronize()
    start = time.perf_counter()
    estimator.fit(X, Y)
    device.synchronize()
    return time.perf_counter() - start


def compare(entries: dict[str, Callable[[], Any]], train: Any, held_out: Any, repeats: int) -> None:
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
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--features", type=int, default=50)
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
        n_trees = options.trees or (100 if n_targets == 1 else 30)
        print(f"{options.rows:,} x {options.features}, {n_targets} target(s), {n_trees} trees")
        data = make_data(options.rows + HELD_OUT, options.features, n_targets)
        held_out = [array[options.rows :] for array in data]
        on_host = [array[: options.rows] for array in data]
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
