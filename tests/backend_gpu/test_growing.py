"""Trees that grow on the device, searches of rows, and what a tree costs the host."""

from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import hedgerow as hr
from backend_gpu.counting import counts_for_each_tree, counts_of_fit
from backend_gpu.exercises import TINY, one_hot_rows, tuned
from backend_gpu.helpers import assert_cpu_bytes
from backend_gpu.machines import on_shim
from backend_gpu.shim.machine import StandInCupy
from cluster_cases import CASES, FORESTS, Case, numbers
from hedgerow_gpu import rows
from hedgerow_gpu.device import Kernel
from hedgerow_gpu.rows import GpuRows
from problems import problems
from support import model_bytes

DEEP = Case(hr.ForestRegressor, *numbers(150, 5, 2), {"n_estimators": 3, "max_depth": None})


@pytest.fixture
def batches(monkeypatch):
    """The batches of trees that have grown on the device."""
    seen, grow = [], rows.grow
    monkeypatch.setattr(rows, "grow", lambda batch: seen.append(batch) or grow(batch))
    return seen


@settings(max_examples=40)
@given(problems(sizes=(12, 150)), st.booleans(), st.booleans())
def test_either_path_with_both_kinds_of_search(problem, as_sparse, declines):
    X = sparse.csr_array(problem.X) if as_sparse else problem.X
    with tuned(TINY), pytest.MonkeyPatch.context() as patch:
        if declines:
            patch.setattr(GpuRows, "_plan", lambda *_: None)
        found = problem.estimator(backend="gpu").fit(**problem.arguments(X))
    assert model_bytes(found) == model_bytes(problem.fit())


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_features": 1},
        {"max_features": 2, "colsample_bytree": 0.8, "colsample_bylevel": 0.8},
        {"min_samples_leaf": 3, "min_weight_fraction_leaf": 0.03, "oob_score": True},
    ],
)
def test_a_forest_grows_in_batches(batches, parameters):
    case = DEEP.having(n_estimators=5, **parameters)
    with tuned(replace(TINY, batch_trees=3)):
        found, wanted = case.fit(backend="gpu"), case.fit(backend="cpu")
    assert model_bytes(found) == model_bytes(wanted)
    assert [len(batch.roots) for batch in batches] == [3, 2]


@pytest.mark.parametrize(
    "parameters", [{}, {"bootstrap": False, "max_features": 2}, {"oob_score": True}]
)
def test_threads_share_out_a_large_forest_on_the_current_device(batches, monkeypatch, parameters):
    if on_shim():
        cupy = StandInCupy(n_devices=2)
        monkeypatch.setattr("hedgerow_gpu.driver.import_cupy", lambda: cupy)
        cupy.cuda.runtime.setDevice(1)
    case = DEEP.having(n_estimators=5, **parameters)
    with tuned(replace(TINY, least_threaded_rows=100)):
        assert case.local_bytes(backend="gpu", n_jobs=3) == case.local_bytes(backend="cpu")
    assert sorted(len(batch.roots) for batch in batches) == [1, 2, 2]


def test_a_forest_keeps_to_the_users_stream(batches, cupy, monkeypatch):
    if on_shim():
        monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: mock.Mock(ptr=8))
    stream = nullcontext() if on_shim() else cupy.cuda.Stream(non_blocking=True)
    with tuned(replace(TINY, least_threaded_rows=100)), stream:
        assert DEEP.local_bytes(backend="gpu", n_jobs=3) == DEEP.local_bytes(backend="cpu")
    assert [len(batch.roots) for batch in batches] == [3]


def test_trees_of_one_batch_may_need_different_widths_of_gradient(batches, monkeypatch):
    start_tree, widths = GpuRows.start_tree, iter([16, 32, 32, 16])

    def widened(self, gradients, scales, n_outputs, bits, sample):
        return start_tree(self, gradients, scales, n_outputs, max(bits, next(widths)), sample)

    monkeypatch.setattr(GpuRows, "start_tree", widened)
    case = FORESTS["one class on a rank"].having(n_estimators=4)
    assert case.local_bytes(backend="gpu") == case.local_bytes(backend="cpu")
    assert [len(batch.roots) for batch in batches] == [1, 2, 1]


def test_a_small_pool_leaves_larger_nodes_to_the_search_of_rows(batches, gpu, monkeypatch):
    monkeypatch.setattr("hedgerow_gpu.backend.GpuBackend", lambda execution: gpu)
    gpu.tuning, gpu.histogram_budget = TINY, 100_000
    assert DEEP.local_bytes(backend="gpu") == DEEP.local_bytes(backend="cpu")
    assert TINY.row_search_rows < batches[0].plan.pooled_rows < len(DEEP.X)
    assert max(batch.pool.nbytes for batch in batches) <= 100_000


def test_rows_are_searched_in_global_memory_for_a_wide_feature():
    codes = np.arange(900) % 700
    X, y = np.column_stack((codes, codes * 7 % 900)), np.sin(codes / 40)
    parameters = {"n_estimators": 1, "max_depth": 9, "max_bin": 1000, "categorical_features": [0]}
    assert_cpu_bytes(Case(hr.BoostingRegressor, X, y, parameters))


def test_common_sparse_columns_are_summed_in_shared_memory(monkeypatch):
    tiled, launch = [], Kernel.launch

    def spy(kernel, blocks, threads, *arguments, **keywords):
        if kernel.name == "add_entries":
            tiled.append(np.flatnonzero(arguments[4].get() >= 0).tolist())
        launch(kernel, blocks, threads, *arguments, **keywords)

    monkeypatch.setattr(Kernel, "launch", spy)
    with tuned(replace(TINY, sparse_tile_bytes=3 * 2 * 8)):
        assert_cpu_bytes(Case(hr.BoostingRegressor, *one_hot_rows(2000), {"n_estimators": 1}))
    # One launch for each of the tree's three levels, and one for the counts of the model's profile.
    assert tiled == [[50, 51, 52]] * 4


@pytest.mark.parametrize(
    ("shape", "most"),
    [({"max_depth": 6}, 8), ({"max_depth": 0, "max_leaves": 64, "grow_policy": "lossguide"}, 30)],
)
def test_a_tree_waits_for_the_device_only_a_few_times(shape, most):
    model = CASES["vector leaves"].estimator(**shape, max_bin=16)
    X, Y = numbers(2000, 4, 1)
    assert 0 < counts_for_each_tree(model, X, Y, n_trees=1)["synchronisations"] <= most
    assert len(np.unique(model.apply(X)[:, 0])) > 50


def test_a_full_tree_touches_far_less_than_a_histogram_for_each_node():
    X, Y = numbers(1500, 4, 1)
    forest = hr.ForestRegressor(n_estimators=1, max_features=1)
    touched = counts_of_fit(forest, X, Y[:, 0], checked=True)["histogram bytes"]
    n_splits = len(np.unique(forest.apply(X))) - 1
    assert 0 < touched < n_splits * (4 * 256 * 2 * 8) / 5
