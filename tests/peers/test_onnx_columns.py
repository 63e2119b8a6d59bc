"""onnxruntime predicts from raw columns as Hedgerow does, in Python and in Node.js."""

import json
import os
import re
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import hedgerow as hr
from hedgerow.interfaces import ExportError
from hedgerow_io.cli.commands import cli
from onnx_serving import check_predictions, exported, feed_of, session_of
from pages import ROOT, blocks
from real_tables import data_folder, real_set
from support import COMBINATIONS, orders, remember_missing_markers, tickets

pytestmark = pytest.mark.filterwarnings("ignore:.* alone predicts")

X, y = tickets(900)
X["hired"] = X.opened.dt.strftime("%d %b %Y").to_numpy()[::-1]
X["zip"] = pd.Categorical(np.arange(len(X)) % 7 * 10**10)
X["wait"] = pd.to_timedelta(np.arange(len(X)) % 50, "min")
y = y + X.opened.dt.day_of_week.to_numpy()[::-1] + np.arange(len(X)) % 7 % 3
Y, grades = np.c_[y, X["size"] * 1e3 + 1e9], np.digitize(y, np.quantile(y, [0.3, 0.6]))
SEEN, LATER = slice(600), slice(600, None)

R, C = hr.BoostingRegressor, hr.BoostingClassifier
SMALL = {"n_estimators": 12, "max_depth": 5, "learning_rate": 0.3}
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.5, 0.51, 0.48]}
TIMES = pd.DataFrame({"time": np.abs(y), "event": grades > 0})
MODELS = {
    "one target": (R(**SMALL), y),
    "targets": (R(**SMALL), Y),
    "targets apart": (R(**SMALL, multi_strategy="one_output_per_tree"), Y),
    "no split": (R(**SMALL, gamma=1e12), y),
    "quantiles": (R(**SMALL, **QUANTILES), Y),
    "poisson": (R(**SMALL, objective="count:poisson"), np.abs(y)),
    "blend": (
        C(**SMALL, blend=[{"cat_statistics": True}, {"random_thresholds": True}]),
        grades > 0,
    ),
    "threshold": (C(**SMALL, threshold=0.8), np.where(grades > 0, "=é", "no")),
    "classes": (C(**SMALL), np.array(["a", "注", ""])[grades]),
    "labels": (C(**SMALL, threshold=0.3), np.c_[grades > 0, grades > 1]),
    "forest": (hr.ForestRegressor(n_estimators=5), Y),
    "forest of two classes": (hr.ForestClassifier(n_estimators=4, min_samples_leaf=3), grades > 0),
    "forest of classes": (hr.ForestClassifier(n_estimators=4), grades * 2.0),
    "cox": (hr.BoostingSurvival(**SMALL), TIMES),
    "aft": (hr.BoostingSurvival(**SMALL, objective="survival:aft"), TIMES),
}


@cache
def fitted(name):
    model, labels = MODELS[name]
    return model.fit(X[SEEN], labels[SEEN])


def disturbed(frame, seed):
    """The rows with missing values, unseen categories, other spellings and other scripts."""
    random, frame = np.random.default_rng(seed), frame.astype({"zip": float})
    changes = [str.upper, "{} 返金 Возврат".format, " {}.".format, lambda _: "ünseen", str]
    for name in ("note", "title", "price", "team", "hired"):
        frame[name] = frame[name].map(lambda text: random.choice(changes)(text), "ignore")
    frame["zip"] += random.random(len(frame)) < 0.2
    return frame.mask(random.random(frame.shape) < 0.15)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS)))
def test_raw_columns_give_the_predictions(seed, name, tmp_path):
    model = fitted(name)
    session = exported(model, tmp_path)
    assert [own.name for own in session.get_inputs()] == list(X)
    for frame in (X[LATER], disturbed(X, seed), X[5:6], X[:0]):
        check_predictions(model, session, frame)


def test_the_trees_of_those_models_split_on_every_kind_of_feature():
    used = " ".join(hr.trees_table(fitted("forest")).feature.dropna().unique())
    kinds = "text score|length of|number in|date in|hour of|weekday of hired|days from|team|zip"
    assert set(re.findall(kinds, used)) == set(kinds.split("|"))


@pytest.mark.parametrize("n_targets", [1, 2])
def test_combinations_are_computed_in_the_graph(n_targets, tmp_path):
    (rows, labels), (later, _) = orders(1500), orders(1000, seed=1)
    labels = np.c_[labels, rows.weight.fillna(0) - rows.billed][:, :n_targets].squeeze()
    model = R(n_estimators=40, max_depth=5, derived_features=COMBINATIONS).fit(rows, labels)
    assert set(model.derived_features_) <= set(hr.trees_table(model).feature)
    later.loc[::7, "paid"], later.loc[::21, "billed"], later.loc[::5, "item"] = 0, 0, "new"
    later = later.mask(np.random.default_rng(0).random(later.shape) < 0.1)
    check_predictions(model, exported(model, tmp_path), later)


