"""A table that is binned once, and fitted on many times."""

import gc
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold

import hedgerow as hr
from hedgerow._dataset import binning, subsets
from hedgerow.interfaces import DataError, ParameterError
from support import mixed_table, model_bytes

X, Y = mixed_table(600)
DATA = hr.Dataset(X, Y)
BOOSTING = hr.BoostingRegressor(n_estimators=4, subsample=0.8)
FOREST = hr.ForestRegressor(n_estimators=3, max_depth=5, oob_score=True, n_jobs=2)


@pytest.fixture(autouse=True)
def _masks_on_small_tables(monkeypatch):
    monkeypatch.setattr(subsets, "_MASKED_CELLS", 0)


def fitted(model, *data, **more):
    return clone(model).fit(*data, **more)


@pytest.mark.parametrize("model", [BOOSTING, FOREST])
@pytest.mark.parametrize(
    "rows",
    [np.arange(500), np.arange(600)[::-1], np.arange(5, 600, 7), np.arange(700) % 400],
    ids=["most", "reversed", "few", "repeated"],
)
def test_a_subset_is_those_rows_on_the_parent_s_cuts(model, rows):
    weights = np.arange(600) % 5
    parent = hr.Dataset(X, Y, weights)
    copied = hr.Dataset(X.iloc[rows], Y[rows], weights[rows], like=parent)
    subset = parent.take(rows)
    assert len(subset) == len(rows)
    ours, theirs = fitted(model, subset), fitted(model, copied)
    assert model_bytes(ours) == model_bytes(theirs)
    if model is FOREST:
        np.testing.assert_array_equal(ours.oob_prediction_, theirs.oob_prediction_)


def test_a_subset_equals_a_fit_on_its_rows_where_each_value_has_a_bin():
    features = np.random.default_rng(0).integers(4, size=(600, 3))
    subset = hr.Dataset(features, Y).take(slice(100, None)).take(np.arange(500) % 4 > 0)
    rows = np.arange(100, 600)[np.arange(500) % 4 > 0]
    wanted = fitted(BOOSTING, features[rows], Y[rows])
    assert model_bytes(fitted(BOOSTING, subset)) == model_bytes(wanted)


def test_a_subset_has_its_parent_s_classes():
    y = np.digitize(Y[:, 0], [-1, 1])
    model = hr.BoostingClassifier(n_estimators=2).fit(hr.Dataset(X, y).take(y > 0))
    assert model.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("max_leaves", [None, 9])
def test_metrics_on_bins_are_those_of_the_predictions(backend, max_leaves):
    """The held-out rows have gaps, categories and extremes that training lacks."""
    held_out = X[400:].assign(smooth=X.smooth[400:].where(X.steps > -2) * 3, some="new")
    data = hr.Dataset(X[:400], Y[:400], backend=backend)
    model = clone(BOOSTING).set_params(backend=backend, max_leaves=max_leaves)
    sets = [(held_out, Y[400:]), hr.Dataset(held_out, Y[400:], like=data), data.take(range(50))]
    model.fit(data, eval_set=sets)
    pairs = [(held_out, Y[400:])] * 2 + [(X[:50], Y[:50])]
    for curves, pair in zip(model.evals_result_.values(), pairs, strict=True):
        assert curves["rmse"][-1] == model.evaluate(*pair)["rmse"]


def test_threads_share_one_data_set():
    models = [clone(m).set_params(random_state=s) for m in (BOOSTING, FOREST) for s in range(4)]
    wanted = [model_bytes(fitted(model, X, Y)) for model in models]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda m: model_bytes(fitted(m, DATA)), models)) == wanted


def test_the_table_is_let_go_and_the_labels_are_copied():
    features, y, weights = X.select_dtypes("number").to_numpy(), Y.copy(), np.ones(600)
    wanted = model_bytes(fitted(BOOSTING, features, y))
    data, alive = hr.Dataset(features, y, weights), weakref.ref(features)
    y[:], weights[::2] = 0, 0
    del features
    gc.collect()
    assert alive() is None
    assert model_bytes(fitted(BOOSTING, data)) == wanted


