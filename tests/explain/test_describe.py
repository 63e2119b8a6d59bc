from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hedgerow as hr
from hedgerow._model import importances
from hedgerow.interfaces import ParameterError
from hedgerow_io.cli.commands import cli
from support import mixed_table


def cells(report):
    """The rows of the text, split where there are two spaces."""
    rows = [[cell.strip() for cell in line.split("  ")] for line in report.splitlines()]
    return [[cell for cell in row if cell] for row in rows if any(row)]


def row_of(report, first):
    return next(row[1:] for row in cells(report) if row[0] == first)


@pytest.fixture(scope="module")
def model():
    X, Y = mixed_table(600)
    Y = pd.DataFrame(Y, columns=["early", "late"])
    model = hr.BoostingRegressor(learning_rate=0.3, max_depth=3, early_stopping_rounds=4)
    return model.fit(X[:300], Y[:300], eval_set=[(X[300:], Y[300:])])


def test_the_report_has_the_models_figures(model):
    report, names = hr.describe(model), model.feature_names_in_.tolist()
    curve, best = model.evals_result_["validation_0"]["rmse"], model.best_iteration_
    assert repr(report) == report
    assert row_of(report, "Task") == ["regression"]
    assert row_of(report, "Targets (2)") == ["early, late"]
    assert f"{len(curve)}, of which early stopping kept the first {best + 1}" in report
    assert "learning_rate=0.3" in report
    assert "max_bin" not in report
    assert row_of(report, "some")[0] == "12 categories"
    assert row_of(report, "smooth")[1].startswith(f"{model.feature_importances_[0]:.1%}")
    assert row_of(report, f"{best} (best)") == [f"{min(curve):.6g}"]
    assert row_of(report, str(len(curve) - 1)) == [f"{curve[-1]:.6g}"]
    shares = model.target_importances_[1]
    assert row_of(report, "late")[0] == f"{shares.max():.1%} {names[shares.argmax()]}"


@pytest.mark.parametrize("kind", ["Boosting", "Forest"])
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_defaults_are_left_out(kind, task):
    model = getattr(hr, kind + task)(n_estimators=1).fit([[0.0], [1], [2], [3]], [0, 1, 0, 1])
    assert "Parameters" not in hr.describe(model)


def test_the_command_prints_the_same(model, tmp_path):
    model.save(tmp_path / "m.hrw")
    assert CliRunner().invoke(cli, ["describe", str(tmp_path / "m.hrw")]).output == (
        f"{hr.describe(model)}\n"
    )
    (tmp_path / "m.hrw").write_text("a,b")
    result = CliRunner().invoke(cli, ["describe", str(tmp_path / "m.hrw")])
    assert result.exit_code == 1
    assert result.output.startswith("Error: ")


def test_a_curve_that_starts_late_keeps_its_rounds():
    X, Y = mixed_table(200)
    first = hr.BoostingRegressor(n_estimators=5).fit(X, Y)
    assert "that takes an eval_set" in hr.describe(first)
    more = hr.BoostingRegressor(n_estimators=2).fit(X, Y, eval_set=[(X, Y)], init_model=first)
    rounds = [row[0] for row in cells(hr.describe(more)) if row[0].isdigit()]
    assert rounds == ["5", "6"]


def test_users_text_stays_text():
    names = ["<b>&amp;", "\x1b[2Jtwo\nlines", "東京"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=names)
    y = pd.Series(np.array(["<script>", "$a$", '"><i'])[X.to_numpy().argmax(axis=1)], name="</td>")
    report = hr.describe(hr.BoostingClassifier(n_estimators=2).fit(X, y))
    assert all(line.isprintable() for line in report.split("\n"))
    starts = {
        (line.index("numbers"), "東京" in line) for line in report.split("\n") if "numbers" in line
    }
    assert starts == {(21, False), (19, True)}

    page = ElementTree.fromstring(report._repr_html_())
    tags = {element.tag for element in page.iter()}
    assert tags == {"div", "h4", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert {"<b>&amp;", "<script>", "$a$", '"><i', "</td>"} <= set(page.itertext())
    assert "mathjax_ignore" in page.get("class")


def test_a_wide_model_gets_a_short_report(tmp_path):
    random = np.random.default_rng(0)
    X = np.zeros((20, 10_000), np.float32)
    X[:, -1] = random.normal(size=20)
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1)
    model.fit(X, X[:, -1:] + random.normal(size=(20, 1000)))
    lines = hr.describe(model).splitlines()
    assert len(lines) < 65
    assert max(map(len, lines)) <= 100
    assert "  and 9,980 more, with 0.0% of the gain" in lines
    assert lines[-1] == "  and 980 more"
    assert row_of("\n".join(lines), "x9999")[1].startswith("100.0%")

    model.save(tmp_path / "m.hrw")
    whole = CliRunner().invoke(cli, ["describe", str(tmp_path / "m.hrw"), "--all"]).output
    assert row_of(whole, "x9998") == ["numbers", "0.0%"]
    assert row_of(whole, "y999") == ["100.0% x9999"]
    with pytest.raises(ParameterError, match="max_rows must be a whole number from 1 up"):
        hr.describe(model, max_rows=0)


def test_importances_per_target_are_the_variance_that_splits_explain(monkeypatch):
    X, Y = mixed_table(400)
    model = hr.BoostingRegressor(n_estimators=3, max_depth=4).fit(X, Y)
    expected = np.zeros((2, X.shape[1]))
    for number, leaves in enumerate(model.apply(X).T):
        tree = model._fitted.rounds(number, number + 1)
        steps = tree.values[tree.leaf_offsets[leaves]].astype(float)
        rows = {node: leaves == node for node in range(len(tree.left))}
        for node in np.flatnonzero(tree.feature >= 0)[::-1]:
            left, right = rows[tree.left[node]], rows[tree.left[node] + 1]
            rows[node] = left | right
            spreads = [some.sum() * steps[some].var(axis=0) for some in (rows[node], left, right)]
            expected[:, tree.feature[node]] += spreads[0] - spreads[1] - spreads[2]
    expected /= expected.sum(axis=1, keepdims=True)
    assert np.allclose(model.target_importances_, expected)
    monkeypatch.setattr(importances, "_BATCH_CELLS", 70)
    assert np.allclose(model.target_importances_, expected)
