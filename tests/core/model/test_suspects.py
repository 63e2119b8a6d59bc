"""The warnings of identifiers, and of columns that give the target away."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow as hr
from real_tables import real_set
from support import fit_on_ranks, model_bytes


def table(n_rows):
    random = np.random.default_rng(n_rows)
    X = pd.DataFrame({"x": random.normal(size=n_rows), "w": random.integers(1, 4, n_rows)})
    return X, pd.Series(X.x * 3 + random.normal(size=n_rows), name="y"), random


def warnings_of(model, *arguments, **keywords):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fitted = model.set_params(n_estimators=2, max_depth=2).fit(*arguments, **keywords).model_
    found = [str(own.message) for own in caught]
    assert found == [own.sentence(fitted.schema) for own in fitted.suspects]
    return found


def assert_warned(found, *parts):
    assert len(found) == len(parts)
    for part, text in zip(parts, found, strict=True):
        assert part in text


@pytest.mark.parametrize("n_rows", [100, 700, 30_000])
def test_numbers_that_are_identifiers_or_leaks_and_some_that_are_not(n_rows):
    X, y, random = table(n_rows)
    X = X.assign(
        row=random.permutation(n_rows) + 10**9,
        CustomerId=random.permutation(n_rows) * 1000 + random.integers(0, 400, n_rows),
        paid=random.choice(10**7, n_rows, False),
        dice=random.integers(0, n_rows, n_rows),
        store_id=random.integers(0, n_rows // 3, n_rows),
        cost=np.exp(-y),
        near=y + random.normal(size=n_rows) / 10,
        sign=y > 0,
    )
    found = warnings_of(hr.BoostingRegressor(), X, y)
    assert_warned(found, "own value in 'row', 'CustomerId',", "'cost' alone predicts 'y'")
    assert found[1].startswith("'cost'")


@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
@pytest.mark.parametrize("edges", [[2], [6.5], [-2, 0, 3]])
def test_leaks_of_classes(kind, edges):
    X, numbers, random = table(5000)
    codes = np.digitize(numbers, edges)
    y = np.array(list("dbca"))[codes]
    X = X.assign(
        score=numbers,
        state=np.char.add(y, X.w.to_numpy(str)),
        code=np.array([1, 0, 3, 2])[codes] + 4 * (X.w > 1),
        closed=np.where(codes == 0, np.nan, codes + random.random(5000) / 2),
        mostly=np.where(random.random(5000) < 0.03, "?", y),
    )
    (found,) = warnings_of(kind(), X, y)
    assert found.startswith("Each of 'score', 'state', 'code', 'closed' alone predicts the target")


@pytest.mark.filterwarnings("ignore:.*alone predicts")
@pytest.mark.parametrize("rare", [True, False])
def test_a_leak_of_a_class_with_few_rows(rare):
    X, numbers, random = table(20_000)
    is_rare = numbers.rank() <= 25
    X["refund"], model = np.where(is_rare, random.random(20_000) + 1, 0), hr.BoostingClassifier()
    (found,) = warnings_of(model, X, is_rare == rare)
    assert found.startswith("'refund' alone")
    on_ranks = fit_on_ranks(model, "row", [0, 9000], X, is_rare == rare)
    assert set(map(model_bytes, on_ranks)) == {model_bytes(model)}


@pytest.mark.filterwarnings("ignore:.*(alone predicts|its own value)")
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("is_forest", [False, True])
def test_the_order_of_the_rows_changes_no_byte(n_classes, is_forest):
    X, numbers, random = table(9000)
    y = pd.qcut(numbers, n_classes, labels=False) if n_classes else numbers
    X = X.assign(
        row=np.arange(9000),
        cost=np.exp(-numbers),
        nearly=np.where(np.arange(9000) == numbers.argmin(), 99, numbers),
        day=np.arange(9000) // 50,
        **{f"noise{at}": random.normal(size=9000) for at in range(10)},
    )
    if is_forest:
        model = (hr.ForestClassifier if n_classes else hr.ForestRegressor)(bootstrap=False)
    else:
        model = (hr.BoostingClassifier if n_classes else hr.BoostingRegressor)(learning_rate=0.3)
    found = warnings_of(model, X, y, timestamps=X.day // 2)
    assert_warned(found, "'cost' alone predicts")
    assert model.model_.profile.clocks == (2, 5)
    assert_warned(warnings_of(model, X, y), "own value in 'row'", "'cost' alone predicts")
    expected = model_bytes(model)
    for order in (random.permutation(9000), numbers.argsort()):
        assert model_bytes(model.fit(X.iloc[order], y.iloc[order])) == expected


def test_random_whole_numbers_in_a_large_table_are_no_identifier():
    X, y, random = table(200_000)
    assert not warnings_of(
        hr.BoostingRegressor(), X.assign(w=random.integers(0, 235_000, len(X))), y
    )


def test_one_odd_row_is_no_leak():
    X, _, _ = table(100)
    assert not warnings_of(hr.BoostingClassifier(), X, X.x.max() == X.x)


@pytest.mark.parametrize("n_rows", [25, 100])
def test_a_name_for_each_row(n_rows):
    X, y, _ = table(n_rows)
    found = warnings_of(hr.BoostingRegressor(), X.assign(who=[f"n{at}" for at in X.index]), y)
    assert_warned(found, "own category in 'who'")


def test_timestamps_are_no_identifier():
    X, y, _ = table(300)
    X = X.assign(step=np.arange(300))
    assert_warned(warnings_of(hr.BoostingRegressor(), X, y), "own value in 'step'")
    assert not warnings_of(hr.BoostingRegressor(), X, y, timestamps="step")


def test_masked_targets_quantiles_and_survival():
    X, y, random = table(400)
    Y = pd.DataFrame({"a": y, "b": (2 * X.x).mask(random.random(400) < 0.3)})
    model = hr.BoostingRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])
    assert_warned(warnings_of(model, X, Y), "'x' alone predicts 'b'")
    times = hr.censored(np.exp(y), X.w > 1)
    found = warnings_of(hr.BoostingSurvival(), X.assign(days=y), times)
    assert_warned(found, "'days' alone predicts 'time'", "'w' alone predicts 'event'")


def test_the_days_between_two_dates_can_leak():
    X, y, random = table(400)
    X["opened"] = pd.to_datetime(random.integers(19_000, 20_000, 400), unit="D")
    X["closed"] = X.opened + pd.to_timedelta(days := y.abs().round() + 1, "D")
    assert_warned(warnings_of(hr.BoostingRegressor(), X, days), "'closed' alone")


@pytest.mark.filterwarnings("ignore:.*alone predicts")
@pytest.mark.parametrize("by", ["row", "column"])
def test_a_wide_sparse_table_on_ranks_and_in_a_file(by, tmp_path):
    X = sparse.random_array((2500, 2000), density=0.01, format="lil", rng=0)
    X[:, 1500] = (y := np.random.default_rng(0).random(2500) < 0.3)[:, None]
    model, X = hr.BoostingClassifier(colsample_bynode=0.5), X.tocsr()
    assert_warned(warnings_of(model, X, y), "'x1500' alone")
    on_ranks = fit_on_ranks(model, by, [0, 900], X, y)
    assert set(map(model_bytes, on_ranks)) == {model_bytes(model)}
    model.save(tmp_path / "m.hrw")
    assert hr.Model.load(tmp_path / "m.hrw").suspects == model.model_.suspects


@pytest.mark.parametrize("name", ["bank", "bike", "concrete", "credit", "ctg", "wine"])
def test_real_tables_have_no_suspects(name):
    about, frame = real_set(name, "everyday")
    kind = hr.BoostingRegressor if about["task"] == "regression" else hr.BoostingClassifier
    X = frame.drop(columns=about["targets"] + about["drop"])
    assert not warnings_of(kind(), X, frame[about["targets"][0]])
