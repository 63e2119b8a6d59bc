"""SHAP values against XGBoost's, and in the plots of the shap package."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from matplotlib import pyplot
from scipy import sparse

import hedgerow as hr
from support import mixed_table

matplotlib.use("agg")


def contributions(booster, X):
    """(rows, features + 1, outputs), with the base value last."""
    found = booster.predict(xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True)
    return found.reshape(X.shape[0], -1, X.shape[1] + 1).transpose(0, 2, 1)


def assert_same_values(parameters, X, y, path):
    data = xgboost.DMatrix(X, y, enable_categorical=True)
    booster = xgboost.train({"nthread": 1, **parameters}, data, 8)
    booster.save_model(path)
    found, expected = hr.shap_values(hr.from_xgboost(path), X), contributions(booster, X)
    assert np.abs(expected[:, :-1]).max() > 0.1
    assert np.allclose(found.values, expected[:, :-1], rtol=0, atol=1e-5)
    assert np.allclose(found.base_values, expected[:, -1], rtol=0, atol=1e-5)
    rows, width = X[:40], X.shape[1] + 1
    pairs = booster.predict(xgboost.DMatrix(rows, enable_categorical=True), pred_interactions=True)
    pairs = np.moveaxis(pairs.reshape(40, -1, width, width), 1, 3)[:, :-1, :-1]
    found = hr.shap_values(hr.from_xgboost(path), rows, interactions=True)
    assert np.allclose(found.values, pairs, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "labels"),
    [
        ({"max_depth": 12}, lambda Y: Y[:, 0]),
        ({}, lambda Y: Y),
        ({"multi_strategy": "multi_output_tree"}, lambda Y: Y),
        ({"objective": "binary:logistic"}, lambda Y: Y[:, 0] > 0),
        ({"objective": "multi:softprob", "num_class": 3}, lambda Y: Y.argmax(axis=1)),
    ],
)
def test_an_imported_model_has_xgboosts_values(parameters, labels, tmp_path):
    X, Y = mixed_table(600, 3)
    X = X.astype(dict.fromkeys(["few", "some", "many"], "category"))
    assert_same_values(parameters, X, labels(Y), tmp_path / "model.json")


def test_an_imported_model_reads_an_absent_entry_as_missing(tmp_path):
    X = sparse.csr_matrix(np.random.default_rng(0).normal(size=(300, 5)).round())
    y = (X[:, 0].toarray() == 0) * 2.0 + X[:, 1].toarray()
    assert_same_values({}, X, y, tmp_path / "model.json")


def labels(plot, part):
    pyplot.close("all")
    plot(part, show=False)
    ticks = [ax.get_xticklabels() + ax.get_yticklabels() for ax in pyplot.gcf().axes]
    return [" ".join(tick.get_text().split()) for some in ticks for tick in some]


def test_the_plots_show_dates_amounts_and_names():
    days = pd.Series(pd.date_range("2018-01-01", periods=400, freq="5D"))
    X = pd.DataFrame(
        {
            "opened": days.mask(days.index == 1),
            "written": days.dt.strftime("%d/%m/%Y"),
            "wait": days - days[0],
            "price": [f"${1000 + 7 * row:,}" for row in range(400)],
            "shop": ["shop 10", "$5 or $6"] * 200,
        }
    )
    model = hr.BoostingRegressor(n_estimators=3).fit(X, days.dt.month + days.index % 2)
    explanation = hr.shap_values(model, X).to_shap()
    shown = {
        "2018-01-11 = opened",
        "2018-01-11 = written",
        "10 days, 0:00:00 = wait",
        "1014 = price",
    }
    assert shown <= set(labels(shap.plots.waterfall, explanation[2]))
    gaps = {"missing = opened", r"\$5 or \$6 = shop"}
    assert gaps <= set(labels(shap.plots.waterfall, explanation[1]))
    assert "shop 10 = shop" in labels(shap.plots.bar, explanation[0])
    assert {"2019", "2022"} <= set(labels(shap.plots.scatter, explanation[:, "opened"]))
    pairs = hr.shap_values(model, X, interactions=True).to_shap()
    assert np.allclose(pairs.values.sum(axis=2), explanation.values)
    pyplot.close("all")


def test_the_shap_package_plots_them():
    X, Y = mixed_table(200)
    model = hr.BoostingClassifier(n_estimators=5).fit(X, np.digitize(Y[:, 0], [-1, 1]) + 1)
    result = hr.shap_values(model, X)
    explanation = result.to_shap(2)
    assert np.array_equal(explanation.values, result.values[:, :, 1])
    assert set(X) <= set(labels(shap.plots.beeswarm, explanation))
    assert set(X) <= set(labels(shap.plots.bar, explanation))
    assert f"{X.some[0]} = some" in labels(shap.plots.waterfall, explanation[0])
    assert set("abc") <= set(labels(shap.plots.scatter, explanation[:, "few"]))
    pyplot.close("all")
