"""What a short text and a date add to a fit and to predictions, through each interface."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hedgerow as hr
from scaling import dask_workers

MPIEXEC = Path(__file__).parents[1] / "scripts/local-mpiexec"


def table(n_rows):
    """Return 20 numbers, a text of 8 words from 20,000, a time within three years, and a target."""
    random = np.random.default_rng(0)
    letters, sizes = list("abcdefghilmnoprstu"), random.integers(3, 9, 20_000)
    words = np.array(["".join(random.choice(letters, size)) for size in sizes], object)
    odds = 1 / np.arange(1, len(words) + 1)
    chosen = random.choice(len(words), (n_rows, 8), p=odds / odds.sum())
    frame = pd.DataFrame(random.normal(size=(n_rows, 20)).astype(np.float32)).add_prefix("x")
    frame["note"] = [" ".join(own) for own in words[chosen].tolist()]
    frame["at"] = pd.to_datetime(1.6e9 + random.integers(0, 10**8, n_rows), unit="s")
    signal = np.sin(frame.x0) + frame.x1 * frame.x2 + (frame["at"].dt.day_of_week > 4)
    effects = random.normal(size=len(words))[chosen].sum(axis=1) / 3
    return frame.assign(y=signal + effects + random.normal(size=n_rows))


def on_command_line(path, *launcher):
    command = [*launcher, sys.executable, "-m", "hedgerow", "train", path, "--target", "y"]
    command += ["--output", path.with_suffix(".hrw"), *["--communicator", "mpi"] * bool(launcher)]
    subprocess.run(command, check=True, capture_output=True)


def on_dask(path):
    import dask.dataframe as dd

    with dask_workers(2):
        return hr.BoostingRegressor(verbose=False).fit(dd.read_parquet(path), "y")


def fitted(*data, **parameters):
    return hr.BoostingRegressor(verbose=False, **parameters).fit(*data)


#: Each takes the frame, its file, and a model that was fitted on it.
WAYS = {
    "frame": lambda frame, path, _: fitted(frame, "y"),
    "frame, 100 trees": lambda frame, path, _: fitted(frame, "y", n_estimators=100, max_leaves=31),
    "scan": lambda frame, path, _: fitted(hr.Dataset.scan(path, "y")),
    "command line": lambda frame, path, _: on_command_line(path),
    "Dask": lambda frame, path, _: on_dask(path),
    "MPI": lambda frame, path, _: on_command_line(path, MPIEXEC, "-n", "2"),
    "predict": lambda frame, path, model: model.predict(frame),
}


def seconds_of(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def record_microseconds(model, frame):
    """Return the median time for a record that spells its date, as one from JSON does."""
    records = frame[:2000].astype(dict.fromkeys(frame.columns.intersection(["at"]), str))
    return 1e6 * np.median([seconds_of(model.predict, own) for own in records.to_dict("records")])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=WAYS, default=WAYS)
    arguments = parser.parse_args()
    whole, cases = table(arguments.rows), []
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in {"without": whole.drop(columns=["note", "at"]), "with": whole}.items():
            frame.to_parquet(path := Path(folder, f"{name}.parquet"), row_group_size=2**17)
            cases.append((frame, path, fitted(frame, "y")))
        print(f"{'':20}{'without':>10}{'with':>10}{'ratio':>7}")
        for name in arguments.only:
            plain, full = (seconds_of(WAYS[name], *case) for case in cases)
            print(f"{name:20}{plain:8.1f} s{full:8.1f} s{full / plain:7.2f}", flush=True)
        for name, backend in {"record": "cpu", "record, NumPy": None}.items():
            times = []
            for frame, path, model in cases:
                model.save(saved := path.with_suffix(".hrw"))
                times.append(record_microseconds(hr.Model.load(saved, backend=backend), frame))
            print(f"{name:20}", *(f"{own:6.0f} µs" for own in times), flush=True)


if __name__ == "__main__":
    main()
