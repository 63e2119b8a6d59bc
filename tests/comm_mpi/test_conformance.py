import pickle
import subprocess
from contextlib import ExitStack

import pytest

from comm_mpi.launching import mpiexec
from hedgerow.testing import CollectiveSuite


class TestConformance(CollectiveSuite):
    @pytest.fixture(scope="class", params=[(2, 2**30), (3, 4096)], ids=["whole", "in pieces"])
    @staticmethod
    def on_ranks(request):
        """Starting takes longest, so a job serves the tests until one of them ends it."""
        size, message_bytes = request.param
        arguments = "-m", "mpi4py", "-m", "comm_mpi.serving", message_bytes
        job = None

        def call(function):
            nonlocal job
            job = job or jobs.enter_context(mpiexec(size, *arguments, stdin=subprocess.PIPE))
            print(pickle.dumps(function).hex(), file=job.stdin, flush=True)
            if line := job.stdout.readline():
                return pickle.loads(bytes.fromhex(line))
            errors, job = job.stderr.read(), None
            raise RuntimeError(errors)

        with ExitStack() as jobs:
            yield call
