"""A model that the real LightGBM trained predicts the same once it is imported."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import is_classifier

import hedgerow as hr
from hedgerow.interfaces import DataError, ExportError, ModelFileError
from support import explained, mixed_table, model_bytes

lightgbm = pytest.importorskip("lightgbm", minversion="4.6")
onnxruntime = pytest.importorskip("onnxruntime")
xgboost = pytest.importorskip("xgboost", minversion="3.4")

X, Y = mixed_table(600, 3)
X["few"] = pd.Categorical(X.few.replace("a", "é"), ["é", "c", "unused", "b"])
X["signed"] = pd.Categorical(np.where(Y[:, 0] > 0, -7, 10 * X.steps))
X["grade"] = pd.cut(Y[:, 0] + X.smooth, [-9, -1, 0, 1, 9], labels=["poor", "fair", "good", "best"])
X["flag"] = pd.Categorical(Y[:, 0] + Y[:, 1] > 0)
X = X.astype({"some": "category", "many": "category"}).rename(columns={"smooth": "net income"})
X = X.rename(columns={"flag": "is large"})
NUMBERS = X[["net income", "gappy", "zeros", "steps"]].to_numpy(float)
y, positive, classes = Y[:, 0], np.exp(Y[:, 0] / 2), np.digitize(Y[:, 0], [-1, 1])
CODED = np.c_[NUMBERS, X.many.cat.codes, np.where(y > 1, np.nan, X.some.cat.codes)]

FOREST = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}
THREE = {"num_class": 3}


def squared_error(margins, data):
    errors = margins - data.get_label().reshape(-1, *[1] * (margins.ndim - 1))
    return errors, np.ones_like(errors)


MODELS = {
    **{name: ({"objective": name}, y) for name in ("l2", "l1", "huber", "fair", "mape")},
    **{name: ({"objective": name}, positive) for name in ("poisson", "gamma")},
    **{name: ({"objective": name}, classes / 2) for name in ("xentropy", "xentlambda")},
    **{name: ({"objective": name}, classes) for name in ("lambdarank", "rank_xendcg")},
    "quantile": ({"objective": "quantile", "alpha": 0.2}, y),
    "tweedie": ({"objective": "tweedie", "tweedie_variance_power": 1.2}, positive),
    "square root": ({"reg_sqrt": True}, y),
    "quantile of the root": ({"objective": "quantile", "reg_sqrt": True}, y),
    "binary": ({"objective": "binary", "is_unbalance": True}, y > 1),
    "steep": ({"objective": "binary", "sigmoid": 2.5}, y > 1),
    "multiclass": ({"objective": "multiclass", **THREE}, classes),
    "two classes": ({"objective": "multiclass", "num_class": 2}, y > 1),
    "an absent class": ({"objective": "multiclass", "num_class": 4}, classes),
    "one versus all": ({"objective": "ova", "sigmoid": 0.7, **THREE}, classes),
    "custom": ({"objective": squared_error}, y),
    "custom outputs": ({"objective": squared_error, **THREE}, y),
    "forest": (FOREST, y + 100),
    "binary forest": ({"objective": "binary", **FOREST}, y > 1),
    "multiclass forest": ({"objective": "multiclass", **THREE, **FOREST}, classes),
    "dart": ({"boosting": "dart", "drop_rate": 0.5}, y),
    "zero is missing": ({"zero_as_missing": True}, y),
    "nothing is missing": ({"use_missing": False}, y),
    "monotone": ({"monotone_constraints": [1] + [0] * 9}, y),
    "no splits": ({"min_gain_to_split": 1e9}, y),
}


def trained(settings, features, labels, rounds=8, **data):
    usual = {"num_leaves": 12, "min_data_in_leaf": 5, "min_data_per_group": 5, "cat_smooth": 1}
    usual |= {"verbose": -1, "num_threads": 1, "seed": 0}
    rows = lightgbm.Dataset(features, labels, group=[len(labels) // 20] * 20, **data)
    return lightgbm.train(usual | settings, rows, rounds)


@pytest.fixture
def imported(tmp_path):
    def imported(theirs, **options):
        theirs.save_model(tmp_path / "model.txt")
        return hr.from_lightgbm(tmp_path / "model.txt", **options)

    return imported


def outputs(model, features):
    """What a `Booster` predicts: values, or the probabilities without that of a binary's 0."""
    if not is_classifier(model):
        return model.predict(features)
    chances = model.predict_proba(features)
    return chances[:, 1] if model.model_.targets.task == "binary" else chances


