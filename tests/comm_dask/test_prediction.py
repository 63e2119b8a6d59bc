"""Lazy predictions, and scores on the workers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from cluster_cases import CASES, table
from comm_dask.clusters import da, dd, spread
from hedgerow.interfaces import DataError, ParameterError
from support import model_bytes

CASE = CASES["vector leaves"]
FEATURES = ["price", "late", "colour", "count"]


@pytest.mark.parametrize(
    "name", ["vector leaves", "categories", "multiclass", "one class on a rank", "sparse"]
)
def test_every_method_gives_the_local_result_by_partition(client, name):
    case = CASES[name]
    model, X = case.fit(), spread(case.X)
    for method in ("predict", "predict_proba", "predict_margin", "apply"):
        if hasattr(model, method):
            wanted = getattr(model, method)(case.X, iteration_range=(1, 3))
            lazy = getattr(model, method)(X, iteration_range=(1, 3))
            assert (lazy.npartitions, lazy.dtype) == (4, wanted.dtype)
            assert lazy.shape[1:] == wanted.shape[1:]
            np.testing.assert_array_equal(client.compute(lazy).result(), wanted, strict=True)


def test_nothing_is_computed_until_it_is_asked_for():
    def fail(block):
        raise ZeroDivisionError

    lazy = CASE.fit().predict(spread(CASE.X).map_blocks(fail, meta=CASE.X[:0]))
    with pytest.raises(ZeroDivisionError):
        lazy.compute(scheduler="synchronous")


def test_uneven_chunks_keep_their_rows_and_the_model_of_the_call():
    model = CASE.fit()
    wanted = model.predict(CASE.X)
    lazy = model.predict(da.from_array(CASE.X, chunks=((100, 0, 500), (4, 3))))
    model.fit(CASE.X, -CASE.y)
    assert lazy.chunks == ((100, 0, 500), (3,))
    np.testing.assert_array_equal(lazy.compute(scheduler="threads"), wanted)


def test_a_prediction_can_become_a_column_of_its_frame():
    case = CASES["categories"]
    model, X = case.fit(), spread(case.X)
    frame = X.assign(sales=model.predict(X)[:, 0]).compute(scheduler="synchronous")
    np.testing.assert_array_equal(frame["sales"], model.predict(case.X)[:, 0])


def test_a_missing_column_is_named_at_once():
    case = CASES["categories"]
    with pytest.raises(DataError, match="shop"):
        case.fit().predict(spread(case.X.drop(columns="shop")))


@pytest.mark.parametrize(
    "name",
    [
        "categories",
        "multiclass",
        "one class on a rank",
        "weights and masks",
        "quantiles and approx",
    ],
)
def test_scores_and_metrics_on_the_workers_are_the_local_ones(client, name):
    case = CASES[name]
    model, lazy = case.fit(), (spread(case.X), spread(case.y, 3))
    for method in (model.score, model.evaluate):
        wanted = method(case.X, case.y, sample_weight=case.weights)
        assert method(*lazy, sample_weight=case.weights) == wanted


def test_a_metric_of_all_rows_and_one_for_each_target(client):
    case = CASES["one class on a rank"]
    options = {"metrics": ["auc", "logloss"], "per_target": True}
    found = case.fit().evaluate(spread(case.X), case.y, **options)
    np.testing.assert_equal(found, case.fit().evaluate(case.X, case.y, **options))


@pytest.fixture(scope="module")
def trips(tmp_path_factory):
    """A folder of 12 Parquet files, whose indexes all start at zero, and a model of them."""
    folder, (X, Y) = tmp_path_factory.mktemp("trips"), table(1200)
    frame = X.drop(columns="shop").assign(id=range(1200), note="n", other=1.0, **Y)
    for number in range(12):
        part = frame[100 * number : 100 * (number + 1)].reset_index(drop=True)
        part.to_parquet(folder / f"{number:02}.parquet")
    return folder, CASE.estimator().fit(frame[FEATURES], frame["sales"])


def merged(frame, **options):
    regions = pd.DataFrame({"id": range(0, 1200, 2), "region": 7})
    return frame.merge(dd.from_pandas(regions, npartitions=5), on="id", **options)


STEPS = {
    "as read": lambda frame: frame,
    "filter": lambda frame: frame[frame["price"] > 0.3],
    "filter that empties files": lambda frame: frame[frame["id"] > 650],
    "merge": lambda frame: merged(frame, broadcast=False),
    "broadcast merge": lambda frame: merged(frame, broadcast=True),
    "shuffle": lambda frame: frame.shuffle("count"),
}


@pytest.mark.parametrize("reader", [None, "arrow"])
@pytest.mark.parametrize("method", ["predict", "predict_frame"])
@pytest.mark.parametrize("step", STEPS)
def test_each_prediction_stays_beside_its_row(client, trips, step, method, reader):
    folder, model = trips
    frame = STEPS[step](dd.read_parquet(folder, **({"filesystem": reader} if reader else {})))
    lazy = getattr(model, method)(frame[FEATURES])
    assert lazy.npartitions == frame.npartitions
    scored = frame.assign(p=lazy if method == "predict" else lazy["sales"])
    whole = pd.read_parquet(folder)
    wanted = pd.Series(model.predict(whole[FEATURES]), whole["id"])
    for selected in (scored, scored[["id", "p"]], scored[scored["count"] > 1][["p", "id"]]):
        found = client.compute(selected).result()
        assert len(found) > 100
        np.testing.assert_array_equal(found["p"], wanted[found["id"]])


def test_one_class_s_probability_stays_beside_its_row(client, trips):
    whole, frame = pd.read_parquet(trips[0]), merged(dd.read_parquet(trips[0]), broadcast=False)
    model = hr.BoostingClassifier(n_estimators=3, max_depth=3).fit(whole[FEATURES], whole["colour"])
    scored = frame.assign(
        red=model.predict_proba(frame[FEATURES])[:, 2],
        blue=model.predict_frame(frame[FEATURES], proba=True)["colour_blue"],
        label=model.predict(frame[FEATURES]),
    )
    found = client.compute(scored).result()
    np.testing.assert_array_equal(found[["blue", "red"]], model.predict_proba(found)[:, ::2])
    assert found["label"].tolist() == found["colour"].tolist()


def test_from_a_folder_to_a_folder(client, trips, tmp_path):
    frame, whole = dd.read_parquet(trips[0]), pd.read_parquet(trips[0])
    model = CASE.estimator().fit(frame[FEATURES], frame["sales"])
    assert model_bytes(model) == model_bytes(trips[1])
    frame[["id"]].assign(sales=model.predict_frame(frame)["sales"]).to_parquet(tmp_path)
    found = pd.read_parquet(tmp_path).sort_values("id")
    np.testing.assert_array_equal(found["sales"], model.predict(whole))


def test_the_pipeline_of_the_docs_runs_on_several_files(client, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/distributed.md").read_text()
    code = re.sub(r"client = .*", "", page.split("```python")[1].split("```")[0])
    code = code.replace("s3://bucket/", "").replace("min_workers=4", "n_estimators=3, max_depth=2")
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(size=(600, 3))
    whole = pd.DataFrame(values, columns=["km", "dep_delay", "arr_delay"])
    whole = whole.assign(id=range(600), month=np.arange(600) % 12 + 1)
    for folder in ("flights", "planned"):
        dd.from_pandas(whole, npartitions=6).to_parquet(tmp_path / folder, write_index=False)
    exec(re.sub(r'"(\w+)/"', rf'"{tmp_path}/\1"', code), {})
    found = pd.read_parquet("delays").set_index("id").sort_index()
    np.testing.assert_array_equal(found, hr.load("delays.hrw").predict(whole))


def test_a_base_margin_is_a_name_a_number_or_a_series(client, trips):
    frame, whole = dd.read_parquet(trips[0]), pd.read_parquet(trips[0])
    model = CASE.estimator().fit(whole[FEATURES], whole["sales"], base_margin=whole["id"])
    for lazy, local in [("id", "id"), (["id"], "id"), (2, 2), (frame["id"], whole["id"])]:
        wanted = model.predict(whole, base_margin=local)
        np.testing.assert_array_equal(model.predict(frame, base_margin=lazy).compute(), wanted)
        found = model.predict_frame(frame, base_margin=lazy).compute()
        np.testing.assert_array_equal(found["sales"], wanted)
    wanted = model.score(whole, whole["sales"], base_margin="id")
    assert model.score(frame, frame["sales"], base_margin="id") == wanted
    wanted = model.score(whole, whole["sales"], base_margin=0)
    assert model.score(frame, frame["sales"], base_margin=0) == wanted
    fits = [CASE.estimator().fit(X[FEATURES], X["sales"], base_margin=2) for X in (frame, whole)]
    assert model_bytes(fits[0]) == model_bytes(fits[1])
    for method in (model.predict, model.predict_frame):
        with pytest.raises(DataError, match="trained with a base_margin"):
            method(frame)


def test_an_array_for_a_model_with_names_is_warned_of_on_the_client(client):
    frame = pd.DataFrame(CASE.X).add_prefix("x")
    model = CASE.estimator().fit(frame, CASE.y)
    for call in (model.predict, lambda X: model.score(X, CASE.y)):
        with pytest.warns(UserWarning, match="does not have valid feature names"):
            call(spread(CASE.X))


def test_arithmetic_on_predictions_stays_beside_its_rows(client, trips):
    model, frame = trips[1], merged(dd.read_parquet(trips[0]), broadcast=False)
    changes = {
        "scaled": lambda p: 1 - 2 * p,
        "flag": lambda p: (p > 1).astype(int),
        "mixed": lambda p: np.exp(-p).clip(0.1, 0.9).round(3) / (p + 9),
        "chosen": lambda p: np.where(p > 1, p, 0),
    }
    lazy = model.predict(frame[FEATURES])
    scored = frame.assign(**{name: change(lazy) for name, change in changes.items()})
    found = client.compute(scored).result()
    for name, change in changes.items():
        assert isinstance(change(lazy), type(lazy))
        np.testing.assert_allclose(found[name], change(model.predict(found)), rtol=1e-12)


def test_predictions_that_were_changed_in_place_are_assigned_as_they_are(trips):
    frame = spread(pd.read_parquet(trips[0]).reset_index(drop=True))
    lazy = trips[1].predict(frame)
    lazy[lazy < 1] = 1
    assert frame.assign(p=lazy).compute(scheduler="synchronous")["p"].min() == 1


def test_fit_needs_a_client():
    with pytest.raises(ParameterError, match="no Dask client"):
        CASE.fit(spread, spread)
