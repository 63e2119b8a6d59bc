"""Quantiles with automatic settings hold their levels on new rows."""

import numpy as np
import pytest
from sklearn.base import clone

import hedgerow as hr
from hedgerow._dataset.splitting import Folds, Splitter
from hedgerow._train.boosting import finishing
from hedgerow._train.boosting.calibration import quantile_line
from support import explained, fit_on_ranks, model_bytes

LEVELS = np.array([0.1, 0.9])
TRAIN, NEW = slice(1500), slice(1500, None)

random = np.random.default_rng(0)
X = random.normal(size=(11_500, 6))
SIGNAL = np.sin(2 * X).sum(axis=1)
Y = SIGNAL + np.exp(X[:, 0] / 2) * random.normal(size=len(X)) / 2


def quantiles(**settings):
    """Without pilots, unless they are asked for, since they take most of a fit's time."""
    usual = {"quantile_alpha": LEVELS.tolist(), "n_estimators": 60, "effort": "low"}
    return hr.BoostingRegressor(objective="reg:quantileerror", **usual | settings)


def shares_under(predictions, labels):
    return (labels[..., None] < predictions).mean(axis=0)


def test_default_quantiles_hold_their_levels_with_the_same_trees_and_no_more_loss():
    model = hr.BoostingRegressor(
        objective="reg:quantileerror", quantile_alpha=LEVELS.tolist(), n_estimators=60
    ).fit(X[TRAIN], Y[TRAIN])
    np.testing.assert_allclose(shares_under(model.predict(X[NEW]), Y[NEW]), LEVELS, atol=0.02)
    np.testing.assert_allclose(explained(model, X[:20]), model.predict_margin(X[:20]), atol=1e-4)

    by_hand = hr.BoostingRegressor(**model.params_).fit(X[TRAIN], Y[TRAIN])
    np.testing.assert_array_equal(by_hand._fitted.trees.values, model._fitted.trees.values)
    assert np.diff(shares_under(by_hand.predict(X[NEW]), Y[NEW])) < 0.76
    losses = [own.evaluate(X[NEW], Y[NEW])["quantile"] for own in (model, by_hand)]
    assert losses[0] < losses[1]


def test_one_level_holds_on_a_base_margin_with_early_stopping():
    offsets = 100 + 10 * X[:, 1]
    y, model = Y + offsets, quantiles(quantile_alpha=0.9, early_stopping_rounds=10)
    model.fit(X[TRAIN], y[TRAIN], base_margin=offsets[TRAIN])
    share = np.mean(y[NEW] < model.predict(X[NEW], base_margin=offsets[NEW]))
    assert share == pytest.approx(0.9, abs=0.02)


def test_each_target_holds_by_its_own_labels_and_weights():
    weights = np.where(np.arange(len(X)) % 2, 1.0, 0.001)
    # The light rows lie elsewhere, and would move the quantiles if they counted in full.
    targets = np.column_stack((Y, 1e6 - 1e3 * Y)) + np.where(weights < 1, 1e4, 0)[:, None]
    masked = targets[:6000].copy()
    masked[::3, 1] = np.nan
    model = quantiles().fit(X[:6000], masked, sample_weight=weights[:6000])
    shares = shares_under(model.predict(X[6001::2]), targets[6001::2])
    np.testing.assert_allclose(shares, [LEVELS, LEVELS], atol=0.025)


@pytest.mark.parametrize("rows", [TRAIN, slice(1500, 3000)], ids=["the same rows", "new rows"])
def test_the_levels_hold_after_more_rounds(rows):
    earlier = quantiles().fit(X[TRAIN], Y[TRAIN])
    model = quantiles(n_estimators=20).fit(X[rows], Y[rows], init_model=earlier)
    np.testing.assert_allclose(shares_under(model.predict(X[3000:]), Y[3000:]), LEVELS, atol=0.025)


@pytest.mark.parametrize("sign", [1, -1])
def test_calibration_takes_no_quantile_of_a_count_across_zero(sign):
    random = np.random.default_rng(0)
    rates = random.choice([0, 20, 50], 2000, p=[0.05, 0.5, 0.45])
    # These are too high wherever they are not zero, so a plain shift would be downwards.
    fitted, labels = sign * 0.9 * rates, sign * random.poisson(rates).astype(float)
    level = 0.5 - sign * 0.4
    slope, shift = quantile_line(fitted, labels, np.ones(2000), level, sign)
    assert sign * shift >= 0
    assert np.mean(sign * labels < sign * (slope * fitted + shift)) == pytest.approx(0.1, abs=0.04)


def test_a_quantile_that_is_surely_zero_stays_zero():
    random = np.random.default_rng(0)
    features = random.integers(0, 4, size=(1500, 5))
    counts = random.poisson(20, 1500) * (features[:, 0] == 0)
    low = quantiles(quantile_alpha=0.1).fit(features, counts).predict(features)
    assert (low[features[:, 0] > 0] == 0).all()
    assert np.median(low[features[:, 0] == 0]) == pytest.approx(14, abs=1.5)


@pytest.mark.parametrize(
    "settings",
    [{"learning_rate": 0.1}, {"max_depth": 3}, {"quantile_alpha": 0.5}, {"n_estimators": 1}],
)
def test_no_fit_is_repeated_when_tuned_by_hand_or_where_overfitting_does_no_harm(
    settings, monkeypatch
):
    monkeypatch.setattr(finishing, "_refit", lambda *_: pytest.fail("The fit was repeated."))
    quantiles(**{"n_estimators": 20} | settings).fit(X[TRAIN], Y[TRAIN])


def test_folds_may_be_uneven_or_empty(monkeypatch):
    uneven = Folds(np.arange(1500) % 7 % 4 + 1, in_runs=None, is_scored=None)
    monkeypatch.setattr(Splitter, "folds", lambda *_: uneven)
    predictions = quantiles().fit(X[TRAIN], Y[TRAIN]).predict(X[NEW])
    np.testing.assert_allclose(shares_under(predictions, Y[NEW]), LEVELS, atol=0.025)


@pytest.mark.parametrize(("by", "cuts"), [("row", [3, 100]), ("column", [2])])
def test_ranks_find_the_same_calibration(by, cuts):
    model, data = quantiles(n_estimators=6), (X[:300], abs(Y[:300]), 1 + X[:300, 0] ** 2)
    wanted = model_bytes(clone(model).fit(*data))
    assert all(model_bytes(own) == wanted for own in fit_on_ranks(model, by, cuts, *data))
