import io
import re
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import hedgerow as hr
from hedgerow._data import Feature
from hedgerow.interfaces import ParameterError
from hedgerow_explain.tree_words import _comparison
from support import mixed_table

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    X, Y = mixed_table(900, 5)
    model = hr.BoostingRegressor(
        learning_rate=0.5, early_stopping_rounds=2, eval_metric=["mae", "rmse"]
    )
    return model.fit(X[:600], Y[:600], eval_set=[(X[:600], Y[:600]), (X[600:], Y[600:])])


def boxes(ax):
    return [text for text in ax.texts if text.get_bbox_patch()]


def stump(X, y, **arguments):
    """The question of a one-split tree, and the leaf for each answer."""
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0)
    ax = hr.plot_tree(model.fit(X, y), **arguments)
    *leaves, root = (box.get_text().rpartition("\ncover")[0] for box in boxes(ax))
    answers = [text.get_text() for text in ax.texts if not text.get_bbox_patch()]
    return root.replace("\n", " "), dict(zip(answers, leaves, strict=True))


def test_learning_curves(model):
    for metric, drawn in (None, "rmse"), ("mae", "mae"):
        ax = hr.plot_learning_curves(model, metric)
        *lines, best = ax.get_lines()
        assert ax.get_ylabel() == drawn
        assert [list(line.get_ydata()) for line in lines] == [
            curves[drawn] for curves in model.evals_result_.values()
        ]
        assert best.get_xdata()[0] == model.best_iteration_
    with pytest.raises(ParameterError, match="metric must be one of 'mae', 'rmse'"):
        hr.plot_learning_curves(model, "auc")
    with pytest.raises(ParameterError, match="pass eval_set"):
        hr.plot_learning_curves(hr.BoostingRegressor(n_estimators=1).fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize("target", [None, "y3", 3])
def test_importances(model, target):
    shares = model.feature_importances_ if target is None else model.target_importances_[3]
    order = np.argsort(-shares)[:4]
    ax = hr.plot_importances(model, target, max_features=4)
    assert [bar.get_width() for bar in ax.patches] == shares[order].tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == [*model.feature_names_in_[order]]
    assert "in 3 more" in ax.get_xlabel()


def test_a_number_means_a_class_where_classes_are_numbers():
    X = np.random.default_rng(0).normal(size=(90, 3))
    model = hr.BoostingClassifier(n_estimators=2).fit(X, X.argmax(axis=1) + 1)
    assert (
        hr.plot_importances(model, 1).patches[0].get_width() == model.target_importances_[0].max()
    )
    with pytest.raises(ParameterError, match="target must be one of 1, 2, 3, not 0"):
        hr.plot_importances(model, 0)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("values", "question", "yes", "no"),
    [
        (["oak", "ash", "elm", None], "x in {oak}", "yes", "no, missing"),
        (pd.Categorical([70, 10, 20, None]), "x in {70}", "yes", "no, missing"),
        ([0.7, 2, 3, np.nan], "x ≤ 1.35", "yes", "no, missing"),
        ([np.nan, 1, 2, 3], "x is missing", "yes", "no"),
        ([None, "a", "a", "a"], "x is missing", "yes", "no"),
        (1.7e9 + np.array([0.25, 1.25, 2, np.nan]), "x ≤ 1700000000.75", "yes", "no, missing"),
        (
            pd.to_datetime(["2024-02-28", "2024-03-01", "2026-01-01", None]),
            "x ≤ 2024-02-29",
            "yes",
            "no, missing",
        ),
        (pd.to_timedelta([90, 100, 200, None], "s"), "x ≤ 0:01:35", "yes", "no, missing"),
    ],
)
def test_a_split_is_put_in_the_users_terms(values, question, yes, no, sign):
    X = pd.DataFrame({"x": values}).iloc[np.arange(200) % 4]
    leaves = {yes: f"y: {300 * sign:+}", no: f"y: {-100 * sign:+}"}
    assert stump(X, 5000 + 400 * sign * (np.arange(200) % 4 == 0)) == (question, leaves)


