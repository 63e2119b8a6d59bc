"""Predicting from dicts and from a row of a frame."""

import datetime as dt
import json
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.interfaces import DataError
from support import mixed_table, remember_missing_markers

X, Y = mixed_table(300, 2)
X = X.assign(
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(Y[:, 0].round(), "D"),
    flag=Y[:, 1] > 0,
    code=(Y[:, 1].round().astype(int) + 2**60),
    blank=np.nan,
)
SMALL = {"n_estimators": 10, "max_depth": 5, "categorical_features": ["code"]}


@pytest.fixture(scope="module")
def model():
    return hr.BoostingRegressor(**SMALL, colsample_bynode=0.3).fit(X, Y)


@pytest.fixture
def record():
    return X[:1].to_dict("records")[0]


@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
def test_records_predict_as_their_frame_does(kind):
    model = kind(**SMALL, colsample_bynode=0.3).fit(X, Y.sum(axis=1) > 0)
    records, wanted = X.to_dict("records"), model.predict_proba(X)
    assert np.array_equal(model.predict_proba(records), wanted)
    assert np.array_equal(model.predict(records[:5]), model.predict(X[:5]))
    assert np.array_equal(model.apply(records[3]), model.apply(X[3:4]))
    for at, record in enumerate(records[:40]):
        assert np.array_equal(model.predict_proba(record), wanted[[at]])
        assert np.array_equal(model.predict_proba(X.iloc[at]), wanted[[at]])


@pytest.mark.parametrize(
    "change",
    [
        {"smooth": None, "some": None, "day": None, "code": None},
        {"smooth": pd.NA, "some": np.nan, "day": pd.NaT},
        {"smooth": 2, "steps": np.int8(2), "zeros": Decimal("0.5"), "flag": 1},
        {"some": "never seen", "code": 5, "blank": "anything"},
        {"day": dt.date(2024, 1, 2)},
        {"id": [1, 2]},
    ],
)
def test_values_are_read_as_a_frame_s_are(model, record, change):
    record = dict(reversed((record | change).items()))
    wanted = model.model_.encode(pd.DataFrame([record], dtype=object))
    for count in (1, 100):
        assert np.array_equal(model.model_.encode([record] * count)[:1], wanted, equal_nan=True)


def test_a_record_is_explained(model, record):
    assert np.array_equal(hr.shap_values(model, record).values, hr.shap_values(model, X[:1]).values)


def test_markers_of_missing_values_hold(record):
    model = hr.BoostingRegressor(**SMALL).fit(X, Y)
    remember_missing_markers(model, ["-999"])
    assert np.isnan(model.model_.encode(record | {"smooth": -999.0})[0, 0])


def test_faults_name_the_column(model, record):
    for bad, message in [
        (record | {"smooth": "1.5"}, "'1.5' in column 'smooth' of X, which held numbers"),
        (record | {"some": 3}, "column 'some' of X, which held text"),
        (record | {"smooth": [1.0, 2.0]}, "Found a list, .* in column 'smooth'"),
        (record | {"code": float(record["code"] | 1)}, "does not fit the float64"),
        ([record, {"smoth": 1}], "Record 1 of X lacks .*'smooth'.* 'smoth'"),
        (defaultdict(float), "Record 0 of X lacks 11"),
        ([record, [1, 2]], "item 1 is a list"),
        (X.smooth, "must be 2-D"),
        (pd.concat([X.iloc[0], X.iloc[1]]), "several values named 'smooth'"),
    ]:
        with pytest.raises(DataError, match=message):
            model.predict(bad)
    strict = hr.BoostingRegressor(**SMALL, unknown_category="error").fit(X, Y)
    with pytest.raises(DataError, match="training did not see: 'new'"):
        strict.predict(record | {"some": "new"})


def test_a_model_without_names_takes_a_row_but_no_named_values():
    frame = pd.DataFrame(X[["smooth", "zeros"]].to_numpy())
    model = hr.BoostingRegressor(n_estimators=3, max_depth=2).fit(frame, Y)
    assert np.array_equal(model.predict(frame.iloc[7]), model.predict(frame)[[7]])
    with pytest.raises(DataError, match="columns without names"):
        model.predict({"smooth": 1.0, "zeros": 0.0})


def test_rows_of_frames_with_other_column_orders_take_turns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    model = hr.BoostingRegressor(n_estimators=5, max_depth=3).fit(frame, frame.a - frame.c)
    frames = frame, frame.iloc[:, ::-1]
    found = [model.predict(frames[at // 2 % 2].iloc[at])[0] for at in range(50)]
    assert found == list(model.predict(frame))


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize("count", [1, 70])
def test_a_record_may_spell_a_date_in_iso_8601(zone, count):
    frame = pd.DataFrame({"opened": pd.date_range("2026-03-01", periods=70, freq="13h", tz=zone)})
    model = hr.BoostingRegressor(n_estimators=1).fit(frame, np.arange(70.0)).model_
    records = [{"opened": time.isoformat()} for time in frame["opened"][:count]]
    assert np.array_equal(model.encode(records), model.encode(frame[:count]))
    assert np.array_equal(model.encode(pd.DataFrame(records)), model.encode(records))
    for rows in {"opened": "1/3/2026"}, pd.DataFrame({"opened": ["1/3/2026"]}):
        with pytest.raises(DataError, match=r"'1/3/2026' in column 'opened'.*ISO 8601"):
            model.predict(rows)


@pytest.mark.parametrize("count", [3, 70])
def test_times_of_day_and_durations_come_as_json_writes_them(count):
    moments = pd.Series(pd.date_range("2026-03-01", periods=70, freq="13001500ms"))
    frame = pd.DataFrame({"clock": moments.dt.time, "wait": moments - moments[20]})
    frame.iloc[1] = None
    model = hr.BoostingRegressor(n_estimators=1).fit(frame, np.arange(70.0) % 7).model_
    records = json.loads(frame[:count].to_json(orient="records", date_format="iso"))
    np.testing.assert_array_equal(model.encode(records), model.encode(frame[:count]))
    np.testing.assert_array_equal(model.encode(pd.DataFrame(records)), model.encode(records))
    waits = [{"clock": "09:30", "wait": wait} for wait in ("-PT1H30M", "P1W", "PT0.25S")]
    assert model.encode(waits).tolist() == [[34200, -5400], [34200, 604800], [34200, 0.25]]
    for wait in ("P1M", "P", "PT", "90", "P9999999999D"):
        with pytest.raises(DataError, match=r"column 'wait' .* durations .* 'P1DT2H30M'"):
            model.predict({"clock": None, "wait": wait})
