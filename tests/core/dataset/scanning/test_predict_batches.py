import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import hedgerow as hr
from core.dataset.scanning.helpers import FEATURES
from hedgerow.interfaces import DataError, ParameterError, sources

SMALL = {"n_estimators": 3, "max_depth": 3}


def test_kept_columns_stay_beside_their_predictions(frame, parts):
    model = hr.BoostingRegressor(**SMALL).fit(frame[FEATURES], frame[["y", "z"]])
    shuffled = frame.set_index(frame.id[::-1].to_numpy())
    for source in (parts, pl.from_pandas(frame).lazy(), lambda: [shuffled[:9], shuffled[9:]]):
        table = pa.concat_tables(model.predict_batches(source, keep=["id", "y"]))
        assert table.column_names == ["id", "y", "y_predicted", "z"]
        assert np.array_equal(table.to_pandas(), np.c_[frame.id, frame.y, model.predict(frame)])


@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
def test_classes_and_probabilities(frame, parts, kind):
    model = kind(**SMALL).fit(frame[FEATURES], frame.grade)
    classes = pa.concat_tables(model.predict_batches(parts))
    assert classes.to_pydict() == {"grade": model.predict(frame).tolist()}
    chances = pa.concat_tables(model.predict_batches(parts, proba=True))
    assert chances.column_names == ["grade_high", "grade_low", "grade_mid"]
    assert np.array_equal(chances.to_pandas(), model.predict_proba(frame))


def test_margins_and_a_model_without_names(frame, caplog):
    X = frame[FEATURES[:4]].to_numpy()
    model = hr.BoostingRegressor(**SMALL).fit(X, frame.y.to_numpy(), base_margin=frame.z)
    (rows := frame[["id", *FEATURES[:4], "z"]]).to_parquet("new.parquet")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        (table,) = model.predict_batches(lambda: [rows], keep="id", base_margin="z")
    (from_file,) = model.model_.predict_batches("new.parquet", keep="id", base_margin="z")
    assert caplog.messages == ["Matched the file's columns to the model's features by position."]
    assert from_file == table
    assert np.array_equal(table["prediction"], model.predict(X, base_margin=frame.z))


def test_faults_name_the_file_and_the_cause(frame, parts):
    model = hr.BoostingRegressor(**SMALL).fit(frame[FEATURES], frame.y)
    with pytest.raises(DataError, match="No files match"):
        model.predict_batches("*.parquet")
    with pytest.raises(ParameterError, match="needs a classifier"):
        model.predict_batches(parts, proba=True)
    with pytest.raises(DataError, match=r"no column 'idd', which keep names.*'id'"):
        list(model.predict_batches(parts, keep=["idd"]))
    frame.drop(columns="few").to_parquet(parts / "part-9.parquet")
    with pytest.raises(DataError, match=r"part-9\.parquet: It lacks .*'few'"):
        list(model.predict_batches(parts))


def test_many_outputs_make_smaller_batches(frame, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_CELLS", 100 * 40)
    X, rows = frame[FEATURES[:4]][:250], frame[:250]
    model = hr.BoostingClassifier(**SMALL).fit(X, np.arange(250) % 40)
    for batch in (rows, pl.from_pandas(rows), pa.table(rows)):
        tables = list(model.predict_batches([batch].copy, keep="id", proba=True))
        assert [table.num_rows for table in tables] == [100, 100, 50]
        found = pa.concat_tables(tables).to_pandas()
        assert np.array_equal(found, np.c_[rows.id, model.predict_proba(X)])
    model.fit(matrix := sparse.coo_array(X.to_numpy()), np.arange(250) % 40)
    tables = list(model.predict_batches(lambda: [matrix]))
    assert len(tables) == 3
    assert np.array_equal(pa.concat_tables(tables).column(0), model.predict(matrix))