def check(ours, theirs, features):
    expected, found = theirs.predict(features), outputs(ours, features)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def at_thresholds(theirs, features):
    """The rows, with each number replaced by a threshold, its neighbour or an extreme."""
    random, splits = np.random.default_rng(0), theirs.trees_to_dataframe()
    splits = splits[splits.decision_type == "<="]
    features = pd.DataFrame(features).copy()
    for name, column in zip(theirs.feature_name(), features, strict=True):
        if features[column].dtype.kind in "if":
            own = splits.threshold[splits.split_feature == name].to_numpy(float)
            near = np.r_[own, np.nextafter(own, np.inf), np.nextafter(own, -np.inf)]
            odd = [np.nan, 0.0, -0.0, np.inf, -np.inf, 1e-40, -1e-40, 1e-34, 1e308, -0.5, 2.7, -1]
            features[column] = random.choice(np.r_[near, odd], len(features))
    return features


def with_other_categories(features):
    """The rows, with some categories unseen or missing, and all declared in another order."""
    random, features = np.random.default_rng(1), features.copy()
    for name in ("few", "some", "many", "signed", "grade"):
        unseen = 999 if name == "signed" else "unseen"
        column = features[name].astype(object).mask(random.random(len(features)) < 0.1, unseen)
        column = column.mask(random.random(len(features)) < 0.1).astype("category")
        features[name] = column.cat.reorder_categories(column.cat.categories[::-1])
    return features


