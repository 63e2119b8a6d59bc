"""Forests in the four modes, and with their trees left on the workers."""

import gc
import os
import pickle
import signal
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import get_worker

from cluster_cases import FOREST_SPLITS, FORESTS, answers, saved_bytes
from comm_dask.clusters import dask_bytes, eventually, local_client, running_ranks, spread
from hedgerow.interfaces import CommunicationError, DataError, ParameterError, Trees
from hedgerow.interfaces.cluster import RankRunner
from support import model_bytes

CASE = FORESTS["multiclass"]


def left_standing(case, by="broadcast", **execution):
    return case.fit(spread, spread, data_split=by, gather_trees=False, **execution)


def kept_trees(client):
    """By worker, the number of trees in each of its actors."""

    def count(dask_worker):
        return [
            actor.apply(lambda own: len(own.trees)) for actor in dask_worker.state.actors.values()
        ]

    return {worker: counts for worker, counts in client.run(count).items() if counts}


@pytest.fixture
def received(monkeypatch):
    """The length of each sequence of trees that is unpickled in this process."""
    lengths = []

    def note(trees, state):
        lengths.append(len(state["n_nodes"]))
        vars(trees).update(state)

    monkeypatch.setattr(Trees, "__setstate__", note, raising=False)
    return lengths


@pytest.mark.parametrize("by", FOREST_SPLITS)
@pytest.mark.parametrize("name", ["categories", "sparse", "two rows and columns"])
def test_the_forest_is_that_of_one_process_or_of_as_many_ranks(client, name, by):
    case = FORESTS[name]
    assert dask_bytes(case, data_split=by) == model_bytes(case.like_ranks(3, by))


@pytest.mark.parametrize("by", ["row", "column", "broadcast"])
def test_out_of_bag_rows_stay_on_the_workers(client, by, capsys):
    for name, rows in [
        ("weights and masks", "oob_prediction_"),
        ("one class on a rank", "oob_decision_function_"),
    ]:
        found, wanted = FORESTS[name].fit(spread, data_split=by, verbose=True), FORESTS[name].fit()
        assert "5/5" in capsys.readouterr().err
        assert found.oob_score_ == wanted.oob_score_
        assert model_bytes(found) == model_bytes(wanted)
        np.testing.assert_array_equal(
            getattr(found, rows).compute(), getattr(wanted, rows), strict=True
        )
        assert not hasattr(pickle.loads(pickle.dumps(found)), rows)


def test_each_gathered_tree_reaches_the_client_once(client, received):
    CASE.fit(spread, data_split="broadcast")
    assert sorted(received) == [1, 2, 2]


@pytest.mark.parametrize(
    ("name", "by"),
    [("categories", "broadcast"), ("sparse", "broadcast"), ("one class on a rank", "local")],
)
def test_rows_go_to_the_trees_and_no_tree_to_the_client(client, received, name, by):
    case = FORESTS[name]
    whole = case.like_ranks(3, by)
    received.clear()
    model = left_standing(case, by)
    np.testing.assert_equal(answers(model, case.X, case.y), answers(whole, case.X, case.y))
    for method in ("predict", "predict_proba", "apply"):
        if hasattr(model, method):
            lazy, wanted = getattr(model, method)(spread(case.X)), getattr(whole, method)(case.X)
            np.testing.assert_array_equal(lazy.compute(), wanted, strict=True)
    assert received == []
    assert saved_bytes(model) == model_bytes(whole)
    assert sum(received) == case.estimator().n_estimators


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_the_trees_last_as_long_as_something_needs_them(client, convert):
    def slowly(block):
        time.sleep(0.3)
        return block

    X = spread(convert(CASE.X))
    X = (
        X.map_partitions(slowly, meta=X._meta)
        if hasattr(X, "iloc")
        else X.map_blocks(slowly, meta=X._meta)
    )
    eventually(lambda: not kept_trees(client))
    model = left_standing(CASE)
    assert sorted(kept_trees(client).values()) == [[1], [2], [2]]
    future = client.compute(model.predict(X))
    del model
    gc.collect()
    np.testing.assert_array_equal(future.result(), CASE.fit().predict(CASE.X))
    eventually(lambda: not kept_trees(client) and not running_ranks(client))


