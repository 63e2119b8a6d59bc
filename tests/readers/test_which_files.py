"""Which files a location stands for, in which order, and what their folders' names add."""

import datetime as dt
import os
import signal
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import hedgerow as hr
from hedgerow.interfaces import DataError
from readers.helpers import command, refused_in_training, write


def numbered(*paths):
    """Write files of one row each, whose `x` counts them."""
    for number, path in enumerate(paths):
        write(path, f"x,y\n{number},{number + 0.5}\n")


@pytest.fixture
def files_read(train, predict):
    """Return the numbers of the files that a location gives, in their order."""
    write("_first.csv", "x,y\n1,1.5\n2,2.5\n")
    train("_first.csv")
    return lambda location: list(map(int, predict(location, "x")["x"]))


@pytest.mark.parametrize("location", ["data", "data/*", "data/*/*.csv", "data/**/*.csv"])
def test_a_linked_folder_is_read(files_read, location):
    numbered("data/a/rows.csv", "elsewhere/rows.csv")
    os.symlink("../elsewhere", "data/b")
    assert files_read(location) == [0, 1]


def test_a_link_back_up_repeats_no_row(files_read):
    numbered("data/a.csv", "data/b/rows.csv")
    os.symlink("..", "data/b/up")
    assert files_read("data") == [0, 1]


def test_files_and_folders_go_by_number(files_read):
    numbered(*(f"data/part.{number}" for number in range(12)))
    numbered(*(f"deep/day{number}/rows.csv" for number in (2, 9, 10)))
    assert files_read("data") == files_read("data/part.*") == list(range(12))
    assert files_read("deep") == [0, 1, 2]


def test_no_file_is_read_twice(files_read):
    numbered("data/a.csv", "data/b.csv")
    os.symlink("a.csv", "data/c.csv")
    os.link("data/b.csv", "data/d.csv")
    assert files_read(["data/b.csv", "data", "./data/a.csv"]) == [1, 0]


def test_backups_are_passed_over_unless_they_are_asked_for(files_read):
    numbered(*(f"data/{name}" for name in ("a.csv", "a.csv.bak", "b.csv~", "#a.csv#", "a.csv.OLD")))
    assert files_read("data") == files_read("data/*") == [0]
    assert files_read("data/*.bak") == files_read("data/a.csv.bak") == [1]


def test_no_file_is_both_trained_on_and_held_out():
    numbered("data/a.csv", "data/b.csv", "data/valid.csv")
    line = "train", "--target=y", "-om", "--set=n_estimators=1", "--valid=data/valid.csv"
    notes = command(*line, "data").stderr
    assert "Left 'data/valid.csv' out of training" in notes
    assert "on 2 rows" in notes
    assert "on both sides" in command(*line, "data/valid.csv", status=1).stderr
    with pytest.raises(DataError, match=r"valid\.csv is also a file of the data set"):
        hr.Dataset.scan("data/valid.csv", "y", like=hr.Dataset.scan("data", "y"))


@pytest.mark.parametrize("location", ["lake", "lake/table", "lake/table/a=1", "lake/*/*/*.parquet"])
def test_a_delta_lake_table_is_refused_with_the_way_round(location):
    write("lake/table/_delta_log/00000000000000000000.json", "{}")
    write("lake/table/a=1/part.parquet", x=[1, 2], y=[1.5, 2.5])
    refused_in_training(location, "lake/table is a Delta Lake table.*file_uris")
    assert len(hr.Dataset.scan(["lake/table/a=1/part.parquet"], "y")) == 2


class CachingListings(MemoryFileSystem):
    """Keeps its listings until it is told not to, as fsspec's object stores do."""

    protocol = "caching"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("caching://"))

    def find(self, path):
        if path not in self.dircache:
            self.dircache[path] = super().find(path)
        return self.dircache[path]

    def invalidate_cache(self, path=None):
        self.dircache.clear()


def test_a_file_that_was_added_since_the_last_scan_is_read():
    fsspec.register_implementation("caching", CachingListings, clobber=True)
    for count in (1, 2):
        MemoryFileSystem().pipe(f"/growing/{count}.csv", b"x,y\n1,2\n")
        assert len(hr.Dataset.scan("caching://growing", "y")) == count


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders_give_natural_types_and_then_the_model_s(train, predict, suffix):
    def folder(root, day, dose, sale, state):
        path = f"{root}/day={day}/dose={dose}/sale={sale}/state={state}/rows.{suffix}"
        y = 10 * dose + 100 * (state == "01")
        write(path, f"x,y\n1,{y}\n2,{y}\n" if suffix == "csv" else None, x=[1, 2], y=[y, y])

    folder("data", "2024-01-01", 0.5, "true", "01")
    folder("data", "2024-01-02", 1.5, "false", "12")
    folder("data", "2024-01-03", 2.0, "true", "12")
    model = train("data")
    assert [(own.name, own.kind, own.categories) for own in model.schema.columns[1:]] == [
        ("day", "datetime", ()),
        ("dose", "number", ()),
        ("sale", "number", ()),
        ("state", "text", ("01", "12")),
    ]
    assert predict("data", "state")["state"] == ["01", "01", "12", "12", "12", "12"]
    # By itself, this folder's state would be a number.
    folder("new", "2024-01-03", 2.0, "true", "12")
    record = {"x": 1, "day": dt.date(2024, 1, 3), "dose": 2, "sale": True, "state": "12"}
    expected = model.predict([record, record | {"x": 2}]).tolist()
    assert predict("new")["y"] == predict("new/day=2024-01-03/dose=2.0")["y"] == expected


def test_a_file_s_own_column_wins_over_a_folder_above_it(files_read):
    numbered("x=large/rows.csv")
    assert files_read("x=large/rows.csv") == [0]


#: Says when it has begun to write the predictions, and then waits.
PAUSING = """
import time
from hedgerow_io.cli import main, outputs

def pause(*arguments):
    print("writing", flush=True)
    for _ in range(600):
        time.sleep(0.1)

outputs._WRITERS[".csv"] = pause
main()
"""


def test_a_terminated_prediction_leaves_no_file(files_read):
    before = set(Path().iterdir())
    line = [sys.executable, "-c", PAUSING, "predict", "m.hrw", "_first.csv", "-o", "out.csv"]
    line += ["--backend", "reference"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"writing\n"
        assert set(Path().iterdir()) > before
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert set(Path().iterdir()) == before
