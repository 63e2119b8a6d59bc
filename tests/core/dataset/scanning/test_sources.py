"""Each kind of source gives the model of its table in memory."""

import logging
import pickle
import re
import shutil
from functools import partial

import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import hedgerow as hr
from core.dataset.scanning.helpers import FEATURES, fitted, scan
from hedgerow.interfaces import DataError
from hedgerow.testing import run_ranks
from hedgerow_cpu.kernels import building
from support import mixed_table, model_bytes, shrink_batches


def slices(frame, size=170):
    return (frame[start : start + size] for start in range(0, len(frame), size))


SOURCES = {
    "folder": lambda frame, parts: parts,
    "relative folder": lambda frame, parts: "parts/",
    "pattern": lambda frame, parts: "parts/*",
    "deep pattern": lambda frame, parts: "**/part-?.parquet",
    "list": lambda frame, parts: sorted(parts.glob("part*")),
    "file URL": lambda frame, parts: parts.as_uri(),
    "dataset": lambda frame, parts: ds.dataset(pa.Table.from_pandas(frame)),
    "lazy frame": lambda frame, parts: pl.from_pandas(frame).lazy(),
    "pandas": lambda frame, parts: partial(slices, frame),
    "polars": lambda frame, parts: partial(slices, pl.from_pandas(frame)),
    "record batches": lambda frame, parts: partial(pa.Table.from_pandas(frame).to_batches, 99),
}


@pytest.mark.parametrize("cache", [None, "bins"])
@pytest.mark.parametrize("name", SOURCES)
def test_a_source_gives_the_bytes_of_its_table(frame, parts, name, cache):
    data = scan(SOURCES[name](frame, parts), ["y", "z"], weight="w", cache=cache)
    assert len(data) == 600
    assert fitted(data) == fitted(frame[FEATURES], frame[["y", "z"]], frame.w)


@pytest.mark.parametrize("cache", [None, "bins"])
@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
@pytest.mark.parametrize(
    "labels",
    [
        lambda frame: frame.grade,
        lambda frame: frame.y > 0,
        lambda frame: np.sign(frame.y) * 300.0,
        lambda frame: (frame.id // 250) * 2**60,
        lambda frame: pd.cut(frame.y, [-99, -1, 1, 99]),
    ],
)
def test_classes_are_pooled_and_keep_their_type(frame, kind, labels, cache):
    frame = frame.assign(grade=labels(frame)).sort_values("grade")
    data = scan(partial(slices, frame), "grade", cache=cache)
    assert fitted(data, kind=kind) == fitted(frame[FEATURES], frame.grade, kind=kind)


def test_files_may_differ_in_order_and_in_width_of_numbers(frame):
    frame = frame.assign(when=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.id, "h"))
    frame.loc[:99, ["few", "gappy"]] = None
    frame[:100].assign(few=np.nan).to_parquet("a[1].parquet")
    frame[100:].astype({"steps": float, "when": "M8[s]"}).iloc[:, ::-1].to_parquet("b.parquet")
    expected = fitted(frame[[*FEATURES, "when"]], frame.y)
    assert fitted(scan(["a[1].parquet", "b.parquet"])) == expected


def test_folders_named_as_columns_are_columns(frame):
    pq.write_to_dataset(pa.Table.from_pandas(frame), "hive", partition_cols=["steps", "few"])
    table = ds.dataset("hive", partitioning="hive").to_table()
    expected = fitted(table.drop_columns(["y", "z", "grade", "w", "id"]), table.to_pandas().y)
    assert fitted(scan("hive")) == fitted(scan("hive/*/*/*.parquet")) == expected


def test_a_source_may_write_over_its_batch():
    X, Y = np.random.default_rng(0).normal(size=(2, 300, 3))

    def batches():
        buffer = np.empty((2, 100, 3))
        for start in (0, 100, 200):
            buffer[:] = X[start : start + 100], Y[start : start + 100]
            yield buffer[0], buffer[1]

    assert fitted(hr.Dataset.scan(batches, None)) == fitted(X, Y)


def test_a_url_of_fsspec(frame):
    with fsspec.open("memory://scanned/a.parquet", "wb") as file:
        frame.to_parquet(file)
    assert fitted(scan("memory://scanned/*.parquet")) == fitted(frame[FEATURES], frame.y)


def test_an_object_store(frame, parts, monkeypatch):
    from moto.server import ThreadedMotoServer

    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    try:
        endpoint = f"127.0.0.1:{server.get_host_and_port()[1]}"
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            monkeypatch.setenv(f"AWS_{name}", "test")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        options = f"?endpoint_override={endpoint}&scheme=http&region=us-east-1"
        store, _ = pyarrow.fs.FileSystem.from_uri(
            f"s3://tables{options}&allow_bucket_creation=true"
        )
        store.create_dir("tables/parts")
        pyarrow.fs.copy_files(parts, "tables/parts", destination_filesystem=store)
        expected = fitted(frame[FEATURES], frame.y)
        for path in ("parts", "parts/*.parquet", "parts/"):
            assert fitted(scan(f"s3://tables/{path}{options}", cache="bins")) == expected
        pq.write_table(
            pa.Table.from_pandas(frame[:250].assign(y=0.0)),
            "tables/parts/part-0.parquet",
            filesystem=store,
        )
        assert fitted(scan(f"s3://tables/parts{options}", cache="bins")) != expected
        with pytest.raises(DataError, match=r"No files match s3://tables/\*.csv"):
            scan(f"s3://tables/*.csv{options}")
    finally:
        server.stop()


