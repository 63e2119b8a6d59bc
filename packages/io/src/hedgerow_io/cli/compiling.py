"""`hedgerow compile`: small fits that between them need every kernel of a back end."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import Any, Final

import joblib
import numpy as np
from scipy import sparse

import hedgerow as hr
from hedgerow.interfaces import Collective
from hedgerow.toolkit.data import run_ranks

#: Enough for columns that are sorted by radix, and for a second thread.
_N_ROWS: Final = 4200

_KIND_VARIABLE: Final = "HEDGEROW_KERNELS"


def compile_all(backend: str) -> Iterator[None]:
    """Run the small fits on every core, and yield as each ends. There are `count_fits` in all."""
    kinds, n_fits = _kinds(backend), len(_small_fits(backend))
    n_workers, context = max(joblib.cpu_count() // len(kinds), 1), get_context("spawn")
    with ExitStack() as pools:
        fits = []
        for kind in kinds:
            pool = ProcessPoolExecutor(n_workers, context, _choose_kernels, (kind,))
            pools.callback(pool.shutdown, cancel_futures=True)
            fits += [pool.submit(_run_fit, backend, number) for number in range(n_fits)]
        for fit in as_completed(fits):
            yield fit.result()


def count_fits(backend: str) -> int:
    return len(_kinds(backend)) * len(_small_fits(backend))


def _kinds(backend: str) -> list[str]:
    """Return the kinds of the CPU's kernels to compile. A process can hold only one."""
    chosen = os.environ.get(_KIND_VARIABLE, "")
    return [chosen] if chosen or backend != "cpu" else ["native", "portable"]


def _choose_kernels(kind: str) -> None:
    os.environ[_KIND_VARIABLE] = kind


def _run_fit(backend: str, number: int) -> None:
    _small_fits(backend)[number]()


def _small_fits(backend: str) -> list[Callable[[], object]]:
    """Return the fits. They vary whatever sets a type, as each type is compiled by itself."""
    return [*(partial(_use, backend, *case) for case in _cases()), partial(_rank, backend)]


def _cases() -> Iterator[tuple[Any, ...]]:
    random = np.random.default_rng(0)
    X = np.column_stack((random.normal(size=(_N_ROWS, 2)), np.arange(_N_ROWS) % 70))
    Y = X[:, :2] @ random.normal(size=(2, 3)) + X[:, 2:] % 2
    # Most of these are so small beside the others that gradients need 32 bits.
    uneven = np.where(np.arange(_N_ROWS) % 50, 1.0, 1e6)
    regressor, classifier = hr.BoostingRegressor, hr.BoostingClassifier
    targets: list[tuple[Any, Any]] = [(regressor, y) for y in (Y[:, 0], Y[:, :2], Y)]
    targets += [(classifier, y) for y in (Y[:, 0] > 0, Y[:, :2] > 0, Y > 0, Y.argmax(axis=1))]

    for (kind, y), weights, subsample in product(targets, (None, uneven), (1, 0.9)):
        yield kind, X, y, weights, {"subsample": subsample}
    for y, weights, subsample in product((Y[:, 0], Y[:, :2], Y), (None, uneven), (1, 0.9)):
        yield regressor, X, y, weights, {"subsample": subsample, "objective": "reg:absoluteerror"}
    for weights in (None, uneven):
        yield classifier, X, Y[:, 0] > 0, weights, {"objective": "multi:softprob"}
    tables = [(X, 256), (X, 300), (X.astype("f4"), 256), (sparse.csr_array(X), 256)]
    forms = product(tables, (Y[:, 0], Y, np.tile(Y, 2)), (None, uneven), (None, [2]))
    for (features, max_bin), y, weights, categorical in forms:
        yield (
            regressor,
            features,
            y,
            weights,
            {"max_bin": max_bin, "categorical_features": categorical},
        )
    for features, max_bin in [*tables, (X.astype("f4"), 300)]:
        yield regressor, features, Y, None, {"tree_method": "approx", "max_bin": max_bin}
        yield hr.ForestRegressor, features, Y[:, 0], None, {"max_features": 1, "max_bin": max_bin}
    for weights in (None, uneven):
        yield regressor, sparse.csr_array(X), np.tile(Y, 11), weights, {"split_outputs": None}
    for y in (Y[:, 0] > 0, Y.argmax(axis=1)):
        yield hr.ForestClassifier, X.astype("f4"), y, None, {}
    for y in (Y[:, 0], Y):
        yield hr.ForestRegressor, X, y, uneven / 3, {"max_depth": 3}
    for extra in (
        {"colsample_bytree": 0.7, "colsample_bynode": 0.5, "split_outputs": 2},
        {"monotone_constraints": {0: 1}, "interaction_constraints": [[0, 1]]},
    ):
        yield regressor, X, Y, None, extra
    for weights in (None, uneven):
        yield regressor, X, Y[:, 0], weights, {"objective": "reg:normal"}
        yield hr.BoostingSurvival, X, hr.censored(np.exp(Y[:, 0]), Y[:, 1] > 0), weights, {}


def _rank(backend: str) -> None:
    X, rows = np.random.default_rng(0).normal(size=(_N_ROWS, 2)), np.arange(_N_ROWS)
    for weights in (None, 1.0 + rows % 2):
        model = hr.BoostingRanker(n_estimators=1, max_depth=2, backend=backend, verbose=False)
        model.fit(X, rows % 3, weights, qid=rows // 10).score(X, rows % 3, qid=rows // 10)


def _use(backend: str, kind: Any, X: Any, y: Any, weights: Any, parameters: dict[str, Any]) -> None:
    """Fit alone and on ranks, which take another path, and then predict and explain."""
    shared = {"n_estimators": 1, "max_depth": 11, "max_leaves": 260, "verbose": False}
    parameters = shared | parameters | {"backend": backend}
    watched = {"eval_set": [(X, y)]} if kind.__name__.startswith("Boosting") else {}
    model = kind(**parameters).fit(X, y, weights, **watched)
    layouts = [] if sparse.issparse(X) else [np.asfortranarray(X[:20]), X[:20:2]]
    for rows in (X, X[:1], *layouts):
        model.predict(rows)
    model.apply(X)
    hr.shap_values(model, X[:2])

    def fit_share(by: str, ranks: Collective) -> None:
        own = [hr.shard(X, ranks.rank, ranks.size, by), y, weights]
        if by == "row":
            own[1:] = [a if a is None else hr.shard(a, ranks.rank, ranks.size) for a in own[1:]]
        kind(**parameters, communicator=ranks, data_split=by).fit(*own)

    for by in ("row", "column"):
        run_ranks(2, partial(fit_share, by))
