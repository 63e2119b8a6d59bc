"""`min_samples_leaf`, `class_weight` and the losses on shares and logarithms, by plain counts."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils.class_weight import compute_sample_weight

import hedgerow as hr
from hedgerow.interfaces import DataError, ParameterError
from support import mixed_table, model_bytes

X, Y = mixed_table(500, 3)
LABELS = np.array(["rare", "some", "most"])[np.digitize(Y[:, 0], np.quantile(Y[:, 0], [0.1, 0.4]))]
WEIGHTS = np.random.default_rng(0).exponential(size=len(X)) * (np.arange(len(X)) % 5 > 0)
DEEP = {"n_estimators": 4, "max_depth": 8, "min_child_weight": 0, "reg_lambda": 0.1}


def smallest_leaf(model, rows):
    return min(np.unique(own, return_counts=True)[1].min() for own in model.apply(rows).T)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hr.BoostingRegressor(), Y[:, 0]),
        (hr.BoostingRegressor(split_outputs=1), Y),
        (hr.BoostingRegressor(monotone_constraints={"smooth": 1}), Y),
        (hr.BoostingRegressor(objective="reg:absoluteerror", tree_method="approx"), Y[:, 0]),
        (hr.BoostingClassifier(random_thresholds=True), LABELS == "rare"),
        (hr.BoostingClassifier(multi_strategy="one_output_per_tree"), LABELS),
    ],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_no_leaf_has_fewer_rows_than_min_samples_leaf(model, y, weights):
    rows = X if weights is None else X[weights > 0]
    assert smallest_leaf(model.set_params(**DEEP, min_samples_leaf=1).fit(X, y, weights), rows) < 9
    assert 15 <= smallest_leaf(model.set_params(min_samples_leaf=15).fit(X, y, weights), rows) < 19
    share = model.set_params(min_samples_leaf=0.1).fit(X, y, weights)
    assert smallest_leaf(share, rows) >= len(rows) / 10


def test_rows_outside_the_sample_do_not_count():
    # All Hessians are 1, so a cover is a number of sampled rows.
    model = hr.BoostingRegressor(**DEEP, objective="reg:absoluteerror", subsample=0.5)
    assert hr.trees_table(model.set_params(min_samples_leaf=12).fit(X, Y[:, 0])).cover.min() == 12


def test_pilots_keep_to_min_samples_leaf_and_a_file_keeps_it(tmp_path):
    model = hr.BoostingClassifier(n_estimators=5, min_samples_leaf=60, cat_statistics=False)
    assert smallest_leaf(model.fit(X, LABELS), X) >= 60
    for least in (60, 1.0):
        model.set_params(min_samples_leaf=least).fit(X, LABELS).save(tmp_path / "model.hrw")
        assert repr(hr.load(tmp_path / "model.hrw").min_samples_leaf) == repr(least)


def test_trees_with_a_least_leaf_are_scikit_learn_s():
    features = np.random.default_rng(0).integers(0, 40, (400, 3)).astype(float)
    y = np.random.default_rng(1).random(400) < features[:, 0] * features[:, 1] / 1600
    shared = {"learning_rate": 0.3, "max_depth": 4, "min_samples_leaf": 25}
    theirs = HistGradientBoostingClassifier(max_iter=5, l2_regularization=1, **shared)
    ours = hr.BoostingClassifier(n_estimators=5, min_child_weight=0, **shared).fit(features, y)
    wanted = theirs.fit(features, y).predict_proba(features)
    np.testing.assert_allclose(ours.predict_proba(features), wanted, atol=1e-5)


@pytest.mark.parametrize("choice", ["balanced", {"rare": 6, "most": 0.5}])
@pytest.mark.parametrize("settings", [{"max_depth": 3}, {}], ids=["by hand", "pilots"])
def test_class_weights_are_sample_weights(choice, settings, tmp_path):
    model = hr.BoostingClassifier(n_estimators=5, **settings)
    wanted = model.fit(X, LABELS, compute_sample_weight(choice, LABELS)).predict_proba(X)
    model.set_params(class_weight=choice).fit(X, LABELS)
    np.testing.assert_allclose(model.predict_proba(X), wanted, atol=1e-6)
    model.save(tmp_path / "model.hrw")
    assert model_bytes(hr.load(tmp_path / "model.hrw").fit(X, LABELS)) == model_bytes(model)


def test_class_weights_leave_a_named_metric_alone():
    model = hr.BoostingClassifier(n_estimators=3, max_depth=2, class_weight="balanced")
    model.set_params(eval_metric="mlogloss").fit(X, LABELS, eval_set=[(X, LABELS)])
    assert model.best_score_ == model.evaluate(X, LABELS)["mlogloss"]


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (hr.BoostingRegressor(class_weight="balanced"), Y, "is for classes"),
        (hr.BoostingClassifier(class_weight="balanced_subsample"), LABELS, "is for forests"),
        (hr.BoostingClassifier(class_weight={"other": 2}), LABELS, "'other', which is not a class"),
        (hr.BoostingRegressor(objective="reg:logistic"), Y, "from 0 to 1"),
        (hr.BoostingRegressor(objective="reg:squaredlogerror"), Y, "above -1"),
    ],
)
def test_what_cannot_hold_is_refused(model, y, message):
    with pytest.raises((ParameterError, DataError), match=message):
        model.fit(X, y)


def test_squared_log_error_is_squared_error_on_the_logarithms():
    prices, settings = np.exp(Y[:, 0] + 12), {"n_estimators": 20, "max_depth": 3}
    model = hr.BoostingRegressor(objective="reg:squaredlogerror", **settings).fit(X, prices)
    on_logs = hr.BoostingRegressor(**settings).fit(X, np.log1p(prices))
    np.testing.assert_allclose(model.predict(X), np.expm1(on_logs.predict(X)), rtol=1e-4)


def test_logistic_regression_on_zeros_and_ones_is_the_classifier():
    y, settings = LABELS == "rare", {"n_estimators": 5, "max_depth": 3}
    model = hr.BoostingRegressor(objective="reg:logistic", **settings).fit(X, y)
    wanted = hr.BoostingClassifier(**settings).fit(X, y).predict_proba(X)[:, 1]
    assert np.array_equal(model.predict(X), wanted)


def test_a_tweedie_power_of_one_is_poisson():
    counts, settings = np.floor(np.exp(Y[:, 0] / 2)), {"n_estimators": 5, "max_depth": 3}
    tweedie = hr.BoostingRegressor(objective="reg:tweedie", tweedie_variance_power=1, **settings)
    poisson = hr.BoostingRegressor(objective="count:poisson", **settings).fit(X, counts)
    assert np.array_equal(tweedie.fit(X, counts).predict(X), poisson.predict(X))
    assert [*tweedie.evaluate(X, counts).values()] == [*poisson.evaluate(X, counts).values()]
