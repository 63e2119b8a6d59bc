import math
import pickle
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import hedgerow as hr
from explain.oracles import assert_adds_up, brute_force, chain
from hedgerow.interfaces import DataError, ParameterError
from hedgerow_cpu import shap as cpu_shap
from hedgerow_cpu.backend import CpuBackend
from support import mixed_table


def kernel_values(trees, rows):
    values = np.zeros((*rows.shape, trees.values.shape[1]))
    CpuBackend(1).write_shap_values(trees, np.ones(values.shape[2]), rows, values)
    return values


@pytest.fixture(scope="module")
def table():
    return mixed_table(1500, 3)


@pytest.fixture(scope="module")
def model(table):
    X, Y = table
    return hr.BoostingRegressor(n_estimators=3, max_depth=5).fit(
        X, Y * [1e4, 1, 1e-3] + [1e6, 0, 5]
    )


def test_values_are_those_of_brute_force(table, model):
    rows = table[0][:6].assign(some=["a", "z", None, "k", "c", "e"], smooth=np.inf)
    rows.loc[:2, "smooth"] = [-np.inf, np.nan, model._fitted.trees.threshold.max()]
    trees, scale = model._fitted.trees, model._fitted.scaling.scale
    assert trees.n_words.max() > 1
    expected = [brute_force(trees, row) for row in model.model_.encode(rows)]
    result = hr.shap_values(model, rows)
    assert np.allclose(result.values / scale, expected, rtol=0, atol=1e-13)
    assert_adds_up(result, model.predict_margin(rows))


def test_nodes_without_cover(table, model):
    trees = model._fitted.rounds(0, 1)
    trees = replace(trees, cover=trees.cover * (np.arange(len(trees.cover)) % 5 > 1))
    rows = model.model_.encode(table[0][:4])
    expected = [brute_force(trees, row) for row in rows]
    assert np.allclose(kernel_values(trees, rows), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("n_features", "repeats", "share", "n_astray"),
    [(40, 5, 0.875, 0), (41, 1, 0.5, 2), (150, 1, 2**-20, 0), (400, 1, 0.5, 1), (400, 1, 0.75, 0)],
)
def test_a_path_of_hundreds_of_splits_loses_no_digits(n_features, repeats, share, n_astray):
    depth = n_features * repeats
    tree = chain(np.arange(depth) % n_features, np.full(depth, share))
    row = np.where(np.arange(n_features) < n_astray, -1.0, 1.0)[None]
    # The coalitions that count are those of the other features that the row agrees with.
    z, n, others = Fraction(share) ** repeats, n_features, n_features - n_astray - 1
    exact = (1 - z) * sum(
        Fraction(math.comb(others, size), n * math.comb(n - 1, size)) * z ** (n - 1 - size)
        for size in range(others + 1)
    )
    values = kernel_values(tree, row)[0, :, 0]
    assert np.allclose(values[n_astray:], float(exact), rtol=1e-9, atol=0)
    assert values.sum() == pytest.approx((n_astray == 0) - float(z**n), abs=1e-11)


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
@pytest.mark.parametrize(
    ("kind", "parameters", "labels", "names"),
    [
        ("Regressor", {}, lambda Y: pd.Series(Y[:, 0], name="delay"), ["delay"]),
        ("Regressor", {"objective": "count:poisson"}, lambda Y: Y[:, 0] ** 2, ["y"]),
        (
            "Regressor",
            {"objective": "reg:quantileerror", "quantile_alpha": [0.9, 0.1]},
            lambda Y: Y[:, :2] * [100, 1],
            ["y0_q0.9", "y0_q0.1", "y1_q0.9", "y1_q0.1"],
        ),
        ("Classifier", {}, lambda Y: np.where(Y[:, 0] > 0, "up", "down"), ["up"]),
        ("Classifier", {}, lambda Y: Y.argmax(axis=1) + 1, [1, 2, 3]),
        ("Classifier", {}, lambda Y: np.greater(Y, np.median(Y, axis=0)), ["y0", "y1", "y2"]),
    ],
)
def test_values_add_up_to_the_margin(table, strategy, kind, parameters, labels, names):
    X, Y = table
    model = getattr(hr, f"Boosting{kind}")(n_estimators=4, multi_strategy=strategy, **parameters)
    result = hr.shap_values(model.fit(X, labels(Y)), X[:200])
    assert result.values.shape == (200, 7, len(names))
    assert (result.feature_names, result.output_names) == (list(X), names)
    assert_adds_up(result, model.predict_margin(X[:200]))


