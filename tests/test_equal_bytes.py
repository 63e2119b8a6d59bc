"""One model, however it is trained."""

import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import hedgerow as hr
from hedgerow._train.tree import search
from hedgerow.interfaces import BinnedRows, TreeBackend
from hedgerow_cpu import (
    backend,
    builders,
    fused_trees,
    histograms,
    predictor,
    row_arrays,
    rows,
    tables,
    team,
    threads,
)
from problems import problems
from support import fit_on_ranks, mixed_table, model_bytes, shrink_batches, shrink_samples


def outputs(model, X, base_margin=None):
    return getattr(model, "predict_proba", model.predict)(X, base_margin=base_margin).tobytes()


def take_the_core_s_path(patch, offers=("boost", "grow_trees", "descend")):
    for name in offers:
        patch.setattr(rows.CpuRows, name, getattr(BinnedRows, name))


def share_everything(patch):
    """The fused path on more threads than cores, with every phase shared and room always short."""
    for module in (fused_trees, team):
        patch.setattr(module, "usable_cores", lambda: 8)
    patch.setattr(team, "_GRAIN", 1.0)
    patch.setattr(team, "SLICE", 2e4)
    for name, count in {"_SHARED_CELLS": 1, "_SHARED_ROWS": 8, "_FIRST_NODES": 4}.items():
        patch.setattr(fused_trees, name, count)


@settings(max_examples=150)
@given(problems(), st.booleans(), st.sampled_from([0, 0.2, np.inf]))
def test_the_fused_path_gives_the_bytes_of_the_core_s_grower(problem, as_sparse, rows_per_bin):
    arguments, found = problem.arguments(sparse.csr_array(problem.X) if as_sparse else None), set()
    for declined in ([], ["boost"], ["boost", "grow_trees", "descend"]):
        with pytest.MonkeyPatch.context() as patch:
            take_the_core_s_path(patch, declined)
            patch.setattr(fused_trees, "_ROWS_PER_BIN", rows_per_bin)
            found.add(model_bytes(problem.estimator().fit(**arguments)))
    assert len(found) == 1


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_many_fused_rounds_of_a_recipe(task):
    """Long enough for the penalty to fade, and for gradients to need 32 bits as it grows sure."""
    X, Y = mixed_table(3000, 3)
    clean = {"regression": Y, "binary": X.smooth > X.zeros, "multiclass": X.steps.clip(-1, 1)}
    kind = hr.BoostingRegressor if task == "regression" else hr.BoostingClassifier
    with pytest.MonkeyPatch.context() as patch:
        take_the_core_s_path(patch)
        expected = model_bytes(kind(effort="low").fit(X, clean[task]))
    assert model_bytes(kind(effort="low").fit(X, clean[task])) == expected


@settings(max_examples=150)
@given(problems())
def test_the_cpu_gives_the_reference_bytes(problem):
    fast, naive = problem.fit(), problem.fit(backend="reference")
    assert model_bytes(fast) == model_bytes(naive)
    assert outputs(fast, problem.X, problem.offsets) == outputs(naive, problem.X, problem.offsets)
    assert np.array_equal(fast.apply(problem.X), naive.apply(problem.X))


@settings(max_examples=120)
@given(problems(), st.integers(2, 5), st.booleans(), st.booleans())
def test_threads(problem, n_jobs, as_sparse, is_fused):
    alone = problem.fit(n_jobs=1)
    X = sparse.csr_array(problem.X) if as_sparse else problem.X
    with pytest.MonkeyPatch.context() as patch:
        # Shrink every unit of work, so that small data is cut up as large data is.
        for module in (threads, histograms):
            patch.setattr(module, "GRAIN", 16)
        for module in (backend, predictor):
            patch.setattr(module, "_BLOCK_CELLS", 512)
        patch.setattr(histograms, "BLOCK_BINS", 128)
        # Four lanes get half of FEATURES_AT_ONCE, which must still fill a word of four bins.
        for name, count in {"_MOST_ROWS": 32, "FEATURES_AT_ONCE": 8, "_STRIPS_AT_ONCE": 1}.items():
            patch.setattr(builders, name, count)
        patch.setattr(tables, "_BINNING_CELLS", 64)
        patch.setattr(row_arrays, "_SHARD_ROWS", 4)
        share_everything(patch) if is_fused else take_the_core_s_path(patch)
        shared = problem.estimator(n_jobs=n_jobs).fit(**problem.arguments(X))
        assert outputs(shared, X, problem.offsets) == outputs(alone, problem.X, problem.offsets)
    assert model_bytes(shared) == model_bytes(alone)


