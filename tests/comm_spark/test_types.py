"""Spark's types arrive as their values."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy import sparse

import hedgerow as hr
from comm_spark.frames import QUICK, changing_ranks, fit_both
from hedgerow.interfaces import DataError
from support import model_bytes

TYPES = {
    "tiny": "tinyint(count)",
    "single": "float(size)",
    "not a number": "if(count = 0, double('nan'), if(count = 1, null, size))",
    "long decimal": "cast(size / 3 AS decimal(38, 18))",
    "whole decimal": "cast(count AS decimal(30, 0)) + 10000000000000000001",
    "few decimals": "cast(count / 2 AS decimal(4, 2))",
    "no zone": "cast(opened AS timestamp_ntz)",
    "span": "due - opened",
    "bytes": "binary(team)",
    "collated": "team COLLATE UTF8_LCASE",
    "nothing": "null",
    "no text": "string(null)",
    "a.dot and `tick`": "size",
    "Size": "-size",
    "size": "size * size",
}


def test_every_plain_type_and_awkward_names(frame):
    X = frame.selectExpr(*TYPES.values(), "opened", "day", "hours")
    X = X.toDF(*TYPES, "opened", "day", "hours")
    model = hr.BoostingRegressor(
        n_estimators=9, max_depth=5, categorical_features=["whole decimal", "few decimals"]
    )
    fit_both(model, X, "hours")
    kept = ["a.dot and `tick`", "Size", "size", "long decimal", "opened", "hours"]
    found, local = model.predict_frame(X, keep=kept).toPandas(), X.toPandas()
    pd.testing.assert_frame_equal(found, model.predict_frame(local, keep=kept))


def test_whole_decimals_are_whole_classes(frame):
    X = frame.selectExpr("size", "cast(grade AS decimal(5, 2)) grade")
    assert fit_both(hr.BoostingClassifier(**QUICK), X, "grade").classes_.dtype.kind == "i"


def test_a_timestamp_is_the_time_on_the_sessions_clock(spark, frame):
    X = frame.selectExpr("opened", "hour(opened) AS hour")
    before = fit_both(hr.BoostingRegressor(**QUICK), X, "hour")
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    try:
        X = frame.selectExpr("opened", "hour(opened) AS hour")
        assert model_bytes(fit_both(hr.BoostingRegressor(**QUICK), X, "hour")) != model_bytes(
            before
        )
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)


def test_a_model_of_times_with_a_zone_gets_them_with_one(frame):
    X = frame.select("opened", "hours")
    local = X.toArrow().to_pandas()
    local["opened"] = local["opened"].dt.tz_convert("Asia/Tokyo")
    model = hr.BoostingRegressor(**QUICK).fit(local, "hours")
    assert model.predict_frame(X).toPandas()["hours"].tolist() == model.predict(local).tolist()
    assert model.score(X, "hours") == model.score(local, "hours")


def vector_frame(spark, width, density):
    """Return dense, sparse and null vectors with a label, and the same as a matrix and an array."""
    random = np.random.default_rng(0)
    X = sparse.random_array((300, width), density=density, rng=random).toarray()
    y = X[:, :9].sum(axis=1) + random.normal(size=300) / 9
    X[5] = np.nan
    vectors = [
        Vectors.dense(row)
        if at % 3
        else Vectors.sparse(width, {int(j): row[j] for j in row.nonzero()[0]})
        for at, row in enumerate(X)
    ]
    vectors[5] = None
    return spark.createDataFrame(list(zip(vectors, y.tolist(), strict=True)), ["v", "y"]), X, y


@pytest.mark.parametrize(
    ("width", "density", "by"), [(6, 0.6, "row"), (1500, 0.02, "row"), (40, 0.1, "column")]
)
@pytest.mark.parametrize("limit", [0, 2**24], ids=["scanned", "joined"])
def test_a_lone_vector_is_a_matrix(spark, monkeypatch, width, density, by, limit):
    def set_limit(runner):
        from hedgerow._dataset import launched

        launched.JOINED_BYTES = limit

    changing_ranks(monkeypatch, set_limit)
    frame, X, y = vector_frame(spark, width, density)
    y = pd.Series(y, name="y")
    model = hr.BoostingRegressor(**QUICK, data_split=by).fit(frame, "y", eval_set=[(frame, "y")])
    local = hr.BoostingRegressor(**QUICK).fit(X, y, eval_set=[(X, y)])
    assert model_bytes(model) == model_bytes(local)
    more = frame.withColumn("other", F.lit("text"))
    assert model.score(more, "y") == local.score(X, y)
    found = model.predict_frame(more, keep="v").toPandas()
    assert found["y"].tolist() == local.predict(X).tolist()
    assert found["v"].tolist() == frame.toPandas()["v"].tolist()


def test_beside_other_columns_a_vectors_places_are_columns(spark):
    frame, X, y = vector_frame(spark, 4, 0.6)
    frame = frame.withColumn("sign", F.expr("if(y > 1, 'high', 'low')"))
    local = pd.DataFrame(X).add_prefix("v_").assign(y=y, sign=np.where(y > 1, "high", "low"))
    model = hr.BoostingRegressor(**QUICK).fit(frame, "y")
    assert model_bytes(model) == model_bytes(hr.BoostingRegressor(**QUICK).fit(local, "y"))
    assert model.predict_frame(frame).toPandas()["y"].tolist() == model.predict(local).tolist()
    assert model.evaluate(frame, "y") == model.evaluate(local, "y")


def test_vectors_of_different_lengths_are_refused(frame):
    ragged = array_to_vector(F.expr("if(id = 700, array(size), array(size, start))"))
    with pytest.raises(DataError, match="vectors of 'v' must all have 2 places, not 1"):
        hr.BoostingRegressor(**QUICK).fit(frame.select(ragged.alias("v"), "hours"), "hours")
