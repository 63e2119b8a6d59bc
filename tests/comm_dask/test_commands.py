"""The command line and the example, on Dask workers."""

import socket
from contextlib import suppress
from itertools import product

import pytest

from cluster_cases import (
    LAYOUTS,
    check_agaricus_example,
    check_agaricus_example_on_penguins,
    table,
    train,
    training_commands,
)
from hedgerow_dask.rank_group import WorkerGroup
from hedgerow_io.file_rows import FileRows
from real_tables import data_folder


@pytest.mark.parametrize(
    ("name", "by"), [*product(["CSV", "LIBSVM"], LAYOUTS), ("forest", "broadcast")]
)
def test_a_scheduler_gives_the_local_file_and_output(client, tmp_path, name, by):
    arguments = training_commands(tmp_path)[name]
    local = train(arguments, tmp_path / "local")
    assert local[0] == 0
    remote = ["--scheduler", client.scheduler.address, "--data-split", by]
    assert train(arguments + remote, tmp_path / "remote") == local


@pytest.fixture
def parquet_command(tmp_path):
    """For a folder in which some rows have no label."""
    X, Y = table(3000)
    frame = X.assign(sales=Y["sales"].where(X["count"] > 0), weight=X["count"] + 1)
    (tmp_path / "data").mkdir()
    for number in range(5):
        frame[600 * number : 600 * (number + 1)].to_parquet(tmp_path / f"data/{number}.parquet")
    settings = ["--set", "n_estimators=3", "--set", "max_depth=3"]
    return [tmp_path / "data", "--target", "sales", "--weight", "weight", *settings]


@pytest.mark.parametrize("by", LAYOUTS)
def test_workers_read_parquet_themselves(client, tmp_path, parquet_command, monkeypatch, by):
    def note(self, rank, method, *arguments, real=WorkerGroup._start_call):
        if method == "start":
            sent.extend(type(arguments[0].inputs.tables[name]) for name in "Xy")
        return real(self, rank, method, *arguments)

    sent = []
    monkeypatch.setattr(WorkerGroup, "_start_call", note)
    remote = ["--scheduler", client.scheduler.address, "--data-split", by]
    local = train(parquet_command, tmp_path / "local")
    assert train(parquet_command + remote, tmp_path / "remote") == local
    assert local[0] == 0
    assert sent == [FileRows] * 6


@pytest.mark.parametrize("by", LAYOUTS)
def test_groups_times_and_margins_reach_the_workers(client, tmp_path, by):
    X, Y = table(300)
    frame = X.assign(sales=Y["sales"], shop=X.index % 20, day=X.index // 3, start=X.index / 300)
    frame.astype({"shop": str}).to_parquet(tmp_path / "data.parquet")
    flags = "--target sales --groups shop --timestamps day --base-margin start --holdout 0.2"
    settings = "--set n_estimators=3 --set max_depth=2 --set early_stopping_rounds=2"
    arguments = [tmp_path / "data.parquet", *flags.split(), *settings.split()]
    local = train(arguments, tmp_path / "local")
    assert local[0] == 0
    remote = ["--scheduler", client.scheduler.address, "--data-split", by]
    assert train(arguments + remote, tmp_path / "remote") == local


def test_workers_that_lack_the_files_are_sent_the_rows(
    client, tmp_path, parquet_command, monkeypatch
):
    def hide_the_files(self, *arguments, real=WorkerGroup.__init__):
        with suppress(FileNotFoundError):
            (tmp_path / "data").rename(tmp_path / "elsewhere")
        real(self, *arguments)

    _, _, wanted = train(parquet_command, tmp_path / "local")
    monkeypatch.setattr(WorkerGroup, "__init__", hide_the_files)
    remote = ["--scheduler", client.scheduler.address]
    _, output, found = train(parquet_command + remote, tmp_path / "remote")
    assert "go through the scheduler" in output
    assert found == wanted


def test_a_scheduler_that_does_not_answer_is_named(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        remote = ["--scheduler", address, "--set", "timeout=0.3"]
        status, output, _ = train(training_commands(tmp_path)["CSV"] + remote, tmp_path / "model")
    assert status == 1
    assert f"No Dask scheduler answers at '{address}'" in output


def test_a_scheduler_excludes_a_communicator(tmp_path):
    both = ["--scheduler", "unused", "--communicator", "mpi"]
    status, output, _ = train(training_commands(tmp_path)["CSV"] + both, tmp_path / "model")
    assert status == 2
    assert "not both" in output


def test_the_agaricus_example():
    check_agaricus_example("dask", data_folder())


def test_the_agaricus_example_on_penguins(tmp_path):
    check_agaricus_example_on_penguins("dask", tmp_path)