def test_101_trees_on_10_workers_and_fewer_trees_than_workers():
    with local_client(10, processes=False, memory_limit=0) as client, client.as_current():
        for n_trees, counts in [(101, [10] * 9 + [11]), (3, [0] * 7 + [1] * 3)]:
            case = CASE.having(n_estimators=n_trees, max_depth=2)
            model, wanted = left_standing(case), case.fit().predict_proba(case.X)
            eventually(lambda: all(len(own) == 1 for own in kept_trees(client).values()))
            assert sorted(own for (own,) in kept_trees(client).values()) == counts
            np.testing.assert_array_equal(model.predict_proba(spread(case.X)).compute(), wanted)
    with pytest.raises(CommunicationError, match="client that fitted it was closed"):
        model.predict(CASE.X)


def test_a_lost_worker_fails_every_prediction(client):
    model, X = left_standing(CASE), spread(CASE.X)
    gathered, earlier = left_standing(CASE).gather(), model.predict(X)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
    for predict in (
        earlier.compute,
        lambda: model.predict(CASE.X),
        model.predict(X).compute,
        model.gather,
    ):
        with pytest.raises(CommunicationError, match="part of the model, which cannot be grown"):
            predict()
    assert model_bytes(gathered) == CASE.local_bytes()


@pytest.mark.parametrize("by", FOREST_SPLITS)
def test_a_worker_that_is_lost_in_a_fit_changes_nothing(client, tmp_path, by):
    def die_at_the_second_tree(dask_worker):
        def note(rank, progress, real=RankRunner._record_progress):
            if progress.iteration >= 1:
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            real(rank, progress)

        RankRunner._record_progress = note

    client.run(die_at_the_second_tree, workers=[min(client.nthreads())])
    assert dask_bytes(CASE, data_split=by) == model_bytes(CASE.like_ranks(3, by))
    assert (tmp_path / "died").exists()


def test_a_local_forest_keeps_its_ranks_on_fewer_workers(monkeypatch):
    def note(rank, progress, real=RankRunner._record_progress):
        if leaving and get_worker() is leaving[0]:
            worker = leaving.pop()
            worker.loop.add_callback(worker.close, executor_wait=False)
        real(rank, progress)

    monkeypatch.setattr(RankRunner, "_record_progress", note)
    with local_client(3, processes=False, memory_limit=0) as client, client.as_current():
        leaving = [client.cluster.workers[1]]
        model = left_standing(CASE, "local")
        assert sorted(map(len, kept_trees(client).values())) == [1, 2]
        assert saved_bytes(model) == model_bytes(CASE.like_ranks(3, "local"))


def test_a_checkpoint_works_where_ranks_grow_together(client, tmp_path):
    checkpoint = {"checkpoint": tmp_path / "checkpoint"}
    dask_bytes(CASE.having(n_estimators=2), data_split="row", **checkpoint)
    assert dask_bytes(CASE, data_split="column", **checkpoint) == CASE.local_bytes()
    with pytest.raises(ParameterError, match="other data"):
        dask_bytes(replace(CASE, X=-CASE.X), data_split="row", **checkpoint)
    with pytest.raises(ParameterError, match=r"'local' .* no checkpoint"):
        dask_bytes(CASE, data_split="local", **checkpoint)


def test_broadcast_says_that_the_data_does_not_fit(client):
    def limit(n_bytes, dask_worker):
        manager = dask_worker.memory_manager
        before, manager.memory_limit = manager.memory_limit, n_bytes
        # The worker itself is far over so small a limit.
        manager.memory_pause_fraction = manager.memory_spill_fraction = False
        return before

    before = max(client.run(limit, 30_000).values())
    try:
        with pytest.raises(DataError, match=r"all 600 rows.*Use data_split='row'"):
            dask_bytes(CASE, data_split="broadcast")
        assert dask_bytes(CASE, data_split="row") == CASE.local_bytes()
    finally:
        client.run(limit, before)


def test_scores_on_the_workers_are_the_local_ones_wherever_the_trees_are(client, received):
    wanted, lazy = CASE.fit(), (spread(CASE.X), spread(CASE.y, 3))
    for model in (left_standing(CASE), wanted):
        assert model.score(*lazy) == wanted.score(CASE.X, CASE.y)
        assert model.evaluate(*lazy) == wanted.evaluate(CASE.X, CASE.y)
    assert received == []
