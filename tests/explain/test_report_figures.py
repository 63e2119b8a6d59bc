"""The figures in a report, against brute force and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from sklearn import metrics

import hedgerow as hr
from explain.report_pages import doubted, pictures, table
from hedgerow.toolkit.scoring import GivenLabels
from hedgerow_explain.reporting.bins import bins_of
from hedgerow_explain.reporting.effects import Varied, average_predictions
from hedgerow_explain.reporting.encoded import EncodedModel
from hedgerow_explain.reporting.kaplan_meier import chances_of_lasting
from hedgerow_explain.reporting.outcomes import outcomes_of
from hedgerow_explain.reporting.ranking import misplacements
from hedgerow_explain.reporting.sample import read_sample
from hedgerow_explain.reporting.scores import given_scores

SMALL = {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 3, "effort": "low"}
random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(2000, 3)), columns=["a", "b", "c"])
X["shop"] = random.choice(list("pqrstu"), 2000)
NOISE, WEIGHTS = random.normal(size=2000), random.uniform(0.5, 2, 2000)


def sample_of(model, rows, y=None, **arguments):
    return read_sample(EncodedModel.of(model.model_), rows, GivenLabels(y, **arguments))


def test_an_effect_is_the_mean_prediction_with_the_column_replaced():
    words = np.array(["good fast clean", "bad slow", "slow but good", "broken and bad"])
    kinds = random.integers(0, 4, 2000)
    rows = X[["a", "shop"]].assign(
        note=[f"{words[k]} {at % 9 // 8 * at}" for at, k in enumerate(kinds)]
    )
    y = random.poisson(np.exp(X["a"] * (X["shop"] < "r") / 2 + kinds % 2 + X["b"] / 3))
    model = hr.BoostingRegressor(objective="count:poisson", text_features=["note"], **SMALL)
    model.fit(rows, y, base_margin=X["b"] / 3)
    assert "text score of note" in model.derived_features_
    rows, margins = rows[:300], X["b"][:300] / 3
    sample = sample_of(model, rows, y[:300], sample_weight=WEIGHTS[:300], base_margin=margins)
    for place, name in enumerate(rows):
        varied = Varied.of(sample, place)
        values = rows[name].iloc[varied.bins.typical_rows]
        changed = [model.predict(rows.assign(**{name: own}), base_margin=margins) for own in values]
        expected = np.average(changed, axis=1, weights=WEIGHTS[:300])
        assert average_predictions(outcomes_of(sample), varied)[:, 0] == pytest.approx(expected)
    ((column, _, raising, lowering),) = table(hr.report(model), "Telling words")[:1]
    assert column == "note"
    assert "bad" in raising.split(", ")[:3]
    assert "good" in lowering.split(", ")[:3]


def test_a_planted_pair_and_a_planted_segment_come_first():
    y = X["a"] + 2 * X["b"] * X["c"] + NOISE * np.where(X["shop"] == "s", 4, 0.3)
    model = hr.BoostingRegressor(**SMALL | {"n_estimators": 60}).fit(X[:1000], y[:1000])
    report = hr.report(model, X[1000:], y[1000:])
    assert set(table(report, "The strongest pairs")[0][:2]) == {"b", "c"}
    is_in, errors = X["shop"][1000:] == "s", abs(model.predict(X[1000:]) - y[1000:])
    (column, value, n_rows, error, *_), *_ = table(report, "The segments")
    assert (column, value, int(n_rows)) == ("shop", "s", is_in.sum())
    assert float(error) == pytest.approx(errors[is_in].mean(), rel=0.01)


def test_nothing_is_made_of_even_noise_or_of_separate_effects():
    y = X["a"] + X["b"] + NOISE
    stumps = hr.BoostingRegressor(**SMALL | {"n_estimators": 100, "max_depth": 1})
    report = hr.report(stumps.fit(X[:1000], y[:1000]), X[1000:], y[1000:])
    texts = {part.title: part.text for part in report.chapters}
    assert texts["Columns that act together"].startswith("No two columns")
    assert texts["Where it does worst"].startswith("No range")


def test_thresholds_and_classes():
    y = X["a"] + NOISE > 1
    model = hr.BoostingClassifier(threshold=0.3, **SMALL).fit(X, y)
    chances, rows = model.predict_proba(X)[:, 1], table(hr.report(model, X, y, WEIGHTS), "Some thr")
    assert "30% (the model's)" in [row[0] for row in rows]
    for name, _, caught, right in rows:
        flags = chances > float(name.partition("%")[0]) / 100
        assert caught == pytest.approx(metrics.recall_score(y, flags, sample_weight=WEIGHTS))
        assert right == pytest.approx(metrics.precision_score(y, flags, sample_weight=WEIGHTS))

    y = np.digitize(X["a"] + NOISE, [-1, 1])
    answers = model.set_params(threshold=0.5).fit(X, y).predict(X)
    found = np.array(
        sorted(row[:1] + row[2:] for row in table(hr.report(model, X, y), "Each class"))
    )
    precisions, recalls, *_ = metrics.precision_recall_fscore_support(y, answers)
    assert found[:, 1:].astype(float) == pytest.approx(np.column_stack((recalls, precisions)))


@pytest.mark.parametrize(
    ("objective", "y", "loss"),
    [
        (
            "reg:squarederror",
            X["b"] + NOISE,
            lambda y, m, w: metrics.root_mean_squared_error(y, m, sample_weight=w),
        ),
        (
            "reg:absoluteerror",
            X["b"] + NOISE,
            lambda y, m, w: metrics.mean_absolute_error(y, m, sample_weight=w),
        ),
        (
            "count:poisson",
            (X["b"] + NOISE).abs(),
            lambda y, m, w: metrics.mean_poisson_deviance(y, np.exp(m), sample_weight=w),
        ),
        (
            "binary:logistic",
            X["b"] + NOISE > 0,
            lambda y, m, w: metrics.log_loss(y, 1 / (1 + np.exp(-m)), sample_weight=w),
        ),
    ],
)
def test_no_constant_beside_a_base_margin_is_better_than_the_report_s(objective, y, loss):
    kind = hr.BoostingClassifier if objective == "binary:logistic" else hr.BoostingRegressor
    model = kind(objective=objective, **SMALL).fit(X, y, base_margin=(margins := X["b"] + 3))
    sample = sample_of(model, X, y, sample_weight=WEIGHTS, base_margin=margins)
    best = scipy.optimize.minimize_scalar(lambda c: loss(y, margins + c, WEIGHTS), bounds=(-9, 9))
    assert given_scores(sample, sample.rows, None)[0].constant == pytest.approx(best.fun, rel=1e-4)


def test_coverage():
    y = X["a"] + NOISE
    model = hr.BoostingRegressor(objective="reg:normal", **SMALL).fit(X[:1000], y[:1000])
    means, spreads = model.predict(X[1000:], return_std=True)
    for factor in 1, 2:
        true = means + factor * (y[1000:] - means)
        report = hr.report(model, X[1000:], true)
        name, covered, _ = table(report, "Coverage")[1]
        assert name == "90%, from quantile 0.05 to 0.95"
        assert covered == pytest.approx(np.mean(abs(true - means) <= 1.644854 * spreads))
        assert doubted(report, "quantiles do not hold") == (factor == 2)


def test_survival_allows_for_censoring():
    true, ends = (
        np.ceil(random.exponential(20 * np.exp(X["a"]))),
        np.ceil(random.exponential(20, 2000)),
    )
    times, has_event = np.minimum(true, ends), true <= ends
    curve = scipy.stats.ecdf(scipy.stats.CensoredData.right_censored(times, ~has_event)).sf
    past = np.arange(0, 60, 0.5)
    assert chances_of_lasting(times, has_event, np.ones(2000), past) == pytest.approx(
        curve.evaluate(past)
    )

    model = hr.BoostingSurvival(**SMALL).fit(X, y := hr.censored(times, has_event))
    outcomes = outcomes_of(sample_of(model, X, y))
    share = np.average(outcomes.observed, weights=outcomes.weights)
    assert share == pytest.approx(1 - curve.evaluate(outcomes.horizon), abs=1e-9)
    assert (
        "highest risk"
        in pictures(hr.report(model, X, y))["Do high risks have their events sooner?"]
    )


def test_a_row_is_out_of_place_only_beyond_the_places_of_its_grade():
    model = hr.BoostingRanker(**SMALL).fit(X, NOISE > 0, qid=X["shop"])
    rows = sample_of(model, X[:6], [2, 1, 1, 0, 1, 0], qid=list("aaaabb")).rows
    found = misplacements(np.array([0.0, 2, 3, 1, 5, 4]), rows)
    assert found.tolist() == [3 / 4, 0, 1 / 4, 1 / 4, 0, 0]


def test_a_value_that_most_rows_have_leaves_bins_for_the_others():
    values = np.concatenate((np.zeros(900), np.arange(1.0, 91), np.full(10, np.nan)))
    bins = bins_of(values, 10)
    assert np.bincount(bins.codes).tolist() == [900, *[10] * 10]
    assert bins.lowest[:-1].tolist() == [0, *range(1, 91, 10)]
