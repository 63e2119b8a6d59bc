"""Measure every workload and budget, and print each with its target. Use an idle Linux machine."""

import argparse
import os
import time
import traceback
from functools import partial
from importlib import import_module

import budgets
import chart
import out_of_core
import scaling
import sharing
import sweep
from defaults import default_losses
from isolation import PATIENCE, StoppedError, call_once
from races import LOSS_TOLERANCE, Method, race
from results import Result, geometric_mean, print_table
from trials import EXPLAINED_ROWS
from workloads import (
    FITS,
    FOREST,
    SERVING,
    SERVING_BESIDE_CATBOOST,
    everyday_at_31_leaves,
    everyday_at_depth_6,
    real_workloads,
)


def fit(workload, method):
    with race(workload, method) as contenders:
        yield contenders.run(workload.title, "fit", workload.target, all_seeds=True)


def forest(method):
    with race(FOREST, method) as pair:
        yield pair.run(FOREST.title, "fit", FOREST.target, all_seeds=True)
        yield pair.peaks("Forest: peak memory", 1)
        yield pair.run("Forest: predict 100k rows", "predict", 2)


def predict(method):
    with race(SERVING, method) as pair:
        pair.run(f"To predict with: {SERVING.title}", "fit", None, repeats=1)
        yield pair.run("Predict 1M rows, 100 trees", "predict", 2.5)
        yield pair.run("Predict one NumPy row", "predict_one_row", 3)


def predict_beside_catboost(method):
    with race(SERVING_BESIDE_CATBOOST, method) as pair:
        pair.run(f"To predict with: {SERVING_BESIDE_CATBOOST.title}", "fit", None, repeats=1)
        yield pair.run("Predict 200k rows, 300 trees", "predict", 1)
        yield pair.run("Predict 100 rows, 300 trees", "predict_100_rows", 2)


def shap(method):
    with race(SERVING, method) as pair:
        pair.run(f"To explain: {SERVING.title}", "fit", None, repeats=1)
        yield pair.run(f"SHAP values of {EXPLAINED_ROWS:,} rows, 100 trees", "explain", 1)


def real(method):
    for workload in list(real_workloads())[:: method.shrink]:
        yield from fit(workload, method)


def everyday(trees, workloads, target):
    """The entry of `ROWS` for a speed on each everyday table, and their geometric mean."""
    title = f"Everyday tables, {trees}, geometric mean"

    def measure(method):
        results = []
        for workload in list(workloads())[:: method.shrink]:
            results += fit(workload, method)
            yield results[-1]
        yield geometric_mean(title, results, target)

    return partial(with_real_sets, title, measure)


def with_real_sets(title, measure, method):
    if os.environ.get("HEDGEROW_DATA"):
        return measure(method)
    return [Result(title, None, None, "set HEDGEROW_DATA to the folder of the real sets")]


def gpu(method):
    for n_targets, target in ((1, 1.2), (32, 3)):
        title = f"H100, 10M x 50, {n_targets} target{'s' * (n_targets > 1)}"
        seconds = PATIENCE * method.cap * method.repeats
        try:
            device, ratio, loss = call_once(_on_gpu, n_targets, method, seconds=seconds)
        except StoppedError as error:
            yield Result(title, None, target, str(error))
            continue
        note = f"on {device}; loss {loss - 1:+.1%}"
        yield Result(title, ratio, target, note, loses_accuracy=loss - 1 > LOSS_TOLERANCE)


def _on_gpu(n_targets, method):
    return import_module("gpu").against_xgboost(n_targets, method.repeats, method.shrink)


ROWS = {
    **{name: partial(fit, workload) for name, workload in FITS.items()},
    "forest": forest,
    "predict": predict,
    "predict-catboost": predict_beside_catboost,
    "record": budgets.one_record,
    "shap": shap,
    "real": partial(with_real_sets, "Speed on the real sets", real),
    "everyday-depth": everyday("depth 6", everyday_at_depth_6, 1.5),
    "everyday-leaves": everyday("31 leaves", everyday_at_31_leaves, 1.3),
    "sweep": sweep.measure,
    "memory": budgets.memory,
    "frame-memory": budgets.fit_from_a_frame,
    "wide-memory": budgets.wide_with_many_targets,
    "ten-times": budgets.ten_times_the_rows,
    "parquet": out_of_core.parquet_with_a_cache,
    "csv": out_of_core.csv_on_a_small_machine,
    "pilots": budgets.pilots_on_a_large_table,
    "first-fit": budgets.first_fit,
    "new-process": budgets.new_process,
    "at-once": sharing.four_fits_at_once,
    "ctrl-c": sharing.ctrl_c,
    "ranks": scaling.two_ranks,
    "worker-memory": scaling.peak_from_parquet,
    "spark": lambda method: import_module("on_spark").measure(method),
    "traffic": lambda method: import_module("traffic").cluster_rows(method.shrink),
    "gpu": gpu,
    "accuracy": partial(with_real_sets, "Accuracy on the real sets", default_losses),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, usual = parser.add_argument, Method()
    add("--only", nargs="+", choices=ROWS, metavar="ROW", help=f"some of: {', '.join(ROWS)}")
    add("--repeats", type=_positive, default=usual.repeats, help="runs of each contender")
    add("--cap", type=_positive, default=usual.cap, help="seconds after which a peer is stopped")
    add(
        "--shrink",
        type=_positive,
        default=1,
        help="divide rows, trees and sets, to try the command",
    )
    add("--chart", metavar="SVG", help="draw the speeds in this file")
    options = parser.parse_args()
    method = Method(options.repeats, options.cap, options.shrink)

    results, start = [], time.perf_counter()
    try:
        for name in options.only or ROWS:
            print(f"\n[{name}]", flush=True)
            try:
                results += ROWS[name](method)
            except Exception as error:
                # One row that fails must not cost the figures of the others.
                traceback.print_exc()
                results.append(Result(name, None, None, f"failed: {type(error).__name__}"))
    finally:
        print_table(results)
        minutes = (time.perf_counter() - start) / 60
        print(f"\nMeasured in {minutes:.0f} min on {os.cpu_count()} cores.")
        if method.shrink > 1:
            print(f"All was shrunk {method.shrink} times, so these figures mean little.")
    if options.chart:
        chart.draw(results, options.chart)


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


if __name__ == "__main__":
    main()
