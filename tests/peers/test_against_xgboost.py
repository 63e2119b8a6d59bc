"""At equal settings, the held-out loss on real data is within 2% of XGBoost's."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import hedgerow as hr
from real_tables import penguins_file, real_set

xgboost = pytest.importorskip("xgboost", minversion="3.4")

SETTINGS = {"n_estimators": 40, "max_depth": 6, "learning_rate": 0.15, "min_child_weight": 1}


def loss_ratio(X, y, classify, n_folds):
    """Ours over XGBoost's, over some folds of five."""
    if classify:
        y = np.unique(y, return_inverse=True)[1].ravel()
        ours, theirs = hr.BoostingClassifier, xgboost.XGBClassifier
    else:
        y = np.squeeze((y - y.mean(axis=0)) / y.std(axis=0))
        ours, theirs = hr.BoostingRegressor, xgboost.XGBRegressor
    strategy = "multi_output_tree" if y.ndim > 1 or (y.max() > 1 and classify) else None
    models = ours(**SETTINGS), theirs(**SETTINGS, enable_categorical=True, multi_strategy=strategy)
    losses = np.zeros(2)
    for train, test in list(KFold(5, shuffle=True, random_state=0).split(X))[:n_folds]:
        for index, model in enumerate(models):
            model.fit(X.iloc[train], y[train])
            if classify:
                chances = model.predict_proba(X.iloc[test]).astype(float)
                losses[index] += log_loss(y[test], chances / chances.sum(axis=1, keepdims=True))
            else:
                losses[index] += np.sqrt(np.mean((model.predict(X.iloc[test]) - y[test]) ** 2))
    return losses[0] / losses[1]


@pytest.mark.parametrize(
    "name", ["adult", "california_housing", "scm20d", "letter", "covertype_sample", "flights"]
)
def test_real_sets(name):
    about, table = real_set(name)
    table = table.dropna(subset=about["targets"]).drop(columns=about["drop"])
    table = table.sample(min(len(table), 50_000), random_state=0)
    X = table.drop(columns=about["targets"]).astype(dict.fromkeys(about["categorical"], "category"))
    y = table[about["targets"]].to_numpy()
    assert loss_ratio(X, y, about["task"] != "regression", n_folds=1) < 1.02


@pytest.mark.parametrize(
    ("load", "classify"), [(datasets.load_diabetes, False), (datasets.load_digits, True)]
)
def test_the_sets_that_ship_with_scikit_learn(load, classify):
    X, y = load(return_X_y=True, as_frame=True)
    assert loss_ratio(X, y.to_numpy(), classify, n_folds=5) < 1.02


def penguins(targets):
    """Features with categories and missing values, and the labels."""
    table = pd.read_csv(penguins_file()).dropna(subset=targets)
    X = table.astype(dict.fromkeys(["species", "island", "sex"], "category")).drop(columns=targets)
    return X, table[targets].to_numpy()


@pytest.mark.parametrize(
    ("targets", "classify"),
    [(["island"], True), (["body_mass_g", "flipper_length_mm"], False)],
    ids=["multiclass", "two targets"],
)
def test_penguins(targets, classify):
    assert loss_ratio(*penguins(targets), classify, n_folds=5) < 1.02


def test_binary_trees_on_the_penguins_are_xgboost_s():
    """Every value has a bin of its own, so both libraries split the training rows alike.

    Their held-out losses differ by several percent all the same, in a direction that negating the
    features reverses: a new value between two training values need not go to the same side.
    """
    X, sex = penguins(["sex"])
    y = sex.ravel() == "male"
    ours = hr.BoostingClassifier(**SETTINGS).fit(X, y)
    theirs = xgboost.XGBClassifier(**SETTINGS, enable_categorical=True).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), rtol=0, atol=1e-6)
