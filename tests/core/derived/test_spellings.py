"""Text that spells numbers or dates, and which columns of text are read at all."""

import math

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow._data.spellings import SPELLINGS
from support import fit_on_ranks, model_bytes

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
        *(("decimal point", text, -12) for text in ("12-", "12%-", "$12.00 -", "($0.012K)")),
        *(("decimal point", text, 1.2e6) for text in ("$1.2M", "£1,200k", "$0.0012 billion")),
        ("decimal comma", "12,-", 12),
    ],
)
def test_numbers_as_people_write_them(spelling, text, wanted):
    assert SPELLINGS[spelling](text) == wanted


@pytest.mark.parametrize("text", ["", "nan", "inf", "1_0", "a12", "1-2", "12 a 3", "$", "9" * 400])
def test_other_texts_spell_nothing(text):
    assert all(math.isnan(read(text)) for read in SPELLINGS.values())


@pytest.mark.filterwarnings("error", "ignore:.*alone predicts")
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


MONTHS = pd.date_range("2019-01-01", periods=40, freq="MS").strftime("%d/%m/%Y").tolist()


@pytest.mark.parametrize(
    ("texts", "doubt"),
    [
        (MONTHS, "such as '01/02/2019', which all fit"),
        ([*MONTHS, "13/01/2020", "01/13/2020"], "day first, in '13/01/2020'.*month first, in"),
    ],
)
def test_dates_of_no_clear_order_stay_categories(texts, doubt):
    X, y = pd.DataFrame({"when": texts * 4}), np.arange(4 * len(texts)) % len(texts)
    with pytest.warns(UserWarning, match=f"'when' of X has dates.*{doubt}.*categories.*dayfirst"):
        model = hr.BoostingRegressor(**QUICK).fit(X, y)
    plain = hr.BoostingRegressor(**QUICK, derived_features=None).fit(X, y)
    assert model.model_.schema == plain.model_.schema
    assert hr.trees_table(model).equals(hr.trees_table(plain))


@pytest.mark.filterwarnings("error", "ignore:.*alone predicts")
@pytest.mark.parametrize("layout", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_one_date_among_thousands_settles_the_order_on_any_ranks(layout):
    times = pd.date_range("2024-03-01", periods=1500, freq="10min").insert(1, "2024-03-13")
    X, model = pd.DataFrame({"when": times.strftime(layout)}), hr.BoostingRegressor(**QUICK)
    on_ranks = fit_on_ranks(model, "row", [700], X, times.hour.to_numpy())
    assert model.fit(X, times.hour.to_numpy()).model_.encode(X)[:, 1].tolist() == [
        own.timestamp() for own in times
    ]
    assert {model_bytes(own) for own in on_ranks} == {model_bytes(model)}


def test_numbers_stored_as_text_are_offered_beside_their_category():
    random = np.random.default_rng(0)
    numbers, is_unknown = random.normal(size=3000).round(3), random.random(3000) < 0.05
    X = pd.DataFrame({"amount": np.where(is_unknown, "unknown", numbers.astype(str))})
    y = np.where(is_unknown, 5, numbers) + random.normal(size=3000) / 9
    model = hr.BoostingRegressor().fit(X[:2000], y[:2000])
    assert model.derived_features_ == ["number in amount"]
    assert "unknown" in model.model_.schema.columns[0].categories
    assert model.score(X[2000:], y[2000:]) > 0.98


def fitted_on(layouts):
    """Return a model of a column whose cells take these layouts in turn."""
    cells = [layouts[row % len(layouts)].format(row + 1) for row in range(200)]
    y = np.random.default_rng(0).normal(size=200) + np.arange(200) / 50
    return hr.BoostingRegressor(**QUICK).fit(pd.DataFrame({"size": cells}), y)


@pytest.mark.parametrize(
    "layouts",
    [
        ("{}K", "{}M"),
        ("{}K", "{}"),
        ("{} kg", "{} g"),
        ("{}ms", "{}m"),
        ("${}", "€{}"),
        ("{} CR", "{}"),
        ("{}%", "0.{}"),
        ("{} k€", "{} M€"),
    ],
)
def test_numbers_in_several_units_are_not_offered(layouts):
    assert "number in size" not in fitted_on(layouts).derived_features_


@pytest.mark.parametrize(
    ("layouts", "numbers", "others"),
    [
        (("${}K", "${}M", "${}"), {"$1.2M": 1.2e6, "$900k": 9e5, "7": 7}, ["€5", "$5/day", "5K"]),
        (("{} months", "{} Month"), {"1 month": 1, "36": 36}, ["3 years"]),
        (("{} €/h",), {"7\xa0€/h": 7, "€8/h": 8}, ["7 €/day", "7 $/h"]),
        (("{}K",), {"900k": 900}, ["1.2M", "950"]),
        (("{}.5", "{}.5-"), {"12-": -12, "$12": 12, "1e3": 1000}, ["12 kg"]),
        (("{}st", "{}nd", "{}th"), {"3rd": 3}, ["3 kg"]),
    ],
)
def test_a_later_cell_has_a_number_only_in_the_unit_of_training(layouts, numbers, others, tmp_path):
    fitted_on(layouts).save(tmp_path / "model.hrw")
    model, cells = hr.Model.load(tmp_path / "model.hrw"), [*numbers, *others]
    wanted = [*numbers.values(), *[np.nan] * len(others)]
    for rows in pd.DataFrame({"size": cells}), [{"size": cell} for cell in cells]:
        np.testing.assert_array_equal(model.encode(rows)[:, 1], wanted)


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
def test_a_date_in_the_other_order_is_refused_whatever_rows_come_with_it(bills):
    _, spelled, _, model = bills
    rows = spelled.assign(due=["01/31/2024", *spelled.due[1:]])
    for batch in (rows, rows[:1], rows.iloc[0].to_dict()):
        with pytest.raises(
            hr.interfaces.DataError, match=r"'due'.*'01/31/2024'.*month first.*had the day first"
        ):
            model.predict(batch)
    assert model.predict(rows.assign(due="soon"))[0] == model.predict(rows.assign(due=None))[0]


@pytest.mark.filterwarnings("error")
def test_a_slip_in_the_training_rows_has_no_date_in_any_batch(bills):
    _, spelled, y, _ = bills
    rows = spelled.assign(due=[*spelled.due[:-1], "01/31/2024"])
    model = hr.BoostingRegressor(**QUICK).fit(rows, y)
    assert "weekday of due" in model.derived_features_
    assert np.isnan(model.model_.encode(rows[-1:])[0, -1])
    assert (
        model.predict(rows)[-1]
        == model.predict(rows[-1:])
        == model.predict(rows.iloc[-1].to_dict())
    )
    for own in fit_on_ranks(hr.BoostingRegressor(**QUICK), "row", [100], rows, y):
        assert model_bytes(own) == model_bytes(model)
    with pytest.raises(hr.interfaces.DataError, match="'02/28/2024'"):
        model.predict(rows.assign(due="02/28/2024"))
