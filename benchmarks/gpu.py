"""Hedgerow against its peers on one GPU: whole fits, alternating, with held-out loss.

python benchmarks/gpu.py                 10M x 50 with one target and with 32, and a forest
python benchmarks/gpu.py --only forest   one of those: a number of targets, or the forest
python benchmarks/gpu.py --profile       and the device time of each kernel
python benchmarks/gpu.py --sweep         and a kernel's time under other tunings

`gpu_counts.py` counts launches, synchronisations and histogram bytes, and needs no GPU.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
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
FOREST_ROWS, FOREST_TREES = 1_000_000, 32
SWEEP = {
    "histogram_threads": (256, 512),
    "tile_bytes": (48 * 1024, 110 * 1024),
    "histogram_waves": (1, 2, 8, 16),
    "min_chunk_rows": (512, 8192),
}
FOREST_SWEEP = {
    "row_search_rows": (256, 512, 2048, 4096),
    "search_groups": (64, 1024),
    "search_shared_bytes": (0,),
    "batch_trees": (1,),
}


def contestants(n_trees: int, n_targets: int) -> dict[str, Callable[[], Any]]:
    job = contenders.Job("regression", n_trees)
    peers = [contenders.xgboost, *[contenders.xgboost_vector_leaves] * (n_targets > 1)]
    entries = {"hedgerow": partial(contenders.hedgerow, job, backend="gpu")}
    return entries | {peer.__name__: partial(peer, job, device="cuda") for peer in peers}


def forest_contestants(n_trees: int) -> dict[str, Callable[[], Any]]:
    """Full trees of a classifier. cuML takes part if it is installed."""
    on_cpu = partial(contenders.hedgerow_forest, contenders.Job("binary", n_trees))
    entries = {
        "hedgerow": lambda: on_cpu().set_params(backend="gpu"),
        "hedgerow on the CPU": on_cpu,
    }
    if find_spec("cuml"):
        from cuml.ensemble import RandomForestClassifier

        # Its default would stop at a depth of 16.
        shape = {"max_depth": 64, "max_features": "sqrt", "n_bins": contenders.BINS}
        entries["cuml"] = partial(RandomForestClassifier, n_estimators=n_trees, **shape)
    return entries


def tables(n_rows: int, n_features: int, n_targets: int, binary: bool = False) -> tuple[Any, Any]:
    """X and Y to train on, and X and Y held out."""
    data = make_data(n_rows + HELD_OUT, n_features, n_targets, binary)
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
            on_host = getattr(estimator, "backend", None) == "cpu"
            errors = estimator.predict(held_out[0] if on_host else open_device().put(held_out[0]))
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


def sweep(estimator: Any, train: Any, tried: dict[str, tuple[int, ...]]) -> None:
    print("  all kernels of the first five trees")
    changes: list[dict[str, int]] = [{}]
    changes += [{name: value} for name, values in tried.items() for value in values]
    for change in changes:
        with mock.patch.object(GpuBackend, "tuning", replace(Tuning(), **change)):
            times = kernel_times(estimator.set_params(n_estimators=5), train)
        print(f"    {change or 'default'!s:32}{sum(map(sum, times.values())):8.1f} ms", flush=True)


def run_row(row: str, options: argparse.Namespace) -> None:
    is_forest = row == "forest"
    n_targets = 1 if is_forest else int(row)
    n_rows = options.rows or (FOREST_ROWS if is_forest else ROWS)
    n_trees = options.trees or (FOREST_TREES if is_forest else usual_trees(n_targets))
    title = "a forest" if is_forest else f"{n_targets} target(s)"
    print(f"{n_rows:,} x {options.features}, {title}, {n_trees} trees")
    on_host, held_out = tables(n_rows, options.features, n_targets, binary=is_forest)
    inputs = {"numpy": on_host, "cupy": [open_device().put(array) for array in on_host]}
    entries = forest_contestants(n_trees) if is_forest else contestants(n_trees, n_targets)
    # The CPU back end takes no CuPy arrays.
    for kind in ["numpy"] if is_forest else options.inputs:
        print(f"  from {kind} arrays")
        compare(entries, inputs[kind], held_out, options.repeats)
    if options.profile:
        profile(entries["hedgerow"](), inputs["cupy"])
    if options.sweep:
        sweep(entries["hedgerow"](), inputs["cupy"], FOREST_SWEEP if is_forest else SWEEP)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, help="default: 10M, or 1M for the forest")
    parser.add_argument("--features", type=int, default=FEATURES)
    parser.add_argument("--only", "--targets", nargs="+", default=["1", "32", "forest"])
    parser.add_argument("--trees", type=int, help="default: 100 for one target, 30 for more")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inputs", nargs="*", choices=["numpy", "cupy"], default=["numpy", "cupy"])
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--sweep", action="store_true")
    options = parser.parse_args()

    device = open_device()
    print(f"{device.name}, CuPy {device.cupy.__version__}, XGBoost {xgboost.__version__}")
    for row in options.only:
        run_row(row, options)


if __name__ == "__main__":
    main()