@pytest.mark.parametrize("name", MODELS)
def test_it_predicts_saves_and_is_explained(name, imported, tmp_path):
    settings, labels = MODELS[name]
    theirs = trained(settings, X, labels)
    ours, hard = imported(theirs), with_other_categories(at_thresholds(theirs, X))
    check(ours, theirs, X)
    check(ours, theirs, hard)

    ours.save(tmp_path / "model.hrw")
    on_numpy = hr.Model.load(tmp_path / "model.hrw")
    assert np.array_equal(on_numpy.predict_margin(hard), ours.predict_margin(hard))
    assert np.array_equal(hr.load(tmp_path / "model.hrw").predict(hard), ours.predict(hard))
    records = hard[:20].astype(object).to_dict("records")
    assert np.array_equal(on_numpy.predict(records), ours.predict(hard[:20]))
    assert np.array_equal(list(ours.staged_predict(hard))[-1], ours.predict(hard))

    # LightGBM's raw scores are before a forest's mean and before the factor in a sigmoid.
    factor = settings.get("sigmoid", 1) / (8 if settings.get("boosting") == "rf" else 1)
    shap = hr.shap_values(ours, hard[:60])
    parts = theirs.predict(hard[:60], pred_contrib=True).reshape(60, -1, X.shape[1] + 1) * factor
    np.testing.assert_allclose(shap.values, parts[..., :-1].transpose(0, 2, 1), atol=1e-6)
    np.testing.assert_allclose(shap.base_values, parts[..., -1], atol=1e-6)

    assert hr.describe(ours)
    if name != "custom outputs":
        queries = {"qid": np.arange(600) // 30} if "rank" in name else {}
        assert np.isfinite(list(ours.evaluate(X, labels, **queries).values())).all()


@pytest.mark.parametrize("name", MODELS)
def test_it_exports(name, imported, tmp_path):
    settings, labels = MODELS[name]
    theirs = trained(settings, X, labels, rounds=4)
    ours, hard = imported(theirs, like=X), with_other_categories(at_thresholds(theirs, X))
    hr.export(ours, tmp_path / "model.onnx", inputs="columns")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feed = {
        own.name: hard[own.name].astype(object).fillna("").to_numpy()
        if own.type == "tensor(string)"
        else hard[own.name].to_numpy(float)
        for own in session.get_inputs()
    }
    found, expected = session.run(None, feed), theirs.predict(hard)
    chances = found[-1][:, -1] if found[-1].size > expected.size else found[-1]
    np.testing.assert_allclose(chances.reshape(expected.shape), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["l2", "steep", "multiclass forest", "quantile"])
def test_it_exports_to_xgboost(name, imported, tmp_path):
    settings, labels = MODELS[name]
    theirs = trained(settings, CODED, labels, categorical_feature=[4, 5])
    hr.export(imported(theirs), tmp_path / "model.json")
    found = xgboost.Booster(model_file=tmp_path / "model.json").inplace_predict(CODED)
    np.testing.assert_allclose(found, theirs.predict(CODED), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["square root", "xentlambda", "one versus all", "zero is missing"])
def test_what_xgboost_cannot_say_is_refused(name, imported, tmp_path):
    settings, labels = MODELS[name]
    with pytest.raises(ExportError, match="Export as onnx"):
        hr.export(imported(trained(settings, NUMBERS, labels)), tmp_path / "model.json")


@pytest.mark.parametrize("name", ["l2", "zero is missing", "nothing is missing"])
@pytest.mark.parametrize("spacing", [1, 20_000])
def test_arrays_with_integer_categories(name, spacing, imported, tmp_path):
    features = CODED * [1, 1, 1, 1, 1, spacing]
    theirs = trained(MODELS[name][0], features, y, categorical_feature=[4, 5])
    ours, hard = imported(theirs), at_thresholds(theirs, features).to_numpy().copy()
    assert not hasattr(ours, "feature_names_in_")
    hard[::2, 4:] = features[::2, 4:]
    hard[::4, 4:] += 0.75
    with np.errstate(over="ignore"):
        narrow = hard.astype(np.float32)
    for rows in features, hard, narrow, sparse.csr_matrix(features):
        check(ours, theirs, rows)
    for rows in hard, narrow:
        few = [ours.predict(rows[at : at + 5]) for at in range(0, len(rows), 5)]
        assert np.array_equal(np.concatenate(few), ours.predict(rows))
    records = [ours.predict(dict(enumerate(row)))[0] for row in hard[:100]]
    assert np.array_equal(records, ours.predict(hard[:100]))
    hr.export(ours, tmp_path / "model.onnx", inputs="columns")
    feed = {f"x{at}": column.copy() for at, column in enumerate(hard.T)}
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    np.testing.assert_allclose(found, theirs.predict(hard), rtol=0, atol=1e-6)


def test_many_trees_and_a_large_mean_lose_no_digits(imported):
    theirs = trained({"num_leaves": 4}, NUMBERS, 3 * y + 1e6, rounds=1000)
    check(imported(theirs), theirs, NUMBERS)


def test_float64_tells_apart_what_float32_would_not(imported):
    times = 1.7e9 + np.arange(600.0)[:, None] / 100
    theirs = trained({}, times, np.sin(times[:, 0]))
    assert len(set(theirs.predict(times))) > 10
    check(imported(theirs), theirs, at_thresholds(theirs, times).to_numpy())


def test_an_estimator_that_stopped_early_and_its_importances(imported):
    theirs = lightgbm.LGBMClassifier(learning_rate=0.9, importance_type="gain", verbose=-1)
    stopping = lightgbm.early_stopping(3, verbose=False)
    with warnings.catch_warnings(action="ignore"):
        theirs.fit(
            X[:400], classes[:400], eval_set=[(X[400:], classes[400:])], callbacks=[stopping]
        )
    ours = imported(theirs.booster_)
    assert ours.n_estimators == theirs.best_iteration_ < 100
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    gains = theirs.feature_importances_
    np.testing.assert_allclose(ours.feature_importances_, gains / gains.sum(), atol=1e-5)
    early = ours.predict_proba(X, iteration_range=(0, 2))
    np.testing.assert_allclose(early, theirs.predict_proba(X, num_iteration=2), atol=1e-6)


@pytest.mark.parametrize("name", ["l2", "square root", "xentlambda", "one versus all", "steep"])
def test_it_is_continued(name, imported):
    settings, labels = MODELS[name]
    ours = imported(trained(settings, X, labels, rounds=2))
    kept = {key: ours.get_params()[key] for key in ("objective", "multi_strategy")}
    longer = type(ours)(n_estimators=5, learning_rate=0.2, **kept).fit(X, labels, init_model=ours)
    start = longer.predict_margin(X, iteration_range=(0, 2))
    np.testing.assert_allclose(start, ours.predict_margin(X), atol=1e-9)
    np.testing.assert_allclose(explained(longer, X).squeeze(), longer.predict_margin(X), atol=1e-6)
    (before,), (after,) = (own.evaluate(X, labels).values() for own in (ours, longer))
    assert after < before


def test_columns_are_found_by_either_spelling_in_any_container(imported):
    theirs = trained({}, X, y)
    ours, expected = imported(theirs), theirs.predict(X)
    assert ours.feature_names_in_[0] == "net_income"
    assert imported(theirs, like=X[:0].assign(y=1)).feature_names_in_.tolist() == list(X)
    plain = X.astype({"signed": int, "is large": bool})
    for rows in (
        X[X.columns[::-1]],
        X.set_axis(theirs.feature_name(), axis=1),
        pl.from_pandas(plain),
    ):
        np.testing.assert_allclose(ours.predict(rows), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_category_columns_are_found_or_asked_for(seed, imported):
    """Whatever the mix of columns, a frame gets LightGBM's predictions or an error."""
    random, columns, signal = np.random.default_rng(seed), {}, np.zeros(200)
    for name in "abcde":
        codes = random.integers(0, size := random.integers(1, 6), 200)
        signal += random.normal(size=size)[codes]
        declared = random.permutation(size + random.integers(2))
        levels = [10 * declared, declared, [f"v{own}" for own in declared]][random.integers(3)]
        is_ordered = bool(random.integers(2))
        as_category = pd.Categorical.from_codes(codes, levels, ordered=is_ordered)
        columns[name] = [codes, codes + random.random(200), as_category][min(random.integers(4), 2)]
    frame = pd.DataFrame(columns)
    named = [name for name in frame if random.integers(2)] if seed % 2 else "auto"
    theirs = trained({"zero_as_missing": seed % 3 == 0}, frame, signal, categorical_feature=named)
    check(imported(theirs, like=frame), theirs, frame)
    for rows in frame, frame.astype(object).to_dict("records")[:50]:
        with suppress(ModelFileError, DataError):
            found = imported(theirs).predict(rows)
            np.testing.assert_allclose(found, theirs.predict(frame[: len(rows)]), atol=1e-6)


def test_a_doubt_about_the_category_columns_is_settled_by_a_frame(imported):
    codes = np.random.default_rng(0).integers(0, 3, (600, 2))
    frame = pd.DataFrame({"count": codes[:, 0], "size": codes[:, 1]})
    frame["size"] = pd.Categorical.from_codes(codes[:, 1], [30, 10, 20], ordered=True)
    theirs = trained({}, frame, codes @ [1.0, 2.0])
    with pytest.raises(ModelFileError, match=r"any of 'count'.* 'size'.*like=X"):
        imported(theirs)
    check(imported(theirs, like=frame), theirs, frame)
    with pytest.raises(DataError, match=r"trained on 1 category column.*like has 0"):
        imported(theirs, like=frame.astype(int))
    with pytest.raises(DataError, match="like lacks columns that the model has: 'size'"):
        imported(theirs, like=frame[["count"]])

    theirs = trained({}, frame, codes @ [1.0, 2.0], categorical_feature=["count"])
    for rows in frame, frame.iloc[0].to_dict():
        with pytest.raises(DataError, match=r"plain numbers in column 'count'.*like=X"):
            imported(theirs).predict(rows)
    check(imported(theirs, like=frame), theirs, frame)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("levels", [["b", "a", "c"], [3, 1, 2]])
def test_an_ordinary_frame_needs_no_like(levels, is_ordered, imported, tmp_path):
    """The flag could be a category too, of which only two levels occurred."""
    codes = np.random.default_rng(0).integers(0, [2, 3], (600, 2))
    size = pd.Categorical.from_codes(codes[:, 1], levels, ordered=is_ordered)
    frame = pd.DataFrame({"flag": codes[:, 0], "size": size})
    theirs = trained({}, frame, codes @ [1.0, 2.0])
    imported(theirs).save(tmp_path / "model.hrw")
    ours, record = hr.load(tmp_path / "model.hrw"), frame.astype(object).iloc[0].to_dict()
    check(ours, theirs, frame)
    if "a" in levels:
        assert ours.predict(record) == ours.predict(frame[:1])
    else:
        with pytest.raises(DataError, match=r"plain numbers in column 'size'.*like=X"):
            ours.predict(record)
        with pytest.raises(ExportError, match=r"column 'size'.*like=X"):
            hr.export(ours, tmp_path / "model.onnx", inputs="columns")


def test_windows_line_ends_give_the_same_model(imported, tmp_path):
    theirs = trained({}, X, y)
    text = theirs.model_to_string().replace("\n", "\r\n")
    (tmp_path / "windows.txt").write_bytes(text.encode("utf-8-sig"))
    assert model_bytes(hr.from_lightgbm(tmp_path / "windows.txt")) == model_bytes(imported(theirs))


def test_what_has_no_counterpart_is_refused_by_name(imported):
    with pytest.raises(ModelFileError, match=r"linear models in its leaves \(linear_tree\)"):
        imported(trained({"linear_tree": True}, NUMBERS, y))
    first = trained({}, NUMBERS, y)
    rows = lightgbm.Dataset(NUMBERS, -y)
    both = lightgbm.train({"zero_as_missing": True, "verbose": -1}, rows, 8, init_model=first)
    with pytest.raises(ModelFileError, match="with and without zero_as_missing"):
        imported(both)
