"""What the ranks run. One launch makes many calls, since starting it takes longest."""

import os
import pickle
import signal
import sys
import time
from pathlib import Path

import numpy as np
from mpi4py import MPI
from sklearn.base import clone

import hedgerow as hr
from cluster_cases import CASES, FORESTS, answers, own_rows, saved_bytes, train
from hedgerow.interfaces import DataError
from hedgerow_mpi import MPICollective
from problems import squared_error
from support import model_bytes

WORLD = MPI.COMM_WORLD
LAST = WORLD.rank == WORLD.size - 1
CASE = CASES["vector leaves"]


def fit(case, by, execution=(), comm=WORLD):
    execution = {"communicator": "mpi", **dict(execution)}
    return model_bytes(case.fit_share(comm.rank, comm.size, by, **execution))


def fit_datasets(by):
    """Two fits on one data set, and one on its even rows."""
    X, y = CASE.X, CASE.y
    own = (hr.shard(X, WORLD.rank, WORLD.size, by), y)
    own = own if by == "column" else (own[0], hr.shard(y, WORLD.rank, WORLD.size))
    data = hr.Dataset(*own, communicator="mpi", data_split=by)
    first = 0 if by == "column" else len(y) * WORLD.rank // WORLD.size
    even = data.take((first + np.arange(len(data))) % 2 == 0)
    return [model_bytes(CASE.estimator().fit(some)) for some in (data, data, even)]


def fit_scanned(by, folder):
    """On a common folder, without a cache and then twice with one."""
    spread = {"communicator": "mpi", "data_split": by}
    caches = None, folder.parent / "cache", folder.parent / "cache"
    scans = (hr.Dataset.scan(folder, "y", cache=cache, **spread) for cache in caches)
    return [model_bytes(CASE.estimator().fit(data)) for data in scans]


def leave_trees(case, by, execution=()):
    """The answers for this rank's rows, and the saved file."""
    execution = {"communicator": "mpi", "gather_trees": False, **dict(execution)}
    model = case.fit_share(WORLD.rank, WORLD.size, by, **execution)
    return answers(model, *own_rows(case, WORLD.rank)), saved_bytes(model)


def predict_with_bad_rows():
    """The error, and then the next prediction."""
    case, error = FORESTS["multiclass"], None
    model = case.fit_share(
        WORLD.rank, WORLD.size, "broadcast", communicator="mpi", gather_trees=False
    )
    try:
        model.predict(case.X[:, LAST:])
    except DataError as raised:
        error = raised
    return error, model.predict(case.X)


def place_on_machine():
    ranks = MPICollective()
    return ranks.local_rank, ranks.local_size


def duplicates_made():
    return len({MPICollective()._comm.py2f() for _ in range(3)} - {WORLD.py2f()})


def fit_in_halves():
    """Even and odd ranks train different models, while a message of the user's is under way."""
    half = WORLD.Split(WORLD.rank % 2)
    letter = np.zeros(1)
    waiting = half.Irecv(letter, MPI.ANY_SOURCE, MPI.ANY_TAG)
    case = CASE.having(random_state=WORLD.rank % 2)
    ranks = clone(case.estimator(communicator=MPICollective(half))).communicator
    content = fit(case, "row", {"communicator": ranks}, half)
    half.Send(np.array([7.0]), (half.rank + 1) % half.size)
    waiting.Wait()
    half.Free()
    return content, letter[0]


def wrap_no_communicator():
    return MPICollective(MPI.COMM_NULL)


def fit_with_failing_objective():
    def objective(y_true, margin):
        if LAST:
            raise ZeroDivisionError("the user's own")
        return squared_error(y_true, margin)

    return fit(CASE.having(objective=objective), "row")


def fit_with_other_depth():
    return fit(CASE.having(max_depth=2 + LAST), "row")


def fit_with_fault(fault, execution):
    """The last rank meets the fault after its third round."""

    def callback(progress):
        if LAST and progress.iteration == 2:
            if fault == "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            elif fault == "exit":
                sys.exit("the user's own")
            print("ready", flush=True)
            time.sleep(600)

    # Compiling must not count towards a timeout.
    fit(CASE, "row")
    return fit(CASE.having(n_estimators=8), "row", {"callbacks": [callback], **execution})


def command(arguments, output):
    """Each rank has an output of its own, to show which of them write."""
    return train([*arguments, "--communicator", "mpi"], output.with_suffix(f".{WORLD.rank}"))


def main(folder):
    results = {}
    for label, (name, *arguments) in pickle.loads((folder / "calls").read_bytes()).items():
        try:
            results[label] = globals()[name](*arguments)
        except Exception as error:
            results[label] = error
    (folder / f"rank{WORLD.rank}").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
