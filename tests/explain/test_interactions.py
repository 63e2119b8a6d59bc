from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow as hr
from explain.oracles import brute_force_interactions, chain
from hedgerow.interfaces import DataError
from hedgerow_cpu import shap as cpu_shap
from hedgerow_cpu.backend import CpuBackend
from hedgerow_explain import shap as explain_shap
from support import mixed_table


def kernel_values(trees, rows):
    values = np.zeros((*rows.shape, rows.shape[1], trees.values.shape[1]))
    CpuBackend(1).write_shap_interactions(trees, np.ones(values.shape[3]), rows, values)
    return values


def checked_interactions(model, X):
    """Return the interaction values, once they are symmetric and add up to the SHAP values."""
    plain, result = hr.shap_values(model, X), hr.shap_values(model, X, interactions=True)
    assert np.array_equal(result.values, result.values.swapaxes(1, 2))
    assert np.allclose(result.values.sum(axis=2), plain.values, rtol=0, atol=1e-11)
    assert np.array_equal(result.base_values, plain.base_values)
    return result.values


@pytest.fixture(scope="module")
def table():
    return mixed_table(1500, 3)


@pytest.fixture(scope="module")
def model(table):
    return hr.BoostingRegressor(n_estimators=2, max_depth=6).fit(table[0], table[1] * [50, 1, 0.1])


def test_values_are_those_of_brute_force(table, model):
    rows = table[0][:4].assign(some=["a", "z", None, "k"])
    rows.loc[:1, "smooth"] = [-np.inf, np.nan]
    trees, scale = model.model_.trees, model.model_.scaling.scale
    expected = np.array([brute_force_interactions(trees, r) for r in model.model_.encode(rows)])
    assert np.abs(expected[:, *np.triu_indices(7, 1)]).max() > 0.01
    assert np.allclose(checked_interactions(model, rows) / scale, expected, rtol=0, atol=1e-13)


def test_a_forest_has_the_mean_of_its_trees_values(table):
    X, Y = table
    forest = hr.ForestClassifier(n_estimators=2, max_depth=7).fit(X, Y.argmax(axis=1))
    rows, scale = forest.model_.encode(X[:2]), forest.model_.scaling.scale
    expected = [brute_force_interactions(forest.model_.trees, row) * scale / 2 for row in rows]
    assert np.allclose(checked_interactions(forest, X[:2]), expected, rtol=0, atol=1e-13)


def test_nodes_without_cover(table, model):
    trees = model.model_.rounds(0, 1)
    trees = replace(trees, cover=trees.cover * (np.arange(len(trees.cover)) % 5 > 1))
    rows = model.model_.encode(table[0][:3])
    expected = [brute_force_interactions(trees, row) for row in rows]
    assert np.allclose(kernel_values(trees, rows), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(("n", "repeats", "share"), [(40, 5, 0.875), (150, 1, 0.5)])
def test_a_path_of_hundreds_of_splits_loses_no_digits(n, repeats, share):
    tree = chain(np.arange(n * repeats) % n, np.full(n * repeats, share))
    z = Fraction(share) ** repeats
    exact = (1 - z) ** 2 * sum(z**unknown for unknown in range(n - 1)) / (2 * (n - 1))
    values = kernel_values(tree, np.ones((1, n)))[0, :, :, 0]
    assert np.allclose(values[np.triu_indices(n, 1)], float(exact), rtol=1e-9, atol=0)


def test_blocks_threads_and_back_ends_change_no_bit(monkeypatch):
    X, Y = mixed_table(300, 11)
    model = hr.BoostingRegressor(n_estimators=3, n_jobs=1).fit(X, Y)
    expected = checked_interactions(model, X)
    assert np.array_equal(checked_interactions(model, X[7:8]), expected[7:8])
    monkeypatch.setattr(cpu_shap, "_WALK_CELLS", 5000)
    monkeypatch.setattr(cpu_shap, "_BLOCK_OUTPUTS", 3)
    model.set_params(n_jobs=3, backend="reference")
    assert np.array_equal(checked_interactions(model, X), expected)


def test_a_tree_for_each_output_on_sparse_rows():
    X = sparse.random_array((300, 12), density=0.5, format="csr", random_state=0)
    dense = X.toarray()
    Y = np.column_stack((dense[:, 3] * dense[:, 9], dense[:, 1] * dense[:, 4]))
    model = hr.BoostingRegressor(n_estimators=5, multi_strategy="one_output_per_tree").fit(X, Y)
    values = checked_interactions(model, X)
    assert np.array_equal(values, checked_interactions(model, dense))
    strengths = np.triu(np.abs(values).mean(axis=0).T, 1)
    assert [divmod(own.argmax(), 12) for own in strengths] == [(3, 9), (1, 4)]


def test_derived_features_count_for_their_columns(monkeypatch):
    random = np.random.default_rng(0)
    opened = pd.Series(pd.date_range("2024-01-01", periods=400, freq="7h"))
    closed = opened + pd.to_timedelta(random.integers(0, 9, 400), "D")
    X = pd.DataFrame({"opened": opened, "size": random.normal(size=400), "closed": closed})
    y = (opened.dt.day_of_week > 4) * (X["size"] + opened.dt.hour / 9) + (closed - opened).dt.days
    model = hr.BoostingRegressor(n_estimators=3, max_depth=3, learning_rate=0.7).fit(X, y)
    values, fitted = checked_interactions(model, X[:5]), model.model_

    names = [feature.name for feature in fitted.schema.features]
    shares = np.array([[column in name for name in names] for column in X], float)
    shares /= shares.sum(axis=0)
    by_feature = [brute_force_interactions(fitted.trees, row) for row in fitted.encode(X[:5])]
    expected = np.einsum("ai,rijo,bj->rabo", shares, by_feature, shares) * fitted.scaling.scale
    assert names.index("days from opened to closed") in fitted.trees.feature
    assert np.allclose(values, expected, rtol=0, atol=1e-13)
    monkeypatch.setattr(explain_shap, "_RUN_CELLS", 2 * len(names) ** 2)
    assert np.array_equal(checked_interactions(model, X[:5]), values)


def test_stumps_no_splits_and_no_rows(table):
    X, Y = table
    stumps = hr.BoostingRegressor(n_estimators=9, max_depth=1).fit(X, Y)
    values = checked_interactions(stumps, X[:9])
    assert values.any()
    assert not values[:, *np.triu_indices(7, 1)].any()
    assert checked_interactions(stumps, X[:0]).shape == (0, 7, 7, 3)
    constant = hr.BoostingRegressor(n_estimators=2).fit([[1], [1]], [2, 4])
    assert checked_interactions(constant, [[5]]).tolist() == [[[[0]]]]


def test_a_result_that_cannot_fit_is_refused(monkeypatch):
    X = sparse.random_array((400, 20_000), density=0.001, format="csr", random_state=0)
    model = hr.BoostingRegressor(n_estimators=1).fit(X, np.arange(400.0))
    monkeypatch.setattr(explain_shap, "free_memory", lambda *_: 33e9)
    with pytest.raises(DataError, match=r"400 rows with 20,000 columns.*1,280.0 GB.*under 10 rows"):
        hr.shap_values(model, X, interactions=True)
    monkeypatch.setattr(explain_shap, "free_memory", lambda *_: 1e9)
    with pytest.raises(DataError, match="fewer columns"):
        hr.shap_values(model, X[:1], interactions=True)
