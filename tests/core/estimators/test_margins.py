"""A model that was trained with a base margin gives no result without one."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hedgerow as hr
from hedgerow.interfaces import DataError, ParameterError

random = np.random.default_rng(0)
FRAME = pd.DataFrame(random.normal(size=(200, 4)), columns=["a", "b", "m", "n"])
X, y = FRAME[["a", "b"]], FRAME.a + FRAME.m
SMALL = {"n_estimators": 3, "max_depth": 2}
TIMES = hr.censored(np.exp(y), np.ones(len(y)))
QUERIES = np.arange(len(y)) // 10


def calls():
    """Return each way to get a result, as a function of the features and of keywords."""
    options = {"base_margin": FRAME.m}
    values = hr.BoostingRegressor(**SMALL).fit(X, y, **options)
    classes = hr.BoostingClassifier(**SMALL).fit(X, y > 0, **options)
    times = hr.BoostingSurvival(**SMALL).fit(X, TIMES, **options)
    ranks = hr.BoostingRanker(**SMALL).fit(X, y > 0, qid=QUERIES, **options)
    return [
        values.predict,
        values.predict_margin,
        values.predict_frame,
        classes.predict,
        classes.predict_proba,
        times.predict,
        times.predict_time,
        ranks.predict,
        lambda X, **own: values.score(X, y, **own),
        lambda X, **own: values.evaluate(X, y, **own)["rmse"],
        lambda X, **own: classes.score(X, y > 0, **own),
        lambda X, **own: times.score(X, TIMES, **own),
        lambda X, **own: times.predict_survival(X, [1.0], **own),
        lambda X, **own: ranks.score(X, y > 0, qid=QUERIES, **own),
        lambda X, **own: hr.shap_values(values, X, **own).base_values,
    ]


def test_every_result_needs_the_margin_as_rows_a_number_or_a_name():
    for call in calls():
        for features in (X, X[:0]):
            with pytest.raises(DataError, match="trained with a base_margin"):
                call(features)
        for number in (0, np.float32(1.5), np.array(-2)):
            wanted = call(X, base_margin=np.full(len(X), number))
            np.testing.assert_array_equal(call(X, base_margin=number), wanted)
        wanted = call(X, base_margin=FRAME.m)
        assert not np.array_equal(call(X, base_margin=0), wanted)
        for frame in (FRAME, pl.from_pandas(FRAME), pa.table(FRAME)):
            np.testing.assert_array_equal(call(frame, base_margin="m"), wanted)


def test_stages_and_batches_need_it_and_leaves_do_not():
    model = hr.BoostingRegressor(**SMALL).fit(X, y, base_margin=FRAME.m)
    for call in (lambda: model.staged_predict(X), lambda: model.predict_batches(lambda: [X])):
        with pytest.raises(DataError, match="trained with a base_margin"):
            call()
    wanted = model.predict(X, base_margin=np.zeros(len(X)))
    (table,) = model.predict_batches(lambda: [X], base_margin=0)
    np.testing.assert_array_equal(table.column(0), wanted)
    np.testing.assert_array_equal(list(model.staged_predict(X, base_margin=0))[-1], wanted)
    last = list(model.staged_predict(FRAME, base_margin="m"))[-1]
    np.testing.assert_array_equal(last, model.predict(X, base_margin=FRAME.m))
    assert model.apply(X).shape == (len(X), 3)


def test_a_fit_takes_one_number():
    fits = [
        hr.BoostingRegressor(**SMALL).fit(X, y, base_margin=own, eval_set=[(X, y, None, own)])
        for own in (2, np.full(len(X), 2.0))
    ]
    assert fits[0].evals_result_ == fits[1].evals_result_
    folds = [hr.cv(fits[0], X, y, 2, base_margin=own) for own in (2, np.full(len(X), 2.0))]
    np.testing.assert_equal(*folds)
    assert hr.cv(fits[0], hr.Dataset(X, y, base_margin=2), cv=2).keys() == folds[0].keys()


def test_names_serve_several_outputs_records_and_a_model_without_names():
    margins, names = FRAME[["n", "m"]], ["n", "m"]
    model = hr.BoostingRegressor(**SMALL).fit(X, np.c_[y, -y], base_margin=margins)
    wanted = model.predict(X, base_margin=margins)
    for rows in (FRAME, FRAME.to_dict("records"), list(FRAME.itertuples())):
        np.testing.assert_array_equal(model.predict(rows, base_margin=names), wanted)
    model.fit(X.to_numpy(), np.c_[y, -y], base_margin=margins)
    unnamed = FRAME.rename(columns={"a": 0, "b": 1})[["m", 0, "n", 1]]
    np.testing.assert_array_equal(model.predict(unnamed, base_margin=names), wanted)


def test_mistaken_margins_are_named():
    model = hr.BoostingRegressor(**SMALL).fit(X, y, base_margin=FRAME.m)
    for features, margin, message in [
        (X, "m", "names the column 'm', which X does not have"),
        ({"a": 1, "b": 2}, "m", "names the column 'm', which X does not have"),
        (X.to_numpy(), "m", "which X does not have. Pass a data frame, or an array of values"),
        (X, np.nan, "finite"),
        (X, True, "not True"),
    ]:
        with pytest.raises(DataError, match=message):
            model.predict(features, base_margin=margin)
    with pytest.raises(ParameterError, match="for boosting"):
        hr.ForestRegressor(**SMALL).fit(X, y).evaluate(X, y, base_margin=1)
