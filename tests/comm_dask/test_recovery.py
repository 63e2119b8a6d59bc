"""Lost and frozen workers, exceptions and Ctrl-C. They share a cluster, which must survive each."""

import os
import signal
import threading

import numpy as np
import pytest
from distributed import get_worker

from cluster_cases import CASES
from comm_dask.clusters import da, dask_bytes, eventually, local_client, running_ranks, spread
from hedgerow.interfaces import CommunicationError, DataError, ParameterError
from support import model_bytes

CASE = CASES["vector leaves"].having(n_estimators=8)


def at_round(iteration, action):
    return lambda progress: action() if progress.iteration == iteration else None


def kill(pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)


def pids_by_rank(client):
    def own_rank():
        from hedgerow_dask import rpc

        return [(rank, os.getpid()) for _, rank in rpc._RUNNERS]

    return dict(pair for pairs in client.run(own_rank).values() for pair in pairs)


def assert_next_fit_works(client):
    eventually(lambda: not running_ranks(client))
    assert dask_bytes(CASE) == CASE.local_bytes()


@pytest.mark.parametrize(("by", "rank"), [("row", 0), ("column", 2)])
def test_training_goes_on_from_the_last_round_when_a_worker_dies(client, tmp_path, by, rank):
    def objective(y_true, margin):
        # Unlike a callback, this shows any round that is trained twice.
        with open(tmp_path / str(os.getpid()), "ab") as log:
            log.write(b".")
        return margin - y_true, np.ones_like(margin)

    def kill_rank():
        pids.update(pids_by_rank(client))
        kill([pids[rank]])

    case, pids, heard = (
        CASES["custom functions"].having(n_estimators=8, objective=objective),
        {},
        [],
    )
    checkpoint = {"checkpoint": tmp_path / "checkpoint"} if rank else {}
    callbacks = [heard.append, at_round(4, kill_rank)]
    found = dask_bytes(case, data_split=by, callbacks=callbacks, **checkpoint)
    # Only a round that was under way is trained again. The loss may be noticed between two.
    assert (tmp_path / str(pids[1])).stat().st_size in (8, 9)
    assert [progress.iteration for progress in heard] == list(range(8))
    assert found == case.local_bytes()
    if checkpoint:
        assert case.local_bytes(callbacks=[heard.append], **checkpoint) == found
        assert len(heard) == 8


def test_a_stop_holds_although_every_worker_dies_before_hearing_it(client):
    def kill_all_and_stop():
        kill(pids_by_rank(client).values())
        return True

    found = dask_bytes(CASE, callbacks=[at_round(3, kill_all_and_stop)])
    assert found == CASE.local_bytes(n_estimators=4)


def test_a_worker_dies_between_persist_and_fit(client):
    worker, pid = min(client.run(os.getpid).items())
    X, Y = client.persist(
        [spread(CASE.X) + 0, spread(CASE.y) + 0], workers=[worker], allow_other_workers=True
    )
    client.gather(client.compute([X.sum(), Y.sum()]))
    kill([pid])
    assert model_bytes(CASE.estimator().fit(X, Y)) == CASE.local_bytes()


def test_scattered_data_that_is_lost_is_named(client):
    worker, pid = min(client.run(os.getpid).items())
    X = da.from_delayed(client.scatter(CASE.X, workers=[worker]), CASE.X.shape, float)
    with pytest.raises(DataError, match="lost and cannot be recomputed"):
        CASE.estimator(callbacks=[at_round(1, lambda: kill([pid]))]).fit(X, CASE.y)


def test_data_that_comes_out_differently_the_second_time_is_named(client):
    X = spread(CASE.X).map_blocks(lambda block: np.random.default_rng().random(block.shape))
    callbacks = [at_round(2, lambda: kill([pids_by_rank(client)[1]]))]
    with pytest.raises(DataError, match="cannot be recomputed: computing it again gave other"):
        CASE.estimator(callbacks=callbacks).fit(X, CASE.y)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_frozen_worker_ends_the_fit_at_the_timeout(client, rank):
    def freeze():
        frozen.append(pids_by_rank(client)[rank])
        os.kill(frozen[0], signal.SIGSTOP)

    dask_bytes(CASE)  # A new worker's loading of kernels must not count towards the timeout.
    frozen, addresses = [], {pid: worker for worker, pid in client.run(os.getpid).items()}
    try:
        with pytest.raises(CommunicationError, match="timeout=2 seconds") as raised:
            dask_bytes(CASE, timeout=2, callbacks=[at_round(1, freeze)])
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)
    assert addresses[frozen[0]] in str(raised.value)
    assert_next_fit_works(client)


def test_one_ranks_exception_reaches_the_caller_with_its_traceback(client):
    class OwnError(Exception):
        def __init__(self, *, code):
            super().__init__(f"code {code}")

    def objective(y_true, margin):
        if get_worker().address == failing:
            raise OwnError(code=7)
        return margin - y_true, np.ones_like(margin)

    for failing in client.nthreads():  # noqa: B007
        with pytest.raises(OwnError, match="code 7") as raised:
            dask_bytes(CASE, objective=objective)
        assert raised.traceback[-1].name == "objective"
    assert_next_fit_works(client)


def test_ctrl_c_stops_the_ranks_and_leaves_a_checkpoint(client, tmp_path):
    def interrupt():
        threading.Timer(0, os.kill, (os.getpid(), signal.SIGINT)).start()

    checkpoint, before, after = tmp_path / "checkpoint", [], []
    with pytest.raises(KeyboardInterrupt):
        dask_bytes(
            CASE.having(n_estimators=10**6),
            checkpoint=checkpoint,
            callbacks=[before.append, at_round(3, interrupt)],
        )
    assert_next_fit_works(client)

    longer = CASE.having(n_estimators=len(before) + 2)
    resumed = dask_bytes(
        longer, checkpoint=checkpoint, callbacks=[after.append], data_split="column"
    )
    assert resumed == longer.local_bytes()
    assert after[0].iteration in (len(before) - 1, len(before))

    with pytest.raises(ParameterError, match=f"{checkpoint} was made with max_depth=3, not 2"):
        dask_bytes(CASE, checkpoint=checkpoint, max_depth=2)


def test_ranks_stop_when_their_client_goes(client):
    other = type(client)(client.scheduler.address, set_as_default=False)
    with other.as_current(), pytest.raises(CommunicationError, match="client was closed"):
        dask_bytes(CASE.having(n_estimators=10**6), callbacks=[at_round(1, other.close)])
    assert_next_fit_works(client)


def test_a_cluster_with_no_workers_is_not_waited_for_beyond_the_timeout():
    with (
        local_client(0) as empty,
        empty.as_current(),
        pytest.raises(CommunicationError, match="no running worker"),
    ):
        dask_bytes(CASE, timeout=0.5)
