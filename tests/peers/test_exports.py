"""The real XGBoost and onnxruntime predict from exported files as Hedgerow does."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier

import hedgerow as hr
from hedgerow.interfaces import ExportError, Trees
from problems import squared_error
from support import COMBINATIONS, mixed_table, orders, remember_missing_markers, tickets

xgboost = pytest.importorskip("xgboost", minversion="3.4")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

X, Y = mixed_table(700, 3)
X["few"] = X.few.replace({"a": "é", "b": "", "c": "z😀"})
X["tens"] = pd.Categorical(np.where(Y[:, 0] > 0, 30, 10) + 10 * (X.steps > 1))
X["flag"] = Y[:, 1] > 1
X = X.astype(dict.fromkeys(["few", "some", "many"], "category"))
y, positive = Y[:, 0], np.exp(Y / 4)
words = np.array(["é", "b", "=1", "z"])[np.digitize(y, [-1, 0, 1])]
QUANTILES = {
    "objective": "reg:quantileerror",
    "quantile_alpha": [0.48, 0.5, 0.51],
    "learning_rate": 1,
}
APART = {"multi_strategy": "one_output_per_tree"}

R, C = hr.BoostingRegressor, hr.BoostingClassifier
BOOSTED = {
    "one target": (R(), y),
    "one column": (R(), Y[:, :1]),
    "scales": (R(), Y * [1e4, 1, 1e-3] + [0, 50, 0]),
    "scales apart": (R(**APART), Y * [1e4, 1, 1e-3] + [0, 50, 0]),
    "stumps that never split": (R(gamma=1e9), Y),
    "absolute": (R(objective="reg:absoluteerror"), Y),
    "huber": (R(objective="reg:pseudohubererror", huber_slope=2.0), y),
    "median": (R(objective="reg:quantileerror"), y),
    "quantiles": (R(**QUANTILES), y),
    "quantiles of each target": (R(**QUANTILES), Y),
    "quantiles apart": (R(**QUANTILES, **APART), Y[:, :2]),
    "poisson": (R(objective="count:poisson"), positive),
    "gamma": (R(objective="reg:gamma"), positive[:, 0] * 1e3),
    "shares": (R(objective="reg:logistic"), positive[:, 0] / (1 + positive[:, 0])),
    "tweedie": (R(objective="reg:tweedie", **APART), positive),
    "function": (R(objective=squared_error), y),
    "binary": (C(), y > 1),
    "two classes by softmax": (C(objective="multi:softprob"), y > 1),
    "multiclass": (C(), words),
    "multiclass apart": (C(**APART), np.digitize(y, [-1, 1]) * 5.0),
    "multilabel": (C(), np.c_[Y > 0, np.zeros(len(Y))]),
    "multilabel apart": (C(**APART), Y > 0),
    "statistics of categories": (R(cat_statistics=True, cat_penalty=50), Y),
    "blend": (C(blend=[{"cat_statistics": True}, {"random_thresholds": True}]), y > 1),
    "best round": (R(learning_rate=1.9, early_stopping_rounds=2), Y),
}


def fitted(name):
    model, labels = BOOSTED[name]
    model.set_params(n_estimators=8, max_depth=5)
    return model.fit(X[:500], labels[:500], eval_set=[(X[500:], labels[500:])])


def outputs(model, features):
    return model.predict_proba(features) if is_classifier(model) else model.predict(features)


def assert_close(theirs, ours):
    """Eight rounds may each be off by half a float32 step, which is 1e-6 at a margin of 16."""
    scale = np.abs(ours).max(axis=0) + 1e-30
    np.testing.assert_allclose(theirs.reshape(ours.shape) / scale, ours / scale, rtol=0, atol=8e-6)


def in_xgboost(model, folder, **arguments):
    hr.export(model, folder / "model.json", **arguments)
    served = xgboost.XGBClassifier() if is_classifier(model) else xgboost.XGBRegressor()
    served.load_model(folder / "model.json")
    return served


def in_onnx(model, folder):
    """A function from a matrix to the outputs, and the metadata."""
    hr.export(model, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
    about = json.loads(session.get_modelmeta().custom_metadata_map["hedgerow"])

    def run(matrix, **others):
        return session.run(None, {"X": np.asarray(matrix, np.float32), **others})

    return run, about


def coded(frame, about):
    """With -1 for a category that is missing or unknown."""
    return np.column_stack(
        [
            pd.Index(feature["categories"]).get_indexer(frame[feature["name"]])
            if feature["categories"]
            else frame[feature["name"]]
            for feature in about["features"]
        ]
    )


def check_onnx(model, frame, folder):
    run, about = in_onnx(model, folder)
    results, expected = run(coded(frame, about)), outputs(model, frame)
    assert results[-1].shape == expected.shape
    assert_close(results[-1], expected)
    if is_classifier(model):
        assert results[0].tolist() == model.predict(frame).tolist()
    assert run(coded(frame[:0], about))[-1].shape == expected[:0].shape


@pytest.mark.parametrize("name", BOOSTED)
def test_xgboost_predicts_from_the_original_frame(name, tmp_path):
    model = fitted(name)
    served = in_xgboost(model, tmp_path)
    assert "quantiles" not in name or (np.diff(model.predict_margin(X)) < 0).any()
    frame = X.assign(few=X.few.cat.reorder_categories(["z😀", "", "é"]))
    assert_close(outputs(served, frame), outputs(model, frame))
    margins = served.get_booster().predict(xgboost.DMatrix(frame), output_margin=True)
    assert_close(margins, model.predict_margin(frame))

    back = hr.from_xgboost(tmp_path / "model.json")
    assert_close(outputs(back, frame), outputs(model, frame))
    np.testing.assert_allclose(back.feature_importances_, model.feature_importances_, atol=1e-6)


def test_onnx_combines_the_columns_of_a_matrix(tmp_path):
    # The matrix is float32, so the model is asked about the same numbers.
    narrow = dict.fromkeys(["billed", "paid", "weight"], np.float32)
    (rows, labels), (later, _) = orders(1500), orders(1000, seed=1)
    model = R(n_estimators=8, max_depth=6, derived_features=COMBINATIONS).fit(rows, labels)
    assert {"billed / paid", "shop & item"} <= set(hr.trees_table(model).feature)
    later.loc[::7, "paid"], later.loc[::5, "item"] = 0, "new"
    check_onnx(model, later.astype(narrow), tmp_path)


def test_only_onnx_has_the_link_of_squared_log_error(tmp_path):
    model = R(objective="reg:squaredlogerror", n_estimators=8, max_depth=5).fit(X, positive)
    check_onnx(model, X, tmp_path)
    with pytest.raises(ExportError, match="Export as onnx"):
        hr.export(model, tmp_path / "model.json")


@pytest.mark.parametrize("name", BOOSTED)
def test_onnx_predicts_with_unknown_categories_too(name, tmp_path):
    model = fitted(name)
    assert not X.many[500:].isin(X.many[:500]).all()
    assert name != "best round" or model.best_iteration_ + 1 < model._fitted.n_rounds
    check_onnx(model, X, tmp_path)


@pytest.mark.parametrize("labels", [y, Y * [1e4, 1, 1e-3] + [0, 50, 0], y > 1, words, Y > 0])
def test_onnx_averages_a_forest(labels, tmp_path):
    kind = hr.ForestRegressor if labels.dtype == float else hr.ForestClassifier
    model = kind(n_estimators=7).fit(X[:500], labels[:500])
    check_onnx(model, X, tmp_path)


@pytest.mark.parametrize("name", ["statistics of categories", "blend"])
def test_onnx_searches_the_sets_that_are_in_no_table(name, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow_interop.onnx.sets._SETS_FOR_A_TREE", 1)
    monkeypatch.setattr("hedgerow_interop.onnx.sets._ADDED_NODES", 100)
    model = fitted(name)
    check_onnx(model, X, tmp_path)
    body = next(n for n in onnx.load(tmp_path / "model.onnx").graph.node if n.op_type == "Loop")
    ensemble = next(n for n in body.attribute[0].g.node if n.op_type == "TreeEnsembleRegressor")
    features = next(own.ints for own in ensemble.attribute if own.name == "nodes_featureids")
    assert len(features) > len(model.model_.trees.feature)
    assert max(features) >= X.shape[1]


@pytest.mark.parametrize("labels", [y > 1, Y > 0], ids=["binary", "multilabel"])
def test_onnx_labels_follow_the_threshold(labels, tmp_path):
    model = C(n_estimators=8, max_depth=3).fit(X, labels)
    usual = model.predict(X)
    assert (model.set_params(threshold=0.3).predict(X) != usual).any()
    check_onnx(model, X, tmp_path)


def test_onnx_gives_the_means_and_spreads_of_a_normal_model(tmp_path):
    model = R(objective="reg:normal", n_estimators=8, max_depth=3).fit(X, Y)
    run, about = in_onnx(model, tmp_path)
    for found, wanted in zip(run(coded(X, about)), model.predict(X, return_std=True), strict=True):
        assert_close(found, wanted)


def test_float32_beside_a_float64_threshold_keeps_its_side(tmp_path):
    rows = np.float32([[0.1], [np.nextafter(np.float32(0.1), 0)]])
    model, stump = R(n_estimators=1).fit(rows, [0, 1]), ladder(1)
    model._adopt(replace(model._fitted, trees=replace(stump, threshold=np.array([0.1, 0, 0]))))
    assert np.ptp(model.predict(rows)) > 0
    assert_close(in_onnx(model, tmp_path)[0](rows)[0], model.predict(rows))
    assert_close(in_xgboost(model, tmp_path).predict(rows), model.predict(rows))


def test_xgboost_takes_other_spellings_of_a_category_as_the_model_does(tmp_path):
    model = fitted("one target")
    frame = X.assign(some=pd.Categorical(np.where(y > 0, X.some.str.upper(), X.some)))
    assert np.array_equal(model.predict(frame), model.predict(X))
    assert_close(in_xgboost(model, tmp_path, like=frame).predict(frame), model.predict(frame))


def test_onnx_keeps_quantiles_in_the_order_of_their_levels(tmp_path):
    model = R(n_estimators=8, **QUANTILES | {"quantile_alpha": [0.5, 0.51, 0.48]}).fit(X, Y)
    assert not np.array_equal(model.predict(X), model.predict_margin(X))
    check_onnx(model, X, tmp_path)


def test_onnx_takes_nan_and_any_code_out_of_range_as_missing(tmp_path):
    model = fitted("scales")
    run, about = in_onnx(model, tmp_path)
    matrix, expected = coded(X, about), model.predict(X.assign(few=None, some=None))
    for code in (np.nan, -1, 12, 1e9, -np.inf):
        matrix[:, [X.columns.get_loc("few"), X.columns.get_loc("some")]] = code
        assert_close(run(matrix)[-1], expected)


def test_xgboost_explains_an_export_as_hedgerow_does(tmp_path):
    model = R(n_estimators=5).fit(X, y * 100 + 7)
    theirs = in_xgboost(model, tmp_path).get_booster()
    contributions = theirs.predict(xgboost.DMatrix(X[:50]), pred_contribs=True)
    ours = hr.shap_values(model, X[:50]).values
    np.testing.assert_allclose(contributions[:, :-1], ours[:, :, 0], atol=1e-3)


@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -3e38, -1.0, 0.0, 1e-45, 0.1, 0.1 + 1e-8, 3.4e38, np.inf, np.nan],
        [1.0, np.inf, np.nan],
        [np.finfo(np.float32).max, np.inf],
        [5.0, np.nan],
    ],
)
def test_each_value_reaches_its_own_leaf(values, tmp_path):
    features, labels = np.array(values, float)[:, None], np.arange(len(values)) ** 2
    model = R(n_estimators=1, learning_rate=1, reg_lambda=0, max_depth=0).fit(features, labels)
    np.testing.assert_allclose(model.predict(features), labels, atol=1e-4)
    features = np.append(features, [[-np.inf], [np.inf], [np.nan]], axis=0)
    expected = model.predict(features)
    assert_close(in_xgboost(model, tmp_path).predict(features), expected)
    assert_close(in_onnx(model, tmp_path)[0](features)[-1], expected)
    assert_close(hr.from_xgboost(tmp_path / "model.json").predict(features), expected)


def test_xgboost_takes_small_whole_categories_as_plain_numbers(tmp_path):
    features = np.c_[X.smooth, X.tens, X.flag].astype(float)
    model = R(n_estimators=5, categorical_features=[1, 2]).fit(features, Y)
    features[:30, 1] = np.tile([15, 99, -4], 10)
    assert_close(in_xgboost(model, tmp_path).predict(features), model.predict(features))


@pytest.mark.parametrize(
    ("levels", "dtype"), [([-5, 3, 10**12], "integers"), ([0.5, 2, np.inf], "text")]
)
def test_other_numeric_categories_need_a_category_column(levels, dtype, tmp_path):
    frame = pd.DataFrame({"c": np.take(levels, np.digitize(y, [-1, 1]))})
    model = R(n_estimators=3, categorical_features=["c"]).fit(frame, y)
    with pytest.raises(ExportError, match=f"'c' as codes .* category column, of {dtype}"):
        in_xgboost(model, tmp_path)
    named = frame.c.astype("category")
    named = named.cat.rename_categories(list(map(str, levels)) if dtype == "text" else levels)
    served = in_xgboost(model, tmp_path, like=named.to_frame())
    assert_close(served.predict(named.to_frame()), model.predict(frame))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "Int32"])
def test_xgboost_takes_whole_categories_in_their_own_width(dtype, tmp_path):
    levels = pd.array([-3 if dtype[0] in "iI" else 3, 5, 100, 127], dtype)
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(np.arange(len(y)) % 4, pd.Index(levels))})
    seen = frame.c != 5
    model = R(n_estimators=3).fit(frame[seen], (y + frame.c.cat.codes)[seen])
    assert_close(in_xgboost(model, tmp_path).predict(frame), model.predict(frame))


def test_a_loaded_model_takes_the_declared_categories_from_a_frame(tmp_path):
    fitted("one target").save(tmp_path / "model.hrw")
    model = hr.load(tmp_path / "model.hrw")
    with pytest.raises(xgboost.core.XGBoostError, match="not in the training set"):
        in_xgboost(model, tmp_path).predict(X)
    assert_close(in_xgboost(model, tmp_path, like=X).predict(X), model.predict(X))


@pytest.mark.parametrize("levels", [["u", "v"], [7, -2]])
def test_xgboost_takes_a_category_column_that_held_nothing(levels, tmp_path):
    frame = X.assign(blank=pd.Categorical([None] * len(X), levels))
    model = R(n_estimators=3).fit(frame, y)
    assert_close(in_xgboost(model, tmp_path).predict(frame), model.predict(frame))


def test_xgboost_takes_a_polars_enum(tmp_path):
    frame = pl.DataFrame({"some": pl.Series(X.some.tolist(), dtype=pl.Enum(list("lkjihgfedcba?")))})
    model = R(n_estimators=3).fit(frame, y)
    assert_close(in_xgboost(model, tmp_path).predict(frame), model.predict(frame))


def test_derived_features_that_no_tree_splits_on_do_not_stop_an_export(tmp_path):
    frame, hours = tickets(300)
    frame = frame[["note", "opened", "size"]]
    model = R(n_estimators=5, interaction_constraints={"only": [["size"]]}).fit(frame, hours)
    assert "text score of note" in model.derived_features_
    matrix = np.column_stack([np.zeros((300, 2)), frame["size"]])
    assert_close(in_onnx(model, tmp_path)[0](matrix)[-1], model.predict(frame))
    served = pd.DataFrame(matrix, columns=frame.columns)
    assert_close(in_xgboost(model, tmp_path).predict(served), model.predict(frame))


def test_times_are_served_as_seconds(tmp_path):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(y)) % 40, "D")
    frame = pd.DataFrame({"day": days})
    model = R(n_estimators=5, derived_features=None).fit(frame, y)
    seconds = (frame - pd.Timestamp(0)) / pd.Timedelta("1s")
    run, about = in_onnx(model, tmp_path)
    assert about["features"] == [{"name": "day", "kind": "datetime", "categories": None}]
    assert_close(run(seconds)[-1], model.predict(frame))
    assert_close(in_xgboost(model, tmp_path).predict(seconds), model.predict(frame))


def test_xgboost_reads_awkward_names(tmp_path):
    frame = X.rename(columns={"smooth": "a[1]<b", "some": 'é "q"\\\n\t/'})
    model = R(n_estimators=3).fit(frame, y)
    assert_close(in_xgboost(model, tmp_path).predict(frame), model.predict(frame))


def test_onnx_refuses_merged_thresholds(tmp_path):
    model = R(n_estimators=3).fit(pd.DataFrame({"epoch": 1.7e9 + 10 * y}), y)
    with pytest.raises(ExportError, match=r"merge the thresholds .* 'epoch'"):
        hr.export(model, tmp_path / "model.onnx")


@pytest.mark.parametrize("n_levels", [1, 2, 3, 9, 20_000])
@pytest.mark.parametrize("missing_left", [False, True])
@pytest.mark.filterwarnings("ignore:Nearly every row has its own category")
def test_any_set_of_categories_is_served(n_levels, missing_left, tmp_path, monkeypatch):
    frame = pd.DataFrame({"id": pd.Categorical([*range(n_levels), None])})
    model = R(n_estimators=1).fit(frame, np.arange(n_levels + 1))
    random = np.random.default_rng(n_levels)
    sets = [np.ones(n_levels, bool), np.zeros(n_levels, bool), random.random(n_levels) < 0.5]
    stumps = [ladder(1, missing_left, Trees.bitset_of(left)) for left in sets]
    model._adopt(replace(model._fitted, trees=Trees.concatenate(stumps)))
    for node_bits in (0, 10**9):  # Each set is searched, and then each is in a table.
        monkeypatch.setattr("hedgerow_interop.onnx.sets._NODE_BITS", node_bits)
        check_onnx(model, frame, tmp_path)
    # XGBoost has no split that sends every row one way, and no fit makes one.
    real = [stump for stump, left in zip(stumps, sets, strict=True) if (left != missing_left).any()]
    model._adopt(replace(model._fitted, trees=Trees.concatenate(real)))
    assert_close(in_xgboost(model, tmp_path).predict(frame), model.predict(frame))


def test_onnx_has_a_limit_on_depth(tmp_path):
    frame = pd.DataFrame({"x": np.arange(5_100.0)})
    model = R(n_estimators=1).fit(frame, frame.x)
    model._adopt(replace(model._fitted, trees=ladder(5_000)))
    check_onnx(model, frame, tmp_path)
    model._adopt(replace(model._fitted, trees=ladder(5_001)))
    with pytest.raises(ExportError, match="5,001 comparisons"):
        hr.export(model, tmp_path / "model.onnx")


def ladder(depth, missing_left=False, bitset=()):
    """A tree on one feature whose left children are all leaves."""
    nodes = np.arange(2 * depth + 1, dtype=np.int32)
    split = (nodes % 2 == 0) & (nodes < 2 * depth)
    return Trees(
        n_nodes=np.int32([len(nodes)]),
        feature=split.astype(np.int32) - 1,
        left=(nodes + 1) * split,
        threshold=nodes / 2 * split,
        missing_left=split & missing_left,
        n_words=np.int32(split * len(bitset)),
        gain=split * 1.0,
        cover=np.ones(len(nodes)),
        bitsets=np.tile(np.uint64(bitset), depth),
        values=np.arange(depth + 1, dtype=np.float32)[:, None],
    )


@pytest.mark.parametrize("effort", ["normal", "high"])
@pytest.mark.parametrize(("kind", "labels"), [(R, Y), (C, words)], ids=["targets", "classes"])
def test_a_default_model_is_exported_and_explained(kind, labels, effort, tmp_path):
    model = kind(n_estimators=6, effort=effort).fit(X, labels)
    assert_close(outputs(in_xgboost(model, tmp_path), X), outputs(model, X))
    check_onnx(model, X, tmp_path)
    explained = hr.shap_values(model, X[:40])
    total = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(total, model.predict_margin(X[:40]), atol=1e-5)


def test_the_constant_beside_an_offset_reaches_xgboost(tmp_path):
    exposure = np.random.default_rng(0).normal(size=len(X)) + 3
    model = R(objective="count:poisson", n_estimators=8, max_depth=3)
    ours = model.fit(X, positive[:, 0], base_margin=exposure).predict(X, base_margin=exposure)
    assert_close(in_xgboost(model, tmp_path, base_margin=0).predict(X, base_margin=exposure), ours)


@pytest.mark.parametrize("name", ["one target", "quantiles", "poisson", "binary", "multiclass"])
def test_a_base_margin_is_an_input_of_the_graph(name, tmp_path):
    model, labels = BOOSTED[name]
    width = {"one target": 1, "binary": 1, "multiclass": 4}.get(name, 3)
    margins, rows = np.random.default_rng(0).normal(size=(len(y), width)), Y.astype(np.float32)
    model = clone(model).set_params(n_estimators=3, max_depth=2, early_stopping_rounds=None)
    model.fit(rows, labels, base_margin=margins)
    ours = getattr(model, "predict_proba", model.predict)(rows, base_margin=margins)
    run, _ = in_onnx(model, tmp_path)
    assert_close(run(rows, base_margin=margins)[-1], ours)
    with pytest.raises(ValueError, match="base_margin"):
        run(rows)
    if name != "quantiles" and not is_classifier(model):
        served = in_xgboost(model, tmp_path, base_margin=0)
        assert_close(served.predict(rows, base_margin=margins), ours)


@pytest.mark.parametrize("model", [R(), R(**QUANTILES), hr.ForestRegressor()])
def test_a_target_far_from_zero_keeps_its_digits_in_onnx(model, tmp_path):
    rows = Y.astype(np.float32)
    model.set_params(n_estimators=3, max_depth=3).fit(rows, y + 1e9)
    (values,) = in_onnx(model, tmp_path)[0](rows)
    np.testing.assert_allclose(values, model.predict(rows), rtol=0, atol=1e-5)


def test_markers_of_missing_values_are_part_of_the_graph(tmp_path):
    rows = np.c_[np.where(y > 1, np.nan, y), Y[:, 1] > 0].astype(np.float32)
    model = R(n_estimators=5, max_depth=3, categorical_features=[1]).fit(rows, Y)
    wanted = model.predict(rows)
    remember_missing_markers(model, ["-999", "1"])
    rows[y > 1, 0] = np.resize([-999, 1], (y > 1).sum())
    assert_close(in_onnx(model, tmp_path)[0](rows)[0], wanted)


def test_a_multiindex_goes_to_xgboost_and_comes_from_it(tmp_path):
    columns = pd.MultiIndex.from_product([["p", "q"], [1, 2]])
    frame = X[["smooth", "gappy", "zeros", "steps"]].set_axis(columns, axis=1)
    model = R(n_estimators=5, max_depth=3).fit(frame, y)
    assert_close(in_xgboost(model, tmp_path).predict(frame), model.predict(frame))
    theirs = xgboost.XGBRegressor(n_estimators=5).fit(frame, y)
    theirs.save_model(tmp_path / "theirs.json")
    imported = hr.from_xgboost(tmp_path / "theirs.json")
    assert_close(theirs.predict(frame), imported.predict(frame.iloc[:, ::-1]))


def test_a_model_gives_the_onnx_file_of_its_estimator(tmp_path):
    table = np.random.default_rng(0).normal(size=(50, 3))
    estimator = hr.ForestClassifier(n_estimators=2).fit(table, table[:, 0] > 0)
    estimator.save(tmp_path / "model.hrw")
    hr.export(hr.Model.load(tmp_path / "model.hrw"), tmp_path / "model.onnx")
    hr.export(estimator, tmp_path / "estimator.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == (tmp_path / "estimator.onnx").read_bytes()
