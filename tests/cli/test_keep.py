"""`predict --keep`."""

import csv
import datetime as dt
import io
import json
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

IDS = ["007", "1.50", "NA", "-999", "12345678901234567890123", "2024-01-31", "a,b", "TRUE", ""]


@pytest.fixture(autouse=True)
def _trained(_in_an_empty_folder, run, write):
    write("x,y\n" + "".join(f"{at % 7},{at % 7 * 2}\n" for at in range(30)) + "-999,50\n" * 9)
    run("train data.csv --target y -o m.hrw --missing -999 --set max_depth=3 --set n_estimators=9")


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_cells_of_a_csv_file_are_not_interpreted(run, write):
    write("x,ID\n" + "".join(f'{at},"{own}"\n' for at, own in enumerate(IDS)), "new.csv")
    header, *rows = rows_of(run("predict m.hrw new.csv --keep id --keep id").stdout)
    assert header == ["ID", "y"]
    assert [row[0] for row in rows] == IDS
    assert [row[1:] for row in rows] == rows_of(run("predict m.hrw new.csv").stdout)[1:]
    run("predict m.hrw new.csv --keep id -o out.parquet")
    assert pq.read_table("out.parquet")["ID"].to_pylist() == [own or None for own in IDS]


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_a_kept_feature_is_still_read_as_one(run, write, name):
    write("x,y\n-999,1\n3,1\n2,1\n", "new.csv")
    pq.write_table(pa.table({"x": [-999, 3, 2], "y": [1, 1, 1]}), "new.parquet")
    header, *rows = rows_of(run(f"predict m.hrw {name} --missing 3 --keep x --keep y").stdout)
    assert header == ["x", "y", "y_predicted"]
    assert [row[0] for row in rows] == ["-999", "3", "2"]
    assert rows[0][2] == rows[1][2] != rows[2][2]


def test_stored_types_reach_every_format(run):
    kept = {
        "big": pa.array([2**63 + 1, None], pa.uint64()),
        "day": [dt.date(2024, 1, 31), None],
        "cost": [Decimal("1.50"), None],
        "uuid": pa.array([UUID(int=5).bytes, None], pa.uuid()),
        "code": pa.array([3, None]).dictionary_encode(),
        "tags": [[1, 2], None],
    }
    pq.write_table(pa.table({"x": [1, 2], **kept}), "new.parquet")
    line = "predict m.hrw new.parquet" + "".join(f" --keep {name}" for name in kept)
    texts = [str(2**63 + 1), "2024-01-31", "1.50", str(UUID(int=5)), "3", "[1, 2]"]
    assert [row[:-1] for row in rows_of(run(line).stdout)[1:]] == [texts, [""] * 6]
    run(line, "-o", "out.json")
    assert list(map(str, json.loads(Path("out.json").read_text())[0].values()))[:-1] == texts
    run(line, "-o", "out.feather")
    found = pa.ipc.open_file("out.feather").read_all().drop_columns("y")
    assert found.to_pylist() == pa.table(kept).to_pylist()


def test_json_text_that_looks_like_a_time_stays_text(run, write):
    write('{"x": 1, "day": "2024-01-31"}\n{"x": 2, "day": "2024-02-01"}\n', "new.jsonl")
    assert rows_of(run("predict m.hrw new.jsonl --keep day").stdout)[1][0] == "2024-01-31"


def test_a_formula_stays_text_and_a_note_says_so(run, write):
    write("id,x\n=1+1,1\n-5,2\n", "new.csv")
    result = run("predict m.hrw new.csv --keep id")
    assert [row[0] for row in rows_of(result.stdout)[1:]] == ["'=1+1", "-5"]
    assert "apostrophe before 1 cell" in result.stderr


@pytest.mark.parametrize(
    ("text", "more"), [(",x\nr1,1\nr2,2\n", ""), ("r1,1\nr2,2\n", "--no-header")]
)
def test_an_unnamed_first_column(run, write, text, more):
    write(text, "new.csv")
    rows = rows_of(run(f"predict m.hrw new.csv --keep column1 {more}").stdout)
    assert [row[0] for row in rows] == ["column1", "r1", "r2"]


def test_rows_of_many_batches_and_files_keep_their_ids(run, write, monkeypatch):
    monkeypatch.setattr("hedgerow_io.reading.holding.batch_rows", lambda width: 3)
    for part in (0, 1):
        write("id,x\n" + "".join(f"{part}-{at},{at}\n" for at in range(7)), f"new/{part}.csv")
    rows = rows_of(run("predict m.hrw new --keep id").stdout)[1:]
    assert [row[0] for row in rows] == [f"{part}-{at}" for part in (0, 1) for at in range(7)]
    assert [row[1] for row in rows[:7]] == [row[1] for row in rows[7:]]


def test_an_absent_column_is_named(run):
    assert (
        "no column 'id', which --keep" in run("predict m.hrw data.csv --keep id", status=1).stderr
    )
