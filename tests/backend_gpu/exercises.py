"""Small fits that between them run every kernel. Each is held to the CPU's bytes."""

from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
from scipy import sparse

import hedgerow as hr
from backend_gpu.helpers import assert_cpu_bytes
from cluster_cases import CASES, Case, numbers
from hedgerow.testing import run_ranks
from hedgerow_gpu.backend import GpuBackend
from hedgerow_gpu.tuning import Tuning
from support import mixed_table, model_bytes

#: So that a few rows take every path: several chunks, both kinds of search, and trimmed levels.
TINY = Tuning(
    histogram_threads=128,
    min_chunk_rows=100,
    sparse_chunk_rows=40,
    search_groups=8,
    row_search_rows=30,
    unread_nodes=2,
)
ONE_TREE = {"n_estimators": 1, "max_depth": 2}


def tuned(tuning):
    return mock.patch.object(GpuBackend, "tuning", tuning)


def one_hot_rows(n_rows):
    """Three common columns and a hundred rare ones, and a target."""
    random = np.random.default_rng(0)
    common, rare = np.eye(3)[random.integers(3, size=n_rows)], random.random((n_rows, 100)) < 0.005
    X = np.hstack((rare[:, :50], common, rare[:, 50:]))
    return sparse.csr_array(X), X @ random.normal(size=103) + 0.1 * random.normal(size=n_rows)


def _fit(case, tuning=TINY):
    with tuned(tuning):
        model = assert_cpu_bytes(case)
    assert (model.apply(case.X) == model.set_params(backend="cpu").apply(case.X)).all()


def _split_by_columns():
    case = Case(hr.BoostingClassifier, _X, _Y[:, 0] > 0, ONE_TREE)

    def fit(ranks):
        return model_bytes(
            case.fit_share(ranks.rank, 2, "column", backend="gpu", communicator=ranks)
        )

    with tuned(TINY):
        assert run_ranks(2, fit) == [case.local_bytes(backend="cpu")] * 2


def _other_losses():
    X, Y = numbers(40, 2, 2)
    for objective in ("count:poisson", "reg:pseudohubererror", "reg:absoluteerror"):
        parameters = {"objective": objective, "n_estimators": 1, "max_depth": 1, "max_bin": 4}
        _fit(Case(hr.BoostingRegressor, X, abs(Y), parameters))


_X, _Y = numbers(600, 5)
_FEW_BINS = ONE_TREE | {"max_bin": 16}

EXERCISES = {
    "numbers": partial(_fit, Case(hr.BoostingRegressor, _X, _Y, _FEW_BINS | {"subsample": 0.8})),
    "categories": partial(_fit, Case(hr.BoostingRegressor, *mixed_table(300), ONE_TREE)),
    "sketch": partial(_fit, Case(hr.BoostingRegressor, _X, _Y, _FEW_BINS | {"split_outputs": 2})),
    "sparse": partial(_fit, Case(hr.BoostingRegressor, *one_hot_rows(400), ONE_TREE)),
    "forest": partial(
        _fit,
        Case(
            hr.ForestRegressor,
            *mixed_table(100),
            {"n_estimators": 2, "max_depth": None, "max_features": 2},
        ),
    ),
    "best first": partial(
        _fit,
        CASES["multiclass"].having(
            n_estimators=1, grow_policy="lossguide", max_leaves=4, random_thresholds=True
        ),
    ),
    "spreads": partial(
        _fit,
        Case(
            hr.BoostingRegressor,
            *numbers(90, 5, 1),
            _FEW_BINS | {"objective": "reg:normal", "eval_metric": "normal-nloglik"},
            eval_set=[numbers(20, 5, 1)],
        ),
    ),
    "other losses": _other_losses,
    "large tiles": partial(
        _fit,
        Case(hr.BoostingRegressor, *numbers(400, 48, 1), ONE_TREE | {"max_depth": 1}),
        replace(Tuning(), search_groups=1),
    ),
    "columns": _split_by_columns,
}
