"""`hr.Model`, which predicts without an estimator."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse

import hedgerow as hr
from hedgerow.interfaces import ParameterError
from problems import problems
from support import mixed_table

X, Y = mixed_table(400)

SERVICE = """
import json, sys
import hedgerow as hr
light = sorted({"numpy", "narwhals", "pluggy"} & sys.modules.keys())
model, record = hr.Model.load(sys.argv[1]), json.loads(sys.argv[2])
found = model.predict(record).tolist(), model.predict_proba([record]).tolist()
heavy = sorted({"sklearn", "scipy", "pandas", "numba", "pyarrow"} & sys.modules.keys())
print(json.dumps([light, heavy, *found]))
"""


def test_a_service_imports_none_of_the_training_stack(tmp_path):
    estimator = hr.BoostingClassifier(n_estimators=5).fit(X, np.where(Y[:, 0] > 0, "up", "down"))
    estimator.save(path := tmp_path / "model.hrw")
    record = json.loads(X[:1].to_json(orient="records", double_precision=15))[0]
    command = [sys.executable, "-c", SERVICE, path, json.dumps(record)]
    light, heavy, classes, chances = json.loads(subprocess.check_output(command))
    assert light == heavy == []
    assert classes == estimator.predict(record).tolist()
    assert chances == estimator.predict_proba(record).tolist()


@settings(max_examples=60)
@given(problems())
def test_numpy_gives_the_bytes_of_the_cpu_back_end(tmp_path_factory, problem):
    estimator, path = problem.fit(), tmp_path_factory.mktemp("model") / "model.hrw"
    estimator.save(path)
    model, more = hr.Model.load(path), {"base_margin": problem.offsets}
    for table in (problem.X, sparse.csr_array(problem.X)):
        for name in {"predict", "predict_proba", "predict_margin"} & set(dir(estimator)):
            ours, theirs = (getattr(own, name)(table, **more) for own in (model, estimator))
            assert (ours.shape, ours.tobytes()) == (theirs.shape, theirs.tobytes())
        assert np.array_equal(model.apply(table), estimator.apply(table))
    assert type(model._predictor(None).backend).__name__ == "NumpyBackend"


def test_a_busy_model_moves_to_the_cpu_back_end(tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow._model.model._WORTH_A_BACKEND", 3000)
    hr.BoostingRegressor(n_estimators=5, effort="low").fit(X, Y).save(tmp_path / "model.hrw")
    model, found = hr.Model.load(tmp_path / "model.hrw"), {}
    for _ in range(2):
        predicted = model.predict(X)
        found[type(model._predictor(None).backend).__name__] = predicted.tobytes()
    assert list(found) == ["NumpyBackend", "CpuBackend"]
    assert len(set(found.values())) == 1


def test_an_estimator_s_model_saves_pickles_and_continues(tmp_path):
    estimator = hr.BoostingRegressor(n_estimators=3, effort="low").fit(X, Y)
    model = estimator.model_
    assert isinstance(model, hr.Model)
    assert model is estimator.model_
    model.save(tmp_path / "model.hrw")
    estimator.save(tmp_path / "estimator.hrw")
    assert (tmp_path / "model.hrw").read_bytes() == (tmp_path / "estimator.hrw").read_bytes()
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), estimator.predict(X))
    assert model.predict_frame(X).equals(estimator.predict_frame(X))
    longer = [
        hr.BoostingRegressor(n_estimators=2, effort="low").fit(X, Y, init_model=start).predict(X)
        for start in (model, estimator)
    ]
    assert np.array_equal(*longer)
    with pytest.raises(AttributeError):
        model.trees = None


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.predict_proba(X), "need a classifier"),
        (lambda model: model.predict_time(X), "need a survival model"),
        (lambda model: model.predict(X, return_std=True), "reg:normal"),
        (lambda model: model.staged_predict(X), "A forest has no stages"),
    ],
)
def test_a_method_of_another_task_is_refused(call, cause):
    with pytest.raises(ParameterError, match=cause):
        call(hr.ForestRegressor(n_estimators=1).fit(X, Y).model_)
