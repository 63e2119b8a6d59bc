"""A mean and a spread for each target."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hedgerow as hr
from hedgerow._objectives.normal import Normal
from hedgerow._params.execution import open_backend
from hedgerow.interfaces import DataError, ExportError, ParameterError
from support import explained, model_bytes

QUICK = {"objective": "reg:normal", "n_estimators": 40, "max_depth": 3}


def noisy(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    errors = random.normal(size=(n_rows, 2)) * np.exp(X[:, 1:] / 2)
    return X, (2 * X[:, :1] + errors) * [1e4, 0.01] + [1e6, 0]


def log_factors(model, X):
    """By how much the calibration has raised each target's mean log spread."""
    scaling, logs = model._fitted.scaling, model.predict_margin(X)[..., 1].mean(axis=0)
    return logs - (logs - scaling.centre[1::2]) / scaling.scale[1::2]


def test_gradients_are_the_likelihoods():
    random = np.random.default_rng(0)
    labels, margins = random.normal(size=(50, 2)) * [1, 0], random.normal(size=(50, 2)) / 2

    def loss(margins):
        return -stats.norm.logpdf(labels[:, 0], margins[:, 0], np.exp(margins[:, 1]))

    gradients, hessians = Normal().gradients(open_backend("cpu", 1), labels, margins)
    for at, step in enumerate(np.eye(2) * 1e-4):
        up, down = loss(margins + step), loss(margins - step)
        np.testing.assert_allclose(gradients[:, at], (up - down) / 2e-4, atol=1e-5)
        curvature = (up + down - 2 * loss(margins)) / 1e-8
        np.testing.assert_allclose(hessians[:, at], (curvature + 2) / 2 if at else curvature, 1e-4)


# Fits that lack a tenth of the rows overfit more than the model, so its intervals then err wide.
@pytest.mark.parametrize(
    ("settings", "most"), [({}, 0.93), ({"max_depth": 6, "learning_rate": 0.2}, 0.94)]
)
def test_intervals_cover_what_they_say_even_when_the_trees_overfit(settings, most):
    model = hr.BoostingRegressor(objective="reg:normal", n_estimators=50, **settings)
    X, Y = noisy(2000)
    Y[::7, 0] = np.nan
    model.fit(X, Y)
    X, Y = noisy(5000, seed=1)
    means, spreads = model.predict(X, return_std=True)
    assert all(0.87 < share < most for share in (abs(Y - means) < 1.645 * spreads).mean(axis=0))
    assert all(np.corrcoef(np.log(spreads[:, at]), X[:, at + 1])[0, 1] > 0.6 for at in range(2))


def assert_intervals_hold(noise, labels, means, spreads):
    for size in np.unique(noise):
        own = noise == size
        share = np.mean(abs(labels - means)[own] < 1.645 * spreads[own])
        if size:
            assert 0.85 < share < 0.95
            assert 0.8 * size < np.median(spreads[own]) < 1.3 * size
        else:
            assert share > 0.99
            assert np.median(spreads[own]) < 0.01


def test_rows_without_noise_leave_the_others_their_spread():
    random = np.random.default_rng(0)
    X = random.normal(size=(23_000, 4))
    noise = 10.0 * (X[:, 0] > 1.405)
    y = noise * random.normal(size=len(X))
    model = hr.BoostingRegressor(objective="reg:normal", n_estimators=100).fit(X[:3000], y[:3000])
    assert_intervals_hold(noise[3000:], y[3000:], *model.predict(X[3000:], return_std=True))


