"""Lost and frozen executors, exceptions, Ctrl-C, and a driver that the executors cannot reach."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pyspark import TaskContext
from pyspark.sql import functions as F

import hedgerow as hr
from comm_spark.frames import PLAIN, QUICK, at_round, changing_ranks, fit_both, kill_executor
from hedgerow.interfaces import CommunicationError, DataError
from hedgerow.interfaces.cluster import DirectGroup
from hedgerow_spark.launcher import SparkCoordinator
from support import model_bytes


@pytest.fixture
def plain(frame):
    """A frame, on a cluster that has replaced any executor which an earlier test killed."""
    return frame.select(PLAIN)


def boosting(**parameters):
    return hr.BoostingRegressor(**QUICK | {"min_workers": 2, "subsample": 0.7} | parameters)


def rank_pids(monkeypatch, folder):
    """Return a function that gives the id of a rank's process."""
    changing_ranks(
        monkeypatch, lambda own: (folder / f"{own.rank}.pid").write_text(str(os.getpid()))
    )
    return lambda rank: int((folder / f"{rank}.pid").read_text())


@pytest.mark.parametrize("victim", ["executor 0", "executor 1", "Python worker", "no barrier"])
def test_a_loss_costs_only_the_rounds_since_the_last_snapshot(plain, tmp_path, monkeypatch, victim):
    def objective(y_true, margin):
        # Unlike a callback, this shows any round that is trained twice.
        if TaskContext.get() and TaskContext.get().partitionId() == 0:
            with open(tmp_path / "rounds", "ab") as log:
                log.write(b".")
        return margin - y_true, np.ones_like(margin)

    def kill():
        if victim == "Python worker":
            os.kill(pid_of(1), signal.SIGKILL)
        else:
            kill_executor(int(victim == "executor 1"))

    if victim == "no barrier":
        as_with_dynamic_allocation(monkeypatch)
    heard, pid_of = [], rank_pids(monkeypatch, tmp_path)
    # With a checkpoint, the driver copies the first snapshots at once.
    watching = {"callbacks": [heard.append, at_round(30, kill)], "checkpoint": tmp_path / "saved"}
    fit_both(boosting(n_estimators=40, objective=objective, **watching), plain, "hours")
    assert [progress.iteration for progress in heard] == list(range(40))
    assert 40 <= (tmp_path / "rounds").stat().st_size < 70


def as_with_dynamic_allocation(monkeypatch):
    def without_barrier(self, *arguments, real=SparkCoordinator.__init__):
        real(self, *arguments)
        self._is_barrier = False

    monkeypatch.setattr(SparkCoordinator, "__init__", without_barrier)


@pytest.mark.parametrize("by", ["broadcast", "local"])
def test_a_forest_that_loses_a_rank(plain, tmp_path, monkeypatch, caplog, by):
    def die_once(runner):
        def record(progress):
            if runner.rank == 1 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)

        runner._record_progress = record

    forest = hr.ForestRegressor(**QUICK, data_split=by, min_workers=2)
    wanted = model_bytes(forest.fit(plain, "hours"))
    changing_ranks(monkeypatch, die_once)
    assert model_bytes(forest.fit(plain, "hours")) == wanted
    assert "Training goes on" in caplog.text


def test_data_that_comes_out_differently_the_second_time_is_named(plain, tmp_path, monkeypatch):
    noise = F.udf(lambda: np.random.default_rng().random(), "double").asNondeterministic()
    pid_of = rank_pids(monkeypatch, tmp_path)
    callbacks = [at_round(20, lambda: os.kill(pid_of(1), signal.SIGKILL))]
    model = boosting(n_estimators=30, callbacks=callbacks, checkpoint=tmp_path / "saved")
    with pytest.raises(DataError, match="cannot be recomputed"):
        model.fit(plain.withColumn("noise", noise()), "hours")


def test_a_frozen_rank_ends_the_fit_at_the_timeout(plain, tmp_path, monkeypatch):
    def objective(y_true, margin):
        if TaskContext.get().partitionId() == 1:
            os.kill(os.getpid(), signal.SIGSTOP)
        return margin - y_true, np.ones_like(margin)

    pid_of = rank_pids(monkeypatch, tmp_path)
    fit_both(boosting(), plain, "hours")  # Loading the kernels must not count towards the timeout.
    with pytest.raises(CommunicationError, match="timeout=4 seconds") as raised:
        boosting(timeout=4, objective=objective).fit(plain, "hours")
    assert f"pid {pid_of(1)}" in str(raised.value)
    fit_both(boosting(), plain, "hours")


def test_one_ranks_exception_reaches_the_driver_with_its_traceback(plain):
    def objective(y_true, margin):
        if TaskContext.get().partitionId() == 1:
            raise KeyError("of rank 1")
        return margin - y_true, np.ones_like(margin)

    with pytest.raises(KeyError, match="of rank 1") as raised:
        boosting(objective=objective).fit(plain, "hours")
    assert raised.traceback[-1].name == "objective"


def test_a_callback_stops_the_fit_and_the_bar_is_drawn(plain, capsys):
    model = boosting(n_estimators=50, verbose=True, callbacks=[at_round(3, lambda: True)])
    assert model_bytes(model.fit(plain, "hours")) == model_bytes(
        boosting().fit(plain.toPandas(), "hours")
    )
    assert "4/50" in capsys.readouterr().err


def test_ctrl_c_frees_the_slots_and_leaves_a_checkpoint(plain, tmp_path):
    def interrupt():
        threading.Timer(0, os.kill, (os.getpid(), signal.SIGINT)).start()

    saved, before, after = tmp_path / "saved", [], []
    callbacks = [before.append, at_round(30, interrupt)]
    with pytest.raises(KeyboardInterrupt):
        boosting(n_estimators=10**6, checkpoint=saved, callbacks=callbacks).fit(plain, "hours")
    longer = boosting(n_estimators=len(before) + 2, checkpoint=saved, callbacks=[after.append])
    fit_both(longer, plain, "hours")
    assert after[0].iteration > 0


def test_a_job_that_is_cancelled_in_spark_is_not_run_again(spark, plain, caplog):
    callbacks = [at_round(1, lambda: not spark.interruptAll()), lambda _: "goes on" in caplog.text]
    model = boosting(n_estimators=10**6, callbacks=callbacks)
    with pytest.raises(CommunicationError, match="cancelled in Spark"):
        model.fit(plain, "hours")


def test_fits_on_two_threads_share_the_slots(plain):
    with ThreadPoolExecutor(2) as threads:
        list(
            threads.map(
                lambda depth: fit_both(boosting(max_depth=depth, min_workers=None), plain, "hours"),
                [2, 3],
            )
        )


def test_a_driver_that_cannot_be_reached_gets_its_model_through_spark(plain, monkeypatch, caplog):
    def not_listening(self, *arguments, real=DirectGroup.__init__):
        real(self, *arguments)
        self.close()

    monkeypatch.setattr(DirectGroup, "__init__", not_listening)
    model = fit_both(boosting(), plain, "hours")
    assert "cannot connect to this process" in caplog.text
    assert model.score(plain, "hours") == model.score(plain.toPandas(), "hours")
    fit_both(hr.ForestRegressor(n_estimators=2), plain, "hours")
    with pytest.raises(DataError, match="weight"):
        boosting().fit(plain, "hours", "size")
    with pytest.raises(CommunicationError, match="as they must for callbacks"):
        boosting(callbacks=[print]).fit(plain, "hours")
