"""Arithmetic between columns and statistics of pairs of categories, listed or chosen by pilots."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.base import clone

import hedgerow as hr
from hedgerow._data.schema_json import schema_from_json, schema_to_json
from hedgerow.interfaces import DataError, ExportError, ParameterError
from hedgerow.toolkit.scoring import GivenLabels
from hedgerow_explain.reporting.encoded import EncodedModel
from hedgerow_explain.reporting.sample import read_sample
from hedgerow_io.cli.commands import cli
from support import COMBINATIONS, explained, fit_on_ranks, model_bytes, orders

X, Y = orders(1500)
NEW_X, NEW_Y = orders(1000, seed=1)
LISTED = {"n_estimators": 30, "max_depth": 4, "derived_features": COMBINATIONS}


def error(model):
    return np.sqrt(np.mean((model.predict(NEW_X) - NEW_Y) ** 2))


@pytest.fixture(scope="module")
def model():
    return hr.BoostingRegressor().fit(X, Y)


@pytest.fixture(scope="module")
def listed():
    return hr.BoostingRegressor(**LISTED).fit(X, Y)


def features_of(model, rows):
    names = [own.name for own in model.model_.schema.features]
    return pd.DataFrame(model.model_.encode(rows), columns=names)


def test_a_bare_fit_finds_the_ratio_and_the_pair(model):
    assert {"billed / paid", "shop & item"} <= set(model.derived_features_)
    plain = hr.BoostingRegressor(derived_features=None).fit(X, Y)
    assert plain.derived_features_ == []
    assert error(model) < 0.7 * error(plain)
    assert model.validation_["score"] == pytest.approx(error(model), rel=0.35)


@pytest.mark.parametrize("seed", range(6))
def test_noise_earns_no_combination(seed):
    """They are the best of hundreds, so they would seem to help on the rows that chose them."""
    random = np.random.default_rng(seed)
    rows, labels = random.normal(size=(400, 12)), random.normal(size=400)
    assert hr.BoostingRegressor(n_estimators=100).fit(rows, labels).derived_features_ == []


def test_a_fit_of_few_rounds_tries_none():
    assert hr.BoostingRegressor(n_estimators=99).fit(X, Y).derived_features_ == []


def test_when_no_row_is_spare_none_is_tried():
    """The two folds that would judge the combinations hold every row."""
    model = hr.BoostingRegressor(n_estimators=100).fit(X[:300], Y[:300], groups=np.arange(300) % 2)
    assert model.derived_features_ == []


@pytest.mark.parametrize("leads", [True, False])
def test_a_column_that_differs_from_another_only_now_and_then_is_found(leads):
    random = np.random.default_rng(0)
    rows = random.lognormal(size=(3000, 40))
    is_short = random.random(3000) < 0.3
    rows[:, 31] = rows[:, 25] * np.where(is_short, 0.999, 1.0)
    labels = np.log(rows[:, :16]).sum(axis=1) + 2 * leads * np.log(rows[:, 25]) + 4 * is_short
    found = hr.BoostingRegressor(n_estimators=100).fit(rows, labels).derived_features_
    assert {"x25 - x31", "x25 / x31"} & set(found)


def test_params_give_the_same_trees_with_no_pilots(model, monkeypatch):
    monkeypatch.delattr("hedgerow._train.tuning.choosing.Search")
    again = hr.BoostingRegressor(**json.loads(json.dumps(model.params_))).fit(X, Y)
    assert again.derived_features_ == model.derived_features_
    assert np.array_equal(again.predict(NEW_X), model.predict(NEW_X))


def test_the_pilots_choose_alike_however_the_table_comes(tmp_path):
    estimator, watch = hr.BoostingRegressor(n_estimators=100), {"eval_set": [(NEW_X, NEW_Y)]}
    weights = np.arange(len(X)) % 7 > 0
    first = clone(estimator).fit(X, Y, weights, **watch)
    assert first.derived_features_
    found = [clone(estimator).set_params(n_jobs=3).fit(pl.from_pandas(X), Y, weights, **watch)]
    found += fit_on_ranks(estimator, "row", [0, 400], X, Y, weights, **watch)
    found += fit_on_ranks(estimator, "column", [1, 1, 4], X, Y, weights, **watch)

    def batches():
        return ((X[own], Y[own], weights[own]) for own in (slice(700), slice(700, None)))

    tables = [pickle.loads(pickle.dumps(hr.Dataset(X, Y, weights)))]
    tables += [hr.Dataset.scan(batches, None, cache=own) for own in (None, tmp_path, tmp_path)]
    for data in tables:
        found.append(clone(estimator).fit(data, eval_set=[hr.Dataset(NEW_X, NEW_Y, like=data)]))
    assert set(map(model_bytes, found)) == {model_bytes(first)}


def test_a_sparse_table_gets_those_of_the_dense_one():
    rows = X[["billed", "paid", "weight"]].to_numpy() * (np.arange(len(X)) % 9 > 0)[:, None]
    dense = hr.BoostingRegressor(n_estimators=100).fit(rows, rows[:, 0] > rows[:, 1])
    spread = clone(dense).fit(sparse.csr_array(rows), rows[:, 0] > rows[:, 1])
    assert dense.derived_features_
    assert model_bytes(spread) == model_bytes(dense)
    assert np.array_equal(dense.predict(sparse.csc_array(rows)), dense.predict(rows))


def test_arithmetic_is_numpy_s_and_what_is_not_finite_is_missing():
    rows = np.array([[1, 3], [1, 0], [0, 0], [np.nan, 1], [np.inf, 1], [1e30, 1e30], [-2.5, 0.1]])
    wanted = [(1, "-", 0), (0, "/", 1), (0, "*", 1), (0, "+", 1)]
    model = hr.ForestRegressor(n_estimators=1, derived_features=wanted).fit(rows, np.arange(7))
    assert model.derived_features_ == ["x1 - x0", "x0 / x1", "x0 * x1", "x0 + x1"]
    left, right = rows.T
    with np.errstate(all="ignore"):
        exact = np.float32([right - left, left / right, left * right, left + right]).T
    np.testing.assert_array_equal(
        model.model_.encode(rows)[:, 2:], np.where(np.isfinite(exact), exact, np.nan)
    )


def test_a_pair_s_statistic_is_its_shrunken_mean():
    labels = Y.clip(*np.quantile(Y, [0.02, 0.98]))  # With no outlier to pull in.
    listed = hr.BoostingRegressor(**LISTED).fit(X, labels)
    scores = pd.Series((labels - labels.mean()) / labels.std())
    pairs = scores.groupby([X.shop.fillna(""), X["item"]])
    wanted = 8 * pairs.transform("sum") / (pairs.transform("size") + 2)
    assert np.abs(features_of(listed, X)["shop & item"] - wanted).max() < 0.501
    assert not features_of(listed, X.assign(item="new"))["shop & item"].any()


def test_a_row_s_label_does_not_reach_its_own_pair():
    labels = np.random.default_rng(0).normal(size=len(X))
    rare = X.assign(item=(X.index // 40 % 38).astype(str), shop=(X.index % 40).astype(str))
    model = hr.BoostingRegressor(**LISTED | {"derived_features": [("shop", "&", "item")]})
    trees = model.fit(rare, labels).model_.trees
    (number,) = model.model_.schema.combined_features
    assert number not in trees.feature


def test_every_way_to_predict_agrees(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wanted = model.predict(NEW_X)
    model.save("model.hrw")
    served = hr.Model.load("model.hrw")
    records = json.loads(NEW_X[:40].to_json(orient="records", double_precision=15))
    assert np.array_equal([served.predict([own])[0] for own in records], wanted[:40])
    assert np.array_equal(hr.load("model.hrw").predict(pl.from_pandas(NEW_X)), wanted)
    NEW_X.to_parquet("new.parquet")
    CliRunner().invoke(cli, "predict model.hrw new.parquet -o out.parquet", catch_exceptions=False)
    assert np.array_equal(pd.read_parquet("out.parquet").iloc[:, -1], wanted)


def test_explanations_speak_of_the_columns(model):
    assert len(model.feature_importances_) == X.shape[1]
    assert hr.shap_values(model, NEW_X[:50]).values.shape[:2] == (50, X.shape[1])
    np.testing.assert_allclose(
        explained(model, NEW_X[:50])[:, 0], model.predict(NEW_X[:50]), atol=1e-4
    )
    assert "billed / paid" in " ".join(hr.describe(model).split())
    moved = hr.drift(model, NEW_X.assign(billed=NEW_X.billed * 100))
    assert list(moved[moved.drifted].column) == ["billed"]


def test_a_report_varies_a_column_with_its_combinations(listed):
    encoded = EncodedModel.of(listed.model_)
    features = read_sample(encoded, NEW_X, GivenLabels(None)).dense(slice(None))
    features[:, 0] = 30.0
    found = encoded.outputs(encoded.recombined(features), None)[:, 0]
    assert np.array_equal(found, listed.predict(NEW_X.assign(billed=30.0)))
    assert (
        encoded.shown_gains[np.isin(encoded.used, listed.model_.schema.combined_features)].sum()
        == 0
    )


def test_a_checkpoint_keeps_the_choice(model, tmp_path):
    def crash(progress):
        if progress.iteration == 150:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hr.BoostingRegressor(checkpoint=tmp_path / "run", callbacks=[crash]).fit(X, Y)
    resumed = hr.BoostingRegressor(checkpoint=tmp_path / "run").fit(X, Y)
    assert model_bytes(resumed) == model_bytes(model)


def test_a_continued_fit_keeps_them_and_splits_on_no_statistic_of_its_own_labels(listed):
    more = pd.concat([X, NEW_X[:200].assign(shop="annex")], ignore_index=True)
    later = hr.BoostingRegressor(n_estimators=10, max_depth=4)
    later.fit(more, np.append(Y, NEW_Y[:200]), init_model=listed)
    assert later.derived_features_ == listed.derived_features_
    np.testing.assert_array_equal(
        later.predict(NEW_X, iteration_range=(0, 30)), listed.predict(NEW_X)
    )
    schema = later.model_.schema
    used = {schema.features[at].name for at in later.model_.rounds(30, 40).feature if at >= 0}
    assert "billed / paid" in used
    assert "shop & item" not in used


def test_constraints_hold():
    signed = hr.BoostingRegressor(n_estimators=100, monotone_constraints={"billed": -1}).fit(X, Y)
    assert not any("billed" in name for name in signed.derived_features_)
    assert (signed.predict(NEW_X.assign(billed=NEW_X.billed + 1)) <= signed.predict(NEW_X)).all()
    apart = hr.BoostingRegressor(n_estimators=100, interaction_constraints=[["billed"], ["paid"]])
    assert apart.fit(X, Y).derived_features_ == []
    with pytest.raises(ParameterError, match="could move against"):
        hr.BoostingRegressor(**LISTED, monotone_constraints={"paid": 1}).fit(X, Y)


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ([("billed", "^", "paid")], "a list of combinations"),
        (["billed / paid"], "a list of combinations"),
        ([("biled", "/", "paid")], "billed"),
        ([("billed", "/", "billed")], "two different columns of numbers"),
        ([("billed", "/", "shop")], "two different columns of numbers"),
        ([("billed", "&", "shop")], "two different columns of categories"),
    ],
)
def test_a_wrong_list_is_refused(listed, message):
    with pytest.raises(ParameterError, match=message):
        hr.BoostingRegressor(derived_features=listed).fit(X, Y)


def test_a_large_table_gets_none_unasked_and_its_dataset_cannot(monkeypatch):
    for module in ("_dataset.state", "_train.tuning.screening"):
        monkeypatch.setattr(f"hedgerow.{module}.SMALL_CELLS", 1000)
    assert hr.BoostingRegressor(n_estimators=100).fit(X, Y).derived_features_ == []
    assert len(hr.BoostingRegressor(**LISTED).fit(X, Y).derived_features_) == len(COMBINATIONS)
    with pytest.raises(DataError, match="keeps only bins"):
        hr.BoostingRegressor(**LISTED).fit(hr.Dataset(X, Y))


def test_xgboost_s_format_is_refused_with_the_remedy(listed, tmp_path):
    with pytest.raises(ExportError, match=r"pairs of columns.*derived_features=None"):
        hr.export(listed, tmp_path / "model.json")


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("arithmetic", {"operator": "**"}),
        ("arithmetic", {"columns": [0, 3]}),
        ("pair statistics", {"columns": [0, 1]}),
        ("pair statistics", {"table": ""}),
        ("pair statistics", {"pairs": "AAAAAP///38=", "table": "AQ=="}),
        ("pair statistics", {"pairs": 5}),
        ("pair statistics", {"outputs": []}),
    ],
)
def test_a_damaged_file_is_refused(listed, kind, change):
    stored = json.loads(json.dumps(schema_to_json(listed.model_.schema)))
    next(own for own in stored["derived"] if own["kind"] == kind).update(change)
    with pytest.raises((ValueError, TypeError)):
        schema_from_json(stored)
