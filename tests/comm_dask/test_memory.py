"""A worker bins its partitions from its disk, and is refused what it cannot hold."""

import os
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from cluster_cases import CASES, FOREST_SPLITS, FORESTS, LAYOUTS, continued_case
from comm_dask.clusters import da, dask_bytes, dd, eventually, local_client, spread
from hedgerow.interfaces import DataError
from hedgerow_dask import stowing
from support import model_bytes


@pytest.fixture(scope="module")
def in_process():
    with local_client(3, processes=False, memory_limit=0) as client:
        yield client


@pytest.fixture
def scanning(in_process, monkeypatch):
    """A client whose workers treat a small share as they do a large one."""
    monkeypatch.setattr("hedgerow._dataset.launched.JOINED_BYTES", 0)
    monkeypatch.setattr("hedgerow_dask.stowing.RUN_BYTES", 2000)
    monkeypatch.setattr("hedgerow_dask.stowing._LEAST_RUN_ROWS", 17)
    with in_process.as_current():
        yield in_process


@pytest.mark.parametrize("by", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_scanned_partitions_give_the_local_booster(scanning, name, by):
    assert dask_bytes(CASES[name], data_split=by) == CASES[name].local_bytes()


@pytest.mark.parametrize("by", FOREST_SPLITS)
@pytest.mark.parametrize("name", FORESTS)
def test_scanned_partitions_give_the_local_forest(scanning, name, by):
    case = FORESTS[name]
    assert dask_bytes(case, data_split=by) == model_bytes(case.like_ranks(3, by))


@pytest.mark.parametrize("by", LAYOUTS)
def test_bins_in_the_workers_folder_change_no_byte(scanning, monkeypatch, by):
    monkeypatch.setattr("hedgerow._dataset.scanning.scan._ROOM_FOR_BINS", np.inf)
    for case in (CASES["categories"], CASES["sparse"], continued_case()):
        assert dask_bytes(case, data_split=by) == case.local_bytes()


@pytest.mark.parametrize("by", LAYOUTS)
def test_chunks_that_cut_the_columns_and_pilots(scanning, by):
    case, model = CASES["vector leaves"], hr.BoostingRegressor(n_estimators=3)
    X, Y = da.from_array(case.X, chunks=(250, 3)), da.from_array(case.y, chunks=(170, 2))
    wanted = model_bytes(model.fit(case.X, case.y))
    assert model_bytes(model.set_params(data_split=by).fit(X, Y)) == wanted


def test_a_column_that_is_empty_in_some_partitions(scanning):
    X = pd.DataFrame({"word": [None] * 150 + list("abc") * 50, "number": np.arange(300)})
    y, model = np.arange(300.0) % 3, hr.BoostingRegressor(n_estimators=2, max_depth=2)
    assert model_bytes(model.fit(spread(X), y)) == model_bytes(model.fit(X, y))


def test_no_file_outlasts_the_fit(scanning):
    def files():
        workers = scanning.cluster.workers.values()
        return [file for own in workers for file in Path(own.local_directory).glob("*.block")]

    eventually(lambda: not files())
    during = []
    dask_bytes(CASES["categories"], callbacks=[lambda progress: during.extend(files())])
    assert during
    eventually(lambda: not files())


def test_a_block_that_dask_spills_or_copies_takes_its_rows_along(tmp_path, monkeypatch):
    monkeypatch.setattr(stowing, "get_worker", lambda: SimpleNamespace(local_directory=tmp_path))
    monkeypatch.setattr(stowing, "RUN_BYTES", 1)
    frame = CASES["categories"].X
    content = pickle.dumps(stowing.stow(frame))
    assert not list(tmp_path.iterdir())
    found = pickle.loads(content).read(slice(60, 200), ["count", "shop"])
    pd.testing.assert_frame_equal(found, frame[["count", "shop"]][60:200])


def test_a_full_disk_is_named(tmp_path):
    def runs():
        yield b"some"
        raise OSError(28, "No space left on device")

    with pytest.raises(DataError, match=r"No space left on device.*--local-directory"):
        stowing.StowedBlock(str(tmp_path), (2,), [1, 1], runs())
    assert not list(tmp_path.iterdir())


def test_two_fifths_of_the_workers_memory_trains_and_too_much_is_refused(tmp_path):
    random = np.random.default_rng(0)
    for number in range(24):
        part = pd.DataFrame(random.random((125_000, 50), np.float32)).add_prefix("x")
        part.assign(y=part["x0"] > 0.5).to_parquet(tmp_path / f"{number:02}.parquet")
    model = hr.BoostingClassifier(n_estimators=2, max_depth=3)
    # Compiling takes memory of its own, so the kernels are on disk before the workers start.
    model.fit(hr.Dataset.scan(tmp_path, target="y"))
    wanted = model_bytes(model)

    with local_client(2, memory_limit="700 MiB") as client, client.as_current():
        processes, frame = client.run(os.getpid), dd.read_parquet(tmp_path)
        assert model_bytes(model.fit(frame.drop(columns="y"), frame["y"])) == wanted
        X, Y = (da.ones((3_000_000, width), np.float32, chunks=(100_000, -1)) for width in (2, 40))
        with pytest.raises(DataError, match=r"40 outputs takes about .* Use more workers"):
            hr.BoostingRegressor().fit(X, Y)
        assert client.run(os.getpid) == processes
