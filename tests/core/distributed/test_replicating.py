"""A small table is boosted whole on every rank, with the model of any other layout."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow as hr
from hedgerow._distributed.layout import Layout
from hedgerow._train.boosting import replicating
from hedgerow.interfaces import DataError
from hedgerow.testing import run_ranks
from problems import problems
from support import mixed_table, model_bytes
from test_equal_bytes import check_on_ranks

X, Y = mixed_table(900, 3)


def fit_on(ranks, by, model, y):
    own = hr.shard(X, ranks.rank, ranks.size, by)
    labels = hr.shard(y, ranks.rank, ranks.size) if by == "row" else y
    return type(model)(**model.get_params() | {"communicator": ranks, "data_split": by}).fit(
        own, labels
    )


def count_exchanges(monkeypatch):
    calls, agree = [], Layout.agree
    monkeypatch.setattr(
        Layout, "agree", lambda own, found: calls.append(own.ranks.size) or agree(own, found)
    )
    return lambda: sum(size > 1 for size in calls)


@pytest.mark.parametrize("by", ["row", "column"])
@pytest.mark.parametrize(
    ("rounds", "cells", "is_shared"), [(40, 10**6, False), (9, 10**6, True), (40, 999, True)]
)
def test_only_a_long_fit_on_a_small_table_is(monkeypatch, by, rounds, cells, is_shared):
    monkeypatch.setattr(replicating, "_MOST_CELLS", cells)
    model, n_exchanges = (
        hr.BoostingRegressor(n_estimators=rounds, max_depth=2),
        count_exchanges(monkeypatch),
    )
    found = run_ranks(2, lambda ranks: model_bytes(fit_on(ranks, by, model, Y)))
    assert found == [model_bytes(model.fit(X, Y))] * 2
    assert (n_exchanges() > 0) == is_shared


@settings(max_examples=40)
@given(problems(forest=False), st.sampled_from(["row", "column"]), st.booleans(), st.data())
def test_any_fit_keeps_its_bytes(problem, by, as_sparse, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replicating, "_LEAST_ROUNDS", 0)
        check_on_ranks(problem, by, as_sparse, data)


def test_a_round_that_fails_raises_its_error_on_every_rank():
    def fit(ranks):
        with pytest.raises(DataError, match="In round"):
            fit_on(ranks, "row", hr.BoostingRegressor(learning_rate=1e6, max_depth=1), Y)
        return ranks.allreduce(np.ones(1, np.int64))[0]

    assert run_ranks(2, fit) == [2, 2]


def test_one_rank_s_callback_stops_them_all():
    def fit(ranks):
        stop = [lambda progress: progress.iteration == 6] * ranks.rank
        return fit_on(ranks, "row", hr.BoostingRegressor(max_depth=2, callbacks=stop), Y)

    assert [model.best_iteration_ for model in run_ranks(2, fit)] == [6, 6]
