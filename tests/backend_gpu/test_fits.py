"""Whole fits give the bytes of the CPU back end."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import hedgerow as hr
from backend_gpu.helpers import assert_cpu_bytes
from cluster_cases import CASES, DRAWN_CASES, SEEDED, Case, numbers
from hedgerow import _registry
from hedgerow.interfaces import PluginError, TreeBackend
from hedgerow.testing.conformance.samples import TINY, assert_same_bits
from hedgerow.testing.reference_backend import ReferenceBackend
from hedgerow_cpu.objectives import _LOSSES as CPU_KERNELS
from hedgerow_gpu.backend import GpuBackend
from hedgerow_gpu.gradients import fused_gradients
from hedgerow_gpu.rows import GpuRows
from problems import problems
from support import mixed_table, model_bytes, orders, shrink_batches


def shops(n_categories, n_targets):
    """Categories for a partition and for one-hot splits, and a number: all of them matter."""
    random = np.random.default_rng(n_categories)
    shop = np.tile(np.arange(n_categories), max(3, 600 // n_categories))
    X = np.column_stack((shop, random.integers(3, size=len(shop)), random.normal(size=len(shop))))
    Y = random.normal(size=(n_categories, n_targets))[shop] + (X[:, 1:2] == 1) + (X[:, 2:] > 0)
    parameters = {"categorical_features": [0, 1], "min_cat_weight": 1, "n_estimators": 2}
    return Case(hr.BoostingRegressor, X, Y, parameters | {"max_depth": 4})


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    assert_cpu_bytes(CASES[name])


@pytest.mark.parametrize("has_cpu", [True, False])
def test_a_bare_fit_with_its_blend_and_combinations(monkeypatch, has_cpu):
    """Without the CPU's package, the pilots and their screening run on the device too."""

    def missing(*_):
        raise PluginError("Not installed.")

    for name, value in {
        "blending._ROUNDS": {0: 3},
        "schedule._PILOT_ROUNDS": 6,
        "schedule._PILOT_WARM_UP": 0,
        "screening._ROUNDS": 6,
    }.items():
        monkeypatch.setattr(f"hedgerow._train.tuning.{name}", value)
    rows, labels = orders(900)
    wanted = hr.BoostingRegressor(backend="cpu").fit(rows, labels)
    assert len(wanted.params_["blend"]) == 4
    assert {"billed / paid", "shop & item"} <= set(wanted.derived_features_)
    if not has_cpu:
        monkeypatch.setattr("hedgerow._train.tuning.trials.open_backend", missing)
    found = hr.BoostingRegressor(backend="gpu").fit(rows, labels)
    assert model_bytes(found) == model_bytes(wanted)
    assert_same_bits(found.predict(rows), wanted.predict(rows))


@SEEDED
@given(DRAWN_CASES)
def test_drawn_parameters(case):
    assert_cpu_bytes(case)


@settings(max_examples=60)
@given(problems(sizes=(12, 150)), st.booleans())
def test_every_training_feature(problem, as_sparse):
    X = sparse.csr_array(problem.X) if as_sparse else problem.X
    found, wanted = problem.estimator(backend="gpu").fit(**problem.arguments(X)), problem.fit()
    assert model_bytes(found) == model_bytes(wanted)
    for method in ("predict_margin", "predict_proba", "predict"):
        if hasattr(wanted, method):
            both = (getattr(own, method)(X, base_margin=problem.offsets) for own in (found, wanted))
            assert_same_bits(*both)
    assert_same_bits(found.apply(X), wanted.apply(X))


@settings(max_examples=40)
@given(problems(sizes=(12, 150)), st.sampled_from([np.asarray, sparse.csr_array]), st.data())
def test_a_scan_of_any_batches(tmp_path_factory, problem, store, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(problem.X)), max_size=4)))
    cache = tmp_path_factory.mktemp("cache") if data.draw(st.booleans()) else None
    with pytest.MonkeyPatch.context() as patch:
        shrink_batches(patch)
        patch.setattr("hedgerow_gpu.binning._UPLOAD_CELLS", 100)
        found = problem.fit_scanned(cuts, store, cache, backend="gpu")
    assert model_bytes(found) == model_bytes(problem.fit())