@pytest.mark.parametrize("cells", [1, 1500])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_frame_read_in_pieces_gives_the_same_model(monkeypatch, cells, convert):
    frame = X.assign(narrow=X.smooth.astype("f4") * 2, large=2**40 + X.steps, flag=X.steps > 0)
    arguments = {"sample_weight": np.arange(600) % 3, "eval_set": [(convert(frame[::2]), Y[::2])]}
    wanted = model_bytes(fitted(BOOSTING, frame, Y, **arguments))
    monkeypatch.setattr(binning, "_PIECE_CELLS", cells)
    monkeypatch.setattr(binning, "_FEW_PIECES", 1)
    assert model_bytes(fitted(BOOSTING, convert(frame), Y, **arguments)) == wanted


def test_a_frame_is_not_joined_into_one_array():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((100_000, 80), np.float32)).rename(columns=str)
    frame["wide"], y = random.random(len(frame)), random.random(len(frame))
    hr.Dataset(frame, y)  # Loading the kernels takes memory too.
    tracemalloc.start()
    hr.Dataset(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * frame.memory_usage().sum()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_another_back_end_or_process_takes_the_bins(store):
    features = store(X.select_dtypes("number").to_numpy())
    wanted, data = model_bytes(fitted(BOOSTING, features, Y)), hr.Dataset(features, Y)
    for other in (hr.Dataset(features, Y, backend="reference"), pickle.loads(pickle.dumps(data))):
        assert model_bytes(fitted(BOOSTING, other)) == wanted
    assert model_bytes(clone(BOOSTING).set_params(backend="reference").fit(data)) == wanted


def test_a_fit_goes_on_from_a_model_or_a_checkpoint_of_the_same_bins(tmp_path):
    recipe = clone(BOOSTING).set_params(effort="low")
    whole = model_bytes(fitted(recipe, X, Y, eval_set=[(X, Y)]))
    half = clone(recipe).set_params(n_estimators=2)
    first = fitted(half, X, Y, eval_set=[(X, Y)])
    assert model_bytes(fitted(half, DATA, eval_set=[DATA], init_model=first)) == whole
    half.set_params(checkpoint=tmp_path / "fit").fit(X, Y, eval_set=[(X, Y)])
    rounds = []
    half.set_params(n_estimators=4, callbacks=lambda progress: rounds.append(progress.iteration))
    assert model_bytes(half.fit(DATA, eval_set=[DATA])) == whole
    assert rounds == [2, 3]


def test_a_model_with_other_cuts_is_continued_from_the_values():
    first = fitted(BOOSTING, X[:300], Y[:300])
    longer = fitted(BOOSTING, X, Y, init_model=first, eval_set=[(X, Y)])
    assert longer.evals_result_["validation_0"]["rmse"][-1] == longer.evaluate(X, Y)["rmse"]
    assert longer.evaluate(X, Y)["rmse"] < first.evaluate(X, Y)["rmse"]


def test_the_estimator_takes_the_data_set_s_categorical_features():
    wanted = clone(BOOSTING).set_params(categorical_features=["steps"]).fit(X, Y)
    data = hr.Dataset(X, Y, categorical_features=["steps"])
    assert model_bytes(fitted(BOOSTING, data)) == model_bytes(wanted)


def test_cv_shares_the_bins():
    resolved = clone(BOOSTING).set_params(**fitted(BOOSTING, DATA).params_)
    fits = [
        fitted(resolved, DATA.take(train), eval_set=[DATA.take(test)]).evals_result_
        for train, test in KFold(3).split(X)
    ]
    wanted = np.mean([fit["validation_0"]["rmse"] for fit in fits], axis=0)
    np.testing.assert_array_equal(hr.cv(BOOSTING, DATA, cv=KFold(3))["test-rmse-mean"], wanted)


def test_cv_stratifies_a_subset_and_keeps_queries_whole():
    y = np.arange(600) >= 400
    model, data = hr.BoostingClassifier(n_estimators=1, eval_metric="auc"), hr.Dataset(X, y)
    assert np.isfinite(hr.cv(model, data.take(slice(200, None)), cv=2)["test-auc-mean"]).all()

    # Each query has its own label, which only a fold that splits the query could learn.
    queries = np.arange(600) % 6
    model = hr.BoostingRegressor(n_estimators=20, learning_rate=1, categorical_features=[0])
    errors = [
        hr.cv(model, hr.Dataset(queries[:, None], queries, qid=qid, categorical_features=[0]))
        for qid in (None, queries)
    ]
    assert errors[0]["test-rmse-mean"][-1] < 0.1 < 0.9 < errors[1]["test-rmse-mean"][-1]


def boost(*data, init_model=None, eval_set=None, **parameters):
    model = clone(BOOSTING).set_params(**parameters)
    return model.fit(*data, eval_set=eval_set, init_model=init_model)


def unseen():
    return hr.Dataset(X.assign(few="new"), Y, like=DATA)


def shifted():
    return hr.Dataset(X.assign(smooth=X.smooth + 0.1), Y)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: boost(DATA, Y), DataError, "y was given beside a Dataset.*Pass y to"),
        (lambda: fitted(FOREST, DATA, None, Y[:, 0]), DataError, "sample_weight was given beside"),
        (lambda: boost(DATA, eval_set=[(DATA, Y)]), DataError, "y was given beside"),
        (lambda: hr.cv(BOOSTING, DATA, Y), DataError, "y was given beside"),
        (lambda: boost(X), DataError, "requires y"),
        (lambda: boost(DATA, eval_set=DATA), ParameterError, "a list of Datasets"),
        (lambda: boost(DATA, max_bin=64), ParameterError, "max_bin=256.*max_bin=64.*the same"),
        (lambda: hr.Dataset(X, Y, max_bin=64, like=DATA), ParameterError, "same max_bin"),
        (lambda: hr.Dataset(X, Y, max_bin=1), ParameterError, "max_bin must be"),
        (lambda: boost(DATA, eval_set=[shifted()]), DataError, "other cuts.*like="),
        (lambda: boost(X, Y, eval_set=[shifted()]), DataError, "other cuts.*like="),
        (lambda: boost(DATA, eval_set=[hr.Dataset(X[["zeros"]], Y)]), DataError, "columns.*like="),
        (lambda: hr.Dataset(X[["zeros"]], Y, like=DATA), DataError, "lacks 6 of the columns"),
        (lambda: boost(DATA, categorical_features=["steps"]), ParameterError, "'steps'"),
        (lambda: boost(DATA, tree_method="approx"), ParameterError, "approx.*Pass X and y"),
        (lambda: boost(DATA, init_model=boost(shifted())), DataError, "other cuts.*like="),
        (lambda: boost(DATA, init_model=boost(X.assign(few="z"), Y)), DataError, "categories"),
        (lambda: boost(DATA, eval_set=[unseen()], unknown_category="error"), DataError, "'new'"),
        (lambda: fitted(FOREST, hr.Dataset(X, Y, None, Y)), ParameterError, "base_margin"),
        (lambda: DATA.take([0, 600]), DataError, "600 is out of range.*0 to 599"),
        (lambda: DATA.take([-1]), DataError, "-1 is out of range"),
        (lambda: DATA.take([0.5]), DataError, "whole row numbers"),
        (lambda: DATA.take([True, False]), DataError, "each of the 600 rows"),
        (lambda: boost(DATA.take([])), DataError, "no rows"),
        (lambda: hr.Dataset(X, Y[1:]), DataError, "inconsistent numbers"),
        (lambda: hr.Dataset(X, Y, np.zeros(600)), DataError, "weight is zero"),
        (lambda: hr.Dataset(X, Y, qid=[1, 2]), DataError, "qid has 2 rows"),
        (lambda: hr.Dataset(X, Y, like=X), ParameterError, "like must be a Dataset"),
        (lambda: boost(DATA).predict(DATA), DataError, "must be an array or a data frame"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
