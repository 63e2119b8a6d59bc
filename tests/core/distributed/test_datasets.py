"""Data sets whose rows or columns are spread over ranks."""

import numpy as np
import pytest
from sklearn.base import clone

import hedgerow as hr
from hedgerow._dataset import binning, subsets
from hedgerow.interfaces import DataError, ParameterError
from hedgerow.testing import run_ranks
from support import fit_on_ranks, mixed_table, model_bytes

X, Y = mixed_table(300)
BOOSTING = hr.BoostingRegressor(n_estimators=3, subsample=0.8)
FOREST = hr.ForestRegressor(n_estimators=4, max_depth=4)


def own(ranks, by, features=X):
    if by == "column":
        return hr.shard(features, ranks.rank, ranks.size, by), Y
    return [hr.shard(data, ranks.rank, ranks.size) for data in (features, Y)]


def spread(ranks, by):
    return hr.Dataset(*own(ranks, by), communicator=ranks, data_split=by)


@pytest.mark.parametrize("by", ["row", "column"])
@pytest.mark.parametrize("step", [3, 10])
def test_subsets_and_evaluation_sets(monkeypatch, by, step):
    gappy = X.assign(smooth=X.smooth.where(X.index < 290))

    def fit(data, held_out):
        chosen = np.arange(len(data)) % 10 % step == 0
        train, sets = data.take(~chosen), [data.take(chosen), hr.Dataset(*held_out, like=data)]
        fits = clone(BOOSTING).fit(train, eval_set=sets), clone(FOREST).fit(train)
        return list(map(model_bytes, fits))

    wanted = fit(hr.Dataset(X, Y), (gappy, Y))
    monkeypatch.setattr(binning, "_PIECE_CELLS", 1)
    monkeypatch.setattr(subsets, "_MASKED_CELLS", 0)
    assert run_ranks(3, lambda ranks: fit(spread(ranks, by), own(ranks, by, gappy))) == [wanted] * 3


def test_a_local_forest():
    wanted = model_bytes(fit_on_ranks(FOREST, "local", [150], X, Y)[0])
    found = run_ranks(2, lambda ranks: model_bytes(clone(FOREST).fit(spread(ranks, "local"))))
    assert found == [wanted] * 2


def boost(ranks, *data, **parameters):
    clone(BOOSTING).set_params(communicator=ranks, **parameters).fit(*data)


def one_rank_without(ranks):
    data = spread(ranks, "row")
    boost(ranks, *(own(ranks, "row") if ranks.rank else [data]))


def text_on_one_rank(ranks, by):
    features, y = own(ranks, by)
    features = features if ranks.rank else features.assign(smooth="word")
    hr.Dataset(features, y, like=spread(ranks, by))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ranks: boost(ranks, spread(ranks, "column")), ParameterError, "same communicator"),
        (lambda ranks: boost(ranks, hr.Dataset(X, Y)), ParameterError, "made on 1 rank"),
        (one_rank_without, DataError, "Only some ranks"),
        (lambda r: hr.Dataset(X, Y, max_bin=9 + r.rank, communicator=r), ParameterError, "max_bin"),
        (lambda ranks: hr.cv(BOOSTING, spread(ranks, "row")), ParameterError, "one process"),
        (lambda ranks: text_on_one_rank(ranks, "row"), DataError, "'smooth'"),
        (lambda ranks: text_on_one_rank(ranks, "column"), DataError, "'smooth'"),
    ],
)
def test_every_rank_raises(monkeypatch, call, error, message):
    def attempt(ranks):
        with pytest.raises(error, match=message):
            call(ranks)

    monkeypatch.setattr(binning, "_PIECE_CELLS", 1)
    run_ranks(2, attempt)
