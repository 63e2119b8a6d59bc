"""`checkpoint` and `init_model`."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hedgerow as hr
from hedgerow._model import checkpoints
from hedgerow.interfaces import DataError, ModelFileError, ParameterError
from problems import squared_error
from support import fit_on_ranks, mixed_table, model_bytes

X, Y = mixed_table(900)
# Mostly noise, so that the fit soon overfits and stops.
NOISY = Y + 2 * np.random.default_rng(0).normal(size=Y.shape)
DATA = {"X": X[:600], "y": NOISY[:600], "eval_set": [(X[600:], NOISY[600:])]}
MODEL = hr.BoostingRegressor(n_estimators=60, subsample=0.8, early_stopping_rounds=4, effort="low")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_WORK_PER_WRITE", -1)
    return tmp_path / "fit.checkpoint"


def interrupt(path, after, model=MODEL, data=DATA):
    def crash(progress):
        if progress.iteration == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        clone(model).set_params(checkpoint=path, callbacks=crash).fit(**data)


@pytest.fixture(scope="module")
def whole():
    """With pilots, whose choices a resumed fit takes from its checkpoint."""
    return clone(MODEL).set_params(effort="normal").fit(**DATA)


@pytest.mark.parametrize(("by", "cuts"), [("row", []), ("row", [0, 250]), ("column", [3])])
@pytest.mark.parametrize("rounds_left", [2, 9])
def test_a_resumed_fit_gives_the_same_bytes_on_any_ranks(path, whole, by, cuts, rounds_left):
    n_rounds = len(whole.evals_result_["validation_0"]["rmse"])
    assert n_rounds < 60
    interrupt(path, n_rounds - rounds_left, whole)
    rounds = set()
    again = clone(whole).set_params(checkpoint=path, callbacks=lambda p: rounds.add(p.iteration))
    assert model_bytes(fit_on_ranks(again, by, cuts, **DATA)[-1]) == model_bytes(whole)
    assert rounds == set(range(n_rounds - rounds_left, n_rounds))
    rounds.clear()
    assert model_bytes(again.fit(**DATA)) == model_bytes(whole)
    assert not rounds


@pytest.mark.parametrize("n_estimators", [2, 8])
def test_a_checkpoint_serves_any_number_of_rounds(path, n_estimators):
    interrupt(path, 5)
    model = clone(MODEL).set_params(n_estimators=n_estimators)
    expected = model_bytes(model.fit(**DATA))
    assert model_bytes(model.set_params(checkpoint=path).fit(**DATA)) == expected


@pytest.mark.parametrize(
    ("parameters", "data", "cause"),
    [
        ({"max_depth": 2}, {}, "max_depth='auto', not 2"),
        ({}, {"X": X[:600].assign(smooth=X.smooth[:600] + 1e-9)}, r"other data \(features\)\."),
        ({}, {"X": X[:600].assign(steps=-X.steps[:600])}, r"other data \(features\)\."),
        ({}, {"y": NOISY[:600, ::-1]}, r"other data \(labels\)\."),
        ({}, {"sample_weight": np.full(600, 2)}, "sample weights"),
        ({}, {"eval_set": [(X[700:], NOISY[700:])]}, "eval_set"),
    ],
)
def test_a_checkpoint_of_another_job_is_refused_and_kept(path, parameters, data, cause):
    interrupt(path, 2)
    before = path.read_bytes()
    with pytest.raises(ParameterError, match=cause):
        clone(MODEL).set_params(checkpoint=path, **parameters).fit(**DATA | data)
    assert path.read_bytes() == before


def test_a_default_fit_goes_on_with_the_settings_of_its_checkpoint(path, monkeypatch):
    model = hr.BoostingRegressor(n_estimators=8, checkpoint=path)
    short, seen = clone(model).fit(X, Y[:, 0]), []
    monkeypatch.setattr("hedgerow._train.tuning.settings.choose_automatic_values", None)
    model.set_params(n_estimators=20, callbacks=lambda progress: seen.append(progress.iteration))
    model.fit(X, Y[:, 0])
    assert seen == list(range(8, 20))
    assert model.params_ == short.params_ | {"n_estimators": 20}
    assert model.validation_ == short.validation_
    assert np.array_equal(model.predict(X, iteration_range=(0, 8)), short.predict(X))


TIMES = np.rec.fromarrays([Y[:300, 1] > -1, np.exp(Y[:300, 0])], names="event,time")
QUICK = {"n_estimators": 6, "effort": "low"}
NORMAL = hr.BoostingRegressor(objective="reg:normal", **QUICK)
QUANTILES = hr.BoostingRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9], **QUICK)
SMALL = {"X": X[:300], "y": Y[:300, 0]}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (NORMAL, SMALL["y"]),
        (QUANTILES, SMALL["y"]),
        (hr.BoostingSurvival(objective="survival:cox", cat_statistics=True, **QUICK), TIMES),
        (hr.BoostingSurvival(objective="survival:aft", **QUICK), TIMES),
        (hr.ForestRegressor(n_estimators=6, oob_score=True), SMALL["y"]),
    ],
)
def test_a_finished_checkpoint_is_the_model_and_serves_more_or_fewer_rounds(path, model, y):
    def fitted(n_estimators, checkpoint=None):
        own = clone(model).set_params(n_estimators=n_estimators, checkpoint=checkpoint)
        return model_bytes(own.fit(SMALL["X"], y))

    assert fitted(6, path) == model_bytes(hr.load(path))
    assert fitted(9, path) == fitted(9) == model_bytes(hr.load(path))
    before = path.read_bytes()
    assert fitted(4, path) == fitted(4)
    assert path.read_bytes() == before


@pytest.mark.parametrize("model", [NORMAL, QUANTILES])
def test_an_unfinished_checkpoint_gives_no_uncalibrated_intervals(path, model):
    interrupt(path, 3, model, SMALL)
    with pytest.raises(ModelFileError, match=r"not yet calibrated.*n_estimators=3 "):
        hr.load(path)
    with pytest.raises(ModelFileError, match="not yet calibrated"):
        clone(model).fit(**SMALL, init_model=path)
    ended = clone(model).set_params(n_estimators=3, checkpoint=path).fit(**SMALL)
    assert model_bytes(hr.load(path)) == model_bytes(ended)


@pytest.mark.parametrize("model", [MODEL, NORMAL])
def test_a_fit_that_a_callback_stopped_stays_stopped_while_it_has_callbacks(path, model):
    model = clone(model).set_params(n_estimators=6, early_stopping_rounds=None)
    again = clone(model).set_params(checkpoint=path, callbacks=lambda p: p.iteration == 2)
    stopped = model_bytes(again.fit(**SMALL))
    assert again._fitted.n_rounds == 3
    assert model_bytes(again.fit(**SMALL)) == stopped
    assert model_bytes(fit_on_ranks(again, "row", [100], **SMALL)[1]) == stopped
    again.set_params(callbacks=None)
    assert model_bytes(again.fit(**SMALL)) == model_bytes(model.fit(**SMALL))


def huber(limit):
    return lambda y, margin: ((margin - y).clip(-limit, limit), np.ones_like(y))


def power_error(power):
    return lambda y, predicted: np.mean(abs(y - predicted) ** power)


@pytest.mark.parametrize("cuts", [[], [250]])
@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [("objective", huber, "objective"), ("eval_metric", power_error, "metric")],
)
def test_an_edited_function_is_refused_and_an_equal_one_is_not(path, name, make, cause, cuts):
    model = clone(MODEL).set_params(n_estimators=5, **{name: make(2)})
    interrupt(path, 3, model)
    before, again = path.read_bytes(), clone(model).set_params(checkpoint=path)
    with pytest.raises(ParameterError, match=f"another version of the {cause} <lambda>"):
        fit_on_ranks(again.set_params(**{name: make(3)}), "row", cuts, **DATA)
    assert path.read_bytes() == before
    resumed = fit_on_ranks(again.set_params(**{name: make(2)}), "row", cuts, **DATA)[0]
    assert model_bytes(resumed) == model_bytes(model.fit(**DATA))


def test_a_function_that_is_random_or_rests_on_a_rank_s_rows_is_not_taken_for_edited(path):
    random = np.random.default_rng(0)

    def noisy(y, margin):
        return margin - y + random.normal(size=y.shape), np.ones_like(y)

    def centred(y, margin):
        return margin - y + y.mean(), np.ones_like(y)

    for own in (
        {"objective": noisy},
        {"objective": centred},
        {"eval_metric": lambda *_: random.random()},
    ):
        model = hr.BoostingRegressor(n_estimators=4, effort="low", **own)
        interrupt(path, 2, model)
        resumed = fit_on_ranks(model.set_params(checkpoint=path), "row", [250], **DATA)[0]
        assert resumed._fitted.n_rounds == 4
        path.unlink()


def test_a_checkpoint_of_an_earlier_release_loads_but_is_not_resumed(path):
    model = clone(NORMAL).set_params(checkpoint=path).fit(**SMALL)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    members["header.json"] = json.dumps(header | {"checkpoint": header["checkpoint"]["digests"]})
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.warns(UserWarning, match="never calibrated"):
        assert np.array_equal(hr.load(path).predict(X), model.predict(X))
    with pytest.raises(ParameterError, match=r"earlier release.*init_model"):
        model.fit(**SMALL)


def test_another_file_is_never_overwritten_by_a_checkpoint(path):
    model = hr.BoostingRegressor(n_estimators=1, checkpoint=path)
    path.write_text("notes")
    with pytest.raises(ModelFileError, match="checkpoint"):
        model.fit(X, Y)
    hr.BoostingRegressor(n_estimators=1).fit(X, Y).save(path)
    with pytest.raises(ParameterError, match="use init_model"):
        model.fit(X, Y)


@pytest.mark.parametrize("by", ["row", "column"])
@pytest.mark.parametrize("classify", [False, True])
def test_continuing_on_the_same_data_is_one_long_fit(path, by, classify):
    kind = hr.BoostingClassifier if classify else hr.BoostingRegressor
    y = np.digitize(Y[:, 0], [-1, 1]) if classify else Y
    model, data = kind(effort="low", subsample=0.7, categorical_features=["steps"]), (X, y)
    clone(model).set_params(n_estimators=3).fit(*data, eval_set=[data]).save(path)
    model.set_params(n_estimators=4)
    continued = fit_on_ranks(model, by, [3], *data, eval_set=[data], init_model=path)[0]
    whole = model.set_params(n_estimators=7).fit(*data, eval_set=[data])
    assert model_bytes(continued) == model_bytes(whole)


def test_continuing_on_new_data_keeps_old_predictions_and_learns_new_categories():
    levels = np.arange(2000) % 100
    frame = pd.DataFrame({"level": levels, "noise": np.arange(2000) % 7})
    y, old = np.sin(levels) * 100, levels % 3 > 0
    first = hr.BoostingRegressor(n_estimators=20, categorical_features=["level"])
    first.fit(frame[old], y[old])
    second = hr.BoostingRegressor(n_estimators=20).fit(
        frame[["noise", "level"]], y, init_model=first
    )
    assert np.array_equal(second.predict(frame, iteration_range=(0, 20)), first.predict(frame))
    assert first.score(frame, y) < 0.8 < 0.99 < second.score(frame, y)


def test_a_model_that_cannot_be_continued_is_refused():
    first = hr.BoostingRegressor(n_estimators=1).fit(X, Y)
    with pytest.raises(ParameterError, match="init_model is a BoostingRegressor"):
        hr.BoostingClassifier().fit(X, Y > 0, init_model=first)
    with pytest.raises(ParameterError, match="scaled targets"):
        hr.BoostingRegressor(objective=squared_error).fit(X, Y, init_model=first)
    with pytest.raises(DataError, match="smooth"):
        hr.BoostingRegressor().fit(X.drop(columns="smooth"), Y, init_model=first)
    with pytest.raises(DataError, match="'steps' is not categorical"):
        hr.BoostingRegressor(categorical_features=["steps"]).fit(X, Y, init_model=first)
