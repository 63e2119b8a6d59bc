"""One extreme value sets no scale, and no rule assumes weights near 1."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

import hedgerow as hr
from hedgerow.interfaces import DataError
from support import fit_on_ranks, mixed_table, model_bytes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PLAIN = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 5}
ROBUST = [
    {"objective": "reg:pseudohubererror"},
    {"objective": "reg:absoluteerror"},
    {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
]


def smooth(seed=0, n_rows=3000):
    """Features, noisy labels and the truth."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 4))
    truth = np.sin(5 * X[:, 0]) + 2 * X[:, 1] * X[:, 2]
    return X, truth + 0.1 * random.normal(size=n_rows), truth


def errors_with(model, outliers, count, seed=0, weights=None):
    """On the other training rows and on as many new ones."""
    (X, y, truth), (later, _, later_truth) = smooth(seed), smooth(seed + 100)
    y[:count] = np.resize(outliers, count)
    model = clone(model).fit(X, y, weights)
    return abs(model.predict(np.vstack((X[count:], later))) - np.append(truth[count:], later_truth))


@pytest.mark.parametrize("loss", ROBUST[:2], ids=["huber", "absolute"])
@pytest.mark.parametrize(
    ("outliers", "count"),
    [(99999, 30), (1e9, 1), (1e12, 1), (-1e300, 1), ([1e9, -1e9], 30), (99999, 300)],
)
def test_a_robust_loss_passes_over_outliers(loss, outliers, count):
    errors = errors_with(hr.BoostingRegressor(**PLAIN, **loss), outliers, count)
    assert errors.mean() < (0.06 if count < 100 else 0.2)  # XGBoost's are 0.06 and 0.17.


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ROBUST, ids=["huber", "absolute", "quantile"])
@pytest.mark.parametrize(("size", "count"), [(100, 1), (-1000, 30), (1000, 30)])
def test_a_million_times_larger_an_outlier_does_no_more_harm(loss, size, count, seed):
    settings = [PLAIN, {"n_estimators": 100}, PLAIN | {"subsample": 0.7}][seed]
    weights = np.random.default_rng(0).lognormal(size=3000) if seed == 2 else None
    model = hr.BoostingRegressor(**settings, **loss)
    small, large = (errors_with(model, size * k, count, seed, weights).mean() for k in (1, 1e6))
    assert large == pytest.approx(small, rel=0.2)


@pytest.mark.parametrize("loss", ROBUST[:2], ids=["huber", "absolute"])
@pytest.mark.parametrize("share", [0.02, 0.4])
def test_a_robust_loss_still_learns_a_real_group_that_is_far_away(loss, share):
    X, y, _ = smooth()
    X[:, 3] = X[:, 3] < share
    y = 1e4 * (y + 50 * X[:, 3])
    model = hr.BoostingRegressor(**PLAIN, **loss).fit(X, y)
    assert np.median(abs(model.predict(X) - y)[X[:, 3] > 0]) < 0.1 * 50e4


@pytest.mark.parametrize(
    "model", [hr.BoostingRegressor(n_estimators=2), hr.ForestRegressor(n_estimators=2)]
)
@pytest.mark.parametrize("labels", [[1e12], [-1e12, 5e11, 5e11]])
def test_squared_error_names_the_row_that_drowns_the_others(model, labels):
    X, y, _ = smooth()
    y[1700 : 1700 + len(labels)] = labels
    weights = (np.arange(3000) % 7 > 0) * 1.0
    with pytest.raises(DataError, match="label in row 1700 is 1e\\+12 from"):
        clone(model).fit(X, y, weights)
    with pytest.raises(DataError, match="row 1700 of target 1"):
        fit_on_ranks(model, "row", [1000], X, np.column_stack((X[:, 0], y)), weights)


def test_labels_that_span_many_magnitudes_are_fitted():
    X, _, _ = smooth()
    y = np.exp(-120 * X[:, 0])
    with pytest.warns(UserWarning, match="drowns the other rows|'x0' alone predicts") as caught:
        model = hr.BoostingRegressor(n_estimators=60, effort="low").fit(X, y)
    assert "drowns" in str(caught[0].message)
    assert caught[0].filename == __file__
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("weights", [None, 0.5, "varied", "counts"])
def test_a_forest_is_as_good_as_scikit_learn_s_beside_a_large_label(weights):
    random = np.random.default_rng(0)
    kinds = {"varied": random.random(3000), "counts": random.integers(1, 2000, 3000)}
    weights = kinds.get(weights, weights and np.full(3000, weights))
    ours, theirs = (
        np.median(errors_with(kind(n_estimators=20, random_state=0), 1e6, 1, weights=weights))
        for kind in (hr.ForestRegressor, RandomForestRegressor)
    )
    assert ours < 1.15 * theirs


