"""Which workers a fit uses: named ones, ones that are yet to start, and paused ones."""

import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from distributed import Status, get_worker, wait

from cluster_cases import CASES
from comm_dask.clusters import dask_bytes, eventually, local_client, spread
from hedgerow.interfaces import CommunicationError, ParameterError
from hedgerow_dask import rank_group
from support import model_bytes

CASE = CASES["vector leaves"]


def workers_used(folder, **execution):
    def objective(y_true, margin):
        (folder / str(get_worker().name)).touch()
        return margin - y_true, np.ones_like(margin)

    dask_bytes(CASE, objective=objective, **execution)
    return sorted(file.name for file in folder.iterdir())


def set_paused(client, workers, is_paused):
    def change(dask_worker):
        # The monitor would resume a worker that has memory to spare.
        dask_worker.memory_manager.memory_pause_fraction = False if is_paused else 0.8
        dask_worker.status = Status.paused if is_paused else Status.running

    def count():
        states = client.scheduler_info(-1)["workers"]
        return sum(states[worker]["status"] == "paused" for worker in workers)

    client.run(change, workers=workers)
    eventually(lambda: count() == is_paused * len(workers))


@contextmanager
def resumed_afterwards(client):
    try:
        yield
    finally:
        set_paused(client, list(client.nthreads()), False)


def test_only_the_named_workers_train(client, tmp_path):
    addresses = {own["name"]: at for at, own in client.scheduler_info(-1)["workers"].items()}
    assert workers_used(tmp_path, workers=[0, addresses[2]]) == ["0", "2"]
    assert dask_bytes(CASE, workers="1") == CASE.local_bytes()


def test_an_unknown_worker_is_named(client):
    with pytest.raises(ParameterError, match="workers names 'gpu-7'"):
        dask_bytes(CASE, workers=[0, "gpu-7"])


def test_too_few_workers_end_the_wait_at_the_timeout(client):
    with pytest.raises(CommunicationError, match=r"min_workers is 4.* has 3"):
        dask_bytes(CASE, min_workers=4, timeout=1)


def test_an_adaptive_cluster_grows_to_min_workers_or_gets_a_note(tmp_path):
    with local_client(0) as client, client.as_current():
        scaler = client.cluster.adapt(minimum=0, maximum=3, interval="200ms", wait_count=50)
        with pytest.warns(UserWarning, match="min_workers"):
            assert dask_bytes(CASE) == CASE.local_bytes()
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*min_workers")
            assert len(workers_used(tmp_path, min_workers=3)) == 3
        assert scaler.minimum == 0
        with pytest.raises(ParameterError, match="maximum=3"):
            dask_bytes(CASE, min_workers=4)


def test_a_fit_goes_on_without_a_paused_worker_that_holds_its_partitions(client):
    dask_bytes(CASE)  # A new worker's loading of kernels must not count towards the timeout.
    holder = min(client.nthreads())
    X, Y = client.persist([spread(CASE.X) + 0, spread(CASE.y) + 0], workers=[holder])
    wait([X, Y])
    with resumed_afterwards(client):
        set_paused(client, [holder], True)
        assert model_bytes(CASE.estimator(timeout=3).fit(X, Y)) == CASE.local_bytes()


def test_a_fit_goes_on_without_a_worker_that_pauses_as_its_rank_starts(client, monkeypatch, caplog):
    def pause_one(self, monitor, placed, real=rank_group.WorkerGroup.__init__):
        sizes.append(len(placed))
        if len(sizes) == 1:
            set_paused(client, [placed[1].worker], True)
        real(self, monitor, placed)

    dask_bytes(CASE)
    sizes = []
    monkeypatch.setattr(rank_group.WorkerGroup, "__init__", pause_one)
    with resumed_afterwards(client):
        assert dask_bytes(CASE, timeout=3) == CASE.local_bytes()
    assert sizes == [3, 2]
    assert "is paused" in caplog.text


def test_a_rank_that_is_training_does_not_mind_a_pause(client, caplog):
    def pause_all(progress):
        if progress.iteration == 1:
            set_paused(client, list(client.nthreads()), True)

    with resumed_afterwards(client):
        assert dask_bytes(CASE, callbacks=[pause_all]) == CASE.local_bytes()
    assert "Training goes on" not in caplog.text


def test_a_cluster_of_paused_workers_is_called_that(client):
    with resumed_afterwards(client):
        set_paused(client, list(client.nthreads()), True)
        with pytest.raises(CommunicationError, match="is paused"):
            dask_bytes(CASE, timeout=1)


@pytest.mark.parametrize("seconds", [0, 0.02, 0.05, 0.1, 0.2, 0.6])
def test_a_client_that_closes_at_any_moment_is_named(client, seconds):
    other = type(client)(client.scheduler.address, set_as_default=False)
    closing = threading.Timer(seconds, other.close)
    X, Y = spread(CASE.X), spread(CASE.y)
    with other.as_current():
        closing.start()
        with pytest.raises(CommunicationError, match="client was closed"):
            CASE.estimator(n_estimators=10**6).fit(X, Y)
    closing.join()
