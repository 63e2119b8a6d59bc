"""Folders, patterns and tables that are not held in memory give a small file's results."""

import logging
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import mixed_table

TRAIN = "--target y --weight w --set n_estimators=2 --set max_depth=2"


@pytest.fixture
def frame():
    """The first rows alone would give `code` another type, and leave `day` in doubt."""
    X, Y = mixed_table(400)
    numbers = np.arange(400)
    days = [f"{1 + row // 20:02}/{1 + row % 7:02}/2024" for row in numbers]
    y = np.where(numbers % 50 == 3, np.nan, Y[:, 0] + numbers / 100)
    return X.round(3).assign(
        code=[f"{9999 - 25 * row:04}" for row in numbers], day=days, y=y.round(3), w=numbers % 3
    )


def write_parts(frame, suffix, folder="parts"):
    Path(folder).mkdir(exist_ok=True)
    write = {"csv": "to_csv", "parquet": "to_parquet"}[suffix]
    getattr(frame, write)(f"whole.{suffix}", index=False)
    for number, rows in enumerate((slice(150), slice(150, 151), slice(151, None))):
        part = frame[rows].iloc[:, :: -1 if number else 1]
        getattr(part, write)(f"{folder}/{number}.{suffix}", index=False)
    Path(folder, "_SUCCESS").touch()


def results(run, data, more=""):
    trained = run(
        f"train {data} {TRAIN} --valid {'valid' if 'parts' in data else 'valid.*'} -o m.hrw {more}"
    )
    printed = [run(f"{command} m.hrw {data}").stdout for command in ("predict", "evaluate")]
    return Path("m.hrw").read_bytes(), trained.stdout, printed


def hold_nothing(patch):
    patch.setattr("hedgerow_io.reading.holding.HELD_BYTES", 0)
    patch.setattr("hedgerow.interfaces.sources.BATCH_CELLS", 1)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_every_way_to_read_a_table_agrees(run, frame, suffix, monkeypatch):
    write_parts(frame, suffix)
    shutil.copytree("parts", "valid")
    shutil.copy(f"whole.{suffix}", f"valid.{suffix}")
    expected = results(run, f"whole.{suffix}")
    listed = " ".join(f"parts/{number}.{suffix}" for number in range(3))
    for data in ("parts", f"parts/*.{suffix}", listed):
        assert results(run, data) == expected
    hold_nothing(monkeypatch)
    for data, more in ((f"whole.{suffix}", ""), ("parts", ""), ("parts", "--cache bins")):
        assert results(run, data, more) == expected


def test_a_large_table_takes_no_private_memory(read, monkeypatch):
    hold_nothing(monkeypatch)
    before = pa.total_allocated_bytes()
    data = read("a,b,y\n" + "".join(f"{row},word,{row or ''}\n" for row in range(20_000)))
    assert data.features.nbytes > 300_000
    assert pa.total_allocated_bytes() - before < 30_000


@pytest.mark.parametrize("suffix", ["parquet", "feather", "json", "jsonl", "tsv"])
def test_predictions_in_batches_make_one_file(run, frame, suffix, monkeypatch):
    frame.to_csv("data.csv", index=False)
    run(f"train data.csv {TRAIN} -o m.hrw")
    expected = np.array(run("predict m.hrw data.csv").stdout.split()[1:], float)
    hold_nothing(monkeypatch)
    run(f"predict m.hrw data.csv -o out.{suffix}")
    read = {"tsv": pd.read_table, "jsonl": lambda path: pd.read_json(path, lines=True)}
    found = (read.get(suffix) or getattr(pd, f"read_{suffix}"))(f"out.{suffix}")
    np.testing.assert_allclose(found.y, expected, rtol=1e-9)


def test_a_cache_is_reused_until_a_file_or_an_option_changes(run, frame, caplog):
    def is_reused(more=""):
        caplog.clear()
        with caplog.at_level(logging.INFO, "hedgerow"):
            run(f"train parts {TRAIN} -o m.hrw --cache bins {more}")
        return "Reusing" in caplog.text

    write_parts(frame, "csv")
    assert [is_reused(), is_reused(), is_reused("--missing 77")] == [False, True, False]
    write_parts(frame.assign(smooth=-frame.smooth), "csv")
    assert not is_reused()


def test_folders_named_as_columns_are_columns(run, write):
    for shop in ("a", "b"):
        write("x,y\n" + f"1,{ord(shop)}\n" * 9, f"parts/shop={shop}/rows.csv")
    assert "categories in 'shop'" in run("train parts --target y -o m.hrw").stderr


def test_libsvm_files_of_other_widths(run, write):
    rows = ["1 1:1\n0 1:2\n" * 5, "1 1:1 3:1\n0 2:2\n" * 5]
    for name, content in {
        "parts/a.svm": rows[0],
        "parts/b.svm": rows[1],
        "all.svm": "".join(rows),
    }.items():
        write(content, name)
    for data, more in (("all.svm", ""), ("parts", "--cache bins")):
        run(f"train {data} -o {data}.hrw --set max_depth=2 --set n_estimators=2 {more}")
    assert Path("parts.hrw").read_bytes() == Path("all.svm.hrw").read_bytes()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("x\n1\n", "b.csv: No header names the column 'y'|b.csv: It lacks the column 'y'"),
        ("x,y,z\n1,2,3\n", "b.csv: It has the column 'z', which parts/a.csv lacks"),
        ("x;y\n1;2\n", "b.csv: Its separator is ';'"),
        ("x,y\n1,2\nabc,3\n", "'abc' in data row 2 of parts/b.csv"),
        ("x,y\n1,2\n3\n4,5\n", "b.csv: Line 3 has fewer than 2 fields"),
        ('{"x": 1, "y": 2}\n', "b.csv: It has another format"),
    ],
)
def test_a_file_that_differs_is_named(run, write, other, message):
    write("x,y\n1,2\n3,4\n5,6\n", "parts/a.csv")
    write(other, "parts/b.csv")
    assert re.search(message, run("train parts --target y -o m.hrw", status=1).stderr)


def test_other_faults_of_folders(run, write, frame):
    write("x;y\n1,5;2\n", "marks/a.csv")
    write("x;y\n1.5;2\n", "marks/b.csv")
    assert "a.csv has decimal commas" in run("train marks --target y -o m", status=1).stderr
    write_parts(frame, "parquet")
    frame.astype({"steps": str}).to_parquet("parts/3.parquet")
    assert "3.parquet: Column 'steps'" in run(f"train parts {TRAIN} -o m", status=1).stderr
    assert "overwrite" in run(f"train parts {TRAIN} -o parts/1.parquet", status=1).stderr
    assert "No files match" in run(f"train parts/*.csv {TRAIN} -o m", status=2).stderr
    assert "reads no URL" in run(f"train memory://a.csv {TRAIN} -o m", status=2).stderr
