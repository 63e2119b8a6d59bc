"""Markers of missing values, other formats, and columns that look like something else."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import hedgerow as hr
from hedgerow.interfaces import DataError, ExportError
from hedgerow_io.cli.commands import cli

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame({"x": RANDOM.integers(1, 99, 200) / 4, "kind": RANDOM.choice(["a", "b"], 200)})
CLEAN.loc[::4, "x"], CLEAN.loc[::6, "kind"] = np.nan, None
CLEAN["y"] = CLEAN.x.fillna(50) + 9 * CLEAN.kind.isna()
TRAIN = "train --target y --set n_estimators=5 --set effort=low -o"
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
}


def saved(frame, format, name="data"):
    WRITERS[format](frame, path := f"{name}.{format}")
    return path


@pytest.fixture
def clean_predictions(run):
    run(f"{TRAIN} clean.hrw", saved(CLEAN, "csv", "clean"))
    return run("predict clean.hrw clean.csv").stdout


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("marker", [-999, 0, 9.99])
def test_the_model_remembers_its_markers(run, clean_predictions, format, marker):
    path = saved(marked := CLEAN.fillna({"x": marker, "kind": "-"}), format)
    run(f"{TRAIN} m.hrw --missing {marker} --missing -", path)
    result = run("predict m.hrw", path)
    assert (result.stdout, result.stderr) == (clean_predictions, "")
    assert run("evaluate m.hrw", path).stdout == run("evaluate clean.hrw clean.csv").stdout

    model, expected = hr.load("m.hrw"), hr.load("clean.hrw").predict(CLEAN)
    assert np.array_equal(model.predict(marked.astype({"x": "float32"})), expected)
    assert str(marker) in hr.describe(model)
    with pytest.raises(ExportError, match=f"reads {marker} as missing"):
        hr.export(model, "m.json")


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("marker", [-999, 0])
def test_markers_hold_in_arrays_and_leave_them_as_they_were(run, store, marker):
    run(f"{TRAIN} m.hrw --drop kind --missing {marker}", saved(CLEAN.fillna({"x": marker}), "csv"))
    model, rows = hr.load("m.hrw"), store(np.array([[marker], [np.nan], [0.25]]))
    first, missing, other = model.predict(rows)
    assert first == missing != other
    assert rows[0, 0] == marker


def test_markers_hold_in_libsvm(read):
    data = read("1 0:-999 1:2\n0 0:3\n", "data.svm", target=(), missing=("-999",))
    np.testing.assert_array_equal(data.features.toarray(), [[np.nan, 2], [3, 0]])
    with pytest.raises(DataError, match="0 cannot mean missing"):
        read("1 0:1\n", "data.svm", target=(), missing=("0",))


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("source", ["named", "unnamed", "piped"])
def test_every_format_gives_the_same_model(run, clean_predictions, format, source):
    path = Path(saved(CLEAN, format))
    name = {"named": str(path), "unnamed": "data", "piped": "-"}[source]
    Path("data").write_bytes(path.read_bytes())
    for line in (f"{TRAIN} m.hrw {name}", f"predict m.hrw {name}"):
        result = CliRunner().invoke(cli, line.split(), input=path.read_bytes())
        assert result.exit_code == 0, result.output
    assert Path("m.hrw").read_bytes() == Path("clean.hrw").read_bytes()
    assert result.stdout == clean_predictions


@pytest.mark.parametrize("format", ["json", "jsonl"])
@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d.%m.%Y", "%Y-%m-%dT%H:%M:%S.%fZ"])
def test_dates_in_json_are_read_as_in_csv(run, format, style):
    days = pd.date_range("2024-01-10", periods=len(CLEAN), freq="D").strftime(style)
    frame = CLEAN.assign(day=days.where(CLEAN.index != 3), y=np.arange(len(CLEAN)) / 2)
    for more in ("", "--categorical day"):
        found = set()
        for path in (saved(frame, "csv"), saved(frame, format)):
            run(f"{TRAIN} m.hrw {path} {more}")
            found.add((Path("m.hrw").read_bytes(), run(f"predict m.hrw {path}").stdout))
        assert len(found) == 1


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_libsvm_with_other_line_ends(read, end):
    data = read(f"1 0:5 # note{end}0 1:3{end}", "data.svm", target=())
    np.testing.assert_array_equal(data.features.toarray(), [[5, 0], [0, 3]])
    with pytest.raises(DataError, match="The file is empty"):
        read(end, "data.svm", target=())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.to_json(), 'orient="records"'),
        ('{"x": 1, "y": 2}\n{"x": "a", "y": 3}\n', "changed from number to string"),
        ('[{"x": 1, "y": 2}, 3]', "not a JSON list of records"),
        ('[{"x": 1, "y": 2}', "not a JSON list of records"),
        (b"ARROW1\0\0cut short", "cannot be read"),
    ],
)
def test_a_fault_in_a_typed_file_is_named(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content, "data")


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        ("json", lambda path: pd.DataFrame(json.loads(Path(path).read_text()))),
        ("JSONL", lambda path: pd.read_json(path, lines=True, precise_float=True)),
        ("feather", pd.read_feather),
        ("txt", lambda path: pd.read_csv(path, float_precision="round_trip")),
    ],
)
def test_predictions_are_written_in_the_format_of_their_name(
    run, clean_predictions, suffix, reader
):
    run(f"predict clean.hrw clean.csv -o p.{suffix}")
    expected = pd.read_csv(io.StringIO(clean_predictions), float_precision="round_trip")
    assert reader(f"p.{suffix}").equals(expected)


@pytest.mark.usefixtures("clean_predictions")
@pytest.mark.parametrize("name", ["p.xlsx", "p.NPY", "p.html"])
def test_a_format_that_is_not_written_is_refused(run, name):
    assert "is not written" in run(f"predict clean.hrw clean.csv -o {name}", status=1).stderr
    assert not Path(name).exists()


def column_of(read, cells, **options):
    return read("x,y\n" + "".join(f"{cell},1\n" for cell in cells), **options).features["x"]


@pytest.mark.parametrize(
    "cells", [["1Story", "2Story", "SLvl"], ["1Story", "2Story"] * 5, ["4WD", "2WD", "4WD", "FWD"]]
)
def test_names_that_start_with_a_digit_are_categories(read, cells):
    assert column_of(read, cells).to_pylist() == cells


@pytest.mark.parametrize(
    ("values", "gaps"),
    [
        ([1.5, 2.25], ["-"]),
        (np.arange(20) / 8, ["n.a.", "unknown"]),
        ([f"2024-01-{day}" for day in range(13, 30)], ["--"]),
    ],
)
def test_a_column_that_is_mostly_gaps_names_the_option(read, values, gaps):
    cells = [*gaps * 30, *values]
    with pytest.raises(DataError, match=f"'{gaps[0]}'.*--missing"):
        column_of(read, cells)
    assert column_of(read, cells, missing=tuple(gaps)).null_count == 30 * len(gaps)


def test_rows_of_quoted_nothing_are_counted_and_rows_of_markers_are_kept(
    run, write, clean_predictions
):
    write('x,kind\n1,a\n"",""\n-9,-9\n""," "\n2,b\n', "new.csv")
    result = run("predict clean.hrw new.csv --missing -9")
    assert "Skipped 2 empty rows" in result.stderr
    assert len(result.stdout.splitlines()) == 1 + 3


def test_libsvm_indices_may_come_in_any_order(read):
    data = read("1 qid:4 2:7 0:5 # a note\n\n0 1:6\r\n", "data", "regression", target=())
    assert data.features.toarray().tolist() == [[5, 0, 7], [0, 6, 0]]


def test_a_fit_s_warning_is_a_note(run):
    result = run(f"{TRAIN} m.hrw --set huber_slope=3", saved(CLEAN, "csv"))
    assert "Warning: huber_slope has no effect" in result.stderr
