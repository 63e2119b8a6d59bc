"""A source that cannot be used is refused by name, and leaves nothing in the cache."""

import errno
import resource
import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hedgerow as hr
from core.dataset.scanning.helpers import scan
from hedgerow._dataset import memory_budget
from hedgerow.interfaces import DataError, ParameterError
from hedgerow.testing import run_ranks


def refused(source, message, error=DataError, **keywords):
    with pytest.raises(error, match=message) as caught:
        scan(source, cache="bins", **keywords)
    assert not list(Path("bins").glob("*"))
    return caught.value


@pytest.mark.parametrize("is_file", [True, False])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="steps"), "lacks the column 'steps', which"),
        (lambda f: f.assign(more=1), "has the column 'more', which"),
        (lambda f: f.astype({"steps": str}), "'steps' (of X )?holds text, but in"),
        (lambda f: f.astype({"y": str}), "'y' (of y )?holds text, but in"),
    ],
)
def test_a_file_or_a_batch_that_differs(frame, parts, change, message, is_file):
    change(frame).to_parquet(parts / "part-9.parquet")
    if is_file:
        refused(parts, f"part-9.parquet.*{message}.*part-0")
    else:
        refused(lambda: [frame, change(frame)], f"batch 1.*{message}.*batch 0")


@pytest.mark.parametrize("damage", [lambda c: c[:-20], lambda c: b"", lambda c: c[:9] + c[900:]])
def test_a_damaged_file(parts, damage):
    path = parts / "part-3.parquet"
    path.write_bytes(damage(path.read_bytes()))
    refused(parts, "part-3.parquet: The file cannot be read as Parquet")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("parts/*.pq", r"No files match parts/\*.pq"),
        ("absent.parquet", "absent.parquet does not exist"),
        ("empty", "The folder empty has no files"),
        ([], "list of files is empty"),
        (np.zeros((2, 2)), r"use hedgerow.Dataset\(X, y\)"),
        (iter([]), "without calling it"),
        (lambda: np.zeros((2, 2)), "must return an iterator"),
        (list, "0 rows"),
    ],
)
def test_no_source(parts, source, message):
    Path("empty").mkdir()
    refused(source, message)


def test_columns_that_are_named_wrongly(frame, parts):
    refused(lambda: [frame, frame.drop(columns="y")], "batch 1.*no column 'y', which target names")
    refused(parts, "no column 'ww', which weight names.*'w'", weight="ww")
    refused(parts, "'y' is named twice, by target and weight", ParameterError, weight="y")
    refused(parts, "target takes a column's name", ParameterError, target=3)
    refused(parts, "'stepz', which is not a column", ParameterError, categorical_features=["stepz"])
    refused(parts, "Name the column to predict, as in target='id'", target=None)
    refused(lambda: [frame], r"must be an \(X, y\) pair", target=None)
    refused(lambda: [(frame, frame.y[:5])], "X has 600 rows, and y has 5", target=None)
    with pytest.raises(DataError, match="no column 'idd', which drop names"):
        hr.Dataset.scan(parts, "y", drop=["idd"])


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f[:-1],
        lambda f: f[:0],
        lambda f: f.loc[[*f.index, 0]],
        lambda f: f[::-1],
        lambda f: f.assign(smooth=f.smooth.where(f.id != 7, 0.0)),
        lambda f: f.assign(y=f.y.where(f.id != 7, 0.0)),
        lambda f: f.assign(gappy=f.gappy.fillna(0), smooth=np.nan),
        lambda f: f.assign(some=f.some.replace("a", "b")),
        lambda f: f.assign(some="new"),
        lambda f: f.drop(columns="few"),
    ],
)
def test_other_rows_on_the_second_pass(frame, change):
    calls = count()

    def rows():
        yield change(frame) if next(calls) else frame

    refused(rows, "On its second pass, the source rows gave")


def test_more_entries_on_the_second_pass():
    from scipy import sparse

    batches = iter([sparse.eye_array(9), sparse.csr_array(np.ones((9, 9)))])
    with pytest.raises(DataError, match="second pass"):
        hr.Dataset.scan(lambda: [(next(batches), np.arange(9))], None)


def test_other_batches_of_the_same_rows_are_no_fault(frame):
    sizes = iter([100, 450])
    assert len(scan(lambda: [frame[: (size := next(sizes))], frame[size:]])) == 600


def test_a_file_that_is_replaced_between_the_passes(frame, parts, monkeypatch):
    from hedgerow._dataset.scanning import scan as module

    def replacing(*arguments, find_cuts=module.find_cuts):
        frame[:250][::-1].to_parquet(parts / "part-0.parquet")
        return find_cuts(*arguments)

    monkeypatch.setattr(module, "find_cuts", replacing)
    refused(parts, "part-0.parquet changed while it was being read")


@pytest.mark.parametrize("room_for", [1000, 40_000])
def test_a_full_disk(parts, room_for):
    """First the spill fails, and then the cache's own file."""
    scan(parts)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_for, limits[1]))
    try:
        error = refused(parts, "Free some space", OSError)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (error.errno, error.filename) == (errno.EFBIG, str(Path("bins").absolute()))


def test_a_job_that_cannot_fit_is_refused_before_a_row_is_read(parts, monkeypatch):
    data = scan(parts, "grade")
    with monkeypatch.context() as patch:
        patch.setattr("hedgerow_io.reading.parquet._Part.tables", None)
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        refused(parts, "take at least 0.0168 MB, and 0.001 MB are free", OSError)
        patch.setattr(memory_budget, "free_memory", lambda *_: 10_000)
        refused(parts, "600 rows with 1 output takes at least .* several machines")
        patch.setattr(memory_budget, "free_memory", lambda *_: 20_000)
        with pytest.raises(DataError, match=r"at least 0\.0252 MB .* Pass cache="):
            scan(parts)
    monkeypatch.setattr(memory_budget, "free_memory", lambda *_: 20_000)
    with pytest.raises(DataError, match="600 rows with 3 outputs"):
        hr.BoostingClassifier().fit(data)


def test_an_endless_source_is_refused_once_it_cannot_fit(frame, monkeypatch):
    monkeypatch.setattr(memory_budget, "free_memory", lambda *_: 100_000)
    refused(lambda: (frame for _ in count()), "3,600 rows")


def test_a_file_that_two_ranks_would_both_read(parts):
    files = sorted(parts.glob("part*"))
    with pytest.raises(DataError, match=r"Several ranks would read .*part-1"):
        run_ranks(2, lambda ranks: scan(files[ranks.rank :][:2], communicator=ranks))
