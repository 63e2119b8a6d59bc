"""The command line and the example, on Dask workers."""

import socket
from itertools import product

import pytest

from cluster_cases import (
    LAYOUTS,
    check_agaricus_example,
    check_agaricus_example_on_penguins,
    train,
    training_commands,
)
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


def test_a_scheduler_that_does_not_answer_is_named(tmp_path):
    pytest.importorskip("hedgerow_dask")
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
    pytest.importorskip("hedgerow_dask")
    check_agaricus_example("dask", data_folder())


def test_the_agaricus_example_on_penguins(tmp_path):
    pytest.importorskip("hedgerow_dask")
    check_agaricus_example_on_penguins("dask", tmp_path)
