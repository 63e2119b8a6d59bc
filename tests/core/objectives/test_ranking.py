"""Ranking, against brute force and scikit-learn."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import average_precision_score, ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold

import hedgerow as hr
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import Splitter, sample_of
from hedgerow._params.execution import open_backend
from hedgerow._params.losses import metric_named
from hedgerow._registry import create
from hedgerow.interfaces import DataError, ParameterError, SingleRank
from support import explained, fit_on_ranks, model_bytes

OBJECTIVES = ["rank:ndcg", "rank:map", "rank:pairwise"]
QUICK = {"n_estimators": 20, "max_depth": 3}


def searches(n_queries=40, size=12, seed=0):
    random = np.random.default_rng(seed)
    qid = random.permutation(np.arange(n_queries).repeat(size))
    X = random.normal(size=(len(qid), 4))
    grades = np.clip(np.rint(X[:, 0] + X[:, 1] ** 2 / 2 + random.normal(size=len(qid)) / 3), 0, 4)
    return X, grades, qid


def labelled(grades, qid, backend="cpu", weights=None):
    grades = np.asarray(grades, np.float32)[:, None]
    ops = open_backend(backend, 1)
    return Rows(ops, SingleRank(), grades, weights, 0, len(grades), queries=np.asarray(qid))


def measure(name, grades):
    """Of one list, in its order."""
    if name == "rank:ndcg":
        discounts = 1 / np.log2(np.arange(len(grades)) + 2)
        return (2**grades - 1) @ discounts / ((2 ** np.sort(grades)[::-1] - 1) @ discounts)
    return average_precision_score(grades > 0, -np.arange(len(grades)))


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_gradients_are_those_of_every_pair_weighed_by_its_swap(name, backend):
    _, grades, qid = searches(5, 9)
    scores = np.random.default_rng(1).normal(size=len(qid)).astype(np.float32)
    lanes = create("objective", name, {}).weighted_lanes(
        labelled(grades, qid, backend), scores[:, None]
    )
    for query in range(5):
        rows = np.flatnonzero(qid == query)
        rows = rows[np.argsort(-scores[rows])]
        own, wanted = grades[rows], np.zeros((9, 2))
        for better, worse in np.argwhere(own[:, None] > own):
            swapped = own.copy()
            swapped[[better, worse]] = own[[worse, better]]
            change = 1 / 9
            if name != "rank:pairwise":
                change = abs(measure(name, swapped) - measure(name, own))
            wrong = 1 / (1 + np.exp(float(scores[rows[better]] - scores[rows[worse]])))
            wanted[better] += -change * wrong, change * wrong * (1 - wrong)
            wanted[worse] += change * wrong, change * wrong * (1 - wrong)
        total = abs(wanted[:, 0]).sum()
        np.testing.assert_allclose(lanes[rows], wanted * np.log2(1 + total) / total, 1e-4, 1e-6)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_kernels_give_the_references_bits_on_long_and_tied_queries(name):
    random = np.random.default_rng(2)
    qid = random.permutation(np.arange(6).repeat([1, 2, 33, 70, 700, 5]))
    grades = random.integers(0, 4, len(qid)) * (qid < 5)
    scores = np.round(random.normal(size=(len(qid), 1)), 1).astype(np.float32)
    weights = random.exponential(size=(len(qid), 1)).astype(np.float32)
    first, second = (
        create("objective", name, {}).weighted_lanes(
            labelled(grades, qid, backend, weights), scores
        )
        for backend in ("cpu", "reference")
    )
    assert first.tobytes() == second.tobytes()
    assert first[qid == 4].any()
    assert not first[(qid == 0) | (qid == 5)].any()


@pytest.mark.parametrize("cut", [None, 1, 5])
@pytest.mark.parametrize("digits", [0, 6])
def test_ndcg_is_scikit_learns_with_ties_too(cut, digits):
    X, grades, qid = searches()
    scores = np.round(X[:, :1], digits)
    wanted = [
        ndcg_score([2 ** grades[qid == q] - 1], [scores[qid == q, 0]], k=cut) for q in range(40)
    ]
    metric = metric_named("ndcg" if cut is None else f"ndcg@{cut}", {})
    assert metric(labelled(grades, qid), scores) == pytest.approx(np.mean(wanted), abs=1e-7)


def test_map_is_scikit_learns_where_no_scores_tie():
    X, grades, qid = searches()
    scores = X[:, :1]
    wanted = [average_precision_score(grades[qid == q] > 0, scores[qid == q, 0]) for q in range(40)]
    found = metric_named("map", {})(labelled(grades, qid), scores)
    assert found == pytest.approx(np.mean(wanted), abs=1e-7)


@pytest.mark.parametrize("name", ["map", "map@1", "map@4", "ndcg", "ndcg@1", "ndcg@4"])
def test_tied_rows_give_the_mean_over_all_their_orders(name):
    metric, random = metric_named(name, {}), np.random.default_rng(0)
    orders = np.array(list(permutations(range(6))))
    for scores in random.integers(0, 3, (8, 6)):
        grades = random.permutation([0, 0, 1, 2, *random.integers(0, 2, 2)])
        # Each way to break the ties is a query of its own.
        every = labelled(np.tile(grades, len(orders)), np.arange(len(orders)).repeat(6))
        wanted = metric(every, (scores + orders / 10).reshape(-1, 1))
        found = metric(labelled(grades, [0] * 6), scores[:, None] * 1.0)
        assert found == pytest.approx(wanted, abs=1e-7)


@pytest.mark.parametrize("name", ["map@1", "ndcg@1"])
def test_the_top_of_four_tied_rows_is_relevant_half_of_the_time(name):
    assert metric_named(name, {})(labelled([1, 0, 1, 0], [0] * 4), np.zeros((4, 1))) == 0.5


@pytest.mark.parametrize("settings", [{}, QUICK, {"effort": "low"}])
def test_a_fit_with_nothing_to_order_names_the_cause(settings):
    X, grades, qid = searches()
    for name in OBJECTIVES:
        model = hr.BoostingRanker(objective=name, **settings)
        with pytest.raises(DataError, match="each query has one row"):
            model.fit(X, grades, qid=np.arange(len(qid)))
        with pytest.raises(DataError, match="all rows have the same grade"):
            model.fit(X, qid % 3, qid=qid)
        with pytest.raises(DataError, match="all rows have the same grade"):
            model.fit(X, grades, grades == 1, qid=qid, base_margin=X[:, 0])
    with pytest.raises(DataError, match="every grade above 0 as relevant"):
        hr.BoostingRanker(objective="rank:map", **settings).fit(X, grades + 1, qid=qid)


def test_one_query_on_one_rank_is_enough_to_order():
    X, _, _ = searches()
    qid, grades = np.arange(len(X)) // 4, np.arange(len(X)) == 0
    model = hr.BoostingRanker(n_estimators=3)
    wanted = model_bytes(model.fit(X, grades, qid=qid))
    fits = fit_on_ranks(model, "row", [200], X, grades, qid=qid)
    assert all(model_bytes(own) == wanted for own in fits)


def test_a_metric_that_no_scores_could_move_is_nan():
    X, grades, qid = searches()
    model = hr.BoostingRanker(**QUICK).fit(X, grades + 1, qid=qid)
    found = model.evaluate(X, grades + 1, metrics=["map", "ndcg"], qid=qid)
    assert np.isnan(found["map"])
    assert 0.9 < found["ndcg"] < 1
    assert np.isnan(model.score(X, grades, qid=np.arange(len(qid))))
    assert np.isnan(model.score(X, qid % 3, qid=qid))


def test_a_cut_map_and_queries_with_nothing_to_order():
    rows = labelled([0, 1, 1, 1, 0, 0, 2], [0, 0, 0, 0, 1, 1, 2])
    scores = -np.arange(7.0)[:, None]
    assert metric_named("map@2", {})(rows, scores) == pytest.approx((1 / 4 + 1 + 1) / 3)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_it_learns_and_survives_a_file(name, tmp_path):
    X, grades, qid = searches(60)
    model = hr.BoostingRanker(objective=name, n_estimators=40).fit(X, grades, qid=qid)
    X, grades, qid = searches(seed=1)
    assert model.evaluate(X, grades, metrics=["ndcg@10"], qid=qid)["ndcg@10"] > 0.9
    model.save(tmp_path / "model")
    loaded = hr.load(tmp_path / "model")
    assert loaded.score(X, grades, qid=qid) == model.score(X, grades, qid=qid)
    np.testing.assert_allclose(explained(loaded, X)[:, 0], model.predict(X), atol=1e-4)
    assert "ranking" in str(hr.describe(loaded))


def test_any_type_of_query_gives_the_same_model():
    X, grades, qid = searches()
    frame, model = pd.DataFrame(X, columns=list("abcd")), hr.BoostingRanker(**QUICK)
    wanted = model.fit(frame, grades, qid=qid).predict(frame)
    names = pd.Series([f"q{99 - q}" for q in qid])
    for other in (names, names.astype("category"), list(names), qid * 0.5, qid + 2**62):
        np.testing.assert_array_equal(model.fit(frame, grades, qid=other).predict(frame), wanted)
    model.fit(frame.assign(query=names), grades, qid="query")
    assert list(model.feature_names_in_) == list("abcd")
    np.testing.assert_array_equal(model.predict(frame.assign(query=names)), wanted)


@pytest.mark.parametrize("cuts", [[100, 100, 333], [1]])
def test_named_queries_straddle_ranks_under_pilots_and_early_stopping(cuts):
    X, grades, qid = searches()
    names = np.array([f"q{q}" for q in qid])
    model = hr.BoostingRanker(n_estimators=8, early_stopping_rounds=3, subsample=0.7)
    wanted = model_bytes(model.fit(X, grades, qid=names))
    assert all(
        model_bytes(m) == wanted for m in fit_on_ranks(model, "row", cuts, X, grades, qid=names)
    )


def test_samples_and_folds_keep_queries_whole():
    _, grades, qid = searches()
    rows, key = labelled(grades, qid), np.array([5], np.uint64)
    splitter = Splitter(rows, None)
    drawn = rows.sample(3, np.array([2**63], np.uint64))
    held_out = splitter.share(key, 0.3), splitter.folds(key, 5).numbers
    for values in (*held_out, sample_of(rows, key, 100), np.ravel(drawn)):
        assert len(np.unique(values)) > 1
        assert (pd.Series(values).groupby(qid).nunique() == 1).all()


def test_cv_holds_out_whole_queries():
    X, grades, qid = searches()
    model = hr.BoostingRanker(**QUICK)
    folds = list(GroupKFold(4).split(X, groups=qid))
    scores = [
        model.fit(X[own], grades[own], qid=qid[own]).score(X[rest], grades[rest], qid=qid[rest])
        for own, rest in folds
    ]
    found = hr.cv(model, X, grades, qid=qid, cv=folds)
    assert found["test-ndcg@10-mean"][-1] == pytest.approx(np.mean(scores))
    # A query that lost rows to other folds would be easier to order.
    whole = hr.cv(model, X, np.random.default_rng(0).permutation(grades), qid=qid, cv=4)
    assert whole["test-ndcg@10-mean"][-1] < 0.7


def test_a_search_with_group_folds():
    X, grades, qid = searches()
    grid = {"max_depth": [1, 3]}
    by_column = GridSearchCV(hr.BoostingRanker(n_estimators=10), grid, cv=GroupKFold(3))
    by_column.fit(pd.DataFrame(X, columns=list("abcd")).assign(q=qid), grades, groups=qid, qid="q")
    with sklearn.config_context(enable_metadata_routing=True):
        routed = GridSearchCV(hr.BoostingRanker(n_estimators=10), grid, cv=GroupKFold(3))
        routed.fit(X, grades, groups=qid, qid=qid)
    scores = [own.cv_results_["mean_test_score"] for own in (by_column, routed)]
    np.testing.assert_array_equal(*scores)
    assert scores[0].min() > 0.8


def test_bad_input_names_the_row():
    X, grades, qid = searches()
    model, is_bad = hr.BoostingRanker(**QUICK), np.arange(len(qid)) == 7
    for missing in (np.where(is_bad, np.nan, qid), np.where(is_bad, None, qid.astype(str))):
        with pytest.raises(DataError, match="row 7"):
            model.fit(X, grades, qid=missing)
    with pytest.raises(DataError, match="row 7"):
        model.fit(X, np.where(is_bad, -1, grades), qid=qid)
    for queries in (None, qid[1:]):
        with pytest.raises(DataError, match="qid"):
            model.fit(X, grades, qid=queries)
    with pytest.raises(ParameterError, match="ranking"):
        hr.BoostingRegressor(objective="rank:ndcg").fit(X, grades)
