"""Monotone constraints on categories whose type declares an order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import hedgerow as hr
from hedgerow._data.schema_json import schema_from_json, schema_to_json
from hedgerow.interfaces import DataError, ParameterError
from hedgerow.testing import run_ranks
from support import explained, fit_on_ranks, model_bytes

#: Neither is in the order of the alphabet, and a model would read the second as numbers.
GRADES = ["AAA", "AA", "A", "BBB", "BB", "B", "CCC", "CC", "C", "D"]
TENURES = ["under a year", *(f"{years} years" for years in range(1, 14))]
SIGNS = {"grade": 1, "tenure": -1}


def loans(n_rows, seed=0):
    """Return loans, none of which has the grade "AAA", "BB" or "D", and losses that zigzag."""
    random = np.random.default_rng(seed)
    grade, tenure = random.choice([-1, 1, 2, 3, 5, 6, 7, 8], n_rows), random.choice(14, n_rows)
    X = pd.DataFrame(
        {
            "amount": random.normal(size=n_rows),
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "region": pd.Categorical(random.choice(list("abcdefghij"), n_rows), ordered=True),
            "tenure": pd.Categorical.from_codes(tenure, TENURES, ordered=True),
        }
    )
    y = np.where(grade < 0, 12, grade + 3 * np.sin(2 * grade) * X.amount) + 2 * (tenure % 3)
    return X, (y - tenure / 2 + 2 * (X.region < "d") + random.normal(size=n_rows)).to_numpy()


X, Y = loans(900)
PLACES = X.assign(**{name: X[name].cat.codes.replace(-1, np.nan) for name in SIGNS})
LATER = loans(100, seed=1)


def booster(**parameters):
    settings = {"n_estimators": 8, "learning_rate": 0.4, "max_depth": 4, "effort": "low"}
    return hr.BoostingRegressor(**settings | {"monotone_constraints": SIGNS} | parameters)


def steps_along(predict, name, order):
    """Return (order - 1, rows): how each row's prediction moves from each category to the next."""
    return np.diff([predict(X[:150].assign(**{name: own})) for own in order], axis=0)


def assert_monotone(predict):
    grades, tenures = steps_along(predict, "grade", GRADES), steps_along(predict, "tenure", TENURES)
    assert grades.min() == 0 < grades.max()
    assert tenures.min() < 0 == tenures.max()


@pytest.fixture(scope="module")
def model():
    return booster().fit(X, Y, eval_set=[LATER])


@pytest.mark.parametrize(
    "parameters",
    [
        {"tree_method": "approx"},
        {"cat_statistics": True, "min_samples_leaf": 20},
        {"objective": "reg:absoluteerror", "max_bin": 5},
        {"derived_features": None, "categorical_features": ["grade", "tenure"]},
    ],
    ids=str,
)
def test_every_declared_category_keeps_the_sign(parameters):
    assert_monotone(booster(**parameters).fit(X, Y).predict)


def test_a_default_fit_keeps_the_sign_which_the_labels_alone_would_break():
    assert (
        steps_along(booster(monotone_constraints=None).fit(X, Y).predict, "grade", GRADES).min() < 0
    )
    classifier = hr.BoostingClassifier(monotone_constraints=SIGNS).fit(X, np.median(Y) < Y)
    assert_monotone(lambda rows: classifier.predict_proba(rows)[:, 1])


def test_forests_keep_the_sign():
    parameters = {"n_estimators": 4, "monotone_constraints": SIGNS}
    forest = hr.ForestRegressor(**parameters).fit(X, Y)
    assert_monotone(forest.predict)
    assert forest.score(*LATER) > 0.5
    assert model_bytes(clone(forest).fit(hr.Dataset(X, Y))) == model_bytes(forest)
    classifier = hr.ForestClassifier(**parameters).fit(X, np.median(Y) < Y)
    assert_monotone(lambda rows: classifier.predict_proba(rows)[:, 1])


def test_the_model_is_that_of_the_categories_places(model):
    assert np.array_equal(model.predict(X), booster().fit(PLACES, Y).predict(PLACES))


def test_an_order_changes_nothing_without_a_sign():
    free = booster(monotone_constraints={"amount": 1, "grade": 0})
    assert model_bytes(clone(free).fit(X, Y)) == model_bytes(
        free.fit(X.astype({"grade": object}), Y)
    )


def test_a_category_outside_the_order_is_unknown(model):
    rows = X[:20]
    missing = model.predict(rows.assign(grade=None))
    assert np.array_equal(model.predict(rows.assign(grade="withdrawn")), missing)
    assert missing.mean() > model.predict(rows.assign(grade="D")).mean()
    strict = booster(unknown_category="error").fit(X, Y)
    assert np.array_equal(
        strict.predict(rows.assign(grade="BB")), model.predict(rows.assign(grade="BB"))
    )
    with pytest.raises(DataError, match="withdrawn"):
        strict.predict(rows.assign(grade="withdrawn"))


def as_polars(frame):
    columns = {name: [None if v != v else v for v in frame[name].tolist()] for name in frame}
    return pl.DataFrame(columns).cast({"grade": pl.Enum(GRADES), "tenure": pl.Enum(TENURES)})


def as_arrow(frame):
    """The first chunk's dictionary has only some of the grades."""
    head = frame[:3].assign(grade=frame.grade[:3].cat.remove_unused_categories())
    return pa.concat_tables(pa.table(own.reset_index(drop=True)) for own in (head, frame[3:]))


def in_batches():
    return (X[start : start + 200].assign(y=Y[start : start + 200]) for start in range(0, 900, 200))


