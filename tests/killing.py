"""Fits that go on until they are killed, and what must hold of the checkpoints that they leave."""

import os

import hedgerow as hr
from hedgerow._model import checkpoints
from hedgerow._train.boosting import replicating
from support import mixed_table, model_bytes

#: On a communicator, where each costs a second or more. `make matrix` asks for twenty.
CLUSTER_KILLS = int(os.environ.get("HEDGEROW_KILLS", "4"))

X, Y = mixed_table(300)
ENDLESS = 10**5


def boosting(n_estimators, **execution):
    return hr.BoostingRegressor(n_estimators=n_estimators, max_depth=2, subsample=0.8, **execution)


def forest(n_estimators, **execution):
    return hr.ForestRegressor(n_estimators=n_estimators, max_depth=2, oob_score=True, **execution)


def announce_writes(announce):
    """On every doomed rank: write after every round, so that many kills land in a write."""
    record, checkpoints._WORK_PER_WRITE = checkpoints.FileJournal.record, -1

    replicating._MOST_CELLS = 0  # So that kills also land in the exchanges of a tree.

    def record_and_announce(*arguments, **keywords):
        record(*arguments, **keywords)
        announce()

    checkpoints.FileJournal.record = record_and_announce


def assert_each_resumes(estimator, left_behind, path):
    """`left_behind` has what was at `path` after each kill, of fits that each resumed the last."""
    # A draft of the last process may remain, but none of those before it.
    assert len(list(path.parent.iterdir())) <= 2
    rounds = []
    for content in left_behind:
        path.write_bytes(content)
        rounds.append(hr.load(path).n_estimators)
    assert rounds == sorted(set(rounds))
    expected = model_bytes(estimator(rounds[-1] + 2).fit(X, Y))
    for content in left_behind:
        path.write_bytes(content)
        assert model_bytes(estimator(rounds[-1] + 2, checkpoint=path).fit(X, Y)) == expected
    assert list(path.parent.iterdir()) == [path]
