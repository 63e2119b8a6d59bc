"""The recipes for boosting's parameters that are left at "auto"."""

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.interfaces import ParameterError
from hedgerow.testing import run_ranks
from support import model_bytes

XGBOOST = {
    "max_depth": 6,
    "max_leaves": None,
    "grow_policy": "depthwise",
    "min_child_weight": 1,
    "reg_lambda": 1,
    "colsample_bynode": 1,
}
SMALL = XGBOOST | {
    "learning_rate": 0.04,
    "max_depth": 4,
    "min_child_weight": 0.001,
    "reg_lambda": 2,
}
MEDIUM = SMALL | {
    "max_depth": None,
    "max_leaves": 20,
    "grow_policy": "lossguide",
    "learning_rate": 0.05,
}


def table(n_rows, n_features):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    return X, X[:, 0] * X[:, 1] + X[:, -1] + random.normal(size=n_rows) > 0


def margins(X, y, **parameters):
    return (
        hr.BoostingClassifier(n_estimators=4, effort="low", **parameters)
        .fit(X, y)
        .predict_margin(X)
    )


@pytest.mark.parametrize(
    ("shape", "given", "meant"),
    [
        ((999, 7), {}, SMALL),
        ((400, 80), {}, SMALL | {"colsample_bynode": 0.25}),
        ((60, 80), {}, SMALL | {"colsample_bynode": 0.1}),
        ((1000, 8), {"colsample_bytree": 0.8, "reg_lambda": 10}, MEDIUM),
        ((1000, 8), {"reg_lambda": 9}, MEDIUM | {"colsample_bynode": 0.5}),
        ((1000, 8), {"learning_rate": 0.3}, XGBOOST),
        ((1000, 8), {"max_depth": None}, XGBOOST | {"learning_rate": 0.1}),
        ((1000, 8), {"max_leaves": 99}, XGBOOST | {"learning_rate": 0.1, "max_depth": None}),
        ((1000, 8), {"grow_policy": "depthwise"}, XGBOOST | {"learning_rate": 0.1}),
    ],
)
def test_auto_means_what_the_manual_says(shape, given, meant):
    X, y = table(*shape)
    np.testing.assert_array_equal(margins(X, y, **given), margins(X, y, **meant | given))


def test_an_automatic_penalty_fades_with_the_hessians():
    X, y = table(1000, 3)
    model = hr.BoostingClassifier(n_estimators=40, effort="low").fit(X, y)
    before = model.predict_margin(X, iteration_range=(0, 39))
    chances, leaves = 1 / (1 + np.exp(-before)), model.apply(X)[:, -1]
    hessians = chances * (1 - chances)
    penalty = 10 * hessians.mean() / y.var()
    steps = np.bincount(leaves, y - chances) / (np.bincount(leaves, hessians) + penalty)
    assert penalty < 9
    np.testing.assert_allclose(model.predict_margin(X) - before, 0.05 * steps[leaves], atol=1e-5)


@pytest.mark.parametrize("by", ["row", "column"])
def test_ranks_go_by_the_size_of_the_whole_table(by):
    X, y = table(1200, 10)

    def fit(ranks):
        own_y = hr.shard(y, ranks.rank, ranks.size) if by == "row" else y
        model = hr.BoostingClassifier(n_estimators=3, communicator=ranks, data_split=by)
        return model_bytes(model.fit(hr.shard(X, ranks.rank, ranks.size, by=by), own_y))

    alone = model_bytes(hr.BoostingClassifier(n_estimators=3).fit(X, y))
    assert run_ranks(2, fit) == [alone, alone]


def test_a_loaded_model_keeps_auto_and_goes_on_as_one_fit_would(tmp_path):
    X, y = table(1200, 10)
    first = hr.BoostingClassifier(n_estimators=2, effort="low").fit(X, y)
    first.save(tmp_path / "first.hrw")
    loaded = hr.load(tmp_path / "first.hrw")
    assert loaded.get_params() == first.get_params()
    loaded.fit(X, y, init_model=tmp_path / "first.hrw")
    np.testing.assert_array_equal(loaded.predict_margin(X), margins(X, y))


@pytest.mark.parametrize("weight", [1, 1e-4])
def test_a_few_rows_or_light_ones_are_still_split(weight):
    X, y = np.arange(4.0)[:, None], np.array([0, 10, 20, 30])
    model = hr.BoostingRegressor(reg_lambda=weight).fit(X, y, np.full(4, weight))
    np.testing.assert_allclose(model.predict(X), y, atol=0.01)


def test_forests_take_no_auto():
    with pytest.raises(ParameterError, match=r"max_depth must be .* not 'auto'"):
        hr.ForestClassifier(max_depth="auto").fit(*table(20, 2))