@pytest.mark.parametrize("has_cpu", [True, False])
def test_no_value_of_a_scanned_table_reaches_the_device(monkeypatch, has_cpu):
    def refuse(*arguments):
        raise PluginError("absent")

    X, Y = mixed_table(200)
    model = hr.BoostingRegressor(n_estimators=2, max_depth=3)
    wanted = model_bytes(model.fit(X, Y))
    for name in ("load_features", "bin_table", "sort_columns"):
        monkeypatch.delattr(GpuBackend, name)
        monkeypatch.setattr(TreeBackend, name, refuse)
    if not has_cpu:
        monkeypatch.setattr("hedgerow._dataset.scanning.scan.open_backend", refuse)
    data = hr.Dataset.scan(lambda: [(X[:70], Y[:70]), (X[70:], Y[70:])], None, backend="gpu")
    assert model_bytes(model.set_params(backend="gpu").fit(data)) == wanted


@pytest.mark.parametrize(
    ("kind", "labels", "metrics"),
    [
        (hr.BoostingRegressor, lambda Y: Y, ["rmse", "mae"]),
        (hr.BoostingClassifier, lambda Y: Y[:, 0] > 0, ["logloss", "error", "auc", "aucpr"]),
        (hr.BoostingClassifier, lambda Y: Y > 0, ["logloss", "auc"]),
        (hr.BoostingClassifier, lambda Y: Y.argmax(axis=1), ["mlogloss", "merror", "aucpr"]),
    ],
    ids=["regression", "binary", "multilabel", "multiclass"],
)
def test_metrics(kind, labels, metrics):
    X, Y = numbers(500)
    y, weights = labels(Y), np.random.default_rng(0).random(500)
    eval_set = [(X[:100], y[:100]), (X, y, weights), (X[:1], y[:1])]
    case = Case(kind, X, y, {"eval_metric": metrics, "max_delta_step": 0.4}, weights, eval_set)
    found, wanted = case.fit(backend="gpu"), case.fit(backend="cpu")
    assert model_bytes(found) == model_bytes(wanted)
    np.testing.assert_equal(found.evals_result_, wanted.evals_result_)


def test_one_back_end_takes_more_and_more_categories(gpu, monkeypatch):
    monkeypatch.setattr("hedgerow_gpu.backend.GpuBackend", lambda execution: gpu)
    for at, n_categories in enumerate((31, 32, 33, 63, 64, 65, 3000)):
        model = assert_cpu_bytes(shops(n_categories, 1 + at % 3))
        assert model.feature_importances_.all()


def test_features_with_more_bins_than_sixteen_bits_hold():
    assert_cpu_bytes(shops(66_000, 1).having(n_estimators=1, max_depth=1))


@pytest.mark.parametrize("n_weights", [0, 1, 3])
@pytest.mark.parametrize("name", sorted(CPU_KERNELS))
def test_each_loss_that_the_cpu_compiles_has_a_kernel(gpu, name, n_weights):
    random = np.random.default_rng(0)
    labels = np.eye(3, dtype=np.float32)[random.integers(3, size=50)]
    margins = random.standard_normal((50, 3), np.float32)
    margins[0], margins[1] = labels[0], (TINY, -40, 40)
    arrays = labels, margins, random.random((50, n_weights), np.float32) if n_weights else None
    settings = {
        "huber_slope": 1.5,
        "quantile_alpha": (0.1, 0.5, 0.8),
        "tweedie_variance_power": 1.3,
    }
    objective = _registry.create("objective", name, settings).scaled(np.array([0.5, 1.0, 3.0]))
    loaded = (None if own is None else gpu.to_device(own) for own in arrays)
    found = fused_gradients(gpu.device, objective, *loaded)
    assert_same_bits(gpu.to_host(found), ReferenceBackend().gradients(objective, *arrays))


def test_many_outputs():
    assert_cpu_bytes(Case(hr.BoostingRegressor, *numbers(300, 5, 70), {"max_bin": 32}))


