import os
import random
import signal
import time

from comm_mpi.launching import PATIENCE, mpiexec
from killing import CLUSTER_KILLS, assert_each_resumes, boosting


def test_ranks_killed_at_random_moments_change_no_byte(tmp_path):
    path, chance, left_behind = tmp_path / "checkpoint", random.Random(0), []
    for kill in range(CLUSTER_KILLS):
        with mpiexec(2, "-m", "comm_mpi.doomed", path, ("row", "column")[kill % 2]) as launcher:
            processes = launcher.stdout.readline().split()
            assert processes, launcher.stderr.read()
            time.sleep(chance.uniform(0, 0.03))
            os.kill(int(processes[kill // 2 % 2]), signal.SIGKILL)
            launcher.communicate(timeout=PATIENCE)
        assert launcher.returncode != 0
        left_behind.append(path.read_bytes())
    assert_each_resumes(boosting, left_behind, path)
