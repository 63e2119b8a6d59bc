"""What is measured: the data, the job, the contenders and the target of each workload."""

from dataclasses import dataclass, replace

import numpy as np

import real_sets
from contenders import (
    HedgerowOnDataset,
    HedgerowRanker,
    Job,
    LightGBMOnDataset,
    LightGBMRanker,
    XGBoostRanker,
    catboost,
    catboost_for_one_target,
    hedgerow,
    hedgerow_best_first,
    hedgerow_forest,
    hessboost,
    hessboost_best_first,
    lightgbm,
    lightgbm_defaults,
    lightgbm_small_leaves,
    scikit_learn,
    scikit_learn_forest,
    xgboost,
    xgboost_vector_leaves,
)
from synthetic import make_data, make_sparse_data

_FEWEST_ROWS = 1000

#: The quantiles of a target at which the grades 1 to 4 start. Few rows are of the best.
_GRADES_FROM = (0.5, 0.8, 0.93, 0.98)


@dataclass(frozen=True)
class Synthetic:
    n_rows: int
    n_features: int
    n_targets: int = 1
    density: float | None = None
    n_held_out: int = 100_000

    varies_with_seed = True

    def load(self, job, seed=0):
        """X, y, and the held-out X and y."""
        shape = self.n_rows + self.n_held_out, self.n_features
        if self.density:
            X, y = make_sparse_data(*shape, self.density, seed)
        else:
            X, y = make_data(*shape, self.n_targets, job.classifies, seed)
        if job.task == "ranking":
            y = np.digitize(y.ravel(), np.quantile(y, _GRADES_FROM))
        return X[: self.n_rows], y[: self.n_rows], X[self.n_rows :], y[self.n_rows :]

    def shrunk(self, factor):
        rows, held_out = (
            max(min(n, _FEWEST_ROWS), n // factor) for n in (self.n_rows, self.n_held_out)
        )
        return replace(self, n_rows=rows, n_held_out=held_out)


@dataclass(frozen=True)
class Real:
    name: str
    subfolder: str = ""  #: of HEDGEROW_DATA

    @property
    def varies_with_seed(self):
        """False if the set has a published split."""
        about = real_sets.descriptions(self.subfolder)[self.name]
        return "test_file" not in about and "train_rows" not in about

    def load(self, job, seed=0):
        data = real_sets.load(self.name, seed, self.subfolder)
        train, held_out = data.splits[0]
        return *data.rows(train), *data.rows(held_out)

    def shrunk(self, factor):
        return self


@dataclass(frozen=True)
class Workload:
    title: str
    data: Synthetic | Real
    job: Job
    #: Hedgerow, and then its peers. The first of those that finishes sets the loss to match.
    contenders: tuple
    target: float | None = None
    #: Contenders that are timed too, but are not what the target is about.
    reported: tuple = ()
    #: For forests, whose log loss is ruled by the few rows on which every tree is wrong.
    uses_brier_score: bool = False

    def shrunk(self, factor):
        job = replace(self.job, n_trees=max(2, self.job.n_trees // factor))
        return replace(self, data=self.data.shrunk(factor), job=job)


_PAIR = hedgerow, xgboost
_BOTH_STRATEGIES = hedgerow, xgboost_vector_leaves, xgboost

BINARY = Workload(
    "Binary, 1M x 28, 100 trees",
    Synthetic(1_000_000, 28),
    Job("binary", 100),
    (*_PAIR, lightgbm, catboost, scikit_learn),
    2.5,
)

FITS = {
    "binary": BINARY,
    "ranking": Workload(
        "Ranking, 500k x 50 in queries of 100, 100 trees",
        Synthetic(500_000, 50),
        Job("ranking", 100),
        (HedgerowRanker, XGBoostRanker, LightGBMRanker),
        1.5,
    ),
    **{
        f"binary-{rows.lower()}": Workload(
            f"Binary, {rows} x {data.n_features}, {n_trees} trees, against hessboost",
            data,
            Job("binary", n_trees),
            (hedgerow, hessboost),
            target,
        )
        for rows, data, n_trees, target in (
            ("5k", Synthetic(5000, 20), 200, 1),
            ("100k", Synthetic(100_000, 28), 100, 1.2),
            ("1M", BINARY.data, 100, 1.5),
        )
    },
    **{
        f"{n_targets}-targets": Workload(
            f"{n_targets} targets, 200k x 50, 30 trees",
            Synthetic(200_000, 50, n_targets),
            Job("regression", 30),
            (*_BOTH_STRATEGIES, catboost),
            target,
        )
        for n_targets, target in ((8, 7), (32, 9))
    },
    "256-targets": Workload(
        "256 targets, 50k x 50, 30 trees",
        Synthetic(50_000, 50, 256),
        Job("regression", 30, split_outputs="auto"),
        (hedgerow, xgboost_vector_leaves),
        40,
    ),
    "approx": Workload(
        "approx, binary, 200k x 28, 30 trees",
        Synthetic(200_000, 28),
        Job("binary", 30, tree_method="approx"),
        _PAIR,
        5,
    ),
    "small": Workload(
        "Small, 5k x 20, 200 trees",
        Synthetic(5000, 20),
        Job("regression", 200),
        _PAIR,
        1,
        reported=(lightgbm,),
    ),
    "sparse": Workload(
        "Sparse, 200k x 20k at 0.2%, 50 trees",
        Synthetic(200_000, 20_000, density=0.002),
        Job("binary", 50),
        (*_PAIR, lightgbm),
        1,
    ),
    "wide-sparse": Workload(
        "Sparse, 200 x 200k with 100k entries, 5 trees",
        Synthetic(200, 200_000, density=0.0025, n_held_out=2000),
        Job("binary", 5),
        _PAIR,
        1,
    ),
    "dataset": Workload(
        "Twenty fits on one Dataset of 1M x 28, 20 trees each",
        BINARY.data,
        Job("binary", 20),
        (HedgerowOnDataset, LightGBMOnDataset),
        2,
    ),
}

FOREST = Workload(
    "Forest, binary, 100k x 28, 30 trees",
    Synthetic(100_000, 28),
    Job("binary", 30),
    (hedgerow_forest, scikit_learn_forest),
    5,
    uses_brier_score=True,
)

#: Enough rows to fill every tree, and a million others to predict.
SERVING = Workload(
    "Binary, 200k x 28, 100 trees", Synthetic(200_000, 28, n_held_out=1_000_000), BINARY.job, _PAIR
)

#: CatBoost's symmetric trees are the quickest of the peers' to predict.
SERVING_BESIDE_CATBOOST = Workload(
    "Regression, 30k x 20, 300 trees",
    Synthetic(30_000, 20, n_held_out=200_000),
    Job("regression", 300, learning_rate=0.1),
    (hedgerow, catboost_for_one_target),
)


def real_workloads():
    for name, about in real_sets.descriptions().items():
        job = Job(about["task"], 100)
        yield Workload(f"Real set {name}", Real(name), job, _against_xgboost(about), 1.5)


def everyday_at_depth_6():
    for name, about, data, job in _everyday_tables():
        contenders = *_against_xgboost(about), lightgbm_small_leaves
        title = f"Everyday table {name}, depth 6"
        yield Workload(title, data, job, contenders, 1, reported=(hessboost,))


def everyday_at_31_leaves():
    for name, _, data, job in _everyday_tables():
        contenders = hedgerow_best_first, lightgbm_defaults
        title = f"Everyday table {name}, 31 leaves"
        yield Workload(title, data, job, contenders, 1, reported=(hessboost_best_first,))


def _everyday_tables():
    """Real tables with one target, of a thousand to some tens of thousands of rows."""
    for name, about in real_sets.descriptions("everyday").items():
        yield name, about, Real(name, "everyday"), Job(about["task"], 100, learning_rate=0.1)


def _against_xgboost(about):
    several = about["task"] == "multiclass" or len(about["targets"]) > 1
    return _BOTH_STRATEGIES if several else _PAIR
