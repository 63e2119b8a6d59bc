"""Survival against scikit-survival, and the exports of rankers and survival models."""

import numpy as np
import onnxruntime
import pytest
import xgboost
from sksurv import metrics
from sksurv.linear_model.coxph import BreslowEstimator, CoxPHOptimizer
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import hedgerow as hr

QUICK = {"n_estimators": 15, "max_depth": 3}


@pytest.fixture(scope="module")
def patients():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3)).astype(np.float32)
    times = np.ceil(np.exp(2 - X[:, 0]) * random.exponential(size=300))
    return X, Surv.from_arrays(random.random(300) < 0.7, times)


def test_concordance_is_scikit_survivals(patients):
    X, y = patients
    model = hr.BoostingSurvival(**QUICK).fit(X, y)
    wanted = metrics.concordance_index_censored(y["event"], y["time"], model.predict(X))[0]
    assert model.score(X, y) == pytest.approx(wanted)


def test_without_features_the_curve_is_kaplan_and_meiers(patients):
    X, y = patients
    times, wanted = kaplan_meier_estimator(y["event"], y["time"])
    model = hr.BoostingSurvival(**QUICK).fit(X * 0, y)
    np.testing.assert_allclose(model.predict_survival(X[:1], times[:-1])[0], wanted[:-1], 1e-6)


def test_without_ties_the_loss_and_curves_are_near_the_partial_likelihoods(patients):
    """They meet as the risk sets grow, so the follow-up ends while many rows are left."""
    X, y = patients
    times = y["time"] - np.arange(300) / 300
    labels = y["event"] & (times < 10), np.minimum(times, 10)
    y = Surv.from_arrays(*labels)
    model = hr.BoostingSurvival(**QUICK).fit(X, y)
    margins, asked = model.predict_margin(X), np.array([1, 2.5, 9])
    optimizer = CoxPHOptimizer(margins[:, None], *labels, np.zeros(1), "breslow")
    partial = optimizer.nlog_likelihood(np.ones(1)) / y["event"].mean()
    assert model.evaluate(X, y)["cox-nloglik"] == pytest.approx(partial + 1, abs=0.01)
    curves = BreslowEstimator().fit(margins, *labels).get_survival_function(margins)
    wanted = [curve(asked) for curve in curves]
    np.testing.assert_allclose(model.predict_survival(X, asked), wanted, atol=0.005)


@pytest.mark.parametrize("objective", ["survival:cox", "survival:aft"])
def test_scikit_survivals_scorers_take_the_estimator(patients, objective):
    X, y = patients
    y, times = hr.censored(y["time"], y["event"]), np.arange(2, 20)
    model = hr.BoostingSurvival(objective=objective, **QUICK)
    brier = metrics.integrated_brier_score(y, y, model.fit(X, y).predict_survival(X, times), times)
    assert metrics.as_integrated_brier_score_scorer(model, times).fit(X, y).score(X, y) == -brier
    assert brier < 0.2
    assert metrics.as_cumulative_dynamic_auc_scorer(model, times).fit(X, y).score(X, y) > 0.75


@pytest.mark.parametrize(
    "objective", ["survival:cox", "survival:aft", "rank:ndcg", "rank:map", "rank:pairwise"]
)
def test_exports_predict_as_the_model_does(patients, objective, tmp_path):
    X, y = patients
    if objective.startswith("rank"):
        model, served = hr.BoostingRanker(objective=objective, **QUICK), xgboost.XGBRanker()
        model.fit(X, y["time"] // 20, qid=np.arange(300) % 20)
    else:
        model, served = hr.BoostingSurvival(objective=objective, **QUICK), xgboost.XGBRegressor()
        model.fit(X, y)
    for name in ("model.json", "model.onnx"):
        hr.export(model, tmp_path / name)
    served.load_model(tmp_path / "model.json")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (values,) = session.run(None, {session.get_inputs()[0].name: X})
    for found in (served.predict(X), values, hr.from_xgboost(tmp_path / "model.json").predict(X)):
        np.testing.assert_allclose(found, model.predict(X), 1e-4, 1e-5)
