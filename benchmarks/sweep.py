"""Time features through interfaces, on a small and a large table, beside a peer in one process.

Every feature is fitted from arrays. The other interfaces take the features in turn, or with
`--all` every one that they can. Use an idle Linux machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from isolation import PATIENCE, Isolated
from races import Method, duration
from results import Result, geometric_mean, print_table
from sweep_tasks import QUERY_SIZE, SIZES, TASKS

#: Without `--all`, an interface other than arrays takes this many features at each size.
_FEATURES_EACH = 2

_N_RECORDS = 200

#: These need more than a table and its labels.
_ONLY_IN_MEMORY = "a Python loss", "an eval_set with auc", "ranking", "4 targets"

#: What a user of LightGBM would write in place of `hedgerow train` and `hedgerow predict`.
_PEER_TRAIN = """
import json, sys, lightgbm, polars as pl
table = pl.read_csv(sys.argv[1]).to_pandas()
texts = dict.fromkeys(table.select_dtypes(exclude="number"), "category")
model = getattr(lightgbm, sys.argv[3])(**json.loads(sys.argv[4]))
model.fit(table.drop(columns="y").astype(texts), table["y"]).booster_.save_model(sys.argv[2])
"""
_PEER_PREDICT = """
import sys, lightgbm, polars as pl
table = pl.read_csv(sys.argv[1]).to_pandas()
texts = dict.fromkeys(table.select_dtypes(exclude="number"), "category")
found = lightgbm.Booster(model_file=sys.argv[2]).predict(table.drop(columns="y").astype(texts))
pl.DataFrame(found).write_csv(sys.argv[3])
"""


class Case(NamedTuple):
    interface: str
    task: str
    size: str


class Side:
    """One library's turns. Each method of `INTERFACES` prepares a case, and returns its action."""

    def __init__(self):
        self._folder = TemporaryDirectory()

    def prepare(self, case):
        self.case, self.task, self.model = case, TASKS[case.task], None
        self.X, self.y, self.held_out, self.labels = self.task.data(case.size)
        self._action = getattr(self, INTERFACES[case.interface])()
        self._action()  # It loads libraries and kernels.

    def seconds(self):
        start = time.perf_counter()
        own = self._action()
        return own if isinstance(own, float) else time.perf_counter() - start

    def loss(self):
        return self.task.loss(self.labels, self._predict(self._as_array(self.held_out)))

    def close(self):
        self._folder.cleanup()

    def fit_arrays(self):
        return self._fitting(self._as_array)

    def fit_pandas(self):
        return self._fitting(lambda frame: frame)

    def fit_polars(self):
        return self._fitting(_as_polars)

    def predict_arrays(self):
        return self._predicting(self._as_array)

    def predict_pandas(self):
        return self._predicting(lambda frame: frame)

    def predict_polars(self):
        return self._predicting(_as_polars)

    def _predicting(self, convert):
        self._fitting(convert)()
        held_out = convert(self.held_out)
        return lambda: self._predict(held_out)

    def _predict(self, X):
        is_classifier = self.task.kind == "Classifier"
        return self.model.predict_proba(X) if is_classifier else self.model.predict(X)

    def _as_array(self, frame):
        codes = {name: frame[name].cat.codes for name in frame.select_dtypes("category")}
        return np.ascontiguousarray(frame.assign(**codes).to_numpy(np.float32))

    @property
    def _categorical(self):
        return np.flatnonzero(self.X.dtypes == "category").tolist()

    def _file(self, name):
        return str(Path(self._folder.name, name))

    def _written(self, suffix):
        table = _as_polars(self.X.assign(y=self.y))
        getattr(table, f"write_{suffix}")(path := self._file(f"table.{suffix}"))
        return path


class Ours(Side):
    _cluster = None

    def prepare(self, case):
        if case.interface != "two Dask workers":
            self._leave_cluster()
        super().prepare(case)

    def close(self):
        self._leave_cluster()
        super().close()

    def _fitting(self, convert):
        X, more = convert(self.X), {}
        if self.task.has_eval_set:
            more["eval_set"] = [(convert(self.held_out[::4]), self.labels[::4])]
        if self.task.kind == "Ranker":
            more["qid"] = np.arange(len(self.y)) // QUERY_SIZE
        self.model = self.task.hedgerow(categorical_features=self._categorical or None)
        return lambda: self.model.fit(X, self.y, **more)

    def predict_records(self):
        self.fit_pandas()()
        records = self.held_out[:_N_RECORDS].to_dict("records")
        return lambda: [self._predict(record) for record in records]

    def fit_scan(self):
        import hedgerow as hr

        path = self._written("parquet")
        return lambda: self.task.hedgerow().fit(hr.Dataset.scan(path, "y"))

    def train_command(self):
        task = "classification" if self.task.kind == "Classifier" else "regression"
        arguments = [self._written("csv"), "--target", "y", "--task", task]
        for name, value in self.task.parameters().items():
            arguments += [
                "--set",
                f"{name}={value if isinstance(value, str) else json.dumps(value)}",
            ]
        return _python("-m", "hedgerow", "train", *arguments, "-o", self._file("model"))

    def predict_command(self):
        self.train_command()()
        arguments = [self._file("model"), self._file("table.csv"), "-o", self._file("out.csv")]
        arguments += ["--proba"] * (self.task.kind == "Classifier")
        return _python("-m", "hedgerow", "predict", *arguments)

    def fit_dask(self):
        import dask.dataframe as dd

        from scaling import dask_workers

        if self._cluster is None:
            self._cluster = ExitStack()
            self._client = self._cluster.enter_context(dask_workers(2))
        frame = self._client.persist(dd.from_pandas(self.X.assign(y=self.y), npartitions=4))
        return lambda: self.task.hedgerow().fit(frame, "y")

    def fit_mpi(self):
        from scaling import on_mpi

        return lambda: on_mpi(2, seconds_on_a_rank, self.case.task, self.case.size)

    def _leave_cluster(self):
        if self._cluster is not None:
            self._cluster = self._cluster.close()