def test_margins_have_the_same_bits_on_any_threads(tmp_path):
    model = R(n_estimators=150, max_depth=3, learning_rate=0.1).fit(X[SEEN], Y[SEEN])
    hr.export(model, tmp_path / "model.onnx", inputs="columns")
    for n_threads in (1, 3):
        session = session_of((tmp_path / "model.onnx").read_bytes(), n_threads)
        assert np.array_equal(session.run(None, feed_of(X))[0], model.predict(X))


def test_a_ranker_gives_its_scores(tmp_path):
    model = hr.BoostingRanker(**SMALL).fit(X[SEEN], grades[SEEN], qid=np.arange(600) % 30)
    check_predictions(model, exported(model, tmp_path), disturbed(X, 0))


@pytest.mark.parametrize("labels", [y, Y], ids=["one target", "targets"])
def test_a_normal_model_gives_means_and_standard_deviations(labels, tmp_path):
    model = R(**SMALL, objective="reg:normal").fit(X[SEEN], labels[SEEN])
    found = exported(model, tmp_path).run(["values", "std"], feed_of(X))
    np.testing.assert_allclose(found, model.predict(X, return_std=True), rtol=1e-12, strict=True)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_base_margin_is_one_more_input(shape, tmp_path):
    margins = np.random.default_rng(0).normal(size=(len(X), *shape))
    model = C(**SMALL).fit(X, grades if shape else grades > 0, base_margin=margins)
    session = exported(model, tmp_path)
    check_predictions(model, session, X, base_margin=margins)
    with pytest.raises(ValueError, match="base_margin"):
        session.run(None, feed_of(X))
    with pytest.raises(InvalidArgument, match="base_margin must be finite"):
        session.run(None, feed_of(X) | {"base_margin": np.where(margins > 2, np.nan, margins)})
    found = exported(model, tmp_path, base_margin=0.5).run(["probabilities"], feed_of(X))
    np.testing.assert_allclose(found[0], model.predict_proba(X, base_margin=0.5), rtol=1e-12)


def test_markers_are_missing_only_in_columns_of_plain_numbers(tmp_path):
    model = R(**SMALL).fit(X.assign(size=X["size"].mask(grades == 2)), y)
    remember_missing_markers(model, ["-999", "0", "5"])
    frame = X.assign(size=np.resize([-999, 0, 5, 0.1], len(X)))
    check_predictions(model, exported(model, tmp_path), frame)


def test_numbers_are_compared_in_float64(tmp_path):
    frame = pd.DataFrame({"epoch": 1.7e9 + y, "huge": 1e300 * X["size"], "tiny": 1e-60 * y[::-1]})
    model = R(**SMALL).fit(frame, y + X["size"] + y[::-1])
    nodes = hr.trees_table(model).dropna(subset="feature")
    at_thresholds = frame[: len(nodes)].copy()
    for row, node in enumerate(nodes.itertuples()):
        at_thresholds.loc[row, node.feature] = node.threshold
    session = exported(model, tmp_path)
    for rows in (frame, at_thresholds, np.nextafter(at_thresholds, np.inf)):
        check_predictions(model, session, rows)


def test_an_empty_text_is_missing_unless_it_is_a_category(tmp_path):
    frame = pd.DataFrame({"team": np.array(["", "None", "nan", None])[np.arange(200) % 4]})
    model = R(**SMALL).fit(frame, np.arange(200) % 4)
    assert len(np.unique(model.predict(frame))) == 4
    check_predictions(model, exported(model, tmp_path), frame, missing="\N{SYMBOL FOR NULL}")


@pytest.mark.parametrize("gamma", [0, 1e12], ids=["split on", "unused"])
@pytest.mark.parametrize(("column", "unseen"), [("team", "west"), ("zip", 5.0)])
def test_a_graph_refuses_an_unknown_category_if_the_model_does(column, unseen, gamma, tmp_path):
    frame = X[["size", "team", "zip", "note"]]
    model = R(**SMALL, unknown_category="error", gamma=gamma).fit(frame, y)
    session = exported(model, tmp_path)
    check_predictions(model, session, frame.assign(team=["NORTH", None] * 450, note="unseen"))
    with pytest.raises(InvalidArgument, match=f"Column '{column}' has a category that training"):
        session.run(None, feed_of(frame.assign(**{column: unseen})))


def test_a_graph_refuses_dates_with_the_day_and_the_month_swapped(tmp_path):
    frame = pd.DataFrame({"day": X.opened.dt.strftime("%d/%m/%Y")})
    frame[:3] = "12/31/2024"  # A slip that training saw is no sign of another order.
    model = R(**SMALL).fit(frame, X.opened.dt.day)
    check_predictions(model, session := exported(model, tmp_path), frame)
    with pytest.raises(
        InvalidArgument, match="'day' have the month first, but in training the day"
    ):
        session.run(None, {"day": np.array(["01/02/2026", "01/31/2026"], object)})


