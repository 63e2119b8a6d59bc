"""Every estimator and argument of `fit` gives the bytes of a fit on `toPandas`."""

import numpy as np
import pytest
from pyspark.sql import functions as F

import hedgerow as hr
from comm_spark.frames import PLAIN, QUICK, changing_ranks, fit_both, orders, stored
from hedgerow.testing import run_ranks
from support import model_bytes

RICH = ["note", "size", "opened", "title", "price", "team", "due", "day", "cost", "paid", "items"]
STOPPED = {"n_estimators": 30, "learning_rate": 1, "max_depth": 3, "early_stopping_rounds": 2}


@pytest.fixture(scope="module")
def held_out(spark, tmp_path_factory):
    return stored(spark, orders(130, seed=1), tmp_path_factory.mktemp("held_out"))


@pytest.fixture(params=["joined", "scanned"])
def either_way(request, monkeypatch):
    """A large share is scanned in batches, and a small one is not."""

    def set_limit(runner, limit=0 if request.param == "scanned" else 2**24):
        from hedgerow._dataset import launched

        launched.JOINED_BYTES = limit

    changing_ranks(monkeypatch, set_limit)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("by", ["row", "column"])
def test_pilots_derived_features_and_every_role(frame, held_out, by):
    names = [*RICH, "hours", "weight", "start", "query"]
    one_row = frame.where("id = 0")
    model = fit_both(
        hr.BoostingRegressor(n_estimators=6, data_split=by),
        frame.select(names),
        "hours",
        "weight",
        base_margin="start",
        groups="query",
        timestamps="opened",
        eval_set=[(held_out, "hours", None, "start"), (one_row, "hours", None, "start")],
    )
    assert list(model.feature_names_in_) == RICH
    assert model.derived_features_


@pytest.mark.parametrize(
    ("model", "y", "keywords"),
    [
        (hr.BoostingRegressor(**QUICK, subsample=0.6), ["hours", "start"], {}),
        (hr.BoostingRegressor(**STOPPED), "hours", {"base_margin": 0.5}),
        (hr.BoostingRegressor(**QUICK), "cost", {}),
        (hr.BoostingRegressor(**QUICK, objective="reg:normal"), "hours", {}),
        (hr.BoostingRegressor(**QUICK, tree_method="approx"), "items", {}),
        (
            hr.BoostingRegressor(**QUICK, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]),
            "hours",
            {},
        ),
        (hr.BoostingClassifier(**QUICK, threshold="f1"), "event", {}),
        (hr.BoostingClassifier(**QUICK, class_weight="balanced"), "grade", {}),
        (hr.BoostingRanker(**STOPPED), "grade", {"qid": "query"}),
        (hr.BoostingSurvival(**QUICK), ["time", "event"], {}),
        (hr.BoostingSurvival(**QUICK, objective="survival:aft"), ["time", "event"], {}),
        (hr.ForestClassifier(**QUICK, oob_score=True), "late", {"sample_weight": "weight"}),
        (hr.ForestRegressor(**QUICK, data_split="row"), "hours", {"groups": "query"}),
        (hr.ForestRegressor(**QUICK, data_split="column"), ["hours", "time"], {}),
    ],
    ids=str,
)
def test_every_estimator_fits_scores_and_predicts(frame, model, y, keywords):
    named = [own for own in keywords.values() if isinstance(own, str)]
    X = frame.select("size", "team", "note", *np.atleast_1d(y).tolist(), *named)
    fit_both(model, X, y, **keywords)
    local = frame.toPandas()
    margin = {name: keywords[name] for name in keywords.keys() & {"base_margin"}}
    # The model passes over other columns, even those that cannot be read.
    more = frame.withColumn("tags", F.array("team"))
    assert model.score(more, y, **margin) == model.score(local, y, **margin)
    found = model.predict_frame(more, keep=["id"], **margin).toPandas()
    assert found.to_dict("list") == model.predict_frame(local, keep=["id"], **margin).to_dict(
        "list"
    )