@pytest.mark.parametrize("heaviest", [1e4, 1e6])
def test_a_forest_tells_light_rows_from_others_beside_a_heavy_one(heaviest):
    (X, y, _), (later, _, truth) = smooth(), smooth(1)
    weights = np.where(np.arange(3000) % 2, 0.01, 1)
    y[weights < 1] += 3 * np.random.default_rng(0).normal(size=1500)
    weights[0] = heaviest
    ours, theirs = (
        abs(model.fit(X, y, weights).predict(later) - truth).mean()
        for model in (
            hr.ForestRegressor(n_estimators=20, min_samples_leaf=5),
            RandomForestRegressor(n_estimators=20, min_samples_leaf=5, random_state=0),
        )
    )
    assert ours < max(1.15 * theirs, 0.15)


@pytest.mark.parametrize("weights", ["equal", "counts", "varied"])
@pytest.mark.parametrize(
    "kind", [hr.BoostingRegressor, hr.BoostingClassifier, hr.ForestRegressor, hr.ForestClassifier]
)
def test_scaling_all_weights_changes_no_default_model(kind, weights):
    (X, Y), random = mixed_table(1200, 1), np.random.default_rng(1)
    y = Y[:, 0] > 0 if "Classifier" in kind.__name__ else Y[:, 0]
    by_kind = {"equal": np.ones(1200), "counts": random.integers(0, 4, 1200)}
    base = by_kind.get(weights, random.lognormal(size=1200))
    plain = kind(n_estimators=10).fit(X, y, base)
    method = "predict_proba" if "Classifier" in kind.__name__ else "predict"
    predictions, cover = getattr(plain, method)(X), plain._fitted.trees.cover
    for factor in (0.5, 1 / 2000, 37.3, 1e-25, 1e25):
        scaled = kind(n_estimators=10).fit(X, y, base * factor)
        np.testing.assert_allclose(getattr(scaled, method)(X), predictions, atol=1e-5)
        np.testing.assert_allclose(scaled._fitted.trees.cover, cover * factor, 1e-2)


def test_an_automatic_penalty_follows_the_mean_weight():
    X, y, _ = smooth()
    weights = np.random.default_rng(0).random(3000) / 2000
    plain, light = (hr.BoostingRegressor(n_estimators=3).fit(X, y, w) for w in (None, weights))
    for name in ("reg_lambda", "min_child_weight"):
        assert light.params_[name] == pytest.approx(plain.params_[name] * weights.mean())
    again = hr.BoostingRegressor(**light.params_).fit(X, y, weights)
    assert np.array_equal(again.predict(X), light.predict(X))


def test_one_heavy_row_does_not_set_the_penalty():
    X, y, truth = smooth()
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 3000)
    for weights[7] in (1e6, 1e10):
        model = hr.BoostingRegressor().fit(X, y, weights)
        assert abs(model.predict(X) - truth).mean() < 0.08
    weights[7] = 1e12
    with pytest.raises(DataError, match="sample_weight is 1e\\+12 in row 7"):
        model.set_params(n_estimators=1).fit(X, y, weights)


def test_penalties_that_were_set_are_in_the_weights_own_units():
    X, y, _ = smooth()
    penalties = {"reg_lambda": 3, "reg_alpha": 2, "gamma": 0.5, "min_child_weight": 20}
    plain = hr.BoostingRegressor(n_estimators=20, max_depth=5, **penalties).fit(X, y)
    scaled = clone(plain).set_params(**{name: value / 8 for name, value in penalties.items()})
    assert np.array_equal(scaled.fit(X, y, np.full(3000, 1 / 8)).predict(X), plain.predict(X))
    assert model_bytes(clone(plain).fit(X, y, np.ones(3000))) == model_bytes(plain)


@pytest.mark.parametrize("total", [1, 3e9])
@pytest.mark.parametrize(
    "settings",
    [{"learning_rate": 0.3}, {"max_depth": 3}, {"max_leaves": 9}, {"grow_policy": "lossguide"}],
)
def test_an_automatic_penalty_follows_the_weights_in_a_fit_tuned_by_hand(settings, total):
    X, y, _ = smooth()
    model = hr.BoostingRegressor(n_estimators=5, **settings)
    plain = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y, np.full(3000, total / 3000)).predict(X), plain, 1e-6)
    assert model.params_["reg_lambda"] == pytest.approx(total / 3000)