def test_a_forests_leaves_are_predictions_and_it_has_no_curves():
    forest = hr.ForestRegressor(n_estimators=9, bootstrap=False)
    ax = hr.plot_tree(forest.fit([[0], [0], [0], [1]], [1000.5, 1000.5, 1000.5, -20]), 8)
    texts = ["y: 1000.5\ncover 75.0%", "y: -20\ncover 25.0%", "x0 ≤ 0.5\ncover 100.0%"]
    assert [box.get_text() for box in boxes(ax)] == texts
    with pytest.raises(ParameterError, match="A forest has no learning curves"):
        hr.plot_learning_curves(forest)


def test_a_rounded_threshold_is_true_of_the_number_shown():
    column = Feature("x", "number")
    assert _comparison(column, float(np.float32(0.7))) == "≤ 0.7"
    assert _comparison(column, 2 - 2**-24) == "< 2"
    assert _comparison(column, 1e300) == "≤ 1e+300"


def test_trees_of_one_output_are_found_by_target():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=list("abc"))
    model = hr.BoostingRegressor(n_estimators=2, max_depth=1, multi_strategy="one_output_per_tree")
    model.fit(X, X.rename(columns=str.upper))
    by_target, by_number = hr.plot_tree(model, 1, target="B"), hr.plot_tree(model, 4)
    texts = [box.get_text() for box in boxes(by_target)]
    assert texts == [box.get_text() for box in boxes(by_number)]
    assert [text[0] for text in texts] == ["B", "B", "b"]
    with pytest.raises(ParameterError, match="tree must be below 2, not 2"):
        hr.plot_tree(model, 2, target="B")


@pytest.mark.parametrize("max_depth", [2, None])
def test_every_split_is_drawn_or_counted_and_no_boxes_overlap(model, max_depth):
    ax = hr.plot_tree(model, 1, max_depth=max_depth)
    ax.figure.draw_without_rendering()
    hidden = re.findall(r"(\d+) more split", "".join(box.get_text() for box in boxes(ax)))
    assert len(boxes(ax)) + 2 * sum(map(int, hidden)) == model._fitted.trees.n_nodes[1]
    assert any("and 2 more\ncover" in box.get_text() for box in boxes(ax)) or max_depth
    frames = [text.get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(frames, 2))
    assert all(ax.figure.bbox.contains(*corner) for frame in frames for corner in frame.corners())


def test_a_tree_too_large_to_read_is_refused():
    X = np.arange(2000.0)[:, None]
    model = hr.BoostingRegressor(n_estimators=1, max_depth=12, max_bin=2000, reg_lambda=0)
    with pytest.raises(ParameterError, match="lower max_depth"):
        hr.plot_tree(model.fit(X, X[:, 0]), max_depth=None)
    assert not pyplot.get_fignums()


def test_dollar_signs_stay_text():
    def metric(labels, predictions):
        return 1.0

    metric.__name__ = "$m^$"
    X = pd.DataFrame({"$x^$": ["$a^$", "b", "c", "d"] * 30})
    y = pd.Series((X["$x^$"] == "$a^$") * 1.0, name="$y^$")
    model = hr.BoostingRegressor(n_estimators=2, eval_metric=metric).fit(X, y, eval_set=[(X, y)])
    _, axes = pyplot.subplots(3)
    assert hr.plot_learning_curves(model, ax=axes[0]) is axes[0]
    hr.plot_importances(model, "$y^$", ax=axes[1])
    hr.plot_tree(model, ax=axes[2])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        pyplot.savefig(picture := io.StringIO(), format="svg")
    for text in ">$m^$<", ">$x^$<", "moving $y^$<", "$x^$ in {$a^$}", "$y^$: +":
        assert text in picture.getvalue()


def test_without_matplotlib_the_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    for plot in hr.plot_learning_curves, hr.plot_importances, hr.plot_tree:
        with pytest.raises(ImportError, match="pip install matplotlib`"):
            plot(model)