class Peer(Side):
    def _fitting(self, convert):
        X, more = convert(self.X), {}
        if self.task.has_eval_set:
            more |= {"eval_X": convert(self.held_out[::4]), "eval_y": self.labels[::4]}
        if self.task.kind == "Ranker":
            more["group"] = np.full(len(self.y) // QUERY_SIZE, QUERY_SIZE)
        if self._categorical:
            more["categorical_feature"] = self._categorical
        self.model = self._model()
        return lambda: self.model.fit(self._readable(X), self.y, **more)

    def _model(self):
        model = self.task.peer()
        if signs := self.task.theirs.get("monotone_constraints"):
            model.set_params(monotone_constraints=signs + [0] * (self.X.shape[1] - len(signs)))
        return model

    def _readable(self, table):
        """LightGBM takes categories only from pandas."""
        is_polars = not isinstance(table, np.ndarray | pd.DataFrame)
        return table.to_pandas() if is_polars and self._categorical else table

    def _predict(self, X):
        return super()._predict(self._readable(X))

    def predict_records(self):
        self.fit_arrays()()
        records = self.held_out[:_N_RECORDS].to_dict("records")
        codes = {
            name: {level: code for code, level in enumerate(self.X[name].cat.categories)}
            for name in self.X.select_dtypes("category")
        }
        # The quickest way: a row coded by hand, past scikit-learn's checks, on one thread.
        booster = getattr(self.model, "booster_", None)

        def predict(record):
            row = [codes[name][value] if name in codes else value for name, value in record.items()]
            rows = np.array([row], np.float32)
            return booster.predict(rows, num_threads=1) if booster else self._predict(rows)

        return lambda: list(map(predict, records))

    def fit_scan(self):
        path = self._written("parquet")

        def fit():
            table = pd.read_parquet(path)
            self._model().fit(table.drop(columns="y"), table["y"])

        return fit

    def train_command(self):
        model = self._model()
        files = self._written("csv"), self._file("model")
        return _python(
            "-c", _PEER_TRAIN, *files, type(model).__name__, json.dumps(model.get_params())
        )

    def predict_command(self):
        self.train_command()()
        return _python("-c", _PEER_PREDICT, *map(self._file, ("table.csv", "model", "out.csv")))

    # The peers' own distributed modes listen on every interface.
    fit_dask = fit_mpi = Side.fit_pandas


INTERFACES = {
    "fit arrays": "fit_arrays",
    "fit pandas": "fit_pandas",
    "fit polars": "fit_polars",
    "fit a scan": "fit_scan",
    "predict arrays": "predict_arrays",
    "predict pandas": "predict_pandas",
    "predict polars": "predict_polars",
    "predict records": "predict_records",
    "hedgerow train": "train_command",
    "hedgerow predict": "predict_command",
    "two Dask workers": "fit_dask",
    "two MPI ranks": "fit_mpi",
}


def seconds_on_a_rank(world, task, size):
    import hedgerow as hr

    X, y = (hr.shard(own, world.rank, world.size) for own in TASKS[task].data(size)[:2])
    model = TASKS[task].hedgerow(communicator="mpi", n_jobs=1)
    model.fit(X, y)
    world.Barrier()
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def _as_polars(frame):
    import polars as pl

    return pl.from_pandas(frame)


def _python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def cases(takes_all=False):
    turns = cycle(TASKS)
    for interface in INTERFACES:
        is_in_memory = interface.split()[-1] in ("arrays", "pandas", "polars", "records")
        unfit = () if is_in_memory else _ONLY_IN_MEMORY
        unfit += ("a forest",) * interface.startswith("hedgerow")
        count = (
            len(TASKS) - len(unfit) if takes_all or interface == "fit arrays" else _FEATURES_EACH
        )
        for size in SIZES:
            for task in islice((task for task in turns if task not in unfit), count):
                yield Case(interface, task, size)


def measure(method, chosen=None):
    """Yield each case's speed as a multiple of its peer's, and then their geometric mean."""
    results, patience = [], PATIENCE * method.cap
    with Isolated(Ours) as ours, Isolated(Peer) as peer:
        sides = ours, peer
        for side in sides:
            side.wait(patience)
        for case in list(cases() if chosen is None else chosen)[:: method.shrink]:
            for side in sides:
                side.call("prepare", patience, case)
            turns = [
                [side.call("seconds", patience) for side in sides] for _ in range(method.repeats)
            ]
            own, theirs = map(statistics.median, zip(*turns, strict=True))
            note = f"{duration(own)}; the peer {duration(theirs)}"
            if case.interface == "fit arrays":
                note += (
                    f"; loss {ours.call('loss', patience) / peer.call('loss', patience) - 1:+.1%}"
                )
            results.append(Result(", ".join(case), theirs / own, 1, note))
            print(*results[-1].cells(), sep="  ", flush=True)
            yield results[-1]
        for side in sides:
            side.call("close", patience)
    yield geometric_mean("The sweep, geometric mean", results, 2.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="every feature through every interface")
    parser.add_argument("--only", nargs="+", default=[], help="words that a case's title must have")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    chosen = [c for c in cases(options.all) if all(word in ", ".join(c) for word in options.only)]
    print_table(list(measure(Method(options.repeats), chosen)))


if __name__ == "__main__":
    main()
