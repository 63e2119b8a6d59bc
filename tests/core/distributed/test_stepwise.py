"""The collective operations that are built from pairwise exchanges, and what a tree costs."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pytest

import hedgerow as hr
from cluster_cases import numbers
from hedgerow.interfaces import StepwiseCollective
from support import fit_on_ranks, model_bytes


class QueueRank(StepwiseCollective):
    def __init__(self, rank, size, queues):
        self.rank, self.size, self._queues, self.received = rank, size, queues, []

    def exchange(self, message, target, source):
        assert {target, source} <= set(self.partners(self.rank, self.size))
        self._queues[self.rank, target].put(message.copy())
        self.received.append(self._queues[source, self.rank].get(timeout=60))
        return self.received[-1]

    def abort(self, error):
        raise error


def on_ranks(size, function):
    queues = {(one, other): SimpleQueue() for one in range(size) for other in range(size)}
    with ThreadPoolExecutor(size) as threads:
        return list(threads.map(function, (QueueRank(n, size, queues) for n in range(size))))


@pytest.mark.parametrize("size", [*range(1, 14), 31, 64])
def test_every_operation_agrees_with_numpy(size):
    random = np.random.default_rng(size)
    # Each side of every width that a sum is sent in.
    edges = np.array(
        [sign * 2**bits + by for bits in (7, 15, 31) for sign in (1, -1) for by in (-1, 0)]
    )
    cases = [random.integers(-(2**50), 2**50, (size, 700))]
    cases += [np.where(random.random((size, 700)) < 1 / size, edge, 0) for edge in edges]
    bounds = np.sort(random.integers(700, size=size - 1))

    def check(ranks):
        for values in cases:
            own = values[ranks.rank]
            wanted = np.split(values.sum(axis=0), bounds)[ranks.rank]
            np.testing.assert_array_equal(
                ranks.reduce_scatter(np.split(own, bounds)), wanted, strict=True
            )
        values, own = cases[0], cases[0][ranks.rank]
        for length in (1, 700):
            assert np.array_equal(ranks.allreduce(own[:length]), values.sum(axis=0)[:length])
            assert np.array_equal(ranks.allreduce(own[:length], "max"), values.max(axis=0)[:length])
        assert np.array_equal(ranks.broadcast(own, size // 2), values[size // 2])
        gathered = ranks.allgather(own[: ranks.rank])
        assert [part.tolist() for part in gathered] == [values[n, :n].tolist() for n in range(size)]

    on_ranks(size, check)


@pytest.mark.parametrize("size", [3, 8, 50])
def test_a_reduction_loads_all_ranks_alike_in_logarithmic_steps(size):
    def reduce(ranks):
        ranks.reduce_scatter([np.full(1000, 2**20)] * size)
        return len(ranks.received), sum(len(message) - 8 for message in ranks.received)

    assert set(on_ranks(size, reduce)) == {(np.ceil(np.log2(size)), 4 * 1000 * (size - 1))}


@pytest.mark.parametrize("by", ["row", "column"])
@pytest.mark.parametrize(
    ("shape", "most"),
    [
        ({"max_depth": 6}, 18),
        ({"max_depth": 0, "max_leaves": 255, "grow_policy": "lossguide"}, 100),
    ],
)
def test_a_tree_takes_few_calls(by, shape, most):
    X, Y = numbers(8000)
    # Between two ranks, each call is one exchange.
    exchanges = defaultdict(list)

    def fit(ranks):
        own = hr.shard(X, ranks.rank, 2, by), hr.shard(Y, ranks.rank, 2) if by == "row" else Y
        for n_trees in (1, 3):
            ranks.received.clear()
            model = hr.BoostingRegressor(n_estimators=n_trees, min_child_weight=1, **shape)
            model.set_params(communicator=ranks, data_split=by).fit(*own)
            exchanges[ranks.rank].append(len(ranks.received))
        return model

    found = on_ranks(2, fit)[0]
    assert len(np.unique(found.apply(X)[:, 2])) >= shape.get("max_leaves", 50)
    assert 6 < (exchanges[0][1] - exchanges[0][0]) / 2 <= most
    assert model_bytes(found) == model_bytes(
        hr.BoostingRegressor(n_estimators=3, min_child_weight=1, **shape).fit(X, Y)
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"subsample": 0.6},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:pseudohubererror"},
        {"tree_method": "approx"},
        {"grow_policy": "lossguide", "max_leaves": 9},
        {"monotone_constraints": {0: [1] + [0] * 11}},
    ],
    ids=str,
)
def test_ranks_that_share_the_work_on_gradients_give_the_local_model(parameters):
    X, Y = numbers(500, n_targets=12)
    Y[::7, 3], weights = np.nan, np.random.default_rng(0).integers(3, size=500)
    model = hr.BoostingRegressor(n_estimators=3, max_depth=4, split_outputs=2, **parameters)
    data = X, Y, weights, [(X[:50], Y[:50])]
    wanted = model_bytes(model.fit(*data[:3], eval_set=data[3]))
    assert {model_bytes(own) for own in fit_on_ranks(model, "column", [2, 5], *data)} == {wanted}
