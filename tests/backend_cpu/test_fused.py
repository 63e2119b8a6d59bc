"""Which fits run in compiled code, and how their threads behave."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow._distributed.layout import Layout
from hedgerow._train.boosting.booster import Booster
from hedgerow._train.tree.grower import Grower
from hedgerow.interfaces import DataError
from hedgerow_cpu import rows as rows_module
from hedgerow_cpu import team
from support import mixed_table, model_bytes

X, Y = mixed_table(3000, 3)
TARGETS = {
    "one target": Y[:, 0],
    "three targets": Y,
    "binary": Y[:, 0] > 0,
    "multiclass": Y.argmax(axis=1),
    "multilabel": Y > 0,
}


def forbid(monkeypatch, kind, name):
    monkeypatch.setattr(kind, name, lambda *_: pytest.fail(f"The fit took {name}."))


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("store", ["frame", "sparse", "weighted"])
def test_a_default_fit_runs_whole_rounds(monkeypatch, task, store):
    forbid(monkeypatch, Booster, "_one_round")
    forbid(monkeypatch, Layout, "partition")  # Held-out rows too go down a whole tree at once.
    features = sparse.csr_array(X.select_dtypes("number")) if store == "sparse" else X
    kind, y = hr.BoostingRegressor if "target" in task else hr.BoostingClassifier, TARGETS[task]
    weights = np.arange(len(y)) % 3 if store == "weighted" else None
    assert kind(n_estimators=5).fit(features, y, weights).best_iteration_ == 4
    watched = kind(n_estimators=5, subsample=0.5).fit(features, y, eval_set=[(features, y)])
    assert watched.best_iteration_ == 4


def squared_error(labels, margins):
    return margins - labels, np.ones_like(margins)


COUNTS = np.random.default_rng(0).poisson(np.exp(Y / Y.std())) + 0.5
HEAVY_TAILED = Y + np.random.default_rng(0).standard_cauchy(Y.shape) ** 3
TREE_FOR_EACH = {"multi_strategy": "one_output_per_tree"}
MONOTONE = {"monotone_constraints": {0: 1, 1: -1}}


@pytest.mark.parametrize("rows", ["plain", "weighted and sampled"])
@pytest.mark.parametrize(
    ("kind", "y", "settings"),
    [
        (hr.BoostingRegressor, COUNTS[:, 0], {"objective": "count:poisson"}),
        (hr.BoostingRegressor, COUNTS, {"objective": "reg:gamma", **MONOTONE}),
        (hr.BoostingRegressor, COUNTS[:, :2], {"objective": "reg:tweedie"}),
        (hr.BoostingRegressor, COUNTS[:, 0], {"objective": "reg:squaredlogerror"}),
        (hr.BoostingRegressor, Y, {"objective": "reg:pseudohubererror", "huber_slope": 0.3}),
        (hr.BoostingRegressor, Y[:, 0].round(), {"objective": "reg:absoluteerror", **MONOTONE}),
        (hr.BoostingRegressor, HEAVY_TAILED, {"objective": "reg:absoluteerror"}),
        *(
            (
                hr.BoostingRegressor,
                HEAVY_TAILED[:, 0],
                {"objective": "reg:quantileerror", "quantile_alpha": [0.02, 0.9], **strategy},
            )
            for strategy in ({"min_samples_leaf": 9}, TREE_FOR_EACH)
        ),
        (hr.BoostingRegressor, Y, {"objective": squared_error, "min_samples_leaf": 40}),
        (hr.BoostingClassifier, Y[:, 0] > 0, {"min_samples_leaf": 40, **MONOTONE}),
        (hr.BoostingClassifier, Y.argmax(axis=1), {"min_samples_leaf": 40}),
        (hr.BoostingClassifier, Y.argmax(axis=1), {"reg_alpha": 2, **TREE_FOR_EACH}),
        (hr.BoostingRegressor, Y, {"objective": squared_error, **TREE_FOR_EACH}),
        (
            hr.BoostingRegressor,
            np.where(Y > 1, np.nan, Y),
            {"min_samples_leaf": 40, **TREE_FOR_EACH},
        ),
        (hr.BoostingRegressor, Y, {"monotone_constraints": {0: [1, 1, 1]}, **TREE_FOR_EACH}),
        (hr.BoostingSurvival, hr.censored(COUNTS[:, 0], Y[:, 1] > 0), {}),
    ],
)
def test_every_loss_and_constraint_runs_whole_rounds(monkeypatch, kind, y, settings, rows):
    weights, share = (None, 1) if rows == "plain" else (np.arange(len(X)) % 4 / 3, 0.7)

    def fit():
        model = kind(n_estimators=4, max_depth=6, subsample=share, n_jobs=2, **settings)
        return model_bytes(model.fit(X, y, weights))

    with monkeypatch.context() as patch:
        patch.setattr(rows_module.CpuRows, "boost", lambda *_: None)
        expected = fit()
    forbid(monkeypatch, Booster, "_one_round")
    assert fit() == expected


def pull_without_weight(labels, margins):
    return np.sign(margins - labels), 1.0 * (labels > 0)


@pytest.mark.parametrize(
    ("y", "settings"),
    [
        (Y[:, 0], {"random_thresholds": True}),
        (Y[:, 0], {"random_thresholds": True, "objective": pull_without_weight}),
        (Y, {"random_thresholds": True, "min_samples_leaf": 3, "max_bin": 500, **MONOTONE}),
        (Y[:, 0], {"min_samples_leaf": 25, "objective": "reg:pseudohubererror"}),
    ],
)
def test_the_shortcuts_of_the_search_give_the_reference_bytes(y, settings):
    features = X.assign(many=(Y[:, 0] * 99).round().astype(int).astype(str))[:900]
    gaps = np.random.default_rng(0).random(features.shape) < 0.1
    models = [
        hr.BoostingRegressor(n_estimators=2, max_depth=6, subsample=0.8, backend=name, **settings)
        for name in ("cpu", "reference")
    ]
    for model in models:
        model.set_params(derived_features=None).fit(features.mask(gaps), y[:900])
    assert model_bytes(models[0]) == model_bytes(models[1])


def test_a_user_s_objective_is_asked_once_a_round_though_its_hessians_change_their_shape():
    def fit(backend):
        calls = []

        def changing(labels, margins):
            calls.append(margins.sum())
            return margins - labels, np.ones_like(margins) + np.arange(3) * (len(calls) > 3)

        model = hr.BoostingRegressor(objective=changing, n_estimators=6, backend=backend)
        return model_bytes(model.fit(X[:300], Y[:300])), calls

    (model, calls), expected = fit("cpu"), fit("reference")
    assert (model, calls) == expected
    assert len(set(calls)) == len(calls) == 6


def test_early_stopping_grows_no_round_in_vain(monkeypatch):
    grown, boost = [], Booster.boost
    monkeypatch.setattr(Booster, "boost", lambda *a: grown.append(boost(*a)) or grown[-1])
    model = hr.BoostingRegressor(learning_rate=0.5, n_estimators=500, early_stopping_rounds=9)
    model.fit(X[:500], Y[:500, 0], eval_set=[(X[500:], Y[500:, 0])])
    assert sum(map(len, grown)) == model.best_iteration_ + 10
    assert len(grown) < model.best_iteration_ + 10


@pytest.mark.parametrize(
    "model",
    [
        hr.ForestRegressor(),
        hr.ForestRegressor(max_features=1, min_samples_leaf=5),
        hr.BoostingRegressor(objective="reg:normal"),
        hr.BoostingRegressor(objective="reg:pseudohubererror", split_outputs=2),
        hr.BoostingRegressor(monotone_constraints={0: 1}, interaction_constraints=[[0, 1]]),
        hr.BoostingRegressor(multi_strategy="one_output_per_tree", tree_method="approx"),
    ],
)
def test_other_fits_grow_whole_trees(monkeypatch, model):
    forbid(monkeypatch, Grower, "_batch_by_batch")
    assert model.set_params(n_estimators=3).fit(X, Y).predict(X).std() > 0


def test_callbacks_see_each_round_before_the_next_is_run():
    told = []
    model = hr.BoostingRegressor(effort="low")
    model.set_params(callbacks=lambda progress: told.append(progress) or len(told) == 7)
    assert model.fit(X, Y).best_iteration_ == 6
    assert [progress.iteration for progress in told] == list(range(7))


def test_a_round_that_overflows_is_named_as_on_the_core_s_path():
    messages = []
    for backend in ("cpu", "reference"):
        model = hr.BoostingRegressor(learning_rate=1e6, max_depth=1, backend=backend)
        with pytest.raises(DataError, match=r"In round [1-9]") as error:
            model.fit(X[:200], Y[:200])
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_fits_at_once_with_more_threads_than_cores(monkeypatch):
    monkeypatch.setattr(team, "usable_cores", lambda: 64)

    def fit(n_jobs):
        return model_bytes(hr.BoostingRegressor(n_estimators=40, n_jobs=n_jobs).fit(X, Y))

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(fit, [8] * 8)) == {fit(1)}


def test_a_fit_does_not_wait_for_a_helper_that_never_comes(monkeypatch):
    expected = model_bytes(hr.BoostingRegressor(n_estimators=9, n_jobs=1).fit(X, Y))
    monkeypatch.setattr(team.helpers, "invite", lambda *_, **__: None)
    assert model_bytes(hr.BoostingRegressor(n_estimators=9, n_jobs=2).fit(X, Y)) == expected


def test_a_fit_s_memory_goes_without_the_garbage_collector(monkeypatch):
    made, start = [], rows_module.CpuRows.__init__
    monkeypatch.setattr(
        rows_module.CpuRows,
        "__init__",
        lambda self, *a: start(self, *a) or made.append(weakref.ref(self)),
    )
    model = hr.BoostingRegressor(n_estimators=2, n_jobs=1).fit(X, Y)
    gc.disable()
    try:
        model.fit(X, Y)
        assert made[-1]() is None
    finally:
        gc.enable()