@pytest.mark.parametrize(
    "convert",
    [as_polars, as_arrow, lambda own: as_arrow(own).to_pandas(types_mapper=pd.ArrowDtype)],
)
def test_each_library_gives_the_same_bytes(model, convert):
    assert model_bytes(booster().fit(convert(X), Y, eval_set=[LATER])) == model_bytes(model)


def test_data_sets_give_the_same_bytes(model, tmp_path):
    data = hr.Dataset(X, Y)
    for later in (LATER, hr.Dataset(*LATER, like=data)):
        assert model_bytes(booster().fit(data, eval_set=[later])) == model_bytes(model)
    weights = np.arange(900) % 3
    expected = model_bytes(booster().fit(X, Y, weights))
    assert model_bytes(booster().fit(hr.Dataset(X, Y, weights))) == expected
    expected = model_bytes(booster().fit(X.assign(y=Y), "y"))
    for cache in (None, tmp_path, tmp_path):
        assert model_bytes(booster().fit(hr.Dataset.scan(in_batches, "y", cache=cache))) == expected


@pytest.mark.parametrize(("by", "cuts"), [("row", [0, 3]), ("column", [1, 2])])
def test_ranks_give_the_same_bytes(model, by, cuts):
    for own in fit_on_ranks(booster(), by, cuts, X, Y, eval_set=[LATER]):
        assert model_bytes(own) == model_bytes(model)

    def fit(ranks):
        labels = hr.shard(Y, ranks.rank, 3) if by == "row" else Y
        data = hr.Dataset(hr.shard(X, ranks.rank, 3, by), labels, communicator=ranks, data_split=by)
        return model_bytes(booster().fit(data))

    assert set(run_ranks(3, fit)) == {model_bytes(booster().fit(X, Y))}


def test_the_reference_back_end_gives_the_same_bytes():
    reference = booster(n_estimators=2, backend="reference").fit(hr.Dataset(X, Y))
    assert model_bytes(reference) == model_bytes(booster(n_estimators=2).fit(X, Y))


@pytest.mark.parametrize(
    "order",
    [
        [30, 10, 20],
        [True, False],
        pd.period_range("2020", periods=3)[::-1],
        pd.interval_range(8, 11),
    ],
    ids=["numbers", "truths", "periods", "intervals"],
)
@pytest.mark.filterwarnings("ignore:.*predicts the target perfectly")
def test_other_kinds_of_category(order, tmp_path):
    codes = np.arange(90) % len(order)
    frame = pd.DataFrame({"x": pd.Categorical.from_codes(codes, order, ordered=True)})
    booster(monotone_constraints=[1]).fit(frame, codes * 1.0).save(tmp_path / "m.hrw")
    assert (np.diff(hr.load(tmp_path / "m.hrw").predict(frame[: len(order)])) > 0.9).all()


def test_a_saved_model_predicts_records_and_is_explained(model, tmp_path):
    model.save(tmp_path / "m.hrw")
    loaded, rows = hr.Model.load(tmp_path / "m.hrw"), X[:30]
    assert_monotone(loaded.predict)
    records = [loaded.predict(own) for own in rows.to_dict("records")]
    assert np.array_equal(np.ravel(records), model.predict(rows))
    assert np.allclose(explained(loaded, rows)[:, 0], model.predict(rows), atol=1e-5)
    splits = hr.trees_table(loaded).query("feature == 'grade'")
    assert splits.threshold.isna().all()
    assert {own == GRADES[: len(own)] for own in splits.categories} == {True}


@pytest.mark.parametrize(
    "damage", [{"is_ordered": [0, 1, 3]}, {"categories": {"1": ["A", "B", "A"]}}]
)
def test_a_damaged_order_is_refused(model, damage):
    with pytest.raises(ValueError, match=r"order for column 0|without repeats"):
        schema_from_json(schema_to_json(model.model_.schema) | damage)


def test_a_fit_goes_on_in_the_earlier_order():
    first, whole = booster(n_estimators=4).fit(X, Y), booster().fit(X, Y)
    for data in ((X.astype({"grade": object})[X.columns[::-1]], Y), (hr.Dataset(X, Y),)):
        later = booster(n_estimators=4).fit(*data, init_model=first)
        assert np.array_equal(later.predict(X), whole.predict(X))
    with pytest.raises(DataError, match=r"'withdrawn'.*no place"):
        booster().fit(X.assign(grade="withdrawn"), Y, init_model=first)
    with pytest.raises(ParameterError, match="init_model must have had a sign"):
        booster().fit(X, Y, init_model=booster(monotone_constraints=None).fit(X, Y))


def test_folds_take_a_data_set_too():
    curves = [hr.cv(booster(), hr.Dataset(own, Y), cv=2) for own in (X, PLACES)]
    assert np.array_equal(*(own["test-rmse-mean"] for own in curves))


def test_files_keep_the_order(tmp_path):
    frame, expected = X.assign(y=Y), model_bytes(booster().fit(X.assign(y=Y), "y"))
    frame[:400].to_parquet(tmp_path / "a.parquet", row_group_size=150)
    as_polars(frame[400:]).write_parquet(tmp_path / "b.parquet")
    frame.to_feather(feather := tmp_path / "all.feather")
    for source in (str(tmp_path / "*.parquet"), feather):
        assert model_bytes(booster().fit(hr.Dataset.scan(source, "y"))) == expected


@pytest.mark.parametrize(
    "grades", [X.grade.cat.as_unordered(), X.grade.cat.reorder_categories(GRADES[::-1])]
)
def test_categories_without_one_order_are_refused(grades):
    def batches():
        return iter([(X, Y), (X.assign(grade=grades), Y)])

    for data in ((X.astype({"grade": object}), Y), (hr.Dataset.scan(batches, None),)):
        with pytest.raises(ParameterError, match=r"'grade'.*no order.*ordered=True"):
            booster().fit(*data)
