"""The stage of `pyspark.ml`, and the page of the docs."""

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit
from sklearn.metrics import roc_auc_score

import hedgerow as hr
from comm_spark.frames import PLAIN, QUICK
from hedgerow.interfaces import DataError, ParameterError
from hedgerow_spark import Estimator
from pages import blocks
from support import model_bytes


@pytest.mark.parametrize("vector", ["features", "assembled"])
def test_a_pipeline_is_saved_before_and_after_its_fit(frame, tmp_path, vector):
    X, local = frame.selectExpr("*", "double(grade > 0) label"), frame.toPandas()
    model, features = hr.BoostingClassifier(**QUICK), None if vector == "features" else vector
    stages = [
        VectorAssembler(inputCols=["size", "cost"], outputCol=vector),
        Estimator(model, "label", features, sample_weight="weight"),
    ]
    Pipeline(stages=stages).save(path := str(tmp_path / "pipeline"))
    Pipeline.load(path).fit(X).write().overwrite().save(path)
    loaded = PipelineModel.load(path)
    assert not hasattr(model, "classes_")

    matrix, y = local[["size", "cost"]].to_numpy(float), (local["grade"] > 0).astype(float)
    model.fit(matrix, y.rename("label"), local["weight"])
    assert model_bytes(loaded.stages[1].estimator) == model_bytes(model)
    result = loaded.transform(X)
    assert result.columns == [*X.columns, vector, "prediction", "probability"]
    found = result.select("prediction", "probability").toPandas()
    assert found["prediction"].tolist() == model.predict(matrix).tolist()
    assert np.array_equal(found["probability"].tolist(), model.predict_proba(matrix))
    area = BinaryClassificationEvaluator(rawPredictionCol="probability").evaluate(result)
    assert area == pytest.approx(roc_auc_score(y, model.predict_proba(matrix)[:, 1]))
    with pytest.raises(DataError, match="already has a column 'prediction'"):
        loaded.stages[1].transform(result)


def test_named_features_several_targets_times_and_margins(frame):
    roles, targets = {"timestamps": "opened", "base_margin": "start"}, ["hours", "time"]
    model = hr.BoostingRegressor(**QUICK)
    stage = Estimator(model, targets, ["size", "team"], **roles).fit(frame)
    local = frame.select("size", "opened", "team", "hours", "start", "time").toPandas()
    assert model_bytes(stage.estimator) == model_bytes(model.fit(local, targets, **roles))
    found = stage.transform(frame.drop(*targets)).toPandas()["prediction"].tolist()
    assert np.array_equal(found, model.predict(local, base_margin="start"))


def test_sparks_search_chooses_among_estimators(frame):
    stage = Estimator(hr.BoostingRegressor(), "hours")
    models = [hr.BoostingRegressor(**QUICK, learning_rate=rate) for rate in (0.001, 0.5)]
    search = TrainValidationSplit(
        estimator=stage,
        estimatorParamMaps=ParamGridBuilder().addGrid(stage.model, models).build(),
        evaluator=RegressionEvaluator(labelCol="hours"),
        seed=0,
    )
    assert search.fit(frame.select(PLAIN)).bestModel.estimator.learning_rate == 0.5


def test_parameters_are_saved_as_they_are_or_refused(spark, tmp_path):
    parameters = {"monotone_constraints": (1, 0), "class_weight": {0: 1, 1: 3}, "max_depth": 2}
    Estimator(hr.BoostingClassifier(**parameters), ("a", "b")).save(path := str(tmp_path / "stage"))
    with pytest.raises(ParameterError, match="callbacks"):
        Estimator(hr.BoostingClassifier(callbacks=[print]), "y").write().overwrite().save(path)
    loaded = Estimator.load(path)
    assert loaded.estimator.get_params() == hr.BoostingClassifier(**parameters).get_params()
    assert list(loaded.target) == ["a", "b"]


def test_the_page_of_the_docs_runs(spark, frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers = frame.selectExpr(
        "id", "note", "opened", "cost", "team", "late = 'late' AS churned", "id % 12 + 1 AS month"
    )
    customers.write.saveAsTable("customers")
    namespace = {}
    for block in blocks("docs/spark.md"):
        # Spark would take a relative path from the folder in which its driver started.
        exec(block.replace('"churn-pipeline"', repr(str(tmp_path / "pipeline"))), namespace)
    found = spark.table("churn_risks").toPandas().sort_values("id")
    local = customers.toPandas().sort_values("id").query("month == 12")
    assert (
        found["churned_true"].tolist() == hr.load("churn.hrw").predict_proba(local)[:, 1].tolist()
    )