def test_what_needs_a_subset_or_a_wider_table_works_on_a_cache(frame, parts, monkeypatch):
    shrink_batches(monkeypatch)
    data = scan(parts, weight="w", qid="id", cache="bins")
    in_memory = hr.Dataset(frame[FEATURES], frame.y, frame.w, qid=frame.id)
    stopping = {"early_stopping_rounds": 2, "cat_statistics": True, "max_depth": 3}
    for parameters in ({}, stopping, {"effort": "high"}):
        model = hr.BoostingRegressor(n_estimators=5, **parameters)
        assert model_bytes(model.fit(data)) == model_bytes(model.fit(in_memory))
    rows = np.arange(600)[::-2]
    assert fitted(data.take(rows)) == fitted(in_memory.take(rows))
    assert fitted(pickle.loads(pickle.dumps(data))) == fitted(in_memory)
    model = hr.BoostingRegressor(n_estimators=3, max_depth=2)
    np.testing.assert_equal(hr.cv(model, data), hr.cv(model, in_memory))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_checkpoint_from_memory_resumes_on_a_cache(monkeypatch, store):
    shrink_batches(monkeypatch)
    X, Y = mixed_table(300)
    X, seen = X.iloc[:, :4].to_numpy(), []
    model = hr.BoostingRegressor(n_estimators=2, max_depth=3, checkpoint="checkpoint")
    model.fit(X, Y).set_params(n_estimators=3, callbacks=[lambda p: seen.append(p.iteration)])
    model.fit(hr.Dataset.scan(lambda: [(store(X), Y)], None, cache="bins"))
    assert seen == [2]
    assert model_bytes(model) == model_bytes(
        hr.BoostingRegressor(n_estimators=3, max_depth=3).fit(X, Y)
    )


def test_an_evaluation_set_with_new_categories_and_gaps(frame, parts):
    valid = frame[::3].assign(some="new", steps=np.nan, extra=1)
    valid.to_parquet("valid.parquet")
    data = scan(parts)
    held_out = scan("valid.parquet", like=data)
    expected = fitted(frame[FEATURES], frame.y, eval_set=[(valid, valid.y)])
    assert fitted(data, eval_set=[held_out]) == expected
    with pytest.raises(DataError, match="'new'"):
        hr.BoostingRegressor(unknown_category="error").fit(data, eval_set=[held_out])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_each_level_passes_over_a_cache_once(monkeypatch, store):
    shrink_batches(monkeypatch)
    monkeypatch.setattr("hedgerow_cpu.paging.PAGE_BYTES", 1000 if store is np.asarray else 10_000)
    X, visited = np.random.default_rng(0).normal(size=(2000, 4)), []

    def spying(tasks, summands, *rest, build=building.build):
        order, spans, *_ = summands
        for node, first, stop, _ in tasks:
            visited.extend(order[spans[0, node, 0] :][first:stop] // 250)
        build(tasks, summands, *rest)

    monkeypatch.setattr(building, "build", spying)
    data = hr.Dataset.scan(lambda: [(store(X), X.sum(axis=1))], None, cache="bins")
    hr.BoostingRegressor(n_estimators=1, max_depth=5, n_jobs=1).fit(data)
    assert set(visited) == set(range(8))
    assert 1 + np.count_nonzero(np.diff(np.array(visited, int)) < 0) == 5


@pytest.mark.parametrize("by", ["row", "column"])
@pytest.mark.parametrize("is_common", [True, False])
@pytest.mark.parametrize("size", [2, 9])
def test_ranks_scan_their_own_files_or_share_a_list(frame, parts, by, is_common, size):
    def fit(ranks):
        source, valid = parts, "valid"
        if not is_common:
            own = frame[: 600 * (ranks.rank > 0)] if by == "row" else frame
            own = hr.shard(own, max(ranks.rank - 1, 0), size - 1) if by == "row" else own
            names = hr.shard(FEATURES, ranks.rank, size) if by == "column" else FEATURES
            own[[*names, "y", "z", "grade", "w", "id"]].to_parquet(
                source := f"{ranks.rank}.parquet"
            )
            valid = shutil.copy(source, f"valid-{source}")
        given = {"base_margin": "w", "cache": "bins"}
        spread = {"communicator": ranks, "data_split": by, "categorical_features": ["steps"]}
        data, again = (scan(source, **given, **spread) for _ in range(2))
        return {fitted(own, eval_set=[scan(valid, **given, like=own)]) for own in (data, again)}

    shutil.copytree(parts, "valid")
    data = hr.Dataset(frame[FEATURES], frame.y, None, frame.w, categorical_features=["steps"])
    assert run_ranks(size, fit) == [{fitted(data, eval_set=[data])}] * size


def test_the_log_gives_each_phase_s_time_and_memory(parts, caplog):
    with caplog.at_level(logging.INFO, "hedgerow"):
        fitted(scan(parts))
    found = dict(re.findall(r"(\w[\w ]+): [\d.]+ s, (\d+) MiB", "\n".join(caplog.messages)))
    assert {"Reading", "Finding cuts", "Binning", "Training"} <= found.keys()


def test_each_pass_draws_a_bar_on_a_terminal(parts, monkeypatch, capsys):
    from tqdm import tqdm

    monkeypatch.setattr("hedgerow._progress.is_watched", lambda: True)
    monkeypatch.setattr("tqdm.tqdm", lambda **options: tqdm(**options | {"delay": 0}))
    scan(parts)
    assert re.search(r"Reading.*/600.*Finding cuts.*Binning", capsys.readouterr().err, re.DOTALL)
