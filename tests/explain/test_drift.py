"""`drift`, and the counts that a model keeps for it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import clone

import hedgerow as hr
from hedgerow.interfaces import DataError, ModelFileError, ParameterError
from hedgerow_explain.drifting.shares import _z_scores
from real_tables import real_set
from support import fit_on_ranks, mixed_table, model_bytes, tickets

QUICK = {"n_estimators": 10, "max_depth": 3}


@pytest.fixture(scope="module")
def halves():
    X, Y = mixed_table(12_000, 1)
    return hr.BoostingRegressor(**QUICK).fit(X[:6000], Y[:6000, 0]), X[6000:]


@pytest.fixture(scope="module")
def ticket_halves():
    X, y = tickets(3000)
    return hr.BoostingRegressor(**QUICK).fit(X[:1500], y[:1500]), X[1500:]


def changes(model, X):
    found = hr.drift(model, X)
    assert found.drifted.equals(found.score >= 1)
    return dict(found[found.drifted][["column", "change"]].to_numpy())


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("n_rows", [1500, 40_000])
def test_the_counts_are_those_of_the_values(is_sparse, n_rows):
    X, Y = mixed_table(n_rows, 1)
    X = X.select_dtypes("number") if is_sparse else X
    model = hr.BoostingRegressor(**QUICK).fit(sparse.csr_array(X) if is_sparse else X, Y).model_
    values, counted = X.to_numpy() if is_sparse else model.encode(X), model.profile.by_feature()
    assert len(counted) == X.shape[1]
    for number, own in counted.items():
        compare = np.equal if model.schema.n_categories[number] else np.less_equal
        assert own.counts.tolist() == compare(values[:, [number]], own.marks).sum(axis=0).tolist()
        assert own.n_missing == X.iloc[:, number].isna().sum()
    assert len(counted[0].marks) >= 10


@pytest.mark.parametrize(
    "model",
    [
        hr.BoostingRegressor(**QUICK, blend=[{"subsample": 0.5}, {"max_depth": 1}]),
        hr.BoostingRegressor(**QUICK, objective="reg:normal"),
        hr.ForestRegressor(n_estimators=8),
        hr.BoostingClassifier(**QUICK, multi_strategy="one_output_per_tree"),
    ],
)
def test_the_spread_is_that_of_the_predictions(model):
    X, Y = mixed_table(600, 3)
    model = model.fit(X, Y.argmax(axis=1) if hasattr(model, "predict_proba") else Y).model_
    outputs = model._outputs(X, None, None)
    expected = outputs.mean(axis=0), outputs.std(axis=0)
    np.testing.assert_allclose(model.profile.predictions, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_rows_that_recur_count_in_proportion_in_the_spread(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 2)) * (np.arange(30_000) % 3 == 0)[:, None]
    model = kind(n_estimators=8, max_depth=4).fit(X, np.tanh(X[:, 0]) + 5 * (X[:, 1] == 0))
    expected = [model.predict(X).mean()], [model.predict(X).std()]
    np.testing.assert_allclose(model.model_.profile.predictions, expected, rtol=0.01)


def test_the_z_score_is_that_of_a_g_test():
    for before, after in [(0, 9), (30, 3), (150, 400), (199, 500)]:
        table = [[before, 200 - before], [after, 500 - after]]
        expected = stats.chi2_contingency(table, lambda_="log-likelihood").statistic
        assert _z_scores(np.array([before]), 200, np.array([after]), 500) ** 2 == pytest.approx(
            expected
        )


def test_rows_like_the_training_rows_do_not_drift(halves, ticket_halves):
    for model, X in (halves, ticket_halves):
        assert not changes(model, X)
        assert not changes(model, X[:1])
        flags = [hr.drift(model, X[start : start + 200]).drifted for start in range(0, 1400, 200)]
        assert not np.any(flags)


@pytest.mark.parametrize("n_rows", [200, 6000])
@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("smooth", lambda own: own * 100, "about 100 times as large"),
        ("zeros", lambda own: own / 1000, "about 0.001 times as large"),
        ("smooth", lambda own: own + 1, "of the values are above"),
        ("steps", lambda own: own.abs(), "of the values are above -0.5"),
        ("gappy", lambda own: np.nan, "100.0% of the values are missing"),
        ("gappy", lambda own: own.fillna(-999), "0.0% of the values are missing"),
        ("few", lambda own: None, "100.0% of the values are missing"),
        ("some", lambda own: own.replace("c", "see"), "have new categories: 'see'."),
        ("some", lambda own: own.replace(list("bcd"), "a"), "of the values are 'a'"),
        ("many", lambda own: "new " + own, "100.0% of the rows have new categories, such as"),
    ],
)
def test_a_change_is_found_and_named(halves, n_rows, column, change, words):
    model, X = halves[0], halves[1][:n_rows]
    found = changes(model, X.assign(**{column: change(X[column])}))
    assert list(found) == [column]
    assert words in found[column]


def test_a_new_category_is_no_missing_value_and_no_error(halves):
    X = halves[1]
    model = clone(halves[0]).set_params(unknown_category="error").fit(X, X.smooth + X.steps)
    assert "missing" not in changes(model, X.assign(few=X.few.replace("a", "z")))["few"]
    assert not changes(model, X.assign(few=X.few.str.upper()))


def test_a_renamed_category_in_a_column_that_is_mostly_missing():
    random = np.random.default_rng(0)
    firms = pd.Series(random.zipf(1.3, 20_000) % 900).map("firm{}".format)
    X = pd.DataFrame({"firm": firms.mask(random.random(20_000) > 0.05), "x": random.random(20_000)})
    model = hr.BoostingRegressor(**QUICK, categorical_features=["firm"])
    model.fit(X[::2], random.random(10_000))
    assert not changes(model, X[1::2])
    assert "are 'firm1'" in changes(model, X[1::2].replace("firm1", "firm one"))["firm"]


def test_changes_in_the_few_values_of_columns_that_are_mostly_zero_or_missing():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.random(40_000), "car": random.choice(list("abc"), 40_000)})
    X["snow"] = random.lognormal(size=40_000) * (random.random(40_000) < 0.002)
    X["car"] = X.car.mask(random.random(40_000) > 0.004)
    model, later = hr.BoostingRegressor(**QUICK).fit(X[::2], random.random(20_000)), X[1::2]
    assert not changes(model, later)
    found = changes(model, later.assign(snow=later.snow * 1000, car=later.car.replace("a", "z")))
    assert found["snow"].startswith("Apart from the commonest value, 100.0% of the values are")
    assert "new categories: 'z'" in found["car"]


def test_ordered_categories():
    random = np.random.default_rng(0)
    grades = pd.Categorical(random.choice(list("CBA"), 900), list("CBA"), ordered=True)
    X = pd.DataFrame({"grade": grades, "x": random.normal(size=900)})
    model = hr.BoostingRegressor(**QUICK, monotone_constraints={"grade": 1})
    model.fit(X, X.x + grades.codes + random.normal(size=900))
    assert not changes(model, X)
    assert "after 'C'" in changes(model, X[X.grade != "C"])["grade"]
    assert "new categories: 'D'" in changes(model, X.assign(grade="D"))["grade"]


def test_dates_may_go_on_but_not_back_or_missing(ticket_halves):
    model, X = ticket_halves
    day = pd.Timestamp("2031-05-04", tz="Europe/Oslo")
    assert not changes(model, X.assign(opened=day, due=X.due + pd.Timedelta(days=4000)))
    assert "are before 2023" in changes(model, X.assign(opened=day.replace(year=1970)))["opened"]
    assert list(changes(model, X.assign(due=X.due.mask(X["size"] > 0)))) == ["due"]


def test_numbers_that_tell_the_time_may_go_on():
    X, Y = mixed_table(900, 1)
    X = X.assign(second=np.arange(900) * 61.5, year=2020 + np.arange(900) // 300)
    model = hr.BoostingRegressor(**QUICK).fit(X, Y[:, 0], timestamps="second")
    assert not changes(model, X.assign(second=X.second + 1e6, year=2031))


def test_text_is_checked_through_its_features(ticket_halves):
    model, X = ticket_halves
    found = changes(
        model, X.assign(note=X.note.str.replace("invoice|Delivery", "refund", regex=True))
    )
    assert "text score of note" in found["note"]
    cents = [f"${float(own[1:].replace(',', '')) * 100:,.2f}" for own in X.price]
    assert (
        "number in price: The values are about 100"
        in changes(model, X.assign(price=cents))["price"]
    )
    assert changes(model, X.assign(note=None))["note"].count("are missing") == 1


def test_every_kind_of_input_gives_one_answer(halves, tmp_path):
    model, X = halves
    X = X.assign(smooth=X.smooth * 10, some=X.some.replace("a", "z"), extra=1)
    X.to_parquet(tmp_path / "rows.parquet")
    model.save(tmp_path / "m.hrw")
    expected, model = hr.drift(model, X), hr.Model.load(tmp_path / "m.hrw")
    assert expected.attrs["rows"] == 6000
    assert expected.attrs["predictions"].startswith("The predicted y has a mean of")
    lazy = pl.scan_parquet(tmp_path / "rows.parquet")
    for given in (
        X[X.columns[::-1]],
        X.to_dict("records"),
        tmp_path / "rows.parquet",
        lazy,
        lazy.collect(),
        lambda: (
            X[start:stop] for start, stop in [(0, 1), (1, 1), (1, 4097), (4097, 4098), (4098, None)]
        ),
    ):
        found = hr.drift(model, given)
        pd.testing.assert_frame_equal(found, expected)
        assert found.attrs == expected.attrs


def test_a_wide_table_has_counts_of_the_columns_in_use():
    X = sparse.random_array((3000, 5000), density=0.05, format="csr", rng=0)
    y = X[:, [7, 4000]].sum(axis=1)
    model = hr.BoostingRegressor(**QUICK).fit(X[:1500], y[:1500])
    found = hr.drift(model, X[1500:].multiply(np.where(np.arange(5000) == 4000, 1000, 1)))
    assert found.column[found.drifted].tolist() == ["x4000"]
    assert found.score.notna().tolist() == (model.feature_importances_ > 0).tolist()
    assert found.change[0].startswith("Not checked")


@pytest.mark.parametrize(
    ("kind", "by"),
    [
        (hr.BoostingRegressor, "row"),
        (hr.BoostingRegressor, "column"),
        (hr.ForestRegressor, "column"),
        (hr.ForestRegressor, "broadcast"),
    ],
)
def test_the_counts_of_a_large_table_are_the_same_on_any_ranks(kind, by):
    X, Y = mixed_table(10_000, 20)
    model, weights = kind(**QUICK), np.arange(10_000) % 4
    cuts = [0, 3] if by == "column" else [0, 17, 3000]
    expected = model_bytes(model.fit(X, Y, weights, timestamps=X.steps))
    assert model.model_.profile.n_rows == 7500
    on_ranks = fit_on_ranks(model, by, cuts, X, Y, weights, timestamps=X.steps)
    assert set(map(model_bytes, on_ranks)) == {expected}


def test_subsets_local_forests_and_continued_fits_count_their_own_rows():
    X, Y = mixed_table(3000, 1)
    y, is_high = Y[:, 0], X.smooth > 0
    first = hr.BoostingRegressor(**QUICK).fit(hr.Dataset(X, y).take(is_high))
    assert not changes(first, X[is_high])
    assert list(changes(first, X)) == ["smooth"]
    assert not changes(clone(first).fit(X, y, init_model=first), X)
    forests = fit_on_ranks(hr.ForestRegressor(**QUICK), "local", [0, 1000], X, y)
    assert len(set(map(model_bytes, forests))) == 1
    assert list(changes(forests[0], X[is_high])) == ["smooth"]


def test_every_column_in_use_is_checked_however_many_there_are():
    random = np.random.default_rng(0)
    X = random.lognormal(size=(600, 500))
    model = hr.BoostingRegressor(n_estimators=40, max_depth=6, colsample_bynode=0.05)
    is_used = model.fit(X, random.normal(size=600)).feature_importances_ > 0
    assert is_used.sum() > 400
    assert hr.drift(model, X * 1000).drifted.tolist() == is_used.tolist()


def test_a_wide_table_that_no_tree_splits(tmp_path):
    X = sparse.random_array((60, 400), density=0.1, format="csr", rng=0)
    hr.BoostingRegressor(**QUICK).fit(X, np.ones(60)).save(tmp_path / "m.hrw")
    assert hr.drift(hr.Model.load(tmp_path / "m.hrw"), X).score.isna().all()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("n_rows", lambda own: 0),
        ("features", lambda own: own + 1),
        ("sizes", lambda own: own[::-1]),
        ("n_missing", lambda own: own - 1),
        ("n_rare", lambda own: own + 10**6),
        ("marks", lambda own: own * np.nan),
        ("counts", lambda own: own * 2),
        ("predictions", lambda own: own.repeat(2, axis=1)),
    ],
)
def test_a_file_with_unsound_counts_is_refused(halves, tmp_path, name, change):
    model = halves[0].model_
    profile = replace(model.profile, **{name: change(getattr(model.profile, name))})
    replace(model, profile=profile).save(tmp_path / "m.hrw")
    with pytest.raises(ModelFileError, match="counts by bin"):
        hr.Model.load(tmp_path / "m.hrw")


def test_bad_input(halves):
    model, X = halves
    for empty in (X[:0], [], lambda: iter(())):
        with pytest.raises(DataError, match="no rows"):
            hr.drift(model, empty)
    with pytest.raises(DataError, match=r"lacks 1 of the columns.*'few'"):
        hr.drift(model, X.drop(columns="few"))
    with pytest.raises(DataError, match=r"'steps'.*held numbers"):
        hr.drift(model, X.assign(steps="many"))
    old = next((Path(__file__).parents[1] / "saved_models" / "format-2").glob("*.hrw"))
    with pytest.raises(ParameterError, match="no counts"):
        hr.drift(hr.Model.load(old), X)


@pytest.mark.filterwarnings("ignore:Nearly every row")
@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_random_halves_of_real_tables(n_rows):
    flags = []
    for folder, names in {
        "everyday": ["bank", "amazon", "credit"],
        "raw": ["hotels", "midwest"],
    }.items():
        for name in names:
            about, frame = real_set(name, folder)
            frame = frame.drop(columns=about["drop"], errors="ignore").sample(
                frac=1, random_state=0
            )
            kind = hr.BoostingRegressor if about["task"] == "regression" else hr.BoostingClassifier
            model = kind(**QUICK, categorical_features=about["categorical"])
            model.fit(frame[::2], about["targets"][0])
            flags += hr.drift(model, frame[1::2][:n_rows]).drifted.tolist()
    assert np.mean(flags) < 0.01