def test_extreme_weights_take_wide_gradients(monkeypatch):
    widths, start_tree = set(), GpuRows.start_tree

    def spy(self, *arguments):
        widths.add(arguments[3])
        return start_tree(self, *arguments)

    monkeypatch.setattr(GpuRows, "start_tree", spy)
    weights = np.where(np.arange(600) % 50, 1.0, 1e6)
    assert_cpu_bytes(Case(hr.BoostingRegressor, *numbers(600), weights=weights))
    assert widths == {32}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_subnormal_features_labels_and_weights(container):
    random = np.random.default_rng(0)
    steps = random.integers(-400, 400, (900, 3))
    X, y = (steps * float(TINY)).astype(np.float32), (steps.sum(axis=1) * float(TINY)).astype("f4")
    weights = (random.integers(0, 9000, 900) * float(TINY)).astype(np.float32)
    parameters = {"reg_lambda": 0, "min_child_weight": 0, "subsample": 0.8}
    case = Case(hr.BoostingRegressor, container(X), y, parameters, weights, [(X, y, weights)])
    assert assert_cpu_bytes(case).feature_importances_.all()


def test_subnormal_leaves():
    case = CASES["vector leaves"].having(
        learning_rate=1e-41, objective=lambda y, m: (m - y, m * 0 + 1)
    )
    margins = assert_cpu_bytes(case).predict_margin(case.X)
    assert 0 < np.abs(margins).max() < np.finfo(np.float32).smallest_normal


def test_a_small_pool_changes_nothing(monkeypatch):
    start = GpuBackend.__init__
    for budget in (1, 200_000):

        def start_small(self, execution, budget=budget):
            start(self, execution)
            self.histogram_budget = budget

        monkeypatch.setattr(GpuBackend, "__init__", start_small)
        assert_cpu_bytes(CASES["vector leaves"].having(n_estimators=1, max_depth=5))


def test_wide_sparse_data_stays_sparse(gpu, monkeypatch):
    X = sparse.random_array((30_000, 1000), density=2e-4, format="csr", rng=0)
    sizes, empty, zeros = [], gpu.device.empty, gpu.device.zeros
    for name, make in (("empty", empty), ("zeros", zeros)):
        spy = lambda shape, dtype, make=make: sizes.append(np.prod(shape)) or make(shape, dtype)  # noqa: E731
        monkeypatch.setattr(gpu.device, name, spy)
    parameters = {"n_estimators": 1, "max_depth": 2}
    assert_cpu_bytes(
        Case(hr.BoostingRegressor, X, X.sum(axis=1), parameters, eval_set=[(X, X.sum(1))])
    )
    assert max(sizes) < 30_000 * 1000 / 100


@pytest.mark.parametrize(("backend", "evaluator"), [("gpu", "reference"), ("cpu", "gpu")])
def test_evaluators_and_back_ends_mix(backend, evaluator):
    case = CASES["categories"]
    assert case.local_bytes(backend=backend, split_evaluator=evaluator) == case.local_bytes(
        backend="cpu"
    )


def test_a_fit_resumes_from_the_checkpoint_of_the_cpu(tmp_path):
    case = CASES["categories"]
    case.having(n_estimators=2).fit(backend="cpu", checkpoint=tmp_path / "checkpoint")
    assert_cpu_bytes(case, checkpoint=tmp_path / "checkpoint")


@pytest.mark.parametrize("trained_on", ["cpu", "gpu"])
def test_a_model_predicts_on_either_back_end(trained_on, tmp_path):
    case = shops(200, 11)
    case.fit(backend=trained_on).save(tmp_path / "model.hrw")
    on_cpu, on_gpu = (hr.load(tmp_path / "model.hrw").set_params(backend=b) for b in ("cpu", "gpu"))
    X = case.X.copy()
    X[::7, 0], X[::5, 2], X[::11, 2] = 999, np.nan, np.inf
    for table in (X, np.asfortranarray(X, np.float32), X[::-3], sparse.csr_array(X), X[:1], X[:0]):
        assert_same_bits(on_gpu.predict(table), on_cpu.predict(table))
        assert_same_bits(on_gpu.apply(table), on_cpu.apply(table))
    assert_same_bits(pickle.loads(pickle.dumps(on_gpu)).predict(X), on_cpu.predict(X))
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(on_gpu.predict, [X] * 6):
            assert_same_bits(found, on_cpu.predict(X))