@settings(max_examples=50)
@given(problems(row_sampling=False), st.integers(0, 9))
def test_row_order(problem, seed):
    order = np.random.default_rng(seed).permutation(len(problem.X))
    shuffled = problem.estimator().fit(**problem.arguments(rows=order))
    assert model_bytes(shuffled) == model_bytes(problem.fit())


@settings(max_examples=50)
@given(problems(), st.sampled_from([sparse.csr_array, sparse.csc_matrix, np.asfortranarray]))
def test_storage(problem, store):
    stored, plain = problem.estimator().fit(**problem.arguments(store(problem.X))), problem.fit()
    assert model_bytes(stored) == model_bytes(plain)
    assert outputs(stored, store(problem.X), problem.offsets) == outputs(
        plain, problem.X, problem.offsets
    )


@settings(max_examples=100)
@given(
    problems(),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.sampled_from(["cpu", "reference"]),
)
def test_a_dataset(problem, store, backend):
    found = problem.fit_dataset(store(problem.X), backend=backend)
    assert model_bytes(found) == model_bytes(problem.fit())


@settings(max_examples=150)
@given(problems(), st.sampled_from([np.asarray, sparse.csr_array]), st.booleans(), st.data())
def test_a_scan_of_any_batches(tmp_path_factory, problem, store, is_cached, data):
    cut = st.one_of(st.just(0), st.integers(0, len(problem.X)))
    cuts, expected = sorted(data.draw(st.lists(cut, max_size=6))), model_bytes(problem.fit())
    cache = tmp_path_factory.mktemp("cache") if is_cached else None
    with pytest.MonkeyPatch.context() as patch:
        shrink_batches(patch)
        patch.setattr(row_arrays, "_SHARD_ROWS", 4)
        patch.setattr(histograms, "GRAIN", 16)
        assert model_bytes(problem.fit_scanned(cuts, store, cache, n_jobs=3)) == expected
        if is_cached:
            assert model_bytes(problem.fit_scanned(cuts, store, cache)) == expected


def check_on_ranks(problem, by, as_sparse, data):
    length = problem.X.shape[by == "column"]
    cut = st.one_of(st.sampled_from([0, length]), st.integers(0, length))
    cuts = sorted(data.draw(st.lists(cut, min_size=1, max_size=3)))
    arguments = problem.arguments(sparse.csr_array(problem.X) if as_sparse else None)
    expected = model_bytes(problem.fit())
    for model in fit_on_ranks(problem.estimator(), by, cuts, **arguments):
        assert model_bytes(model) == expected


@settings(max_examples=100)
@given(problems(), st.sampled_from(["row", "column"]), st.booleans(), st.data())
def test_layouts_with_uneven_and_empty_ranks(problem, by, as_sparse, data):
    check_on_ranks(problem, by, as_sparse, data)


@settings(max_examples=25)
@given(
    problems(sizes=(300,), forest=False, pilots=True),
    st.sampled_from(["row", "column"]),
    st.booleans(),
    st.data(),
)
def test_rows_that_are_held_out_of_a_large_table(problem, by, as_sparse, data):
    problem.parameters["effort"] = "normal"
    with pytest.MonkeyPatch.context() as patch:
        shrink_samples(patch)
        check_on_ranks(problem, by, as_sparse, data)


@settings(max_examples=30)
@given(problems(forest=True), st.booleans(), st.data())
def test_a_broadcast_forest(problem, as_sparse, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(problem.X)), min_size=1, max_size=3)))
    arguments = problem.arguments(sparse.csr_array(problem.X) if as_sparse else None)
    expected = model_bytes(problem.fit())
    for model in fit_on_ranks(problem.estimator(), "broadcast", cuts, **arguments):
        assert model_bytes(model) == expected


