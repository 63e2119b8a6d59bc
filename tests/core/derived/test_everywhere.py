"""Derived features with each way to train, to predict and to explain."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import hedgerow as hr
from hedgerow.interfaces import DataError, ExportError
from hedgerow.testing import run_ranks
from hedgerow_io.cli.commands import cli
from support import explained, fit_on_ranks, model_bytes, shrink_batches, tickets

X, Y = tickets(400)
NEW_X, NEW_Y = tickets(150, seed=1)
for frame in (X, NEW_X):
    frame["till"] = (frame.index * 7 % 31).astype(str)
SMALL = {"n_estimators": 4, "max_depth": 4}


@pytest.fixture(scope="module")
def model():
    return hr.BoostingRegressor(n_estimators=60).fit(X, Y)


def scanned(cuts, *by_row, **keywords):
    def batches():
        for rows in map(slice, [0, *cuts], [*cuts, None]):
            yield tuple(own if own is None else own[rows] for own in by_row)

    return hr.Dataset.scan(batches, None, **keywords)


ESTIMATORS = [
    hr.BoostingRegressor(**SMALL),
    hr.BoostingRegressor(n_estimators=3),
    hr.BoostingRegressor(**SMALL, derived_features=None),
    hr.BoostingRegressor(**SMALL, text_features=["team"], max_bin=300, cat_statistics=True),
    hr.BoostingRegressor(**SMALL, tree_method="approx", colsample_bytree={"nearest": 0.7}),
    hr.BoostingRegressor(**SMALL, objective="reg:normal", early_stopping_rounds=2),
    hr.BoostingRegressor(**SMALL, monotone_constraints={"size": 1, "due": 1}),
    hr.BoostingClassifier(**SMALL, interaction_constraints=[[0, 1], [2, 3, 6]]),
    hr.ForestClassifier(**SMALL, oob_score=True),
]


@pytest.mark.filterwarnings("ignore:Nearly every row")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=range(len(ESTIMATORS)))
@settings(max_examples=3)
@given(st.lists(st.integers(0, 400), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_one_model_however_it_is_trained(tmp_path_factory, estimator, cuts, is_large, has_weights):
    cuts, cache, parameters = sorted(cuts), tmp_path_factory.mktemp("cache"), estimator.get_params()
    y, new_y = Y, NEW_Y
    if hasattr(estimator, "predict_proba"):
        y, new_y = (np.digitize(own, [5, 8]) for own in (Y, NEW_Y))
    weights = np.arange(400) % 4 if has_weights else None
    watch = {"eval_set": [(NEW_X, new_y)]} if "eval_metric" in parameters else {}

    def fitted(*data, eval_set=None, **changes):
        more = {"eval_set": eval_set or watch["eval_set"]} if watch else {}
        return model_bytes(clone(estimator).set_params(**changes).fit(*data, **more))

    with pytest.MonkeyPatch.context() as patch:
        if is_large:
            shrink_batches(patch)
            patch.setattr("hedgerow._train.deriving.texts._SAMPLE_ROWS", 250)
        wanted = fitted(X, y, weights, n_jobs=1)
        assert fitted(pl.from_pandas(X), y, weights, n_jobs=3) == wanted
        assert fitted(pa.table(X), y, weights, backend="reference") == wanted
        for by, own in {"row": cuts, "column": [cut % 9 for cut in cuts]}.items():
            on_ranks = fit_on_ranks(estimator, by, sorted(own), X, y, weights, **watch)
            assert set(map(model_bytes, on_ranks)) == {wanted}
        if parameters.get("tree_method") == "approx":
            return
        made_with = {name: parameters[name] for name in ("max_bin", "text_features")}
        data = pickle.loads(pickle.dumps(hr.Dataset(X, y, weights, **made_with)))
        assert fitted(data, eval_set=[hr.Dataset(NEW_X, new_y, like=data)]) == wanted
        for folder in (None, cache, cache):
            data = scanned(cuts, X, y, weights, cache=folder, **made_with)
            held_out = scanned([70], NEW_X, new_y, like=data, cache=folder)
            assert fitted(data, eval_set=[held_out]) == wanted


def test_a_cache_notices_other_texts_and_another_zone(tmp_path):
    def fitted(frame, held_out, cache):
        data = scanned([200], frame, Y, cache=cache)
        held_out = scanned([70], held_out, NEW_Y, like=data, cache=cache)
        return model_bytes(hr.BoostingRegressor(**SMALL).fit(data, eval_set=[held_out]))

    moved = X.assign(opened=X.opened.dt.tz_convert("Asia/Tokyo"))
    edited = NEW_X.assign(note=NEW_X.note.where(NEW_X.index < 70, "a refund"))
    cases = [(X, NEW_X), (X, edited), (moved, edited)]
    cached = [fitted(*own, tmp_path) for own in cases]
    assert cached == [fitted(*own, None) for own in cases]
    assert len(set(cached)) == 3


def test_a_subset_learns_from_its_own_rows_alone():
    rows = np.random.default_rng(0).integers(300, size=350)
    subset = scanned([100, 250], X, np.where(np.arange(400) < 300, Y, -Y)).take(rows)
    ours, plain = (
        hr.BoostingRegressor(**SMALL, max_bin=256).fit(*own)
        for own in ([subset], [hr.Dataset(X, Y).take(rows)])
    )
    assert model_bytes(ours) == model_bytes(plain)


@pytest.mark.parametrize("by", ["broadcast", "local"])
def test_forests_whose_ranks_grow_their_own_trees(by):
    def fit(ranks):
        forest = hr.ForestRegressor(
            n_estimators=12, communicator=ranks, data_split=by, gather_trees=False
        )
        own = [hr.shard(table, ranks.rank, 2) for table in (X, Y)]
        binned = model_bytes(
            forest.fit(hr.Dataset(*own, communicator=ranks, data_split=by)).gather()
        )
        assert model_bytes(forest.fit(*own).gather()) == binned
        forest.fit(*own)
        return forest.score(NEW_X, NEW_Y), forest.feature_importances_, forest.gather()

    score, importances, forest = run_ranks(2, fit)[0]
    assert score > 0.6
    assert np.array_equal(importances, forest.feature_importances_)
    if by == "broadcast":
        assert model_bytes(forest) == model_bytes(hr.ForestRegressor(n_estimators=12).fit(X, Y))


def test_a_resumed_fit_has_the_same_bytes(tmp_path):
    resumed = hr.BoostingRegressor(**SMALL, checkpoint=tmp_path / "saved.hrw").fit(X, Y)
    whole = hr.BoostingRegressor(n_estimators=7, max_depth=4).fit(X, Y)
    assert model_bytes(resumed.set_params(n_estimators=7).fit(X, Y)) == model_bytes(whole)


@pytest.mark.filterwarnings("ignore:Nearly every row")
@pytest.mark.parametrize("derived_features", ["auto", None])
def test_a_model_is_continued_with_its_own_features(derived_features):
    first = hr.BoostingRegressor(**SMALL, derived_features=derived_features).fit(X, Y)
    more = hr.BoostingRegressor(**SMALL)
    wanted = model_bytes(more.fit(X, Y, init_model=first))
    assert more.derived_features_ == first.derived_features_
    assert np.array_equal(more.predict(NEW_X, iteration_range=(0, 4)), first.predict(NEW_X))
    for by, cuts in {"row": [150], "column": [3]}.items():
        assert model_bytes(fit_on_ranks(more, by, cuts, X, Y, init_model=first)[1]) == wanted
    predicted = more.predict(NEW_X)
    assert np.array_equal(more.fit(hr.Dataset(X, Y), init_model=first).predict(NEW_X), predicted)
    more.fit(NEW_X[NEW_X.columns[::-1]], NEW_Y, init_model=first, eval_set=[(X, Y)])
    assert more.best_score_ == pytest.approx(more.evaluate(X, Y)["rmse"], rel=1e-5)


def test_records_frames_and_files_predict_alike(model, tmp_path):
    assert model.score(NEW_X, NEW_Y) > 0.85
    model.save(tmp_path / "model.hrw")
    loaded, wanted = hr.Model.load(tmp_path / "model.hrw"), model.predict(NEW_X).tolist()
    records = NEW_X.to_dict("records")
    assert [loaded.predict(own)[0] for own in records] == wanted
    assert loaded.predict(records).tolist() == wanted
    assert loaded.predict(pl.from_pandas(NEW_X[NEW_X.columns[::-1]])).tolist() == wanted
    assert loaded.predict(NEW_X[:0]).shape == loaded.predict([]).shape == (0,)
    NEW_X.to_parquet(tmp_path / "new.parquet")
    NEW_X.to_csv(tmp_path / "new.csv", index=False)
    for name in ("new.parquet", "new.csv"):
        assert pa.concat_tables(loaded.predict_batches(tmp_path / name))[0].to_pylist() == wanted
    with pytest.raises(DataError, match="column 'note' of X, which held text"):
        loaded.predict(records[0] | {"note": 3})


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_the_command_line_trains_the_model_of_a_frame(tmp_path, form):
    # A CSV file has no time zones, and its reader would take the price for a number.
    frame = X if form == "parquet" else X[["note", "title", "team"]]
    frame = frame.assign(title=frame.title.where(frame.index % 2 == 0, frame.title.str.upper()))
    path = tmp_path / f"tickets.{form}"
    getattr(frame.assign(hours=Y), f"to_{form}")(path, index=False)
    command = ["train", str(path), "--target", "hours", "--set", "n_estimators=9"]
    result = CliRunner().invoke(cli, [*command, "--output", str(tmp_path / "model.hrw")])
    assert result.exit_code == 0, result.output
    wanted = hr.BoostingRegressor(n_estimators=9).fit(frame, Y).predict(NEW_X)
    assert np.array_equal(hr.load(tmp_path / "model.hrw").predict(NEW_X), wanted)


def test_explanations_speak_of_the_input_columns(model):
    shap = hr.shap_values(model, NEW_X)
    assert shap.feature_names == list(X.columns) == list(model.feature_names_in_)
    np.testing.assert_allclose(explained(model, NEW_X)[:, 0], model.predict(NEW_X), rtol=1e-5)
    is_refund = NEW_X.note.str.contains("refund", na=False)
    assert shap.values[is_refund, 0].mean() - shap.values[~is_refund, 0].mean() > 3
    assert model.feature_importances_.argmax() == model.target_importances_[0].argmax() == 0
    assert model.feature_importances_.shape == (model.n_features_in_,) == (8,)
    assert model.feature_importances_.sum() == pytest.approx(1)
    split_on = set(hr.trees_table(model).feature.dropna())
    assert {"text score of note", "weekday of opened", "number in price", "size"} <= split_on
    assert all(own in hr.describe(model) for own in ("Columns (8,", "free text", "length of note"))


def test_a_derived_feature_meets_only_what_its_column_may():
    model = hr.BoostingRegressor(**SMALL, interaction_constraints=[["note", "size"], ["opened"]])
    nodes = hr.trees_table(model.set_params(n_estimators=12).fit(X, Y)).dropna(subset="feature")
    each = [{name.split()[-1] for name in own} for _, own in nodes.groupby("tree").feature]
    assert {"note", "size"} in each
    assert all(own <= {"note", "size"} or len(own) == 1 for own in each)


@pytest.mark.parametrize("name", ["model.json", "model.onnx"])
def test_an_export_refuses_and_names_the_remedies(model, tmp_path, name):
    with pytest.raises(
        ExportError, match=r"of note.*inputs='columns'.*hedgerow\.Model.*derived_features=None"
    ):
        hr.export(model, tmp_path / name)


def test_columns_without_names_have_their_features_too():
    rows = pd.DataFrame({"size": X["size"], "note": X.note}).to_numpy(object)
    model = hr.BoostingRegressor(**SMALL).fit(rows, Y)
    assert model.derived_features_ == ["length of x1", "text score of x1"]
    assert set(hr.trees_table(model).feature.dropna()) >= {"x0", "text score of x1"}
