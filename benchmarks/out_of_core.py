"""Tables that are read from files, under a limit on private memory."""

import ctypes
import filecmp
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import contenders
from contenders import Job
from isolation import PATIENCE, call_once
from memory import resident_mib
from results import Result
from synthetic import make_data

N_ROWS, N_FILES, N_FEATURES = 20_000_000, 20, 50
JOB = Job("binary", 20)
GIB = 2**30

_MADV_PAGEOUT = 21


def parquet_with_a_cache(method):
    title, seconds = "20M x 50 from Parquet with a cache", PATIENCE * method.cap
    with tempfile.TemporaryDirectory() as folder:
        files = call_once(_write_files, folder, N_ROWS // method.shrink, seconds=seconds)
        fits = {
            "cached": (_fit_cached, files),
            "a tenth": (_fit_cached, files[: N_FILES // 10]),
            "in memory": (_fit_in_memory, files),
            "XGBoost": (_fit_xgboost, files),
        }
        # The kernels are compiled here, outside the limit.
        for fit in (_fit_in_memory, _bytes_for_a_tree):
            call_once(fit, files[: N_FILES // 5], seconds=seconds)
        runs = {name: [] for name in fits}
        for _ in range(method.repeats):
            for name, fit in fits.items():
                runs[name].append(call_once(*fit, seconds=seconds))
                print(f"  {name:12}{runs[name][-1][0]:7.1f} s", flush=True)
        read, size = call_once(_bytes_for_a_tree, files, seconds=seconds)
    ours, tenth, in_memory, peer = (statistics.median(r[0] for r in own) for own in runs.values())
    (_, loss, mib), peer_loss = runs["cached"][0], runs["XGBoost"][0][1]
    if loss != runs["in memory"][0][1]:
        raise RuntimeError("The model differs from the one that was trained in memory.")
    note = f"{ours:.1f} s; XGBoost's external memory {peer:.1f} s; loss {loss / peer_loss - 1:+.1%}"
    yield Result(title, peer / ours, 2, note)
    yield Result("The same against our fit in memory", in_memory / ours, 0.6, f"{in_memory:.1f} s")
    yield Result(
        "Its time over that of 2M rows", ours / tenth, 11, f"{tenth:.1f} s", is_budget=True
    )
    note = "as ulimit -d counts it, at the last round; that limit was set"
    yield Result("Its private memory", mib / 1024, 1.5, note, unit=" GiB", is_budget=True)
    note = f"with the page cache emptied after each level; the cache has {size / 1e9:.2f} GB"
    yield Result(
        "Read from the disk for a tree", read / 1e9, None, note, unit=" GB", is_budget=True
    )


def csv_on_a_small_machine(method):
    with tempfile.TemporaryDirectory() as folder:
        call_once(_write_csv, folder, 2e9 / method.shrink, seconds=PATIENCE * method.cap)
        seconds = {limit: _train_and_predict(folder, limit) for limit in (None, GIB)}
        for name in ("model", "predictions"):
            if not filecmp.cmp(*(f"{folder}/{name}-{limit}" for limit in seconds), shallow=False):
                raise RuntimeError(f"The {name} differs under the limit.")
    for command, limited, free in zip(
        ("train", "predict"), seconds[GIB], seconds[None], strict=True
    ):
        title, note = f"{command} on a 2 GB CSV within 1 GiB", f"{free:.0f} s with no limit"
        yield Result(title, limited, None, note, unit=" s", is_budget=True)


def _table(n_rows, number):
    """The same signal in each, with other rows."""
    X, y = make_data(n_rows, N_FEATURES, 1, binary=True, rows_seed=number)
    return pa.table({f"x{at}": column for at, column in enumerate(X.T)} | {"y": y})


def _write_files(folder, n_rows):
    files = [f"{folder}/part-{number:02}.parquet" for number in range(N_FILES)]
    for number, path in enumerate(files):
        pq.write_table(_table(n_rows // N_FILES, number), path)
    return files


def _write_csv(folder, n_bytes):
    with open(f"{folder}/data.csv", "wb") as file:
        while (size := file.tell()) < n_bytes:
            options = pyarrow.csv.WriteOptions(include_header=not size)
            pyarrow.csv.write_csv(_table(min(int(n_bytes / 500), 100_000), size), file, options)


def _loss(predict):
    held_out = _table(100_000, N_FILES)
    chances = predict(held_out.drop_columns("y"))
    return float(-np.log(np.where(held_out["y"].to_numpy() > 0, chances, 1 - chances)).mean())


def _limit(n_bytes):
    resource.setrlimit(resource.RLIMIT_DATA, (n_bytes, n_bytes))


def _fit_cached(files):
    import hedgerow as hr

    _limit(int(1.5 * GIB))
    sizes = []
    model = contenders.hedgerow(JOB, callbacks=[lambda _: sizes.append(resident_mib("VmData"))])
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        model.fit(hr.Dataset.scan(files, "y", cache=cache))
        seconds = time.perf_counter() - start
    return seconds, _loss(lambda X: model.predict_proba(X)[:, 1]), max(sizes)


def _fit_in_memory(files):
    """The reading counts, as it does for the others."""
    model, start = contenders.hedgerow(JOB), time.perf_counter()
    table = pq.read_table(files)
    model.fit(table.drop_columns("y"), table["y"])
    return time.perf_counter() - start, _loss(lambda X: model.predict_proba(X)[:, 1])


def _fit_xgboost(files):
    import xgboost as xgb

    class Files(xgb.DataIter):
        def reset(self):
            self.coming = iter(files)

        def next(self, input_data):
            if (path := next(self.coming, None)) is not None:
                table = pq.read_table(path)
                input_data(data=table.drop_columns("y"), label=table["y"].to_numpy())
            return path is not None

    settings = {"max_depth": contenders.DEPTH, "eta": JOB.learning_rate}
    with tempfile.TemporaryDirectory() as cache:
        start, source = time.perf_counter(), Files(cache_prefix=f"{cache}/pages")
        source.reset()
        data = xgb.ExtMemQuantileDMatrix(source, max_bin=contenders.BINS)
        model = xgb.train(settings | {"objective": "binary:logistic"}, data, JOB.n_trees)
        seconds = time.perf_counter() - start
        loss = _loss(model.inplace_predict)
        del model, data, source
    return seconds, loss


def _bytes_for_a_tree(files):
    """What the system reads for the second tree if it can keep nothing from level to level."""
    import hedgerow as hr
    from hedgerow_cpu.rows import CpuRows

    def forget():
        for line in Path("/proc/self/maps").read_text().splitlines():
            if cache in line:
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                ctypes.CDLL(None).madvise(
                    *map(ctypes.c_size_t, (start, end - start)), _MADV_PAGEOUT
                )
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def partition(*arguments, partition=CpuRows.partition):
        counts = partition(*arguments)
        forget()
        return counts

    def count(_):
        read.append(int(re.search(r"read_bytes: (\d+)", Path("/proc/self/io").read_text())[1]))

    CpuRows.partition, read = partition, []
    with tempfile.TemporaryDirectory() as cache:
        data = hr.Dataset.scan(files, "y", cache=cache)
        (path,) = Path(cache).iterdir()
        contenders.hedgerow(Job("binary", 2), callbacks=[count]).fit(data)
        return read[1] - read[0], path.stat().st_size


def _train_and_predict(folder, limit):
    def seconds(line):
        start, command = time.perf_counter(), [sys.executable, "-m", "hedgerow", *line.split()]
        subprocess.run(
            command, check=True, cwd=folder, preexec_fn=limit and (lambda: _limit(limit))
        )
        return time.perf_counter() - start

    return (
        seconds(f"train data.csv --target y --set n_estimators={JOB.n_trees} -o model-{limit}"),
        seconds(f"predict model-{limit} data.csv --proba -o predictions-{limit}"),
    )
