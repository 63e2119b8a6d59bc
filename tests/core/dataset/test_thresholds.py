"""Thresholds lie between values, respect gaps, and ignore roundings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import hedgerow as hr
from hedgerow._dataset.thresholds import thresholds_between
from support import fit_on_ranks, model_bytes

PLAIN = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 5}


def narrow(values):
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(values).astype(np.float32)


def n_bins(column, **parameters):
    data = hr.Dataset(np.asarray(column)[:, None], np.zeros(len(column)), **parameters)
    return data._state.table.cuts.bins.n_bins


@settings(max_examples=400)
@given(st.floats(allow_nan=False), st.floats(allow_nan=False), st.integers(0, 31))
def test_a_threshold_parts_its_neighbours_in_either_precision(first, second, closeness):
    if closeness:
        second = first * (1 + 2.0 ** -(closeness + 21))
    if first != second:
        below, above = np.sort([[first], [second]], axis=0)
        found = thresholds_between(below, above)
        assert below <= found < above
        if narrow(below) != narrow(above):
            assert narrow(below) <= found < narrow(above)
            assert narrow(below) <= narrow(found) < narrow(above)


def test_tenths_have_float32_thresholds_halfway():
    X = np.tile(np.arange(11) / 10, 50)[:, None]
    model = hr.BoostingRegressor(**PLAIN).fit(X, 10 * X[:, 0])
    trees = model._fitted.trees
    assert set(trees.threshold[trees.feature == 0]) == set(narrow(np.arange(10) / 10 + 0.05))
    assert np.array_equal(model.predict(narrow(X)), model.predict(X))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "model",
    [
        hr.BoostingRegressor(n_estimators=20, max_depth=6),
        hr.BoostingRegressor(n_estimators=5, max_depth=6, tree_method="approx", max_bin=40),
        hr.ForestRegressor(n_estimators=3),
    ],
)
def test_casting_the_training_rows_to_float32_changes_no_prediction(model, seed):
    random = np.random.default_rng(seed)
    steps = np.spacing(np.float32(1.7e9)) * (np.arange(900) + random.uniform(-0.49, 0.49, 900))
    columns = [random.normal(size=900).round(digits) for digits in (1, 2, 4)]
    X = np.column_stack([*columns, 1.7e9 + steps, 10.0 ** random.uniform(-30, 30, 900).round(2)])
    assert all(len(np.unique(own)) == len(np.unique(narrow(own))) for own in X.T)
    model.fit(X, random.normal(size=900))
    assert np.array_equal(model.predict(narrow(X)), model.predict(X))
    assert np.array_equal(model.predict(sparse.csr_array(narrow(X))), model.predict(X))


@pytest.mark.parametrize("period", [4, 12, 24, 60, 360])
@pytest.mark.parametrize("amplitude", [1, 50])
@pytest.mark.parametrize("wave", [np.sin, np.cos])
def test_values_a_few_roundings_apart_share_a_bin(period, amplitude, wave):
    column = amplitude * wave(2 * np.pi * np.arange(period) / period)
    assert n_bins(column, max_bin=400) == period // 2 + 1


def test_the_sine_and_cosine_of_the_hour_export(tmp_path):
    hours = np.arange(2400) % 24
    X = np.column_stack([wave(2 * np.pi * hours / 24) for wave in (np.sin, np.cos)])
    model = hr.BoostingRegressor(**PLAIN).fit(X, hours * 7 % 24)
    hr.export(model, tmp_path / "hours.json")
    assert np.array_equal(model.predict(narrow(X)), model.predict(X))


def test_a_crowded_column_is_not_cut_between_roundings():
    values = np.arange(1.0, 1001) / 7
    X = np.concatenate([values, np.nextafter(values, np.inf), values * (1 + 2.0**-50)])[:, None]
    model = hr.ForestRegressor(n_estimators=1, bootstrap=False).fit(X, np.arange(3000))
    assert (np.ptp(model.apply(X).reshape(3, -1), axis=0) == 0).all()


@pytest.mark.parametrize(
    "column",
    [
        1.7e9 + np.arange(50) / 1000,
        1.7e9 + np.arange(50) / 1e6,
        2.0**52 + np.arange(50),
        10.0 ** -np.arange(0, 300, 6),
        10.0 ** -np.arange(30),
        np.append(np.arange(49) * 1e-15, -999),
        np.append(np.arange(49) / 10, 1e20),
    ],
)
def test_small_but_real_differences_still_split(column):
    assert n_bins(column) == len(column)


def test_epoch_seconds_with_a_small_signal_keep_their_bins():
    assert n_bins(1.7e9 + np.random.default_rng(0).normal(size=20_000) / 100) > 250


@pytest.mark.parametrize(
    ("sentinels", "draw"),
    [
        ([-99999], lambda r, n: r.random(n)),
        ([99999], lambda r, n: r.normal(size=n)),
        ([-1], lambda r, n: r.lognormal(size=n)),
        ([0], lambda r, n: r.normal(120, 15, n)),
        ([0], lambda r, n: r.uniform(5, 6, n) * r.choice([-1, 1], n)),
        ([-np.inf, -9999, -999, 1e300, np.inf], lambda r, n: r.random(n)),
    ],
)
@pytest.mark.parametrize("tree_method", ["hist", "approx"])
def test_a_value_far_from_the_rest_gets_its_own_bin(sentinels, draw, tree_method):
    X, y = draw(np.random.default_rng(0), 20_000)[:, None], np.zeros(20_000)
    X[:30, 0] = np.resize(sentinels, 30)
    y[:30] = np.resize(100 - 30 * np.arange(len(sentinels)), 30)
    model = hr.BoostingRegressor(**PLAIN, tree_method=tree_method).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=0.1)
    model.set_params(n_estimators=2).fit(X, y)
    assert model_bytes(fit_on_ranks(model, "row", [10, 7000], X, y)[0]) == model_bytes(model)
