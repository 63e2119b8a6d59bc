import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import hedgerow as hr
from hedgerow import _registry
from hedgerow.interfaces import Plugin, PluginError, hookimpl
from hedgerow.testing.reference_splits import ReferenceEvaluator
from support import model_bytes

X = np.random.default_rng(0).normal(size=(200, 3))


@pytest.fixture
def install(monkeypatch):
    """Replace one entry point, or add one, with a function that loads it."""
    points = {point.name: point for point in _registry.entry_points(group="hedgerow")}
    monkeypatch.setattr(_registry, "entry_points", lambda group: filter(None, points.values()))

    def install(name, load):
        points[name] = load and SimpleNamespace(
            name=name, load=load, dist=SimpleNamespace(name=name)
        )
        _registry._installed.cache_clear()

    yield install
    _registry._installed.cache_clear()


def supplying(hook, *plugins):
    return lambda: type("Module", (), {hook: staticmethod(hookimpl(lambda: plugins))})()


def test_the_built_in_plugins_are_listed():
    usable = {(report.kind, report.name) for report in hr.plugins() if report.problem is None}
    assert {("backend", "cpu"), ("objective", "multi:softprob"), ("metric", "auc")} <= usable
    assert "hedgerow-cpu" in str(hr.plugins())


def test_no_back_end_says_what_to_install(install):
    install("cpu", None)
    with pytest.raises(PluginError, match=r"hedgerow-cpu: .*`pip install \.`"):
        hr.BoostingRegressor().fit(X, X[:, 0])


def test_a_broken_plugin_is_reported_and_spares_the_others(install):
    install("broken", lambda: __import__("no_such_library"))
    assert (
        hr.BoostingRegressor(n_estimators=9, learning_rate=0.3).fit(X, X[:, 0]).score(X, X[:, 0])
        > 0.9
    )
    (report,) = [report for report in hr.plugins() if report.distribution == "broken"]
    assert "no_such_library" in report.problem


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (Plugin("new", None, interface_version=1), "interface version 1"),
        (Plugin("new", None, 2, check=lambda: __import__("no_driver")), "no_driver"),
        (Plugin("cpu", None, 2), "both supply"),
    ],
)
def test_an_unusable_plugin_says_why(install, plugin, cause):
    install("third-party", supplying("hedgerow_backends", plugin))
    with pytest.raises(PluginError, match=cause):
        hr.BoostingRegressor(backend=plugin.name).fit(X, X[:, 0])


def test_a_third_party_s_evaluator_is_used_and_named_in_the_file(install, tmp_path):
    class OnlyTheLastFeature(ReferenceEvaluator):
        changes_model = True

        def evaluate(self, histograms, search):
            candidates = super().evaluate(histograms, search)
            candidates.records[candidates.feature != 2] = 0
            return candidates

    install("mine", supplying("hedgerow_split_evaluators", Plugin("last", OnlyTheLastFeature, 2)))
    model = hr.BoostingRegressor(n_estimators=3, split_evaluator="last").fit(X, X @ [1, 1, 3])
    assert model.feature_importances_.tolist() == [0, 0, 1]
    model.save(tmp_path / "model.hrw")
    install("mine", None)
    loaded = hr.load(tmp_path / "model.hrw")
    assert (loaded.split_evaluator, model_bytes(loaded)) == ("last", model_bytes(model))
    assert np.array_equal(loaded.predict(X), model.predict(X))


def run_python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )


def test_finding_plugins_imports_none_of_their_libraries():
    script = """
import sys, hedgerow as hr
hr.BoostingRegressor(n_estimators=1, backend="reference").fit([[0], [1]], [0, 1])
print(sorted({"numba", "cupy", "dask", "mpi4py", "duckdb"} & set(sys.modules)))"""
    assert run_python(script).stdout == "[]\n"


def test_only_the_conformance_suites_need_pytest():
    script = """
import sys
sys.modules["pytest"] = None
import hedgerow.testing
print(hedgerow.testing.run_ranks(2, lambda ranks: ranks.rank))
try:
    from hedgerow.testing import BackendSuite
except ImportError as error:
    print(error)"""
    ranks, error = run_python(script).stdout.splitlines()
    assert ranks == "[0, 1]"
    assert "pip install pytest" in error


def test_a_second_process_compiles_nothing():
    script = """
import numpy as np, hedgerow as hr
from numba.core import event
X = np.arange(600.0).reshape(200, 3) % 7
with event.install_recorder("numba:compile") as compiled:
    hr.BoostingClassifier(n_estimators=2, categorical_features=[0]).fit(X, X[:, 0] > 2).predict(X)
print(len(compiled.buffer))"""
    run_python(script)
    assert run_python(script).stdout == "0\n"
