"""Stored columns reach the model, and the predictions, with the values that were written."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import hedgerow as hr
from hedgerow_io.reading.json_records import read_json
from readers.helpers import SETTINGS, refused_in_prediction, refused_in_training, write


@pytest.fixture
def model(train):
    write("data.csv", "x,y\n" + "1,1.5\n2,2.5\n,9\n" * 5)
    return train("data.csv")


@pytest.mark.parametrize("index", [["__null_dask_index__"], ["id"], ["id", "part"]])
@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_a_stored_row_index_is_no_feature_but_can_be_kept(train, predict, index, suffix):
    ids = [3, 4, 7, 9]
    frame = pd.DataFrame({"x": [1, 2, 1, 2], "y": [0.5, 1, 2, 3]} | dict.fromkeys(index, ids))
    getattr(frame.set_index(index), f"to_{suffix}")(path := f"data.{suffix}")
    assert train(path).schema.names == ("x",)
    assert predict(path, index[0])[index[0]] == ids
    data = hr.Dataset.scan(ds.dataset(path, format=suffix), "y")
    assert hr.BoostingRegressor(**SETTINGS, backend="reference").fit(data).n_features_in_ == 1


def test_an_index_that_is_asked_for_is_a_feature(train):
    pd.DataFrame({"x": [1, 2], "y": [0.5, 1]}, pd.Index(["a", "b"], name="c")).to_parquet("d")
    assert train("d", "--categorical c", categorical_features=["c"]).schema.names == ("x", "c")


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
@pytest.mark.parametrize(
    ("other", "is_refused"),
    [
        (pa.array([5.0, None]), False),
        (pa.array([5, None], pa.uint64()), False),
        (pa.array([0.5, None]), True),
        (pa.array([2**63 + 1, None], pa.uint64()), True),
    ],
)
def test_kept_integers_are_unchanged_or_refused(model, predict, other, is_refused, suffix):
    write("new/_SUCCESS", "")
    for name, ids in (("a", pa.array([2**60 + 1, -1])), ("b", other)):
        frame = pa.table({"x": [1, 2], "id": ids}).to_pandas(types_mapper=pd.ArrowDtype)
        getattr(frame, f"to_{suffix}")(f"new/{name}.{suffix}")
    assert len(predict("new")["y"]) == 4
    if is_refused:
        refused_in_prediction("new", "id", "Column 'id' .* would change a value")
    else:
        assert predict("new", "id")["id"] == [2**60 + 1, -1, 5, None]


def test_a_dropped_column_may_differ_between_files(train):
    write("data/a.parquet", x=[1, 2], note=["a", "b"], y=[0.5, 1])
    write("data/b.parquet", x=[1.5, 2], note=[1, 2], y=[2, 3])
    assert train("data", "--drop note", drop="note").schema.names == ("x",)


@pytest.mark.parametrize("ids", [[12345678901234567890123, 7], [2**64 - 1, 7], [2**60 + 1, 0.5]])
@pytest.mark.parametrize("form", ["{}\n{}\n", "[{}, {}]"])
def test_long_numbers_in_json_keep_their_digits(model, predict, ids, form):
    write("new.json", form.format(*(f'{{"x": 1, "id": {own}}}' for own in ids)))
    assert predict("new.json", "id")["id"] == ids


@pytest.mark.parametrize("form", ["{}\n{}\n", "[{}, {}]"])
def test_nan_in_json_is_missing(model, predict, form):
    write("new.json", form.format('{"x": NaN, "name": "a"}', '{"x": 1, "name": NaN}'))
    expected = model.predict([{"x": np.nan}, {"x": 1}]).tolist()
    assert predict("new.json", "name") == {"name": ["a", None], "y": expected}


def test_json_lines_give_the_table_of_a_list_of_records():
    records = [{"x": at, "day": "2024-01-31"} for at in range(60_000)]
    for at in range(10_000, 60_000, 10_000):
        records[at] = {f"key {60_000 - at}": None, "x": 0.5, "flag": True}
    lines = read_json("\n".join(map(json.dumps, records)).encode(), "utf-8")
    assert lines.equals(read_json(json.dumps(records).encode(), "utf-8"))


def test_json_lines_in_another_encoding_need_its_name():
    content = '{"city": "Málaga"}\n{"city": "Oslo"}\n'.encode("cp1252")
    assert read_json(content, "cp1252")["city"].to_pylist() == ["Málaga", "Oslo"]
    with pytest.raises(UnicodeError):
        read_json(content, "utf-8")


def test_a_fault_in_json_lines_has_its_line():
    write("data.jsonl", '{"x": 1, "y": 2}\n\n{"x": nope, "y": 2}\n')
    refused_in_training("data.jsonl", "line 3")


def test_an_int96_timestamp_far_ahead_keeps_its_date(train, predict):
    days = [dt.datetime(2020, 1, 1), dt.datetime(2024, 1, 1), dt.datetime(9999, 12, 31)] * 4
    table = pa.table({"until": days, "y": [5.0, 0.0, 9.0] * 4})
    pq.write_table(table, "data.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    train("data.parquet")
    expected = hr.BoostingRegressor(**SETTINGS, backend="reference").fit(table, "y").predict(table)
    assert predict("data.parquet", "until") == {"until": days, "y": expected.tolist()}
