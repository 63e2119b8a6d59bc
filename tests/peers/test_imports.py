"""A model that the real XGBoost trained predicts the same once it is imported."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow.interfaces import DataError, ModelFileError
from support import mixed_table, model_bytes

xgboost = pytest.importorskip("xgboost", minversion="3.4")
onnxruntime = pytest.importorskip("onnxruntime")

X, Y = mixed_table(500, 3)
X["few"] = pd.Categorical(X.few.replace("a", "é"), ["é", "c", "unused", "b"])
X["signed"] = pd.Categorical(np.where(Y[:, 0] > 0, -7, 10 * X.steps).astype(np.int16))
X = X.astype({"some": "category", "many": "category"})
NUMBERS = X[["smooth", "gappy", "zeros", "steps"]].to_numpy(float)
y, positive, classes = Y[:, 0], np.exp(Y / 4), np.digitize(Y[:, 0], [-1, 1])
VECTORS = {"multi_strategy": "multi_output_tree"}


def R(**parameters):
    return xgboost.XGBRegressor(**{"n_estimators": 6, "max_depth": 4, "n_jobs": 1} | parameters)


def C(**parameters):
    return xgboost.XGBClassifier(**{"n_estimators": 6, "max_depth": 4, "n_jobs": 1} | parameters)


MODELS = {
    "one target": (R(), y),
    "targets apart": (R(), Y),
    "vector leaves": (R(**VECTORS), Y),
    "best first": (R(grow_policy="lossguide", max_leaves=9, max_depth=0), y),
    "no splits": (R(gamma=1e9, **VECTORS), Y),
    "dropout": (R(rate_drop=0.5), Y),
    "huber": (R(objective="reg:pseudohubererror", huber_slope=2.5), y),
    "absolute": (R(objective="reg:absoluteerror"), y),
    "median": (R(objective="reg:quantileerror", quantile_alpha=0.3), y),
    "quantiles": (R(objective="reg:quantileerror", quantile_alpha=[0.4, 0.45, 0.5]), y),
    "poisson": (R(objective="count:poisson"), positive[:, 0]),
    "gamma": (R(objective="reg:gamma"), positive[:, 0]),
    "tweedie": (R(objective="reg:tweedie", tweedie_variance_power=1.2), positive[:, 0]),
    "squared log": (R(objective="reg:squaredlogerror"), positive[:, 0]),
    "cox": (R(objective="survival:cox"), positive[:, 0]),
    "rates": (R(objective="reg:logistic"), classes / 2),
    "raw logits": (R(objective="binary:logitraw"), y > 1),
    "ranking": (R(objective="rank:ndcg"), classes),
    "binary": (C(scale_pos_weight=3), y > 1),
    "multiclass": (C(), classes),
    "softmax": (C(objective="multi:softmax"), classes),
    "multiclass vectors": (C(**VECTORS), classes),
    "multilabel": (C(), np.c_[Y > 0, np.zeros(len(Y)), np.ones(len(Y))]),
    "multilabel vectors": (C(**VECTORS), Y > 0),
    "parallel trees": (C(num_parallel_tree=3, subsample=0.6), classes),
    "best round": (
        C(num_parallel_tree=2, subsample=0.6, learning_rate=3, early_stopping_rounds=2),
        classes,
    ),
}


def imported(theirs, folder, name="model.json"):
    theirs.save_model(folder / name)
    return hr.from_xgboost(folder / name)


def check(ours, theirs, features):
    margins = theirs.predict(features, output_margin=True)
    np.testing.assert_allclose(ours.predict_margin(features), margins, rtol=2e-7, atol=2e-7)
    for method in ("predict", "predict_proba")[: 1 + hasattr(theirs, "predict_proba")]:
        expected, found = getattr(theirs, method)(features), getattr(ours, method)(features)
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=2e-7)


@pytest.mark.parametrize("name", MODELS)
def test_it_predicts_saves_and_exports_again(name, tmp_path):
    theirs, labels = MODELS[name]
    theirs.fit(X[:400], labels[:400], eval_set=[(X[400:], labels[400:])], verbose=False)
    assert name != "best round" or theirs.best_iteration + 1 < len(list(theirs.get_booster()))
    ours = imported(theirs, tmp_path)
    check(ours, theirs, X)
    assert np.isfinite(list(ours.evaluate(X, labels).values())).all()
    assert np.isfinite(ours.target_importances_).all()
    assert model_bytes(imported(theirs, tmp_path, "model.ubj")) == model_bytes(ours)

    ours.save(tmp_path / "model.hrw")
    loaded = hr.load(tmp_path / "model.hrw")
    assert np.array_equal(loaded.predict_margin(X), ours.predict_margin(X))

    hr.export(loaded, tmp_path / "again.json", like=X)
    again = type(theirs)()
    again.load_model(tmp_path / "again.json")
    np.testing.assert_allclose(again.predict(X), theirs.predict(X), rtol=1e-5, atol=1e-6)


def test_leaves_importances_and_shap_values_are_xgboosts(tmp_path):
    theirs = R(importance_type="total_gain").fit(X, y)
    ours = imported(theirs, tmp_path)
    assert np.array_equal(ours.apply(X), theirs.apply(X))
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    contributions = theirs.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(
        hr.shap_values(ours, X).values[:, :, 0], contributions[:, :-1], atol=1e-5
    )


@pytest.mark.parametrize("objective", ["reg:logistic", "survival:aft", "binary:logistic"])
def test_a_plain_booster_is_read(objective, tmp_path):
    bounds = dict.fromkeys(["label_lower_bound", "label_upper_bound"], positive[:, 0])
    data = xgboost.DMatrix(X, classes / 2, **bounds)
    theirs = xgboost.train({"objective": objective}, data, 3)
    ours = imported(theirs, tmp_path)
    found = ours.predict_proba(X)[:, 1] if objective == "binary:logistic" else ours.predict(X)
    np.testing.assert_allclose(found, theirs.predict(data), rtol=1e-6)


def test_pruned_nodes_are_left_out(tmp_path):
    theirs = R(tree_method="exact", gamma=15).fit(NUMBERS, y)
    check(imported(theirs, tmp_path), theirs, NUMBERS)
    trees = json.loads((tmp_path / "model.json").read_text())["learner"]["gradient_booster"]
    assert any(tree["tree_param"]["num_deleted"] != "0" for tree in trees["model"]["trees"])


@pytest.mark.parametrize("offset", [0.0, 1.7e9, -1e-42])
def test_features_are_rounded_to_float32(offset, tmp_path):
    levels = np.float32(offset) + np.arange(-6, 7) * abs(np.spacing(np.float32(offset)))
    levels = levels.astype(float) if offset else np.arange(-6.0, 7.0)
    theirs = R(max_depth=6, min_child_weight=0).fit(levels[:, None], np.arange(13.0) ** 2)
    below = np.nextafter(levels.astype(np.float32), np.float32(-np.inf)).astype(float)
    ties = (levels + below) / 2
    probes = np.r_[levels, below, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
    ours = imported(theirs, tmp_path)
    assert np.array_equal(ours.apply(probes[:, None]), theirs.apply(probes[:, None]))


def test_an_absent_sparse_entry_stays_missing(tmp_path):
    rows = sparse.csr_matrix(np.nan_to_num(NUMBERS))
    rows.data[::7] = 0  # A stored zero is a zero.
    rows.data[::31] = np.nan
    theirs = R(**VECTORS).fit(rows, Y)
    assert not np.allclose(theirs.predict(rows), theirs.predict(rows.toarray()))
    imported(theirs, tmp_path).save(tmp_path / "model.hrw")
    ours = hr.load(tmp_path / "model.hrw")
    for features in (rows, rows.tocsc(), rows.toarray()):
        check(ours, theirs, features)
    explained = hr.shap_values(ours, rows)
    total = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(total, theirs.predict(rows), atol=1e-5)


def test_a_wide_sparse_matrix_is_not_filled_all_at_once(tmp_path, monkeypatch):
    rows = sparse.random(6_000, 300, density=0.02, format="csr", dtype=np.float32, random_state=0)
    theirs = R(n_estimators=40, colsample_bynode=0.1).fit(rows, rows @ np.ones(300))
    ours = imported(theirs, tmp_path)
    monkeypatch.setattr("hedgerow._data.schema._FILLED_CELLS", 10_000)
    assert np.array_equal(ours.predict(rows), theirs.predict(rows))
    tracemalloc.start()
    ours.predict(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6_000 * np.count_nonzero(ours.feature_importances_)


def test_codes_without_names_are_read_as_xgboost_reads_them(tmp_path):
    codes = np.c_[X.some.cat.codes, X.many.cat.codes, X.smooth]
    codes[::9, 0] = np.nan
    theirs = R(feature_types=["c", "c", "q"]).fit(codes, y + 4 * np.isnan(codes[:, 0]))
    imported(theirs, tmp_path).save(tmp_path / "model.hrw")
    ours = hr.load(tmp_path / "model.hrw")
    codes[:60, 0] = np.tile([12, 999, -1, 3.5, -0.5, 1e9], 10)
    check(ours, theirs, codes)
    check(ours, theirs, sparse.csr_matrix(codes))

    again = xgboost.XGBRegressor()
    hr.export(ours, tmp_path / "again.json")
    again.load_model(tmp_path / "again.json")
    check(ours, again, codes)
    hr.export(ours, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(str(tmp_path / "model.onnx"))
    (served,) = session.run(None, {"X": codes.astype(np.float32)})
    np.testing.assert_allclose(served, theirs.predict(codes), atol=1e-5)

    with pytest.raises(DataError, match=r"no names .* column 'signed'.*cat\.codes"):
        ours.predict(X[["signed", "many", "smooth"]])


def test_named_categories_are_matched_by_value(tmp_path):
    theirs = R().fit(X, y)
    ours = imported(theirs, tmp_path)
    plain = X.astype({"few": object, "many": str, "signed": float})
    assert np.array_equal(ours.predict(plain[X.columns[::-1]]), theirs.predict(X))
    with pytest.raises(DataError, match="'new'"):
        ours.predict(X.assign(few="new"))
    ours.set_params(unknown_category="missing")
    assert np.array_equal(ours.predict(X.assign(few="new")), ours.predict(X.assign(few=None)))


@pytest.mark.parametrize("kind", ["frame", "sparse", "codes"])
def test_training_goes_on_from_an_imported_model(kind, tmp_path):
    features = {
        "frame": X,
        "sparse": sparse.csr_matrix(np.nan_to_num(NUMBERS)),
        "codes": np.c_[X.many.cat.codes, X.smooth],
    }[kind]
    theirs = R(feature_types=["c", "q"] if kind == "codes" else None).fit(features[:40], y[:40])
    start = imported(theirs, tmp_path)
    longer = hr.BoostingRegressor(n_estimators=10).fit(features, y, init_model=start)
    assert np.array_equal(
        longer.predict(features, iteration_range=(0, 6)), theirs.predict(features)
    )
    assert longer.score(features, y) > start.score(features, y) + 0.05


def test_a_base_margin_takes_the_place_of_the_base_score(tmp_path):
    exposure, counts = np.log(positive[:, 1]), positive[:, 0] * 5
    theirs = R(objective="count:poisson").fit(X, counts, base_margin=exposure)
    imported(theirs, tmp_path).save(tmp_path / "model.hrw")
    ours = hr.load(tmp_path / "model.hrw")
    expected = theirs.predict(X, base_margin=exposure)
    np.testing.assert_allclose(ours.predict(X, base_margin=exposure), expected, rtol=1e-5)
    error = ours.evaluate(X, counts, metrics=["mae"], base_margin=exposure)["mae"]
    assert error == pytest.approx(np.abs(expected - counts).mean(), rel=1e-5)
    check(ours, theirs, X)
    explained = hr.shap_values(ours, X, base_margin=exposure)
    total = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(total[:, 0], np.log(expected), atol=1e-5)

    longer = hr.BoostingRegressor(n_estimators=3, objective="count:poisson")
    longer.fit(X, counts, base_margin=exposure, init_model=ours)
    assert longer.evaluate(X, counts, metrics=["mae"], base_margin=exposure)["mae"] < error


@pytest.mark.filterwarnings("ignore:.*gblinear")
@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"booster": "gblinear"}, "booster 'gblinear'"),
        ({"objective": "binary:hinge"}, "objective 'binary:hinge'"),
        ({"objective": "reg:expectileerror", "expectile_alpha": 0.3}, "'reg:expectileerror'"),
    ],
)
def test_an_unsupported_model_is_named(parameters, cause, tmp_path):
    with pytest.raises(ModelFileError, match=cause):
        imported(xgboost.train(parameters, xgboost.DMatrix(NUMBERS, y > 0), 2), tmp_path)


def test_xgboosts_other_files_are_named(tmp_path):
    booster, path = R().fit(NUMBERS, y).get_booster(), tmp_path / "model.json"
    for write, cause in [
        (lambda: booster.dump_model(path), "dump_model"),
        (lambda: booster.dump_model(path, dump_format="json"), "dump_model"),
        (lambda: path.write_text(booster.save_config()), "save_config"),
        (lambda: path.write_bytes(pickle.dumps(booster)), "pickle"),
        (lambda: xgboost.train({}, xgboost.DMatrix(NUMBERS, y), 0).save_model(path), "no trees"),
    ]:
        write()
        with pytest.raises(ModelFileError, match=cause):
            hr.from_xgboost(path)
