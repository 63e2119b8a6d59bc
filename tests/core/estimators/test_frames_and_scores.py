"""`predict_frame`, and `score` against scikit-learn's own functions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score

import hedgerow as hr
from cluster_cases import table
from hedgerow.interfaces import DataError, ParameterError

X, Y = table(300)
WEIGHTS = np.random.default_rng(0).integers(4, size=300)
SMALL = {"n_estimators": 4, "max_depth": 3}


@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_a_frame_of_predictions_has_the_index_and_the_targets_names(kind):
    model, rows = kind(**SMALL).fit(X, Y), X[::-3].set_axis(["same"] * 100)
    wanted = pd.DataFrame(model.predict(rows), rows.index, Y.columns)
    pd.testing.assert_frame_equal(model.predict_frame(rows), wanted)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("n_rows", [0, 20])
def test_classes_and_probabilities_come_in_the_library_of_the_rows(convert, n_rows):
    model, rows = hr.BoostingClassifier(**SMALL).fit(X, X["colour"]), convert(X[:n_rows])
    classes, chances = (model.predict_frame(rows, proba=proba) for proba in (False, True))
    assert type(classes) is type(chances) is type(rows)
    assert np.asarray(classes["colour"]).tolist() == X["colour"][:n_rows].tolist()
    assert np.array_equal(chances["colour_red"], model.predict_proba(rows)[:, 2])


def test_what_makes_no_frame_is_refused():
    model = hr.BoostingRegressor(**SMALL).fit(X[["price"]], Y)
    with pytest.raises(DataError, match="Use predict for an array"):
        model.predict_frame(np.zeros((3, 1)))
    with pytest.raises(ParameterError, match="proba"):
        model.predict_frame(X, proba=True)


@pytest.mark.parametrize("weights", [None, WEIGHTS, WEIGHTS * 1e-9])
def test_scores_are_those_of_scikit_learn(weights):
    def assert_agrees(model, y, measure):
        predictions = model.fit(X, y).predict(X)
        wanted = measure(y, predictions, sample_weight=weights)
        assert model.score(X, y, weights) == pytest.approx(wanted, abs=1e-6)

    assert_agrees(hr.BoostingRegressor(**SMALL), Y, r2_score)
    assert_agrees(hr.BoostingClassifier(**SMALL), Y["sales"].round().clip(0, 2), accuracy_score)
    assert_agrees(hr.BoostingClassifier(**SMALL), (Y > 0.5).astype(int), accuracy_score)
    assert_agrees(
        hr.BoostingRegressor(objective="reg:quantileerror", quantile_alpha=0.8, **SMALL),
        Y["sales"],
        lambda *pair, **options: d2_pinball_score(*pair, alpha=0.8, **options),
    )