@settings(max_examples=40)
@given(problems(), st.sampled_from([0, 0.3, np.inf]), st.booleans())
def test_searching_rows_instead_of_kept_histograms(problem, rows_per_bin, as_sparse):
    arguments = problem.arguments(sparse.csr_array(problem.X) if as_sparse else None)
    with pytest.MonkeyPatch.context() as patch:
        take_the_core_s_path(patch)
        patch.setattr(rows.CpuRows, "row_search", lambda *_: None)
        expected = model_bytes(problem.fit())
    with pytest.MonkeyPatch.context() as patch:
        take_the_core_s_path(patch)
        patch.setattr(search, "_SHALLOW", 0)
        patch.setattr(search, "_ROWS_PER_BIN", rows_per_bin)
        patch.setattr(search, "_MASK_CELLS", 20)
        assert model_bytes(problem.estimator().fit(**arguments)) == expected


@settings(max_examples=40)
@given(problems(), st.sampled_from([1, 3_000, 40_000, 200_000]), st.sampled_from(["row", "column"]))
def test_histogram_budget(problem, budget, by):
    expected = model_bytes(problem.fit())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TreeBackend, "histogram_budget", budget)
        assert model_bytes(problem.fit()) == expected
        assert model_bytes(problem.fit(backend="reference")) == expected
        on_ranks = fit_on_ranks(problem.estimator(), by, [1], **problem.arguments())
    assert model_bytes(on_ranks[0]) == expected


@settings(max_examples=20)
@given(problems())
def test_a_back_end_works_with_another_one_s_evaluator(problem):
    expected = model_bytes(problem.fit())
    assert model_bytes(problem.fit(split_evaluator="reference")) == expected
    assert model_bytes(problem.fit(backend="reference", split_evaluator="cpu")) == expected


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_sums_that_overflow_32_bits(n_jobs):
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(300_000) < 0.02, random.integers(0, 300, 300_000)])
    y = np.where(X[:, 0] + (X[:, 1] < 9) > 0, -1.0, 1.0)
    model = hr.BoostingRegressor(n_estimators=2, max_depth=2, max_bin=400, objective=_pull)
    expected = model_bytes(model.set_params(backend="reference").fit(X, y))
    assert model_bytes(model.set_params(backend="cpu", n_jobs=n_jobs).fit(X, y)) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_approx_on_long_columns(dtype):
    X, Y = mixed_table(6000)
    X = X.astype(dict.fromkeys(["smooth", "gappy", "zeros", "steps"], dtype))
    X, y = X if dtype is np.float64 else X.select_dtypes("number"), Y[:, 0] > 0
    model = hr.BoostingClassifier(n_estimators=3, max_depth=3, tree_method="approx")
    assert model_bytes(model.fit(X, y)) == model_bytes(
        model.set_params(backend="reference").fit(X, y)
    )


@pytest.mark.parametrize(("n_outputs", "n_jobs"), [(1, 1), (9, 3)])
def test_sparse_nodes_with_more_and_with_fewer_entries_than_bins(n_outputs, n_jobs):
    random = np.random.default_rng(0)
    X = sparse.random_array((4000, 30), density=0.3, format="csr", rng=random)
    # Some stored values are zeros, and so share a bin with the absent ones.
    X.data = np.round(40 * X.data - 10)
    Y = X @ random.normal(size=(30, n_outputs))
    X.data[::50] = np.nan
    model = hr.BoostingRegressor(n_estimators=3, max_depth=8, colsample_bytree=0.7, n_jobs=n_jobs)
    assert model_bytes(model.fit(X, Y)) == model_bytes(model.fit(X.toarray(), Y))


def _pull(y_true, margin):
    return -1.999 * y_true, np.full_like(margin, 1.999)


