"""A setting is honoured, or else named in a warning or an error."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import KFold

import hedgerow as hr
from hedgerow.interfaces import DataError, ParameterError
from support import fit_on_ranks, model_bytes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.random((3000, 3))
SIGNAL = np.sin(5 * X[:, 0]) + X[:, 1]
Y = SIGNAL + 0.1 * RANDOM.normal(size=3000)
LABELS = SIGNAL + 0.5 * RANDOM.normal(size=3000) > 0.6
EXPOSURE = RANDOM.uniform(0.1, 3, 3000)
OFFSETS = np.log(EXPOSURE)
CLAIMS = RANDOM.poisson(0.05 * EXPOSURE * (0.5 + X[:, 0]))
COSTS = RANDOM.gamma(2, 2000 * EXPOSURE * (0.5 + X[:, 0]))


@pytest.mark.parametrize(
    ("objective", "y"),
    [("count:poisson", CLAIMS), ("reg:gamma", COSTS), ("reg:tweedie", COSTS * (X[:, 2] > 0.5))],
)
@pytest.mark.parametrize("shift", [0, 30])
def test_totals_match_under_a_log_link_with_offsets(objective, y, shift):
    model = hr.BoostingRegressor(n_estimators=100, learning_rate=0.02, max_depth=3)
    model.set_params(objective=objective).fit(X, y, base_margin=OFFSETS + shift)
    assert model.predict(X, base_margin=OFFSETS + shift).sum() == pytest.approx(y.sum(), rel=0.12)
    assert not model._fitted.base_margin.any()


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
def test_the_constant_is_each_target_s_and_survives_resuming_and_ranks(strategy, tmp_path):
    y = np.column_stack((CLAIMS, COSTS))
    model = hr.BoostingRegressor(n_estimators=4, learning_rate=1e-3, objective="count:poisson")
    model.set_params(multi_strategy=strategy).fit(X, y, base_margin=OFFSETS)
    np.testing.assert_allclose(model.predict(X, base_margin=OFFSETS).sum(0), y.sum(0), rtol=2e-3)
    resumed = clone(model).set_params(checkpoint=tmp_path / "fit")
    for rounds in (1, 4):
        resumed.set_params(n_estimators=rounds).fit(X, y, base_margin=OFFSETS)
    on_ranks = fit_on_ranks(model, "column", [1], X, y, base_margin=OFFSETS)[0]
    assert model_bytes(resumed) == model_bytes(model) == model_bytes(on_ranks)


def test_a_model_says_when_its_base_margin_is_lacking(tmp_path):
    hr.BoostingClassifier(n_estimators=2).fit(X, LABELS, base_margin=OFFSETS).save(tmp_path / "m")
    model = hr.load(tmp_path / "m")
    labelled = [partial(method, y=LABELS) for method in (model.score, model.evaluate)]
    for call in (model.predict, model.predict_proba, model.predict_margin, *labelled):
        call(X, base_margin=OFFSETS)
        with pytest.raises(DataError, match="trained with a base_margin"):
            call(X)
    with pytest.raises(DataError, match="init_model was trained with a base_margin"):
        clone(model).fit(X, LABELS, init_model=model)


@pytest.mark.parametrize("resumes", [False, True])
def test_the_start_stays_the_best_round_if_no_new_one_helps(resumes, tmp_path):
    start, watched = hr.BoostingRegressor(n_estimators=30).fit(X, Y), [(X, Y)]
    more = hr.BoostingRegressor(n_estimators=1, effort="low", early_stopping_rounds=3)
    if resumes:
        more.set_params(checkpoint=tmp_path / "fit").fit(X, -Y, eval_set=watched, init_model=start)
    more.set_params(n_estimators=20).fit(X, -Y, eval_set=watched, init_model=start)
    assert (more.best_iteration_, more._fitted.n_rounds) == (29, 33)
    assert np.array_equal(more.predict(X), start.predict(X))
    assert "30" in hr.describe(more)


def test_cv_validates_the_model_that_fit_trains():
    model, rows = hr.BoostingClassifier(n_estimators=5), slice(1100)
    data = X[rows], LABELS[rows]
    resolved = hr.BoostingClassifier(**clone(model).fit(*data).params_)
    found, wanted = (hr.cv(one, *data)["test-logloss-mean"] for one in (model, resolved))
    assert np.array_equal(found, wanted)


def test_cv_takes_a_base_margin():
    model, folds = (
        hr.BoostingRegressor(n_estimators=3, max_depth=2, objective="reg:gamma"),
        KFold(2),
    )
    losses = [
        clone(model)
        .fit(X[train], COSTS[train], base_margin=OFFSETS[train])
        .evaluate(X[test], COSTS[test], base_margin=OFFSETS[test])["gamma-deviance"]
        for train, test in folds.split(X)
    ]
    found = hr.cv(model, X, COSTS, folds, base_margin=OFFSETS)["test-gamma-deviance-mean"]
    assert found[-1] == pytest.approx(np.mean(losses))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"huber_slope": 3}, "huber_slope has no effect on reg:squarederror"),
        ({"tweedie_variance_power": 1.2, "objective": "count:poisson"}, "It is for reg:tweedie"),
    ],
)
def test_a_setting_without_effect_is_named(parameters, message):
    with pytest.warns(UserWarning, match=message):
        hr.BoostingRegressor(n_estimators=1, **parameters).fit(X, COSTS)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_leaves": 64},
        {"max_leaves": 255, "max_depth": 0},
        {"huber_slope": 3, "eval_metric": "mphe"},
    ],
)
def test_a_setting_with_an_effect_passes_in_silence(parameters):
    model = hr.BoostingRegressor(n_estimators=1, **parameters).fit(X, Y)
    assert all(model.params_[name] is not None for name in parameters.keys() - {"max_depth"})


@pytest.mark.parametrize(
    ("parameters", "n_leaves"),
    [
        ({"max_leaves": 255}, 255),
        ({"max_leaves": 255, "grow_policy": "lossguide"}, 255),
        ({"max_leaves": 64, "grow_policy": "lossguide", "min_child_weight": 20}, 64),
        ({"blend": [{"max_leaves": 255}] * 2}, 255),
        ({"max_leaves": 255, "max_depth": 3}, 8),
    ],
)
def test_only_a_depth_that_was_set_cuts_the_leaves_short(parameters, n_leaves):
    model = hr.BoostingRegressor(n_estimators=1, reg_lambda=0, **parameters).fit(X, Y)
    assert len(np.unique(model.apply(X)[:, 0])) == n_leaves


THREE = np.digitize(Y, [0.2, 1])


@pytest.mark.parametrize(
    ("metric", "y", "expected", "sign"),
    [
        (metrics.roc_auc_score, LABELS, "roc_auc", 1),
        (metrics.accuracy_score, LABELS, "accuracy", 1),
        (metrics.matthews_corrcoef, THREE, "matthews_corrcoef", 1),
        (partial(metrics.f1_score, average="macro"), THREE, "f1_macro", 1),
        (metrics.brier_score_loss, LABELS, "neg_brier_score", -1),
        (metrics.log_loss, THREE, "neg_log_loss", -1),
        (metrics.r2_score, Y, "r2", 1),
        (metrics.mean_absolute_error, Y, "neg_mean_absolute_error", -1),
        *(
            (metrics.get_scorer(name), y, name, 1)
            for name, y in [
                ("roc_auc", LABELS),
                ("f1", LABELS),
                ("neg_log_loss", THREE),
                ("roc_auc", np.column_stack((LABELS, THREE > 0, THREE > 1))),
                ("neg_mean_squared_error", Y),
            ]
        ),
    ],
)
def test_scikit_learn_s_scores_and_scorers_have_their_direction(metric, y, expected, sign):
    kind = hr.BoostingRegressor if y is Y else hr.BoostingClassifier
    model = kind(
        n_estimators=15,
        learning_rate=0.3,
        max_depth=1,
        eval_metric=metric,
        early_stopping_rounds=15,
    )
    model.fit(X[:2000], y[:2000], eval_set=[(X[2000:], y[2000:])])
    (curve,) = model.evals_result_["validation_0"].values()
    assert model.best_iteration_ == np.argmax(sign * np.array(curve)) > 0
    score = metrics.get_scorer(expected)(model, X[2000:], y[2000:])
    assert sign * curve[model.best_iteration_] == pytest.approx(score)


def test_the_score_of_a_quantile_prefers_the_right_one():
    model = hr.BoostingRegressor(n_estimators=30, objective="reg:quantileerror", quantile_alpha=0.9)
    wanted = metrics.d2_pinball_score(Y, model.fit(X, Y).predict(X), alpha=0.9)
    assert model.score(X, Y) == pytest.approx(wanted)


def test_local_functions_do_not_stop_a_fitted_model_from_pickling():
    def squared(y_true, margin):
        return margin - y_true, np.ones_like(margin)

    functions = {"callbacks": [lambda progress: None], "eval_metric": lambda y, p: 0.0}
    model = hr.BoostingRegressor(n_estimators=2, objective=squared, **functions).fit(X, Y)
    again = pickle.loads(pickle.dumps(model))
    assert np.array_equal(again.predict(X), model.predict(X))
    assert (again.callbacks, again.objective) == (None, "squared")
    for other in (model, copy.copy(model), copy.deepcopy(model)):
        assert (other.callbacks, other.objective) == (functions["callbacks"], squared)


def built_in(name):
    model = hr.BoostingRegressor(n_estimators=1, objective=name).fit(X, COSTS)
    return model._fitted.link_objective


def test_an_objective_s_settings_are_saved(tmp_path):
    objective = built_in("reg:tweedie")
    objective.power = np.float64(1.2)
    model = hr.BoostingRegressor(n_estimators=3, objective=objective).fit(X, COSTS)
    model.save(tmp_path / "model.hrw")
    loaded = hr.load(tmp_path / "model.hrw")
    assert loaded.objective.power == 1.2
    assert np.array_equal(clone(loaded).fit(X, COSTS).predict(X), model.predict(X))


def test_an_objective_that_would_load_as_another_is_refused_by_name(tmp_path):
    class Doubled(type(built_in("count:poisson"))):
        def predict(self, ops, margins):
            return 2 * ops.exp(margins)

    odd = built_in("count:poisson")
    odd.transform = np.sqrt
    for objective, message in ((Doubled(), "Doubled predicts with its own"), (odd, "'transform'")):
        model = hr.BoostingRegressor(n_estimators=1, objective=objective).fit(X, CLAIMS)
        with pytest.raises(ParameterError, match=message):
            model.save(tmp_path / "model.hrw")
    assert not list(tmp_path.iterdir())
