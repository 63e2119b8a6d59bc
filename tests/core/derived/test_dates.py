"""Calendar parts and the days between dates, against pandas."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hedgerow as hr
from hedgerow._data.derived.dates import PARTS, Calendar
from hedgerow._data.zones import clock_changes
from support import model_bytes

QUICK = {"n_estimators": 30, "max_depth": 4}


def moments(n_rows, days, zone=None, seed=0):
    seconds = 1.7e9 + np.random.default_rng(seed).integers(0, days * 86400, n_rows)
    times = pd.Series(pd.to_datetime(seconds, unit="s", utc=True))
    return times.dt.tz_convert(zone)


def derived(X, **parameters):
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1, **parameters)
    return model.fit(X, np.arange(len(X)) % 5).derived_features_


@pytest.mark.parametrize(
    "zone", [None, "UTC", "Europe/Oslo", "America/St_Johns", "Australia/Lord_Howe", "-03:30"]
)
def test_calendar_parts_are_those_of_pandas(zone):
    changes, offsets = clock_changes(zone)
    reach = (-2e9, 4e9) if zone else (-6e10, 2.5e11)
    seconds = np.random.default_rng(0).integers(*reach, 3000)
    seconds = np.concatenate([seconds, changes, np.subtract(changes, 1)]).astype(np.int64)
    times = pd.Series(seconds.astype("datetime64[s]")).dt.tz_localize("UTC").dt.tz_convert(zone).dt
    day_in_leap_year = times.day_of_year + (~times.is_leap_year & (times.month > 2))
    wanted = [times.hour + times.minute / 60, times.day_of_week, times.day, day_in_leap_year]
    calendar = Calendar((0,), PARTS, zone, changes, offsets)
    found = np.array(list(calendar.compute(seconds.astype(float))))
    np.testing.assert_allclose(found, wanted, rtol=1e-15)
    alone = [list(calendar.compute(float(own))) for own in seconds[:50]]
    assert np.array_equal(np.transpose(alone), found[:, :50])


@pytest.mark.parametrize(("days", "n_parts"), [(1, 0), (5, 1), (40, 2), (300, 3), (1000, 4)])
def test_a_part_needs_several_of_its_cycles(days, n_parts):
    X = pd.DataFrame({"at": moments(300, days)})
    assert derived(X) == [f"{part} of at" for part in PARTS[:n_parts]]


def test_a_part_that_never_varies_is_left_out():
    X = pd.DataFrame({"month": pd.date_range("2001-01-01", periods=90, freq="MS")})
    assert derived(X) == ["weekday of month", "day of the year of month"]


def test_daily_ridership_is_forecast_from_its_date_alone():
    days = pd.date_range("2015-01-01", periods=2400)
    riders = 20 - 12 * (days.day_of_week > 4) + 3 * np.sin(days.day_of_year / 58)
    riders += np.random.default_rng(0).normal(size=len(days))
    X = pd.DataFrame({"date": days})
    model = hr.BoostingRegressor().fit(X[:1800], riders[:1800])
    assert model.score(X[1800:], riders[1800:]) > 0.96
    plain = hr.BoostingRegressor(derived_features=None).fit(X[:1800], riders[:1800])
    assert plain.derived_features_ == []
    assert plain.score(X[1800:], riders[1800:]) < 0.1


def test_a_date_that_only_tells_the_time_is_left_out_but_keeps_its_weekday():
    days, random = pd.date_range("2015-01-01", periods=400), np.random.default_rng(0)
    X, y = pd.DataFrame({"date": days}), (days.day_of_week > 4) + random.normal(size=400) / 9
    model = hr.BoostingRegressor().fit(X, y, timestamps="date")
    assert model.params_["interaction_constraints"] == {"only": [[]], "derived": "calendar"}
    assert "date" not in set(hr.trees_table(model).feature)
    assert model.score(X + pd.Timedelta(days=700), y) > 0.9
    assert "date, left out, but for the calendar" in hr.describe(model)


@pytest.mark.parametrize("n_days", [400, 1200])
@pytest.mark.parametrize("trend", [0, 0.3, 3])
@pytest.mark.parametrize("hint", [{}, {"timestamps": "date"}])
def test_a_model_of_dates_alone_is_opened_and_fitted_again(n_days, trend, hint, tmp_path):
    days = pd.date_range("2015-01-01", periods=n_days)
    X, noise = pd.DataFrame({"date": days}), np.random.default_rng(0).normal(size=n_days) / 9
    y = (days.day_of_week > 4) + np.linspace(0, trend, n_days) + noise
    model = hr.BoostingRegressor(n_estimators=40).fit(X, y, **hint)
    model.save(tmp_path / "model.hrw")
    again = hr.BoostingRegressor(**model.params_).fit(X, y, **hint)
    for own in (hr.load(tmp_path / "model.hrw"), again):
        assert np.array_equal(own.predict(X), model.predict(X))


def test_the_pilots_leave_out_parts_that_are_only_noise():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=600), "z": random.normal(size=600)})
    y = np.sin(3 * X.x) * X.z + random.normal(size=600) / 9
    X = X.assign(sent=moments(600, 400), paid=moments(600, 400, seed=1))
    model = hr.BoostingRegressor().fit(X, y)
    of_numbers = {f"x {operator} z" for operator in "+-*/"}
    assert set(hr.trees_table(model).feature.dropna()) <= set(X) | of_numbers
    assert "left out by the pilots: hour of sent" in hr.describe(model)
    again = hr.BoostingRegressor(**model.params_).fit(X, y)
    assert np.array_equal(again.predict(X), model.predict(X))


def test_hours_are_those_of_the_training_zone_whatever_zone_comes_later():
    X = pd.DataFrame({"at": moments(1500, 400, "America/New_York")})
    y = X["at"].dt.hour.between(9, 16).to_numpy(float)
    model = hr.BoostingRegressor(**QUICK, learning_rate=0.5).fit(X, y)
    later = moments(300, 4000, "America/New_York", seed=1)
    predicted = model.predict(later.to_frame("at"))
    assert np.mean(abs(predicted - later.dt.hour.between(9, 16)) < 0.1) > 0.98
    elsewhere = later.dt.tz_convert("Asia/Tokyo")
    assert np.array_equal(model.predict(elsewhere.to_frame("at")), predicted)
    assert [model.predict({"at": own.isoformat()})[0] for own in elsewhere] == predicted.tolist()


@pytest.mark.parametrize("zone", [ZoneInfo("Europe/Oslo"), dt.timezone(-dt.timedelta(hours=5.5))])
def test_every_container_gives_one_zone(zone):
    X, y = pd.DataFrame({"at": moments(200, 500, zone)}), np.arange(200) % 3
    objects = pd.DataFrame({"at": [own.to_pydatetime() for own in X["at"]]}, dtype=object)
    forms = [X, pa.table(X), objects]
    if isinstance(zone, ZoneInfo):
        forms += [pl.from_pandas(X), X.assign(at=X["at"].dt.tz_convert("dateutil/Europe/Oslo"))]
    assert len({model_bytes(hr.BoostingRegressor(**QUICK).fit(own, y)) for own in forms}) == 1


def test_far_and_missing_dates_predict():
    X = pd.DataFrame({"at": moments(300, 900, "Europe/Oslo")})
    model = hr.BoostingRegressor(**QUICK).fit(X, X["at"].dt.day_of_week)
    far = [dt.datetime(year, 6, 15, 12, tzinfo=dt.UTC) for year in (1, 1600, 2500, 9999)]
    predicted = model.predict([{"at": own} for own in [*far, None]])
    assert predicted[:4].round().tolist() == [own.weekday() for own in far]
    assert np.array_equal(
        model.predict(pd.DataFrame({"at": [*far, None]}, dtype=object)), predicted
    )
    assert model.predict(pd.DataFrame({"at": [None]})) == predicted[-1]


def test_the_days_between_two_dates_are_a_feature():
    start, days = moments(900, 3000), np.random.default_rng(1).integers(0, 20, 900)
    X = pd.DataFrame({"sent": start, "x": 1.0, "paid": start + pd.to_timedelta(days, "D")})
    model = hr.BoostingRegressor(**QUICK).fit(X[:600], days[:600])
    assert model.score(X[600:], days[600:]) > 0.99
    assert model.feature_importances_ == pytest.approx([0.5, 0, 0.5], abs=0.01)
    assert "days from sent to paid" in derived(X, interaction_constraints=[["sent", "paid"]])
    assert "days from sent to paid" not in derived(X, interaction_constraints=[["sent"], ["paid"]])


def test_a_monotone_date_stays_monotone():
    at = moments(900, 600).sort_values()
    X = pd.DataFrame({"other": moments(900, 600, seed=1).to_numpy(), "at": at})
    y = np.arange(900) / 300 + (at.dt.day_of_week > 4) + (X.other.dt.day_of_week > 4)
    model = hr.BoostingRegressor(**QUICK, monotone_constraints={"at": 1}).fit(X, y)
    assert model.derived_features_ == [f"{part} of other" for part in PARTS]
    steps = np.diff(model.predict(X.assign(other=X.other.iloc[0])))
    assert steps.min() >= 0 < steps.max()


def test_a_categorical_date_is_kept_whole():
    assert derived(pd.DataFrame({"at": moments(20, 90).repeat(9)}), categorical_features=[0]) == []
