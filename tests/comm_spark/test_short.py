"""The few tests that `make test` has time for. They touch every part of the plugin once."""

import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel

import hedgerow as hr
from comm_spark.frames import PLAIN, QUICK, at_round, fit_both, kill_executor, listening_hosts
from hedgerow.interfaces import DataError
from hedgerow_spark import Estimator
from support import model_bytes


def test_a_default_fit_with_pilots_dates_and_text_and_its_predictions(frame):
    X = frame.select("note", "size", "opened", "price", "team", "day", "cost", "paid", "late", "id")
    model = fit_both(hr.BoostingClassifier(n_estimators=5), X.drop("id"), "late")
    assert model.validation_ is not None
    assert {"weekday of opened"} < set(model.derived_features_)
    found, wanted = (model.predict_frame(own, keep="id", proba=True) for own in (X, X.toPandas()))
    pd.testing.assert_frame_equal(found.toPandas(), wanted)


def test_a_forest_as_a_stage_that_is_saved_with_its_pipeline(frame, tmp_path):
    forest, plain = hr.ForestRegressor(**QUICK), frame.select(PLAIN)
    Pipeline(stages=[Estimator(forest, "hours")]).fit(plain).save(str(tmp_path / "pipeline"))
    loaded, local = PipelineModel.load(str(tmp_path / "pipeline")), plain.toPandas()
    assert model_bytes(loaded.stages[0].estimator) == model_bytes(forest.fit(local, "hours"))
    assert (
        loaded.transform(plain).toPandas()["prediction"].tolist() == forest.predict(local).tolist()
    )


def test_a_column_that_cannot_be_read_is_named(frame):
    with pytest.raises(DataError, match=r"'tags' of X has the type array<string>.*Drop it"):
        hr.BoostingRegressor().fit(frame.selectExpr("hours", "array(team) AS tags"), "hours")


def test_a_ranker_loses_an_executor_and_every_server_is_on_loopback(frame, caplog):
    def look_and_kill():
        hosts.extend(listening_hosts())
        kill_executor()

    hosts, heard = [], []
    model = hr.BoostingRanker(**QUICK, callbacks=[heard.append, at_round(1, look_and_kill)])
    fit_both(model, frame.select("size", "team", "cost", "query", "grade"), "grade", qid="query")
    assert [progress.iteration for progress in heard] == [0, 1, 2, 3]
    assert "Training goes on from round" in caplog.text
    assert len(hosts) > 5
    assert set(hosts) == {"127.0.0.1"}
