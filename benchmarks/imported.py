"""Time predictions of models imported from LightGBM, beside LightGBM's own, on one thread.

Run it in an environment that has LightGBM and pandas: `python benchmarks/imported.py`.
"""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import hedgerow as hr
from synthetic import make_data

SIZES = (1, 100, 200_000)
TRAINING_ROWS = 10_000

#: A call is repeated until this many seconds have passed.
PATIENCE = 0.5


def workloads():
    """Yield each model's name, LightGBM's settings, its rounds, and the rows with their labels."""
    X, y = make_data(max(SIZES), 20, 1)
    X = X.astype(np.float64)
    yield "100 trees of 31 leaves", {}, 100, X, y
    yield (
        "binary, 300 trees of 127 leaves",
        {"objective": "binary", "num_leaves": 127},
        300,
        X,
        y > 0,
    )
    classes = np.digitize(y, [-1.5, -0.5, 0.5, 1.5])
    yield "5 classes, 250 trees", {"objective": "multiclass", "num_class": 5}, 50, X, classes
    frame = pd.DataFrame(np.where(np.abs(X) < 0.1, np.nan, X)).add_prefix("x")
    for name in frame.columns[::4]:
        frame[name] = pd.cut(
            frame[name], 40, labels=[f"level {at}" for at in range(40)], ordered=False
        )
    yield "100 trees, a frame with 5 category columns", {}, 100, frame, y


def timed(call):
    """Return the median seconds of a call, and its result."""
    times = []
    while sum(times) < PATIENCE:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def main():
    print("| Model | Rows | LightGBM, ms | Hedgerow, ms | Ratio | Largest difference |")
    print("|---|---|---|---|---|---|")
    for name, settings, rounds, X, y in workloads():
        data = lightgbm.Dataset(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
        theirs = lightgbm.train(settings | {"verbose": -1, "num_threads": 1}, data, rounds)
        with tempfile.TemporaryDirectory() as folder:
            theirs.save_model(path := Path(folder, "model.txt"))
            ours = hr.from_lightgbm(path).set_params(n_jobs=1)
        predict = getattr(ours, "predict_proba", ours.predict)
        for size in SIZES:
            rows = X[:size]
            predict(rows)  # Kernels load, or compile, at their first call.
            their_time, expected = timed(partial(theirs.predict, rows, num_threads=1))
            our_time, found = timed(partial(predict, rows))
            gap = np.abs((found[:, 1] if found.ndim > expected.ndim else found) - expected).max()
            print(
                f"| {name} | {size:,} | {their_time * 1e3:.3f} | {our_time * 1e3:.3f} | "
                f"{their_time / our_time:.1f}x | {gap:.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
