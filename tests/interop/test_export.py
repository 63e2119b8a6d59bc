"""What `export` refuses, and how it finds its formats. `tests/peers` runs the files."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.exceptions import NotFittedError

import hedgerow as hr
from hedgerow import _registry
from hedgerow._objectives.losses import Poisson
from hedgerow.interfaces import ExportError, ParameterError, Plugin, PluginError
from hedgerow_io.cli.commands import cli
from support import mixed_table, remember_missing_markers

X, Y = mixed_table(300)
y = Y[:, 0]


def boosted(features=X, labels=y, **parameters):
    return hr.BoostingRegressor(n_estimators=3, **parameters).fit(features, labels)


class Renamed(Poisson):
    name = "my:poisson"


class Doubled(Poisson):
    def predict(self, ops, margins):
        return 2 * ops.exp(margins)


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        (lambda: boosted(X.assign(smooth=1.7e9 + 10 * y)), "merge the thresholds .* 'smooth'"),
        (lambda: boosted(1e-60 * Y), "merge the thresholds .* feature 0"),
        (lambda: boosted(X.assign(smooth=1e300 * y)), "'smooth' has the threshold .* too large"),
        (lambda: boosted(labels=y + 1e9), r"steps of 64 near 1e\+09"),
        (lambda: boosted().fit(X, y, base_margin=y / 2), "trained with a base_margin"),
        (lambda: boosted(10**6 * (Y > 0), categorical_features=[0]), "misread .* feature 0"),
        (lambda: boosted(labels=1e60 * y), "targets are too large"),
        (lambda: boosted(X.rename(columns={"few": "a\x01"})), "control character"),
        (lambda: boosted(objective="reg:quantileerror", quantile_alpha=[0.9, 0.1]), "rising order"),
        (lambda: boosted(labels=abs(y), objective=Doubled()), "with its own code"),
        (lambda: hr.ForestRegressor(n_estimators=2).fit(X, y), "forest as onnx"),
        (lambda: boosted(objective="reg:normal"), "another for its spreads.*Export as onnx"),
        (
            lambda: hr.BoostingClassifier(n_estimators=3, threshold=0.2).fit(X, y > 0),
            "above a probability of 0.2.*Export as onnx",
        ),
    ],
)
def test_a_refusal_names_the_cause_and_keeps_the_old_file(train, cause, tmp_path):
    (path := tmp_path / "model.json").write_text("the old model")
    with pytest.raises(ExportError, match=cause):
        hr.export(train(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["the old model"]


def test_a_marker_is_exported_where_every_split_sends_it_the_way_of_missing_values(tmp_path):
    model = boosted(np.array([[np.nan], [0], [1], [2]] * 20), [0, 0, 0, 1] * 20, max_depth=1)
    remember_missing_markers(model, ["-999", "nan"])
    hr.export(model, tmp_path / "model.json")
    served = hr.from_xgboost(tmp_path / "model.json")
    np.testing.assert_allclose(served.predict([[-999]]), model.predict([[np.nan]]), atol=1e-6)
    remember_missing_markers(model, ["999"])
    with pytest.raises(ExportError, match=r"reads 999 as missing.* feature 0"):
        hr.export(model, tmp_path / "model.json")


def test_a_constant_base_margin_is_built_in(tmp_path):
    model, path = hr.BoostingRegressor(n_estimators=3).fit(X, y, base_margin=y / 2), tmp_path / "m"
    for margin in (0, 3.0):
        hr.export(model, path, "xgboost", base_margin=margin)
        wanted = model.predict(X, base_margin=margin)
        np.testing.assert_allclose(hr.from_xgboost(path).predict(X), wanted, atol=1e-5)
    with pytest.raises(ParameterError, match="one finite number"):
        hr.export(model, path, "xgboost", base_margin=y)


def test_an_objective_object_with_a_known_link_is_exported(tmp_path):
    model = boosted(labels=abs(y), objective=Renamed())
    hr.export(model, tmp_path / "model", format="xgboost")
    back = hr.from_xgboost(tmp_path / "model")
    np.testing.assert_allclose(back.predict(X), model.predict(X), rtol=1e-6)


def test_the_file_is_strict_json_and_lists_the_classes(tmp_path):
    frame = pd.DataFrame({"x": [1.0, np.nan] * 5})
    hr.export(hr.BoostingClassifier().fit(frame, ["yes", "no"] * 5), tmp_path / "model.json")
    written = json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    assert json.loads(written["learner"]["attributes"]["hedgerow"])["classes"] == ["no", "yes"]


def test_mistaken_arguments_are_named(tmp_path):
    with pytest.raises(ParameterError, match="xgboost, onnx"):
        hr.export(boosted(), tmp_path / "model.bin")
    with pytest.raises(ParameterError, match="'matrix' or 'columns', not 'rows'"):
        hr.export(boosted(), tmp_path / "model.onnx", inputs="rows")
    with pytest.raises(ParameterError, match="is for the onnx format"):
        hr.export(boosted(), tmp_path / "model.json", inputs="columns")
    with pytest.raises(PluginError, match="Did you mean 'onnx'"):
        hr.export(boosted(), tmp_path / "model", format="onx")
    with pytest.raises(ParameterError, match="not a str"):
        hr.export("model.hrw", tmp_path / "model.json")
    with pytest.raises(NotFittedError):
        hr.export(hr.BoostingRegressor(), tmp_path / "model.json")


def test_without_onnx_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(PluginError, match="`pip install onnx`"):
        hr.export(boosted(), tmp_path / "model.onnx")


def test_a_plugin_adds_a_format(tmp_path, monkeypatch):
    plugin = Plugin("count", lambda model: b"%d trees" % len(model.trees), interface_version=2)
    monkeypatch.setitem(_registry._installed().plugins, "exporter", [("third-party", plugin)])
    hr.export(boosted(), tmp_path / "model", format="count")
    assert (tmp_path / "model").read_text() == "3 trees"


def test_the_command(tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(cli, f"export {line}", catch_exceptions=False)
        return result.exit_code, result.stderr

    monkeypatch.chdir(tmp_path)
    boosted(labels=y + 1e9).save("far.hrw")
    boosted(X.assign(smooth=1.7e9 + 10 * y)).save("fine.hrw")
    (model := boosted()).save("model.hrw")

    assert run("model.hrw --format xgboost --output served") == (0, "Wrote served.\n")
    np.testing.assert_allclose(hr.from_xgboost("served").predict(X), model.predict(X), atol=1e-6)
    for line, expected, words in [
        ("far.hrw -o far.json", 1, "XGBoost predicts in float32"),
        ("fine.hrw -o fine.json", 1, "'smooth'"),
        ("model.hrw -o model.hrw --format xgboost", 1, "would overwrite"),
    ]:
        status, message = run(line)
        assert (status, words in message) == (expected, True)