def test_any_name_and_category_stays_text(tmp_path):
    names = ["label", "label_", "probabilities", "base_margin", "_0", "_a", "X", 'é "{0}"\n(']
    levels = np.array([".*", "(?", "\\", "a\0b", "%s", "\x02"])
    codes = np.random.default_rng(0).integers(len(levels), size=(400, len(names)))
    frame, margins = pd.DataFrame(levels[codes], columns=names), codes[:, 0] / 9
    model = C(**SMALL).fit(frame, codes.sum(axis=1) > 20, base_margin=margins)
    session = exported(model, tmp_path)
    found = session.run(["label__", "probabilities_"], feed_of(frame) | {"base_margin_": margins})
    np.testing.assert_allclose(found[1], model.predict_proba(frame, base_margin=margins))


def test_columns_without_names_are_numbered(tmp_path):
    model = R(**SMALL).fit(Y, y)
    (found,) = exported(model, tmp_path).run(None, {"x0": Y[:, 0], "x1": Y[:, 1]})
    assert np.array_equal(found, model.predict(Y))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pd.DataFrame({"": grades}), "cannot be named ''"),
        (pd.DataFrame({"a\0": grades}), "cannot be named"),
        (
            pd.DataFrame({"id": pd.Categorical(2**60 + grades)}),
            "of column 'id'. Convert .* to text",
        ),
    ],
)
def test_what_a_graph_cannot_take_is_refused(frame, cause, tmp_path):
    with pytest.raises(ExportError, match=cause):
        exported(R(**SMALL).fit(frame, y), tmp_path)


@pytest.mark.parametrize(
    ("model", "n_levels", "n_outputs"),
    [
        (R(n_estimators=30, cat_statistics=True), 3000, 1),
        (R(n_estimators=30, max_depth=6), 100, 1),
        (hr.ForestRegressor(n_estimators=3), 60, 1),
        (R(n_estimators=10, max_depth=4, multi_strategy="multi_output_tree"), 5, 200),
    ],
)
def test_a_file_is_at_most_three_times_the_model(model, n_levels, n_outputs, tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(n_levels, size=(12_000 if n_outputs == 1 else 300, 3))
    frame = pd.DataFrame(codes, columns=list("abc")).astype("category")
    labels = np.prod(random.normal(size=(n_levels, n_outputs))[codes], axis=1)
    model.fit(frame, labels).save(tmp_path / "model.hrw")
    most = 3 * (tmp_path / "model.hrw").stat().st_size
    check_predictions(model, exported(model, tmp_path), frame[:999].mask(codes[:999] == 1))
    hr.export(model, tmp_path / "matrix.onnx")
    assert max(path.stat().st_size for path in tmp_path.glob("*.onnx")) <= most


def test_the_command_writes_the_same_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted("classes").save("model.hrw")
    hr.export(fitted("classes"), "model.onnx", inputs="columns")
    result = CliRunner().invoke(cli, "export model.hrw -o served.onnx --inputs columns")
    assert result.exit_code == 0
    assert (tmp_path / "served.onnx").read_bytes() == (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("subfolder", ["raw", "arena", "everyday"])
def test_default_models_of_real_tables(subfolder, tmp_path):
    for name in json.loads((data_folder() / subfolder / "datasets.json").read_text()):
        about, table = real_set(name, subfolder)
        frame = table.drop(columns=about["targets"] + about["drop"])
        frame = frame.astype(dict.fromkeys(about["categorical"], "category"))
        is_held, labels = np.arange(len(table)) % 5 == 0, table[about["targets"]].squeeze(axis=1)
        model = (R if about["task"] == "regression" else C)().fit(frame[~is_held], labels[~is_held])
        model.save(tmp_path / "model.hrw")
        check_predictions(model, exported(model, tmp_path), frame[is_held])
        sizes = [(tmp_path / file).stat().st_size for file in ("model.onnx", "model.hrw")]
        assert sizes[0] <= 3 * sizes[1], name


@pytest.mark.skipif(not os.environ.get("HEDGEROW_NODE"), reason="HEDGEROW_NODE is not set")
def test_node_runs_the_lines_of_the_serving_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = "docs/serving.md", {}
    exec(blocks(page)[0], names)
    exec(next(own for own in blocks(page) if 'inputs="columns"' in own), names)
    text = (ROOT / page).read_text()
    (tmp_path / "score.mjs").write_text(re.search(r"```js\n(.*?)```", text, re.DOTALL)[1])
    install = re.search(r"`(npm install .*?)`", text)[1].split()
    subprocess.run([*install, "--prefix", tmp_path, "--no-audit"], check=True, timeout=500)
    printed = subprocess.run(["node", "score.mjs"], check=True, capture_output=True).stdout
    wanted = names["tickets_model"].predict(names["new_tickets"])
    assert np.ptp(wanted) > 1
    assert json.loads(printed) == wanted.tolist()
