"""Jobs past a limit are refused before anything of their size is allocated."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow._data import columns, limits
from hedgerow._params import checking
from hedgerow._train import loading
from hedgerow._train.forest import training
from hedgerow._train.tree import leaves
from hedgerow.interfaces import MAX_FOREST_TREES, MAX_ROWS, DataError, ParameterError
from pages import ROOT
from support import fit_on_ranks, model_bytes

X = np.random.default_rng(0).normal(size=(200, 3))
y = X[:, 0]
both = pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])


def vast(*shape):
    """It takes no memory."""
    return np.broadcast_to(np.float32(0), shape)


@contextmanager
def refused(error, cause):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=cause):
            yield
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@both
@pytest.mark.parametrize(
    ("features", "labels", "cause"),
    [
        (lambda: vast(2**32, 3), lambda: vast(2**32), "X has 4,294,967,296 rows, and the limit"),
        (lambda: sparse.coo_array((2**33, 3)), lambda: y, "X has 8,589,934,592 rows"),
        (lambda: vast(200, 10**8 + 1), lambda: y, "X has 100,000,001 columns, and the limit"),
        (lambda: sparse.csr_array((200, 2**40)), lambda: y, "columns, and the limit"),
        (lambda: X, lambda: vast(200, 100_001), "y has 100,001 columns, and the limit"),
        (lambda: X, lambda: sparse.coo_array((10**7, 10**5)), r"take at least 8e\+03 GB"),
    ],
)
def test_too_large_a_table(kind, features, labels, cause):
    with refused(DataError, cause):
        kind().fit(features(), labels())


def test_too_many_rows_to_evaluate_or_predict():
    with refused(DataError, "rows, and the limit"):
        hr.BoostingRegressor().fit(X, y, eval_set=[(vast(2**32, 3), vast(2**32))])
    model = hr.BoostingRegressor(n_estimators=1).fit(X, y)
    with refused(DataError, "rows, and the limit"):
        model.predict(vast(2**32, 3))


@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
def test_an_identifier_taken_for_classes(kind, monkeypatch):
    with refused(DataError, "100,001 outputs.*the limit is 100,000.*identifier"):
        kind().fit(vast(100_001, 1), np.arange(100_001))
    monkeypatch.setattr(limits, "machine_memory", lambda: 16e9)
    with refused(DataError, "at least 20 GB, and there are 16 GB"):
        kind().fit(vast(50_000, 1), np.arange(50_000))


def test_quantiles_count_as_outputs():
    levels = np.linspace(0.01, 0.99, 101).tolist()
    with refused(DataError, "101,000 outputs"):
        hr.BoostingRegressor(objective="reg:quantileerror", quantile_alpha=levels).fit(
            X, vast(200, 1000)
        )


@pytest.mark.parametrize(
    ("by", "limit", "cut"), [("row", "MAX_ROWS", 100), ("column", "MAX_FEATURES", 2)]
)
def test_a_limit_is_on_the_parts_of_all_ranks_together(by, limit, cut, monkeypatch):
    monkeypatch.setattr(limits, limit, cut)
    with pytest.raises(DataError, match=f"{by}s, and the limit is {cut}"):
        fit_on_ranks(hr.BoostingRegressor(), by, [cut], X, y)


@both
def test_a_tree_whose_nodes_could_outgrow_their_numbers(kind, monkeypatch):
    monkeypatch.setattr(loading, "MAX_LEAVES", 128)
    for size in ({"max_depth": None}, {"max_depth": 8}, {"max_depth": 0, "max_leaves": 129}):
        with pytest.raises(ParameterError, match=r"On 200 rows .* 128 leaves"):
            fit_on_ranks(kind(**size), "row", [100], X, y)
    for size in ({"max_depth": 7}, {"max_depth": None, "max_leaves": 128}):
        assert kind(n_estimators=1, **size).fit(X, y).score(X, y) > 0


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_forest_that_cannot_fit_in_memory_stops_at_its_first_tree(n_jobs, monkeypatch):
    Y, forest = np.tile(X, 100), hr.ForestRegressor(n_estimators=10, n_jobs=n_jobs)
    size = len(model_bytes(forest.fit(X, Y)))
    monkeypatch.setattr(training, "machine_memory", lambda: 1.2 * size)
    forest.fit(X, Y)
    with pytest.raises(
        ParameterError, match=r"first 1, the forest's 4,194,304 trees .* 300 output"
    ):
        forest.set_params(n_estimators=MAX_FOREST_TREES).fit(X, Y)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (hr.ForestRegressor(n_estimators=MAX_FOREST_TREES + 1), "n_estimators"),
        (hr.BoostingRegressor(n_estimators=2**31), "n_estimators"),
        (hr.BoostingRegressor(max_depth=2**31), "max_depth"),
        (hr.BoostingRegressor(max_bin=65_537), "max_bin"),
        (hr.BoostingRegressor(gamma=10**400), "gamma"),
    ],
)
def test_too_large_a_parameter(estimator, cause):
    with refused(ParameterError, cause):
        estimator.fit(X, y)


@both
def test_the_largest_depth_costs_only_what_the_rows_need(kind):
    deepest, unlimited = (kind(n_estimators=1, max_depth=d).fit(X, y) for d in (2**31 - 1, None))
    assert np.array_equal(deepest.predict(X), unlimited.predict(X))


def test_the_page_states_each_limit():
    page = (ROOT / "docs/limits.md").read_text()
    stated = [MAX_ROWS, limits.MAX_FEATURES, limits.MAX_OUTPUTS, columns.MAX_CATEGORIES]
    stated += [checking.MAX_BIN, limits.MAX_LEAVES, leaves._MAX_NODES // 2, MAX_FOREST_TREES]
    for limit in stated:
        assert f"| {limit:,} |" in page
