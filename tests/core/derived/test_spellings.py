"""Text that spells numbers or dates, and which columns of text are read at all."""

import math

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow._data.spellings import SPELLINGS

QUICK = {"n_estimators": 40, "max_depth": 3}


@pytest.mark.parametrize(
    ("spelling", "text", "wanted"),
    [
        *(("decimal point", text, 1234.5) for text in ("1234.5", " 1,234.50", "$1,234.5")),
        *(("decimal point", text, -12) for text in ("-12", "-$12", "$-12", "(12)", "\u221212")),
        *(("decimal point", text, 36) for text in ("36 months", "36%", "3.6e1", "36kg", "036")),
        *(("decimal comma", text, 1234.5) for text in ("1.234,5", "1 234,50 €", "1234,5")),
        ("decimal point", "12,34,567", 1234567),
        ("decimal point", ".5", 0.5),
    ],
)
def test_numbers_as_people_write_them(spelling, text, wanted):
    assert SPELLINGS[spelling](text) == wanted


@pytest.mark.parametrize("text", ["", "nan", "inf", "1_0", "a12", "1-2", "12 a 3", "$", "9" * 400])
def test_other_texts_spell_nothing(text):
    assert all(math.isnan(read(text)) for read in SPELLINGS.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%Y",
        "%d.%m.%y %H:%M",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_dates_as_people_write_them(layout):
    times = pd.Series(pd.date_range("2019-01-01", periods=300, freq="3701min"))
    X = pd.DataFrame({"when": times.dt.strftime(layout)})
    model = hr.BoostingRegressor(**QUICK).fit(X[:250], times.dt.day_of_week[:250])
    assert {"date in when", "weekday of when"} <= set(model.derived_features_)
    shown = times if "%M" in layout else times.dt.floor("D")
    assert model.model_.encode(X)[:, 1].tolist() == [own.timestamp() for own in shown]
    assert model.score(X[250:], times.dt.day_of_week[250:]) > 0.99


def test_dates_that_fit_two_orders_are_not_guessed_in_silence():
    X = pd.DataFrame(
        {"when": pd.date_range("2019-01-01", periods=40, freq="MS").strftime("%d/%m/%Y")}
    )
    with pytest.warns(UserWarning, match="'when' of X has dates such as '01/04/2022'.*month first"):
        hr.BoostingRegressor(**QUICK).fit(X, np.arange(40))


def test_numbers_stored_as_text_are_offered_beside_their_category():
    random = np.random.default_rng(0)
    numbers, is_unknown = random.normal(size=3000).round(3), random.random(3000) < 0.05
    X = pd.DataFrame({"amount": np.where(is_unknown, "unknown", numbers.astype(str))})
    y = np.where(is_unknown, 5, numbers) + random.normal(size=3000) / 9
    model = hr.BoostingRegressor().fit(X[:2000], y[:2000])
    assert model.derived_features_ == ["number in amount"]
    assert "unknown" in model.model_.schema.columns[0].categories
    assert model.score(X[2000:], y[2000:]) > 0.98


@pytest.mark.parametrize("n_values", [40, 700, 10**6])
def test_whole_numbers_are_quantities_where_their_order_tells(n_values):
    numbers = np.random.default_rng(0).integers(n_values, size=3000)
    X, y = pd.DataFrame({"count": numbers.astype(str)}), np.sin(6 * numbers / n_values)
    model = hr.BoostingRegressor(**QUICK).fit(X[:2000], y[:2000])
    assert model.derived_features_ == ["number in count"]
    assert model.score(X[2000:], y[2000:]) > 0.99


@pytest.mark.parametrize(
    "texts",
    [
        [f"id{number}" for number in range(300)],
        [f"store {number}" for number in range(60)],
        ["1", "2", "3"],
        [str(code) for code in np.random.default_rng(0).permutation(10**5)[:250]],
        # There is much to read here, but each category has rows enough to speak for itself.
        [f"the branch at number {number} of the High Street" for number in range(40)],
    ],
)
def test_plain_categories_get_the_trees_that_they_get_without_derived_features(texts):
    codes = np.arange(1200) % len(texts)
    X, y = pd.DataFrame({"kind": np.array(texts)[codes]}), codes % 7
    model, plain = (
        hr.BoostingRegressor(**QUICK, derived_features=own).fit(X, y) for own in ("auto", None)
    )
    assert model.model_.schema == plain.model_.schema
    assert hr.trees_table(model).equals(hr.trees_table(plain))


@pytest.fixture(scope="module")
def bills():
    """Amounts and dates as their own types and as text, and a model trained on the text."""
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(150, size=500), "D")
    typed = pd.DataFrame({"amount": random.integers(160, size=500) * 12.5, "due": days})
    spelled = typed.assign(
        amount=typed.amount.map("${:,.2f}".format), due=days.strftime("%d/%m/%Y")
    )
    y = typed.amount / 500 + (days.day_of_week > 4) + random.normal(size=500)
    return typed, spelled, y, hr.BoostingRegressor(**QUICK).fit(spelled, y)


def test_later_columns_may_hold_what_the_texts_spelled(bills):
    typed, spelled, y, model = bills
    assert all(column.categories for column in model.model_.schema.columns)
    np.testing.assert_array_equal(model.model_.encode(typed), model.model_.encode(spelled))
    assert model.predict(typed.iloc[3].to_dict()) == model.predict(spelled)[3]
    assert model.evaluate(typed, y) == model.evaluate(spelled, y)
    with pytest.raises(hr.interfaces.DataError, match=r"'amount'.*held text"):
        hr.BoostingRegressor(**QUICK).fit(spelled, y, eval_set=[(typed, y)])
    with pytest.raises(hr.interfaces.DataError, match=r"numbers.*'due'.*held text"):
        model.predict(spelled.assign(due=typed.amount))


@pytest.mark.filterwarnings("error")
def test_later_dates_in_the_other_order_are_refused(bills):
    typed, spelled, _, model = bills
    with pytest.raises(
        hr.interfaces.DataError, match=r"'due'.*have the month first.*had the day first"
    ):
        model.predict(spelled.assign(due=typed.due.dt.strftime("%m/%d/%Y")))
    with pytest.raises(hr.interfaces.DataError, match=r"'due'.*'01/31/2024'.*month first"):
        model.predict({"amount": "$25.00", "due": "01/31/2024"})
    model.predict(spelled.assign(due=["01/31/2024", "soon", *spelled.due[2:]]))