def test_spreads_hold_across_orders_of_magnitude_with_several_targets_and_weights():
    random = np.random.default_rng(0)
    X = random.integers(0, 6, size=(20_000, 3))
    first, second = np.array([[0.01, 0.01, 0.01, 1, 1, 100], [0, 0, 0, 0, 0, 5]])
    noise = np.column_stack((first[X[:, 0]], second[X[:, 1]]))
    Y = noise * random.normal(size=noise.shape)
    model = hr.BoostingRegressor(objective="reg:normal", n_estimators=100)
    model.set_params(learning_rate=0.3, max_depth=2, multi_strategy="one_output_per_tree")
    model.fit(X[:7000], Y[:7000], sample_weight=random.uniform(0.8, 1.2, 7000))
    means, spreads = model.predict(X[7000:], return_std=True)
    for at in range(2):
        assert_intervals_hold(noise[7000:, at], Y[7000:, at], means[:, at], spreads[:, at])


@pytest.mark.parametrize("n_rows", [8, 60])
def test_a_small_table_gets_spreads_of_the_size_of_its_errors(n_rows):
    X, Y = noisy(2000)
    model = hr.BoostingRegressor(objective="reg:normal", n_estimators=100)
    means, spreads = model.fit(X[:n_rows], Y[:n_rows, 0]).predict(X[n_rows:], return_std=True)
    ratios = spreads / np.sqrt(np.mean((Y[n_rows:, 0] - means) ** 2))
    assert 0.5 < ratios.min() <= ratios.max() < 2


def test_every_method_agrees_on_the_means_and_spreads(tmp_path):
    X, Y = noisy(300)
    X, y = pd.DataFrame(X, columns=list("abc")), pd.Series(Y[:, 0], name="price")
    hr.BoostingRegressor(**QUICK, monotone_constraints={"a": 1}).fit(X, y).save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    means, spreads = model.predict(X, return_std=True)
    np.testing.assert_array_equal(model.predict(X), means)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], means)
    assert model.predict_frame(X).to_dict("list") == {"price": [*means], "price_std": [*spreads]}
    margins = np.column_stack((means, np.log(spreads)))
    np.testing.assert_allclose(model.predict_margin(X), margins)
    np.testing.assert_allclose(explained(model, X), margins, 1e-5)
    assert model.score(X, y) == pytest.approx(1 - np.mean((y - means) ** 2) / np.var(y))
    wanted = {
        "mae": abs(y - means).mean(),
        "normal-nloglik": -stats.norm.logpdf(y, means, spreads).mean(),
    }
    assert model.evaluate(X, y, metrics=list(wanted)) == pytest.approx(wanted)
    rising = model.predict(pd.DataFrame({"a": np.linspace(-3, 3), "b": 0.0, "c": 0.0}))
    assert (np.diff(rising) >= 0).all()


def test_more_rounds_go_on_from_the_spreads_before_calibration(tmp_path):
    X, Y = noisy(300)
    wanted = hr.BoostingRegressor(**QUICK | {"n_estimators": 80}).fit(X, Y)
    model = hr.BoostingRegressor(**QUICK, checkpoint=tmp_path / "checkpoint").fit(X, Y)
    longer = hr.BoostingRegressor(**QUICK).fit(X, Y, init_model=model)
    np.testing.assert_array_equal(longer.predict(X), wanted.predict(X))
    assert (log_factors(longer, X) >= log_factors(model, X) - 1e-9).all()
    assert model_bytes(model.set_params(n_estimators=80).fit(X, Y)) == model_bytes(wanted)


def test_what_is_refused(tmp_path):
    X, Y = noisy(50)
    with pytest.raises(ExportError, match="reg:normal"):
        hr.export(hr.BoostingRegressor(**QUICK).fit(X, Y), tmp_path / "model.json")
    with pytest.raises(DataError, match="at least 3 held-out labels"):
        hr.BoostingRegressor(objective="reg:normal", n_estimators=2).fit(X[:2], Y[:2])
    plain = hr.BoostingRegressor(n_estimators=2).fit(X, Y)
    with pytest.raises(ParameterError, match="reg:normal"):
        plain.predict(X, return_std=True)
    with pytest.raises(ParameterError, match="reg:normal"):
        plain.evaluate(X, Y, metrics=["normal-nloglik"])
