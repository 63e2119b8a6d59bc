"""Survival, against brute force and SciPy's distributions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import optimize, special, stats
from sklearn.model_selection import GridSearchCV

import hedgerow as hr
from hedgerow._dataset.rows import Rows
from hedgerow._objectives import cox, risk_sets
from hedgerow._objectives.aft import AcceleratedFailure
from hedgerow._objectives.concordance import Concordance
from hedgerow._objectives.noise import NOISES
from hedgerow._params.execution import open_backend
from hedgerow.interfaces import DataError, ParameterError, SingleRank
from support import explained, fit_on_ranks, model_bytes

OBJECTIVES = ["survival:cox", "survival:aft"]
QUICK = {"n_estimators": 20, "max_depth": 3}
DISTRIBUTIONS = {
    "normal": stats.norm(),
    "logistic": stats.logistic(),
    "extreme": stats.gumbel_l(loc=-np.log(np.log(2))),
}


def patients(n_rows=400, seed=0, noise="extreme", scale=0.5):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    times = np.exp(3 - X[:, 0] + scale * DISTRIBUTIONS[noise].rvs(n_rows, random))
    ends = random.exponential(80, n_rows)
    return X, hr.censored(np.minimum(times, ends), times <= ends)


def labelled(lower, upper, weights=None):
    events = (upper < np.inf).astype(np.float32)[:, None]
    weights = None if weights is None else weights.astype(np.float32)[:, None]
    bounds, ops = np.column_stack((lower, upper)), open_backend("cpu", 1)
    return Rows(ops, SingleRank(), events, weights, 0, len(events), bounds=bounds)


def tied_times(n_rows=60):
    random = np.random.default_rng(0)
    times, is_seen = random.integers(0, 12, n_rows) * 1.0, random.random(n_rows) < 0.6
    weights = random.integers(1, 5, n_rows) / 2
    margins = random.normal(size=n_rows).astype(np.float32).astype(float)
    return times, is_seen, weights, margins


def likeliest_hazards(times, is_seen, weights, margins):
    """Return the events' times, the logarithm of each one's likeliest hazard, and the loss."""
    steps, logs, loss = np.unique(times[is_seen]), [], 0.0
    for step in steps:
        fails = is_seen & (times == step)
        lasts = (times >= step) & ~fails
        if not lasts.any():
            logs.append(np.inf)
            continue
        surviving = special.logsumexp(margins[lasts], b=weights[lasts])

        def slope(log, fails=fails, surviving=surviving):
            exposures = np.exp(np.minimum(log + margins[fails], 6))
            return weights[fails] @ (1 / special.exprel(exposures)) - np.exp(log + surviving)

        logs.append(log := optimize.brentq(slope, -surviving - 200, -surviving + 20))
        chances = -np.expm1(-np.exp(log + margins[fails]))
        loss += np.exp(log + surviving) - weights[fails] @ np.log(chances)
    return steps, np.array(logs), loss


@pytest.mark.parametrize("jitter", [0, 0.5], ids=["tied", "distinct"])
def test_cox_gradients_and_loss_are_those_of_the_likeliest_baseline(jitter):
    times, is_seen, weights, margins = tied_times(30)
    times = times // 2 + jitter * np.arange(30) / 30
    is_seen |= times == times.max()

    def loss(margins):
        return likeliest_hazards(times, is_seen, weights, margins)[2]

    rows = labelled(times, np.where(is_seen, times, np.inf), weights)
    gradients, hessians = cox.Cox().weighted_lanes(rows, margins[:, None]).T
    up, down = (np.array([loss(margins + s) for s in np.eye(30) * h]) for h in (1e-3, -1e-3))
    np.testing.assert_allclose(gradients, (up - down) / 2e-3, atol=1e-5)
    curvature = (up + down - 2 * loss(margins)) / 1e-6
    assert (curvature - 1e-5 <= hessians).all()
    assert hessians.sum() < 2 * curvature.sum()
    found = cox.CoxLoss()(rows, np.exp(margins)[:, None])
    assert found == pytest.approx(loss(margins) / (weights @ is_seen))


def test_cox_keeps_the_last_risk_sets_beside_far_larger_risks():
    times, margins = np.arange(4.0), np.array([3000.0, 50, 0, 0])
    lanes = cox.Cox().weighted_lanes(labelled(times, times), margins[:, None])
    np.testing.assert_allclose(lanes[:, 0], [0, 0, -np.log(2), np.log(2)], atol=1e-5)


@pytest.mark.parametrize("ratio", [1, 4])
def test_cox_on_whole_years_finds_the_true_survival(ratio):
    random = np.random.default_rng(0)
    X, weights = np.arange(8000)[:, None] % 2, random.uniform(0.5, 2, 8000)
    staying = np.array([0.4, 0.4 ** (1 / ratio)])
    # Even quantiles in place of draws, so that each group's shares are the true ones.
    years = stats.geom.ppf((np.arange(8000) + 0.5) / 8000, 1 - staying[X[:, 0]])
    watched = random.integers(1, 6, 8000)
    y = hr.censored(np.minimum(years, watched), years <= watched)
    model = hr.BoostingSurvival(n_estimators=30).fit(X, y, weights)
    wanted = staying[:, None] ** [1, 2]
    np.testing.assert_allclose(model.predict_survival([[0], [1]], [1, 2]), wanted, atol=0.01)
    assert np.divide(*model.predict([[0], [1]])) == pytest.approx(ratio, rel=0.05)


def test_cox_takes_a_life_table_as_it_takes_its_rows():
    X, years = np.repeat([[0], [1]], 3, axis=0), np.tile([1, 2, 3], 2)
    counts, y = np.array([600, 240, 160, 200, 160, 640]), hr.censored(years, np.ones(6))
    model = hr.BoostingSurvival(n_estimators=30, learning_rate=0.5, max_depth=1, min_child_weight=0)
    found = model.fit(X, y, counts).predict_survival([[0], [1]], [1, 2, 3])
    np.testing.assert_allclose(found, [[0.4, 0.16, 0], [0.8, 0.64, 0]], atol=2e-3)
    model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(model.predict_survival([[0], [1]], [1, 2, 3]), found, atol=1e-5)


@pytest.mark.parametrize("span", [60, 300, 3000])
def test_cox_curves_hold_however_far_the_margins_span(span):
    random = np.random.default_rng(0)
    X, offsets = np.zeros((600, 1)), random.uniform(-span / 2, span / 2, 600).astype(np.float32)
    times = 1.0 + (np.log(random.exponential(size=600)) - offsets).argsort().argsort() // 2
    is_seen = times < times.max()
    y, model = hr.censored(times, is_seen), hr.BoostingSurvival(n_estimators=2, max_depth=1)
    wanted = model_bytes(model.fit(X, y, base_margin=offsets))
    margins = model.predict_margin(X, base_margin=offsets).astype(float)
    steps, logs, _ = likeliest_hazards(times, is_seen, np.ones(600), margins)
    curves = np.exp(-np.exp(np.minimum(margins[:, None] + np.logaddexp.accumulate(logs), 9)))
    found = model.predict_survival(X, steps, base_margin=offsets)
    np.testing.assert_allclose(found, curves, atol=1e-4)
    medians = np.append(steps, np.inf)[(curves > 0.5).sum(axis=1)]
    np.testing.assert_array_equal(model.predict_time(X, base_margin=offsets), medians)
    fits = fit_on_ranks(model, "row", [0, 150], X, y, base_margin=offsets)
    assert all(model_bytes(own) == wanted for own in fits)


@pytest.mark.parametrize("name", NOISES)
def test_the_tails_are_scipys(name):
    noise, wanted = NOISES[name](open_backend("cpu", 1)), DISTRIBUTIONS[name]
    z = np.linspace(*noise.limits, 999)
    np.testing.assert_allclose(noise.log_density(z), wanted.logpdf(z), 1e-11, 1e-11)
    np.testing.assert_allclose(noise.log_above(z), wanted.logsf(z), 1e-11, 1e-11)
    np.testing.assert_allclose(noise.log_below(z), wanted.logcdf(z), 1e-11, 1e-11)


@pytest.mark.parametrize("name", NOISES)
def test_aft_terms_under_each_kind_of_censoring(name):
    random, noise = np.random.default_rng(0), DISTRIBUTIONS[name]
    times, kind = np.exp(random.normal(size=100) / 2), np.arange(100) % 5
    lower = np.where(kind >= 3, 0, times)
    upper = np.choose(kind, [times, np.inf, times * 1.5, times, np.inf])
    margins, model = random.normal(size=100) / 2, AcceleratedFailure(name, 0.8)

    def loss(margins):
        with np.errstate(divide="ignore"):
            low, high = ((np.log(own) + margins) / 0.8 for own in (lower, upper))
        chances = np.where(kind, noise.sf(low) - noise.sf(high), noise.pdf(low) / 0.8 / times)
        return -np.log(chances)

    terms = model.terms(labelled(lower, upper), margins)
    up, here, down = loss(margins + 1e-4), loss(margins), loss(margins - 1e-4)
    np.testing.assert_allclose(terms.loss, here, atol=1e-9)
    np.testing.assert_allclose(terms.gradient, (up - down) / 2e-4, atol=1e-6)
    with np.errstate(divide="ignore"):
        reach = np.max([np.log(lower) + margins, -np.log(upper) - margins, [0.8] * 100], axis=0)
    curvature = np.maximum((up + down - 2 * here) / 1e-8, abs(terms.gradient) / reach)
    np.testing.assert_allclose(terms.hessian, curvature, atol=1e-4)
    for far in (-500, 500):
        terms = model.terms(labelled(lower, upper), margins + far)
        assert np.isfinite(terms).all()
        assert (terms.gradient[kind % 2 == 0][:2] * far > 0).all()


@pytest.mark.parametrize("has_intervals", [False, True])
def test_concordance_counts_every_pair(has_intervals):
    times, is_seen, weights, margins = tied_times(300)
    upper = np.where(is_seen, times + has_intervals * (np.arange(300) % 3), np.inf)
    risks = np.round(margins - times / 5, 1)
    pairs = (upper[:, None] < times) | ((upper[:, None] == times) & (times < upper))
    pairs = pairs * np.outer(weights, weights)
    wanted = (pairs * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / pairs.sum()
    assert Concordance()(labelled(times, upper, weights), risks[:, None]) == pytest.approx(wanted)


def test_cox_curves_are_those_of_the_likeliest_baseline(monkeypatch):
    monkeypatch.setattr(risk_sets, "_SETTLED", 1e-6)
    X, y = patients()
    times, asked = np.minimum(np.ceil(y["time"]), 100), np.array([0, 1, 7.5, 30, 100])
    y = hr.censored(times, y["event"] & (times < 100))
    model = hr.BoostingSurvival(**QUICK).fit(X, y)
    risks = model.predict(X)
    steps, logs, _ = likeliest_hazards(times, y["event"], np.ones(400), np.log(risks))
    wanted = np.exp(-np.outer(risks, (steps <= asked[:, None]) @ np.exp(logs)))
    np.testing.assert_allclose(model.predict_survival(X, asked), wanted, atol=1e-9)
    np.testing.assert_allclose(model.predict_survival_function(X)[3](asked), wanted[3], atol=1e-9)
    grid = np.unique(times)
    is_past = model.predict_survival(X, grid) <= 0.5
    medians = np.where(is_past.any(axis=1), grid[is_past.argmax(axis=1)], np.inf)
    np.testing.assert_array_equal(model.predict_time(X), medians)
    with pytest.raises(DataError, match="followed past time 100,"):
        model.predict_survival(X, [1, 100.5])


def test_a_thinned_baseline_keeps_a_time_of_many_events(monkeypatch):
    X, y = patients()
    y["time"][:150], y["event"][:150] = 10, True
    model, asked = hr.BoostingSurvival(**QUICK), [10, y["time"].max()]
    wanted = model.fit(X, y).predict_survival(X, asked)
    monkeypatch.setattr(cox, "_MOST_STEPS", 30)
    assert len(np.unique(model.fit(X, y)._fitted.baseline[:, 1])) <= 30
    np.testing.assert_array_equal(model.predict_survival(X, asked), wanted)


@pytest.mark.parametrize(
    ("n_rows", "settings"),
    [(1000, {"effort": "low"}), (1000, {"learning_rate": 0.1, "max_depth": 3}), (90, {})],
)
def test_the_aft_scale_is_fitted_with_the_features_on_every_path(n_rows, settings):
    random, chances = np.random.default_rng(0), []
    # What a few rows say of the scale varies from draw to draw.
    for _ in range(1 if n_rows > 100 else 4):
        X = random.normal(size=(n_rows + 500, 3))
        times = np.exp(3 - 1.5 * X[:, 0] + 0.3 * random.normal(size=len(X)))
        model = hr.BoostingSurvival(objective="survival:aft", **settings)
        model.fit(X[500:], hr.censored(times[500:], np.ones(n_rows)))
        assert model.params_["aft_loss_distribution_scale"] < 0.5
        chances.append(np.diag(model.predict_survival(X[:500], times[:500])))
    assert np.mean(abs(np.array(chances) - 0.5) < 0.4) == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize("name", ["normal", "extreme"])
def test_aft_finds_the_noise_and_the_median(name):
    X, y = patients(2000, noise=name)
    model = hr.BoostingSurvival(objective="survival:aft", **QUICK, learning_rate=0.3).fit(X, y)
    assert model.params_["aft_loss_distribution"] == name
    assert model.params_["aft_loss_distribution_scale"] == pytest.approx(0.5, abs=0.06)
    medians = model.predict_time(X)
    assert np.median(abs(np.log(medians) - 3 + X[:, 0])) < 0.12
    np.testing.assert_allclose(np.diag(model.predict_survival(X[:5], medians[:5])), 0.5)


@pytest.mark.parametrize("name", NOISES)
def test_aft_learns_times_that_span_far_more_than_its_scale(name):
    X, y = patients(scale=0.01)
    noise = {"aft_loss_distribution": name, "aft_loss_distribution_scale": 0.03}
    model = hr.BoostingSurvival(objective="survival:aft", max_depth=3, **noise).fit(X, y)
    assert np.median(abs(np.log(model.predict_time(X)) - 3 + X[:, 0])) < 0.05


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_model_works_with_the_other_features(objective, tmp_path):
    X, y = patients()
    model = hr.BoostingSurvival(objective=objective, n_estimators=30, monotone_constraints={0: 1})
    model.fit(X, y).save(tmp_path / "model")
    loaded, (X, y) = hr.load(tmp_path / "model"), patients(seed=1)
    assert loaded.score(X, y) == model.score(X, y) > 0.78
    assert loaded.evaluate(X, y) == model.evaluate(X, y)
    np.testing.assert_array_equal(*(m.predict_survival(X, [5, 50]) for m in (model, loaded)))
    assert loaded.predict_survival(X[:0], [5, 50]).shape == (0, 2)
    assert (np.diff(model.predict(np.outer(np.linspace(-3, 3), [1, 0, 0]))) >= 0).all()
    np.testing.assert_allclose(explained(loaded, X)[:, 0], np.log(model.predict(X)), atol=1e-4)
    assert "survival" in str(hr.describe(loaded))
    wanted = model_bytes(model.fit(X, y))
    assert all(model_bytes(own) == wanted for own in fit_on_ranks(model, "row", [0, 150], X, y))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_more_rounds_and_checkpoints_give_the_same_curves(objective, tmp_path):
    X, y = patients()
    settings = {"objective": objective, "max_depth": 3, "n_estimators": 5}
    wanted = hr.BoostingSurvival(**settings | {"n_estimators": 10}).fit(X, y)
    model = hr.BoostingSurvival(**settings)
    model.fit(X, y, init_model=hr.BoostingSurvival(**settings).fit(X, y))
    np.testing.assert_array_equal(*(m.predict_survival(X, [5, 50]) for m in (model, wanted)))
    model = hr.BoostingSurvival(**settings, checkpoint=tmp_path / "checkpoint").fit(X, y)
    assert model_bytes(model.set_params(n_estimators=10).fit(X, y)) == model_bytes(wanted)


def test_labels_in_any_form_pass_through_a_search():
    X, y = patients()
    upper = np.where(y["event"], y["time"], np.inf)
    renamed = np.rec.fromarrays([y["event"], y["time"]], names="Event,days")
    forms = y, renamed, pd.DataFrame(y), hr.censored(lower=y["time"], upper=upper)
    search = GridSearchCV(hr.BoostingSurvival(n_estimators=5), {"max_depth": [1, 2]}, cv=3)
    assert len({search.fit(X, own).best_score_ for own in forms}) == 1
    assert search.best_score_ > 0.7


@pytest.mark.parametrize("flag", ["censored", "alive", "status", "cens"])
@pytest.mark.parametrize("dtype", [bool, int])
def test_the_meaning_of_a_flag_is_never_guessed(flag, dtype):
    X, y = patients(40)
    model = hr.BoostingSurvival(**QUICK).fit(X, y)
    for time, step in (("time", 1), ("time", -1), ("days", -1)):
        columns = dict([(time, y["time"]), (flag, (~y["event"]).astype(dtype))][::step])
        frame = pd.DataFrame(columns)
        records = frame.to_records(index=False)
        for form in (frame, records, pl.DataFrame(columns), pa.table(columns)):
            for call in (model.score, hr.BoostingSurvival().fit):
                with pytest.raises(DataError, match=f"'{flag}'.* neither is named 'event'"):
                    call(X, form)
        for unnamed in (frame.to_numpy(float), frame.set_axis([0, 1], axis=1)):
            with pytest.raises(DataError, match=r"hedgerow\.censored"):
                model.score(X, unnamed)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"time": [1, -2], "event": [1, 0]}, "time in row 1 is -2"),
        ({"time": [1, np.nan], "event": [1, 0]}, "time in row 1 is missing"),
        ({"time": [1, 2], "event": [1, 2]}, "event in row 1 is 2"),
        ({"lower": [1, 3], "upper": [1, 2]}, "lower bound in row 1 is 3"),
        ({"time": [1, 2], "upper": [1, 2]}, "Call censored"),
    ],
)
def test_bad_labels_name_the_row(given, message):
    with pytest.raises(DataError, match=message):
        hr.censored(**given)


def test_what_a_fit_refuses():
    X, y = patients()
    model = hr.BoostingSurvival(**QUICK)
    with pytest.raises(DataError, match="no event"):
        model.fit(X, hr.censored(y["time"], np.zeros(400)))
    with pytest.raises(DataError, match=r"row 0.*survival:aft"):
        model.fit(X, hr.censored(lower=y["time"], upper=y["time"] + 1))
    with pytest.raises(DataError, match=r"hedgerow\.censored"):
        model.fit(X, y["time"])
    with pytest.raises(DataError, match=r"times\[1\] is -1"):
        model.fit(X, y).predict_survival(X, [1, -1])
    with pytest.raises(ParameterError, match="survival:aft"):
        model.evaluate(X, y, metrics=["aft-nloglik"])