def test_float32_and_float64_features_of_equal_values():
    X = np.random.default_rng(0).normal(size=(2000, 3)).astype(np.float32)
    model = hr.BoostingRegressor(n_estimators=3)
    narrow = model_bytes(model.fit(X, X[:, 0]))
    assert model_bytes(model.fit(X.astype(np.float64), X[:, 0].astype(np.float64))) == narrow
    assert model_bytes(fit_on_ranks(model, "row", [300], X, X[:, 0])[1]) == narrow


@pytest.mark.parametrize("by", ["row", "column"])
def test_a_data_frame_with_text_on_ranks(by):
    X, Y = mixed_table(1500)
    model = hr.BoostingRegressor(n_estimators=4, subsample=0.8)
    on_ranks = fit_on_ranks(model, by, [0, 3, 5], X, Y, eval_set=[(X, Y)])
    assert {model_bytes(m) for m in on_ranks} == {model_bytes(model.fit(X, Y, eval_set=[(X, Y)]))}


def test_rows_of_zero_weight_are_as_good_as_absent():
    X, Y = mixed_table(500)
    X = X.select_dtypes("number")
    kept = np.arange(500) % 3 > 0
    model = hr.BoostingRegressor(n_estimators=3, subsample=0.7)
    assert model_bytes(model.fit(X, Y, kept * 1.0)) == model_bytes(model.fit(X[kept], Y[kept]))


def test_equal_parameters_in_other_spellings():
    X, Y = mixed_table(100)
    plain = hr.BoostingRegressor(n_estimators=2, reg_lambda=2.0, max_depth=3, max_leaves=None)
    other = hr.BoostingRegressor(n_estimators=2, reg_lambda=2, max_depth=np.int8(3), max_leaves=0)
    assert model_bytes(plain.fit(X, Y)) == model_bytes(other.fit(X, Y))


@pytest.mark.parametrize(
    ("task", "digest"),
    [
        ("regression", "208754b59adf4836"),
        ("binary", "8c47a2141822c31f"),
        ("multiclass", "64c511e93d3b5549"),
    ],
)
def test_golden_hashes(task, digest):
    """Catches drift between machines and library versions. Integers make the data portable."""
    counter = np.arange(1200 * 5, dtype=np.int64).reshape(1200, 5)
    X = (counter * counter * 7919 + counter * 104729) % np.array([1009, 211, 17, 5, 83])
    score = X[:, 0] // 100 + (X[:, 2] % 3) * X[:, 3] + X[:, 4] % 7
    y = {"regression": np.column_stack([score, X[:, 1] * score]), "binary": score > 9}
    kind = hr.BoostingRegressor if task == "regression" else hr.BoostingClassifier
    model = kind(n_estimators=5, categorical_features=[2, 4], subsample=0.8, colsample_bynode=0.8)
    model.fit(X, y.get(task, score % 4), eval_set=[(X, y.get(task, score % 4))])
    content = model_bytes(model)
    assert hashlib.sha256(content + outputs(model, X)).hexdigest()[:16] == digest


@pytest.mark.parametrize("n_labels", [16, 41])
@pytest.mark.parametrize("heaviest", [1, 1e6])
def test_many_labels_on_sparse_rows(monkeypatch, n_labels, heaviest):
    random = np.random.default_rng(0)
    X = random.integers(-2, 3, (300, 12)) * (random.random((300, 12)) < 0.3)
    X = np.where(random.random(X.shape) < 0.02, np.nan, X)
    y, weights = np.nan_to_num(X) @ random.normal(size=(12, n_labels)) > 0, np.ones(300)
    weights[::50] = heaviest
    model = hr.BoostingClassifier(
        n_estimators=3, split_outputs=None, colsample_bytree=0.8, max_depth=4
    )
    expected = model_bytes(model.set_params(backend="reference").fit(X, y, weights))
    monkeypatch.setattr(builders, "_MOST_ROWS", 64)
    monkeypatch.setattr(row_arrays, "_SHARD_ROWS", 4)
    for prepare in (share_everything, take_the_core_s_path):
        prepare(monkeypatch)
        model.set_params(backend="cpu", n_jobs=3).fit(sparse.csr_array(X), y, weights)
        assert model_bytes(model) == expected
