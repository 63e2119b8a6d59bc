"""Python and the command line read a file in the same way."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow import _registry
from hedgerow.interfaces import DataError, ParameterError, PluginError
from hedgerow.testing import run_ranks
from hedgerow_io import Files
from readers.helpers import SETTINGS, command, write
from support import model_bytes

ROW = np.arange(90)
FRAME = pd.DataFrame(
    {
        "x": np.where(ROW % 9, ROW % 13 / 4, np.nan),
        "zip": np.array(["01234", "90210", "10001"])[ROW % 3],
        "shop": ROW % 4,
        "w": 1 + ROW % 2,
        "y": np.where(ROW == 5, np.nan, ROW % 13 + 9.0 * (ROW % 3)),
    }
)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def estimator(**more):
    return hr.BoostingRegressor(**SETTINGS, backend="reference", **more)


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_model_and_the_predictions_of_the_frame(train, predict, suffix):
    WRITERS[suffix](FRAME, path := f"data.{suffix}")
    model = train(path, "--weight w --categorical shop", weight="w", categorical_features=["shop"])
    in_memory = estimator(categorical_features=["shop"]).fit(FRAME.dropna(subset="y"), "y", "w")
    assert Path("m.hrw").read_bytes() == model_bytes(in_memory)
    assert model.predict(FRAME).shape == (90,)
    found = predict(path, "zip")
    assert found == {"zip": FRAME.zip.tolist(), "y": in_memory.predict(FRAME).tolist()}


def test_libsvm(train, predict):
    write("data.svm", "".join(f"{row % 5 / 2} 1:{row % 5} 3:{row}\n" for row in range(40)))
    model = train("data.svm", target=None)
    expected = model.predict(np.array([[0, row % 5, 0, row] for row in range(40)]))
    assert predict("data.svm") == {"label": expected.tolist()}


def test_options_have_the_same_effect(train):
    write("data.csv", "".join(f"00{row}#{row % 4 or -9}#{row / 2}\n" for row in range(30)))
    source = Files("data.csv", separator="#", names=["n", "x", "y"], missing=-9, numeric="n")
    model = train("data.csv", "--separator # --names n,x,y --missing -9 --numeric n", source)
    assert model.schema.missing_markers == ("-9",)


def test_categories_by_position_keep_their_text():
    write("data.csv", "x,code,y\n" + "1,007,1\n2,7,2\n3,12,3\n" * 3)
    model = estimator().fit(hr.Dataset.scan("data.csv", "y", categorical_features=[1]))
    assert model.model_.schema.columns[1].categories == ("007", "12", "7")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_held_out_files_take_the_training_types(suffix):
    WRITERS[suffix](FRAME, f"data.{suffix}")
    # By itself, this file's postcodes would be numbers.
    valid = FRAME[FRAME.zip != "01234"].astype({"zip": int}).rename(columns={"x": "X"})
    WRITERS[suffix](valid, f"valid.{suffix}")
    settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    command("train", f"data.{suffix}", "--target=y", f"--valid=valid.{suffix}", "-om", *settings)
    data = hr.Dataset.scan(f"data.{suffix}", "y")
    held_out = hr.Dataset.scan(f"valid.{suffix}", "y", like=data)
    assert model_bytes(estimator().fit(data, eval_set=[held_out])) == Path("m").read_bytes()


@pytest.mark.parametrize("by", ["row", "column"])
def test_ranks_share_out_a_csv_file(by):
    FRAME.to_csv("data.csv", index=False)

    def fit(ranks):
        data = hr.Dataset.scan("data.csv", "y", communicator=ranks, data_split=by)
        return model_bytes(estimator().fit(data))

    assert run_ranks(2, fit) == [model_bytes(estimator().fit(hr.Dataset.scan("data.csv", "y")))] * 2


def test_a_cached_csv_file_is_not_parsed_again(monkeypatch):
    FRAME.to_csv("data.csv", index=False)
    expected = model_bytes(estimator().fit(hr.Dataset.scan("data.csv", "y", cache="bins")))
    with monkeypatch.context() as patch:
        patch.setattr("hedgerow_io.sources.read_whole", None)
        assert (
            model_bytes(estimator().fit(hr.Dataset.scan("data.csv", "y", cache="bins"))) == expected
        )
    assert len(hr.Dataset.scan(Files("data.csv", skip_footer=9), "y", cache="bins")) == 80


def test_categories_in_capitals(train, predict):
    write("data.csv", "city,y\n" + "Oslo,1.5\nRome,7\nLima,20\n" * 9)
    model = train("data.csv")
    write("new.csv", "city\nOSLO\nrome\n")
    write("new.parquet", city=["OSLO", " rome"])
    expected = model.predict([{"city": "Oslo"}, {"city": "Rome"}]).tolist()
    assert predict("new.csv")["y"] == predict("new.parquet")["y"] == expected
    assert model.predict([{"city": "OSLO"}, {"city": "rome"}]).tolist() == expected


def test_notes_on_parquet_count_all_batches_and_come_once(train, caplog):
    for name in "ab":
        write(f"data/{name}.parquet", city=["Oslo", "Rome", "Rome"], y=[1.5, 2, None])
        write(f"new/{name}.parquet", city=["Oslo", "Lima"])
    list(train("data").predict_batches("new"))
    assert caplog.messages == [
        "Left out 2 rows with no value for the target.",
        "Column 'city': 2 of 4 values were not seen in training, such as 'Lima' in data row 2 of "
        "new/a.parquet.",
    ]


@pytest.mark.parametrize(
    ("text", "in_python", "in_a_shell"),
    [
        ("d,y\n01/02/2024,1\n", "Files(path, date_order='dmy')", "--date-order dmy"),
        ("n,y\n007,1\n12,2\n", "categorical_features=['n']", "--categorical n"),
        ("1,2\n3,4\n", "Files(path, no_header=True)", "pass --no-header and"),
    ],
)
def test_a_remedy_is_spelt_as_its_reader_would_write_it(text, in_python, in_a_shell):
    write("data.csv", text)
    assert in_a_shell in command("train", "data.csv", "--target=y", "-om", status=1).stderr
    with pytest.raises(DataError) as caught:
        hr.Dataset.scan("data.csv", "y")
    assert in_python in str(caught.value)
    assert "--" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seperator": ";"}, "Did you mean 'separator'"),
        ({"separator": ";;"}, "one character"),
        ({"date_order": "ydm"}, "one of 'dmy'"),
        ({"skip": -1}, "a number of lines"),
        ({"encoding": "klingon"}, "a text encoding"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ParameterError, match=message):
        hr.Dataset.scan(Files("data.csv", **options), "y")


def test_a_path_without_the_readers_says_what_to_install(monkeypatch):
    monkeypatch.setitem(_registry._installed().plugins, "source", [])
    monkeypatch.setattr("hedgerow._companions.find_spec", lambda name: None)
    with pytest.raises(PluginError, match="needs the package hedgerow-io"):
        hr.Dataset.scan("data.csv", "y")


def test_the_plugin_imports_no_reader():
    script = (
        "import sys, hedgerow_io.plugin; sys.exit(bool({'pyarrow', 'duckdb'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
