"""Default fits on rows that are copies, that come in groups, or that follow each other in time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

import hedgerow as hr
from real_tables import real_set
from support import model_bytes


def smooth(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + random.normal(size=n_rows) / 2


def customers(count, seed):
    """Eight visits each. Four columns and most of the noise are the customer's own."""
    random, groups = np.random.default_rng(seed), np.arange(count).repeat(8)
    X = np.column_stack((random.normal(size=(count, 4))[groups], random.normal(size=8 * count)))
    return (
        X,
        X[:, 0] + random.normal(size=count)[groups] + random.normal(size=8 * count) / 5,
        groups,
    )


def seasons(n_rows=2400):
    """A season that a column tells, and that rises again after the training rows have ended."""
    random, day = np.random.default_rng(0), np.arange(n_rows) // 4
    season = 10 * np.cos(day / 450 * 2 * np.pi * 0.8)
    X = pd.DataFrame({"day": day, "usual": season + random.normal(size=n_rows)})
    X["size"] = random.normal(size=n_rows)
    return X, season + X["size"] + 2 * random.normal(size=n_rows)


def coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(abs(y - mean) <= 1.645 * std)


def rmse(model, X, y):
    return root_mean_squared_error(y, model.predict(X))


@pytest.mark.parametrize("rows", [np.arange(2000) // 2, np.arange(2000) % 1000])
def test_intervals_hold_when_every_row_comes_twice(rows):
    X, y = smooth(1000, 0)
    model = hr.BoostingRegressor(objective="reg:normal", n_estimators=40).fit(X[rows], y[rows])
    assert coverage(model, *smooth(4000, 1)) == pytest.approx(0.9, abs=0.03)


def test_copies_do_not_teach_a_classifier_to_memorise():
    (X, y), (later, truth) = smooth(1000, 0), smooth(4000, 1)
    rows, losses = np.arange(1000), []
    for some in (rows, np.r_[rows, rows]):
        model = hr.BoostingClassifier().fit(X[some], y[some] > 0.8)
        losses.append(log_loss(truth > 0.8, model.predict_proba(later)))
        assert model.validation_["score"] == pytest.approx(losses[-1], rel=0.15)
    assert losses[1] < 1.03 * losses[0]


def test_copies_of_credit():
    _, table = real_set("credit", "everyday")
    table = table.sample(frac=1, random_state=0)
    train, test = table[:2000], table[-8000:]
    positives = train[train["default"] == train["default"].max()]
    losses = [
        log_loss(test["default"], hr.BoostingClassifier().fit(rows, "default").predict_proba(test))
        for rows in (train, pd.concat([train, train]), pd.concat([train, positives, positives]))
    ]
    assert losses[1] < losses[0] + 0.01 < 0.46
    assert losses[2] < 0.50


def test_intervals_hold_for_new_customers():
    X, y, groups = customers(150, 0)
    model = hr.BoostingRegressor(objective="reg:normal", n_estimators=40).fit(X, y, groups=groups)
    assert coverage(model, *customers(1000, 1)[:2]) == pytest.approx(0.9, abs=0.04)


def test_scores_by_group_are_those_of_new_customers(tmp_path):
    (X, y, groups), later = customers(150, 0), customers(1000, 1)[:2]
    model = hr.BoostingRegressor().fit(X, y, groups=groups)
    real, found = rmse(model, *later), model.validation_
    assert real < 1.15
    assert found.keys() == {"metric", "score", "baseline", "scheme", "rows"}
    assert (found["metric"], found["scheme"], found["rows"]) == ("rmse", "groups", 1200)
    assert found["score"] == pytest.approx(real, rel=0.15)
    assert found["baseline"] == pytest.approx(y.std(), rel=0.03)
    model.save(tmp_path / "model.hrw")
    assert hr.load(tmp_path / "model.hrw").validation_ == found

    memorising = hr.BoostingRegressor(n_estimators=30, learning_rate=0.3)
    folds = hr.cv(memorising, X, y, groups=groups)["test-rmse-mean"][-1]
    assert folds == pytest.approx(rmse(memorising.fit(X, y), *later), rel=0.15)
    assert memorising.validation_ is None


def test_describe_says_when_neighbours_are_alike():
    X, y, _ = customers(150, 0)
    text = " ".join(hr.describe(hr.BoostingRegressor(n_estimators=40).fit(X, y)).split())
    assert all(words in text for words in ("much alike", "pass groups", "pass timestamps"))
    text = hr.describe(hr.BoostingRegressor(n_estimators=40).fit(*smooth(1200, 0)))
    assert "where a constant has" in text
    assert "alike" not in text


def test_early_stopping_reports_the_rows_that_it_watched():
    X, y = seasons()
    model = hr.BoostingRegressor(learning_rate=0.3, early_stopping_rounds=5)
    found = model.fit(X, y, timestamps="day").validation_
    is_latest = X["day"] >= 540
    assert (found["scheme"], found["rows"]) == ("time", is_latest.sum())
    assert found["score"] == model.best_score_
    assert found["score"] == pytest.approx(rmse(model, X[is_latest], y[is_latest]))
    constant = np.full(is_latest.sum(), y[~is_latest].mean())
    assert found["baseline"] == pytest.approx(root_mean_squared_error(y[is_latest], constant))


@pytest.mark.parametrize("hint", [{}, {"timestamps": "day"}])
def test_a_date_does_not_take_the_credit_for_a_season(hint):
    X, y = seasons()
    train, later = (X[:1800], y[:1800]), (X[1800:], y[1800:])
    model = hr.BoostingRegressor().fit(*train, **hint)
    assert model.params_["interaction_constraints"]["only"] == [["usual", "size"]]
    assert "Clocks day, " in " ".join(hr.describe(model).split())
    free = hr.BoostingRegressor(**model.params_ | {"interaction_constraints": None}).fit(*train)
    assert rmse(model, *later) < 0.9 * rmse(free, *later)
    again = hr.BoostingRegressor(**model.params_).fit(*train, **hint)
    assert np.array_equal(again.predict(X), model.predict(X))


def test_a_date_that_holds_a_trend_is_used_from_the_start():
    X, y = seasons()
    model = hr.BoostingRegressor().fit(X[["day", "size"]], y + X["day"] / 10, timestamps="day")
    assert model.params_["interaction_constraints"] is None
    assert model.feature_importances_[0] > 0.9


@pytest.mark.parametrize("blend", [None, [{}, {"subsample": 0.9}]])
def test_a_constraint_for_the_first_rounds_alone(blend):
    X, y = seasons(400)
    constraint = {"only": [["size"]], "rounds": 3}
    model = hr.BoostingRegressor(n_estimators=6, max_depth=2, interaction_constraints=constraint)
    trees = hr.trees_table(model.set_params(blend=blend).fit(X, y))
    trees, first = pd.DataFrame(trees).dropna(subset="feature"), 3 * len(blend or [0])
    assert set(trees[trees["tree"] < first]["feature"]) == {"size"}
    assert set(trees[trees["tree"] == first]["feature"]) - {"size"}
    expected = model_bytes(model)
    assert model_bytes(model.set_params(backend="reference").fit(X, y)) == expected
