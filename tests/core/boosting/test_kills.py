"""SIGKILL at random moments."""

import multiprocessing
import os
import random
import signal
import time

import pytest

from killing import ENDLESS, X, Y, announce_writes, assert_each_resumes, boosting, forest

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork", "ignore:.*out.of.bag"),
]


@pytest.mark.parametrize("estimator", [boosting, forest])
def test_twenty_kills_change_no_byte(estimator, tmp_path):
    def train(sender):
        announce_writes(lambda: sender.send(time.monotonic()))
        estimator(ENDLESS, checkpoint=path).fit(X, Y)

    path, chance, left_behind = tmp_path / "checkpoint", random.Random(0), []
    estimator(2).fit(X, Y)  # The children inherit its kernels.
    for _ in range(20):
        writes, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=train, args=[sender])
        child.start()
        sender.close()
        try:
            before, after = writes.recv(), writes.recv()
            time.sleep(chance.random() * (after - before))
        finally:
            child.kill()
            child.join()
        assert child.exitcode == -signal.SIGKILL
        left_behind.append(path.read_bytes())
    assert_each_resumes(estimator, left_behind, path)


def test_a_resumed_fit_removes_the_draft_of_a_killed_write_and_no_other(tmp_path):
    def die_while_writing(path):
        os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
        boosting(1, checkpoint=path).fit(X, Y)

    boosting(1).fit(X, Y)
    for name in ("other", "own", "own"):
        context = multiprocessing.get_context("fork")
        child = context.Process(target=die_while_writing, args=[tmp_path / name])
        child.start()
        child.join()
    assert [path.suffix for path in tmp_path.iterdir()] == [".tmp", ".tmp"]
    boosting(1, checkpoint=tmp_path / "own").fit(X, Y)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == ["", ".tmp"]