def test_a_stream_is_predicted(spark, frame, tmp_path):
    model = hr.BoostingRegressor(**QUICK).fit(frame.select(PLAIN).toPandas(), "hours")
    frame.write.parquet(folder := str(tmp_path / "arrivals"))
    stream = model.predict_frame(spark.readStream.schema(frame.schema).parquet(folder), keep=["id"])
    writer = stream.writeStream.format("memory").queryName("predicted")
    writer.trigger(availableNow=True).start().awaitTermination()
    wanted = model.predict_frame(frame.orderBy("id").toPandas(), keep=["id"])
    assert spark.table("predicted").orderBy("id").toPandas().equals(wanted)


def test_early_stopping_on_functions_of_the_user(frame, held_out):
    def objective(y_true, margin):
        return margin - y_true, np.ones_like(margin)

    def metric(y_true, y_pred, sample_weight):
        return np.median(np.abs(y_true - y_pred)[sample_weight > 0])

    model = hr.BoostingRegressor(**STOPPED, objective=objective, eval_metric=metric)
    fit_both(model, frame.select(PLAIN), "hours", eval_set=[(held_out, "hours", "weight")])
    assert model.best_iteration_ < 25


def test_a_rankers_evaluation_sets_and_usual_query_column(frame, held_out):
    X, valid = (own.selectExpr("size", "grade", "query AS qid") for own in (frame, held_out))
    model = fit_both(hr.BoostingRanker(**QUICK), X, "grade", eval_set=[(valid, "grade")])
    assert model.evaluate(valid, "grade") == model.evaluate(valid.toPandas(), "grade")


def test_more_rounds_for_a_model(frame):
    first = hr.BoostingRegressor(**QUICK).fit(frame.select(PLAIN).toPandas(), "hours")
    fit_both(hr.BoostingRegressor(**QUICK), frame.select(PLAIN), "hours", init_model=first)


def test_a_local_forest_has_a_rank_for_each_slot_with_an_equal_run_of_rows(frame):
    def fit_share(ranks):
        share = hr.shard(frame_in_memory, ranks.rank, ranks.size)
        return hr.ForestRegressor(**QUICK, data_split="local", communicator=ranks).fit(
            share, "hours"
        )

    frame_in_memory = frame.select(PLAIN).toPandas()
    model = hr.ForestRegressor(**QUICK, data_split="local", min_workers=2)
    assert model_bytes(model.fit(frame.select(PLAIN), "hours")) == model_bytes(
        run_ranks(2, fit_share)[0]
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.orderBy(F.desc("id")),
        lambda frame: frame.coalesce(1),
        lambda frame: frame.union(frame.where("size > 0")),
        lambda frame: frame.repartition(30, "team").sortWithinPartitions("id"),
        lambda frame: frame.join(
            frame.groupBy("query").count().toDF("query", "n"), "query"
        ).orderBy("id"),
        lambda frame: frame.sample(0.5, seed=1),
        lambda frame: frame.where("id = 7"),
        lambda frame: frame.sparkSession.createDataFrame(frame.select(PLAIN).toPandas()),
    ],
    ids=["sorted", "coalesced", "union", "mostly empty", "joined", "sampled", "one row", "local"],
)
def test_the_rows_keep_the_order_of_to_pandas(frame, change):
    # Which rows a round samples depends on their positions.
    fit_both(hr.BoostingRegressor(**QUICK, subsample=0.5), change(frame).select(PLAIN), "hours")


def test_the_order_holds_if_the_partitions_change_after_they_are_counted(frame, monkeypatch):
    monkeypatch.setattr("hedgerow_spark.placement._rank", lambda *_: "if(row > 3, 1, 0)")
    fit_both(hr.BoostingRegressor(**QUICK, subsample=0.5), frame.select(PLAIN), "hours")


def test_a_workers_warning_reaches_the_driver(frame):
    with pytest.warns(UserWarning, match="'copy' alone predicts"):
        hr.BoostingRegressor(**QUICK).fit(frame.selectExpr("size", "grade", "grade copy"), "grade")
