"""Columns and categories are matched to those of training, however the rows are held."""

import datetime as dt
import warnings
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow.interfaces import DataError
from support import model_bytes

X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "c"])
y = (X.a - X.c).to_numpy()
LEVELS = [0.1, 0.2, 1 / 3, 7.0]


def fitted(features, labels=y, **parameters):
    return hr.BoostingRegressor(n_estimators=4, max_depth=3, **parameters).fit(features, labels)


def test_columns_that_are_matched_by_position_get_scikit_learn_s_warning():
    named, unnamed = fitted(X), fitted(X.to_numpy())
    lacking = "X does not have valid feature names, but BoostingRegressor was fitted with feature"
    extra = "X has feature names, but BoostingRegressor was fitted without feature names"
    for model, rows, message in [
        (named, X.to_numpy(), lacking),
        (named, X.to_numpy().tolist(), lacking),
        (named, sparse.csr_array(X), lacking),
        (named, pd.DataFrame(X.to_numpy()), lacking),
        (unnamed, X, extra),
        (unnamed, list(X.itertuples(index=False)), extra),
    ]:
        score, explain = partial(model.score, y=y), partial(hr.shap_values, model)
        for call in (model.predict, model.apply, score, explain):
            with pytest.warns(UserWarning, match=message) as caught:
                call(rows)
            assert [own.filename for own in caught] == [__file__]


def test_columns_that_match_get_no_warning():
    numbered = X.set_axis(["0", "1", "2"], axis=1)
    with warnings.catch_warnings(action="error"):
        for rows in (X, X.iloc[0], X.to_dict("records"), pl.from_pandas(X), []):
            fitted(X).predict(rows)
        for rows in (X.to_numpy(), pd.DataFrame(X.to_numpy()), numbered):
            fitted(X.to_numpy()).predict(rows)
        fitted(numbered).predict(X.to_numpy())


@pytest.mark.parametrize(
    "rows_of",
    [lambda X: list(X.itertuples(index=False)), lambda X: [row for _, row in X.iterrows()]],
    ids=["named tuples", "pandas rows"],
)
def test_a_list_of_named_rows_is_matched_by_name(rows_of):
    model, turned = fitted(X), rows_of(X[["c", "b", "a"]])
    mixed = rows_of(X)[:50] + turned[50:]
    for rows in (turned, mixed, turned[:3]):
        np.testing.assert_array_equal(model.predict(rows), model.predict(X)[: len(rows)])
    np.testing.assert_array_equal(model.predict(turned[0]), model.predict(X[:1]))
    assert model_bytes(fitted(mixed)) == model_bytes(model)
    with pytest.raises(DataError, match=r"lacks .*'a'"):
        model.predict(rows_of(X.rename(columns={"a": "z"})))


@pytest.mark.parametrize("served", [np.float32, np.float64])
@pytest.mark.parametrize("trained", [np.float32, np.float64])
def test_fractional_categories_match_in_either_width(trained, served):
    frame, labels = pd.DataFrame({"dose": LEVELS * 25}), np.arange(100.0) % 4
    options = {"categorical_features": ["dose"], "unknown_category": "error"}
    model = fitted(frame.astype(trained), labels, **options)
    wanted, frame = model.predict(frame.astype(trained)), frame.astype(served)
    assert len(set(wanted)) == 4
    for rows in (
        frame,
        frame.astype("category"),
        pl.from_pandas(frame),
        pa.table(frame),
        frame.to_dict("records"),
        [{"dose": served(level)} for level in LEVELS],
    ):
        np.testing.assert_array_equal(model.predict(rows), wanted[: len(rows)])
    for other in (0.1001, 7 + 1e-9):
        with pytest.raises(DataError, match="did not see"):
            model.predict({"dose": other})


def test_categories_that_float32_merges_are_not_guessed():
    rows = np.array([[0.1], [0.1 + 1e-12], [0.2], [0.3]] * 25)
    model = fitted(rows, categorical_features=[0], unknown_category="error")
    with pytest.raises(DataError, match="does not fit the float32"):
        model.predict(rows.astype(np.float32))
    with pytest.raises(DataError, match="did not see"):
        model.predict([[0.2 + 1e-12]])


def test_the_hour_that_comes_twice_stays_two_hours():
    first = dt.datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Oslo"))
    moments = [first, first.replace(fold=1)] * 50
    in_utc = pd.DataFrame({"at": [own.astimezone(dt.UTC) for own in moments]})
    model = fitted(in_utc, np.arange(100.0) % 2)
    wanted = model.predict(in_utc)
    assert wanted[0] < wanted[1]
    for rows in ([{"at": own} for own in moments], pd.DataFrame({"at": moments}, dtype=object)):
        np.testing.assert_array_equal(model.predict(rows), wanted)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_predict_frame_copies_the_kept_columns(library):
    model = fitted(X, pd.Series(y, name="y"))
    frame = X.assign(id=np.arange(100) + 2**60, y=pd.Categorical(["p", "q"] * 50))
    frame = library(frame.set_axis([5, 3] * 50) if library is pd.DataFrame else frame)
    found = model.predict_frame(frame, keep=["y", "id", "a"])
    assert type(found) is type(frame)
    assert list(getattr(found, "column_names", found.columns)) == ["y", "id", "a", "y_predicted"]
    for name in ("y", "id", "a"):
        assert found[name].equals(frame[name])
    np.testing.assert_array_equal(found["y_predicted"], model.predict(X))
    with pytest.raises(DataError, match="no column 'idd', which keep names"):
        model.predict_frame(frame, keep="idd")


def test_a_kept_column_is_no_feature_of_a_model_without_names():
    model, frame = fitted(X.to_numpy()), pd.DataFrame(X.to_numpy())
    frame.insert(0, "id", range(100))
    found = model.predict_frame(frame, keep="id")
    np.testing.assert_array_equal(found, np.c_[frame.id, model.predict(X.to_numpy())])
