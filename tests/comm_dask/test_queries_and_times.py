"""Queries, groups and tied times that lie across partitions give the local model."""

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from cluster_cases import LAYOUTS
from comm_dask.clusters import da, dd
from hedgerow.interfaces import DataError
from support import model_bytes

pytestmark = pytest.mark.usefixtures("client")

QUICK = {"n_estimators": 4, "max_depth": 3}

_random = np.random.default_rng(0)
TABLE = pd.DataFrame(_random.normal(size=(300, 3)), columns=list("abc")).assign(
    grade=lambda own: np.digitize(own.a, [0, 1]),
    search=_random.choice(list("pqrstuvw"), 300),
    days=lambda own: np.ceil(np.exp(2 - own.a)),
    died=_random.random(300) < 0.7,
)
FEATURES = list("abc")


@pytest.mark.parametrize("by", LAYOUTS)
def test_ranking(by):
    def fit(table, **execution):
        X = table[[*FEATURES, "search"]]
        model = hr.BoostingRanker(**QUICK, **execution)
        model.fit(X, table.grade, qid="search", eval_set=[(X, table.grade)])
        return model_bytes(model), model.score(X, table.grade), list(np.asarray(model.predict(X)))

    assert fit(dd.from_pandas(TABLE, 5), data_split=by) == fit(TABLE)


def test_ranking_on_arrays():
    arrays = TABLE[FEATURES].to_numpy(), TABLE.grade.to_numpy(), TABLE.search.factorize()[0]
    X, y, qid = (da.from_array(own, 70) for own in arrays)
    wanted = hr.BoostingRanker(**QUICK).fit(*arrays[:2], qid=arrays[2])
    assert model_bytes(hr.BoostingRanker(**QUICK).fit(X, y, qid=qid)) == model_bytes(wanted)


@pytest.mark.parametrize("objective", ["survival:cox", "survival:aft"])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_survival(objective, as_arrays):
    def fit(X, days, died):
        y = hr.censored(days, died)
        model = hr.BoostingSurvival(objective=objective, **QUICK).fit(X, y)
        results = model.predict_survival(X, [3, 9]), model.predict_time(X)
        return model_bytes(model), model.score(X, y), [np.asarray(own).tolist() for own in results]

    columns = TABLE[FEATURES], TABLE.days, TABLE.died
    if as_arrays:
        columns = [own.to_numpy() for own in columns]
        lazy = [da.from_array(own, 70) for own in columns]
    else:
        lazy = [dd.from_pandas(own, 5) for own in columns]
    assert fit(*lazy) == fit(*columns)


def test_spreads():
    def fit(table):
        model = hr.BoostingRegressor(objective="reg:normal", **QUICK).fit(
            table[FEATURES], table.days
        )
        results = *model.predict(table[FEATURES], return_std=True), model.predict(table[FEATURES])
        return model_bytes(model), [np.asarray(own).tolist() for own in results]

    assert fit(dd.from_pandas(TABLE, 5)) == fit(TABLE)


@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_columns_that_are_named_for_fitting_and_scoring(kind):
    def fit(table):
        named = {"y": ["grade", "died"], "sample_weight": "days"}
        model = kind(**QUICK).fit(table, **named, groups="search", timestamps="c")
        assert list(model.feature_names_in_) == FEATURES
        scores = model.score(table, **named), model.evaluate(table, **named)
        return model_bytes(model), scores, np.asarray(model.predict(table)).tolist()

    assert fit(dd.from_pandas(TABLE, 5)) == fit(TABLE)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("serch", "groups names the column 'serch'.*'search'"),
        (np.arange(299), "300 rows, but groups has 299"),
        (np.append(np.arange(299), np.nan), "has no groups in row"),
        (np.zeros(300), "groups has one value for all 300"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(DataError, match=message):
        hr.BoostingRegressor(**QUICK).fit(dd.from_pandas(TABLE, 5), "grade", groups=groups)
