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
from hedgerow_cpu import rows, team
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


@pytest.mark.parametrize(
    "model",
    [
        hr.ForestRegressor(),
        hr.ForestRegressor(max_features=1, min_samples_leaf=5),
        hr.BoostingRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]),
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
    made, start = [], rows.CpuRows.__init__
    monkeypatch.setattr(
        rows.CpuRows, "__init__", lambda self, *a: start(self, *a) or made.append(weakref.ref(self))
    )
    model = hr.BoostingRegressor(n_estimators=2, n_jobs=1).fit(X, Y)
    gc.disable()
    try:
        model.fit(X, Y)
        assert made[-1]() is None
    finally:
        gc.enable()
