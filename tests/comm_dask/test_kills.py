import os
import random
import signal
import threading

from comm_dask.clusters import spread
from comm_dask.test_recovery import pids_by_rank
from killing import CLUSTER_KILLS, ENDLESS, X, Y, assert_each_resumes, boosting
from support import model_bytes


def test_workers_killed_at_random_moments_change_no_byte(client, tmp_path):
    def kill_another(progress):
        """Rounds wait for this, so two after a kill show that the fit has recovered from it."""
        nonlocal rounds_since_kill
        if timers and timers[-1].is_alive():
            return False
        if (rounds_since_kill := rounds_since_kill + 1) < 3:
            return False
        if len(timers) == CLUSTER_KILLS:
            return True
        client.wait_for_workers(3, timeout=120)
        victim = chance.choice(sorted(pids_by_rank(client).values()))
        timers.append(threading.Timer(chance.uniform(0, 0.05), os.kill, [victim, signal.SIGKILL]))
        timers[-1].start()
        rounds_since_kill = 0
        return False

    path, chance, timers, rounds_since_kill = tmp_path / "checkpoint", random.Random(0), [], 0
    model = boosting(ENDLESS, checkpoint=path, callbacks=[kill_another]).fit(spread(X), spread(Y))
    assert len({timer.args[0] for timer in timers}) == CLUSTER_KILLS
    assert model_bytes(model) == model_bytes(boosting(model.best_iteration_ + 1).fit(X, Y))
    assert_each_resumes(boosting, [path.read_bytes()], path)