def test_the_base_value_is_the_mean_of_the_training_rows(table, model):
    base_values = hr.shap_values(model, table[0][:1]).base_values[0]
    gaps = (base_values - model.predict(table[0]).mean(axis=0)) / model._fitted.scaling.scale
    assert np.abs(gaps).max() < 1e-6


def test_a_users_margin_goes_into_the_base_values(table, model):
    X, offsets = table[0][:50], table[1][:50] * [1e4, 1, 1e-3]
    result = hr.shap_values(model, X, base_margin=offsets)
    assert np.array_equal(result.values, hr.shap_values(model, X).values)
    assert_adds_up(result, model.predict_margin(X, base_margin=offsets))


def test_the_best_round_is_used_after_loading_too(table, tmp_path):
    X, Y = table
    model = hr.BoostingRegressor(learning_rate=0.9, early_stopping_rounds=3)
    model.fit(X[:300], Y[:300], eval_set=[(X[300:], Y[300:])]).save(tmp_path / "m.hrw")
    assert model.best_iteration_ + 1 < model._fitted.n_rounds
    assert_adds_up(hr.shap_values(hr.load(tmp_path / "m.hrw"), X[:50]), model.predict(X[:50]))


def test_blocks_threads_and_back_ends_change_no_bit(monkeypatch):
    X, Y = mixed_table(300, 19)
    model = hr.BoostingRegressor(n_estimators=3, n_jobs=1).fit(X, Y)
    expected = hr.shap_values(model, X)
    assert_adds_up(expected, model.predict(X))
    assert np.array_equal(hr.shap_values(model, X[7:8]).values, expected.values[7:8])
    monkeypatch.setattr(cpu_shap, "_WALK_CELLS", 500)
    monkeypatch.setattr(cpu_shap, "_BLOCK_OUTPUTS", 3)
    # The reference back end, like the GPU's, has no SHAP values of its own.
    model.set_params(n_jobs=3, backend="reference")
    assert np.array_equal(hr.shap_values(model, X[X.columns[::-1]]).values, expected.values)


def test_sparse_rows_are_explained_as_their_dense_copy():
    X = sparse.random_array((300, 40), density=0.2, format="csr", random_state=0)
    model = hr.BoostingRegressor(n_estimators=3, max_depth=3).fit(X, X[:, [3, 30]].toarray())
    result = hr.shap_values(model, X)
    assert np.array_equal(result.values, hr.shap_values(model, X.toarray()).values)
    assert np.array_equal(result.values.any(axis=(0, 2)), model.feature_importances_ > 0)
    assert_adds_up(result, model.predict(X))


def test_no_rows_and_no_splits(table, model):
    assert hr.shap_values(model, table[0][:0]).values.shape == (0, 7, 3)
    result = hr.shap_values(hr.BoostingRegressor(n_estimators=2).fit([[1], [1]], [2, 4]), [[5]])
    assert (result.values.tolist(), result.base_values.tolist()) == ([[[0]]], [[3]])


def test_a_result_can_be_pickled(table, model):
    result = hr.shap_values(model, table[0][:5])
    assert np.array_equal(pickle.loads(pickle.dumps(result)).values, result.values)


def test_mistakes_are_named(table, model, monkeypatch):
    X = table[0][:5]
    with pytest.raises(NotFittedError):
        hr.shap_values(hr.BoostingRegressor(), X)
    with pytest.raises(TypeError, match=r"not a Pipeline.*last step"):
        hr.shap_values(make_pipeline(model), X)
    with pytest.raises(DataError, match=r"lacks 1 of the columns.*'steps'"):
        hr.shap_values(model, X.drop(columns="steps"))
    with pytest.raises(ParameterError, match="output must be one of 'y0', 'y1', 'y2'"):
        hr.shap_values(model, X).to_shap()
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="pip install shap"):
        hr.shap_values(model, X).to_shap(0)
