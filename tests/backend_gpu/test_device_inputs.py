"""Features, labels and weights that are already on the device."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow as hr
from backend_gpu.machines import on_shim
from backend_gpu.shim.arrays import counts
from cluster_cases import CASES, Case, numbers
from hedgerow._dataset import binning, subsets
from hedgerow._objectives.losses import OBJECTIVES
from hedgerow.interfaces import DataError
from hedgerow.testing.conformance.samples import assert_same_bits
from support import model_bytes

REGRESSOR, CLASSIFIER = hr.BoostingRegressor, hr.BoostingClassifier
X, Y = numbers(400)
CODED = np.column_stack((np.floor(X[:, :2] * 3) * 10, X[:, 2])).astype(np.float32)
WEIGHTS = np.random.default_rng(0).integers(3, size=Y.shape)

INPUTS = {
    "weights and masks": CASES["weights and masks"],
    "early stopping": CASES["early stopping"],
    "weights by output": Case(REGRESSOR, X.astype(np.float16), Y.astype("f4"), weights=WEIGHTS),
    "integers": Case(REGRESSOR, np.nan_to_num(X * 9).astype(np.int64), (Y * 9).astype(np.int16)),
    "booleans": Case(CLASSIFIER, X > 0, Y[:, 0] > 0, {"scale_pos_weight": 2}),
    "classes": Case(CLASSIFIER, X, Y.argmax(axis=1) * 7 - 3, weights=WEIGHTS[:, 0] * 0.1),
    "float classes": Case(CLASSIFIER, X, Y.argmax(axis=1).astype(np.float32)),
    "multilabel": Case(CLASSIFIER, X, np.where(WEIGHTS, Y > 0, np.nan)),
    "groups and times": Case(
        REGRESSOR,
        X,
        Y,
        {"early_stopping_rounds": 2, "validation_fraction": 0.2},
        groups=np.arange(400) % 40,
        timestamps=np.arange(400) // 4 * 1.0,
    ),
    "categories": Case(REGRESSOR, CODED, Y, {"categorical_features": [0, 1]}, None, [(-CODED, Y)]),
}


@pytest.mark.parametrize("name", INPUTS)
def test_device_arrays_give_the_model_of_host_arrays(gpu, name):
    case, load = INPUTS[name], gpu.to_device
    found, wanted = case.fit(load, load, backend="gpu"), case.fit(backend="cpu")
    assert model_bytes(found) == model_bytes(wanted)
    assert_same_bits(found.predict(load(case.X)), wanted.predict(case.X))
    assert found.score(load(case.X), load(case.y)) == wanted.score(case.X, case.y)
    assert found.evaluate(load(case.X), load(case.y)) == wanted.evaluate(case.X, case.y)


@pytest.mark.parametrize(
    "objective",
    ["rank:ndcg", "rank:map", "rank:pairwise", "survival:cox", "survival:aft", "reg:normal"],
)
def test_ranking_survival_and_spreads(gpu, objective):
    kind, y, queries = {
        "rank": (hr.BoostingRanker, WEIGHTS[:, 0], {"qid": np.arange(len(X)) // 10}),
        "survival": (hr.BoostingSurvival, hr.censored(np.exp(Y[:, 0]), Y[:, 1] > -1), {}),
        "reg": (REGRESSOR, Y, {}),
    }[objective.partition(":")[0]]
    wanted = kind(objective=objective, n_estimators=2, max_depth=3).fit(X, y, **queries)
    found = kind(**wanted.get_params() | {"backend": "gpu"})
    found.fit(gpu.to_device(X), y, **{name: gpu.to_device(q) for name, q in queries.items()})
    assert model_bytes(found) == model_bytes(wanted)
    assert_same_bits(found.predict(gpu.to_device(X)), wanted.predict(X))
    assert found.evaluate(gpu.to_device(X), y, **queries) == wanted.evaluate(X, y, **queries)


def test_views_and_a_mix_of_host_and_device(gpu):
    wanted = Case(REGRESSOR, X[::-2, 1::2], Y[::-2, ::2], weights=WEIGHTS[::2, 0])
    views = (
        gpu.to_device(X)[::-2, 1::2],
        gpu.to_device(Y)[::-2, ::2],
        gpu.to_device(WEIGHTS)[::2, 0],
    )
    on_host = wanted.X, wanted.y, wanted.weights
    for at in range(3):
        arrays = [*on_host[:at], views[at], *on_host[at + 1 :]]
        model = wanted.estimator(backend="gpu").fit(*arrays)
        assert model_bytes(model) == wanted.local_bytes(backend="cpu")
    assert_same_bits(gpu.to_host(views[0]), wanted.X)


@pytest.mark.skipif(not on_shim(), reason="Only the stand-in counts the bytes that cross.")
@pytest.mark.parametrize("kind", [REGRESSOR, CLASSIFIER])
def test_no_rows_cross_to_or_from_the_host(gpu, kind):
    n_rows, random = 100_000, np.random.default_rng(0)
    table = random.integers(9, size=(n_rows, 2)).astype(np.float32)
    arrays = [gpu.to_device(a) for a in (table, table.sum(1) % 3, random.integers(3, size=n_rows))]
    model = kind(
        backend="gpu", n_estimators=2, max_depth=2, subsample=0.5, categorical_features=[1]
    )
    counts.clear()
    model.fit(*arrays, eval_set=[tuple(arrays)])
    assert 0 < counts["down"] < n_rows / 8
    assert 0 < counts["up"] < n_rows / 8


def _bytes_crossing(gpu, kind, n_rows, n_columns, timestamps=False, **parameters):
    """What a small fit copies to the host. With `timestamps`, its first column follows them."""
    random, order = np.random.default_rng(0), np.arange(n_rows, dtype=np.float32)
    table = random.integers(9, size=(n_rows, n_columns)).astype(np.float32)
    table[:, 0] = order if timestamps else table[:, 0]
    arrays = map(gpu.to_device, (table, table[:, 1] + random.normal(size=n_rows) > 4))
    model = kind(backend="gpu", n_estimators=1, max_depth=1, max_bin=16, **parameters)
    counts.clear()
    model.fit(*arrays, **({"timestamps": order} if timestamps else {}))
    return counts["down"]


@pytest.mark.skipif(not on_shim(), reason="Only the stand-in counts the bytes that cross.")
@pytest.mark.parametrize(
    ("kind", "options", "bytes_per_row"),
    [
        (hr.ForestClassifier, {}, 0),
        (REGRESSOR, {"blend": [{}, {"subsample": 0.5}]}, 0),
        (REGRESSOR, {"timestamps": True}, 1),
    ],
    ids=["forest", "blend", "the bins of a clock"],
)
def test_what_a_profile_copies_to_the_host_for_each_further_row(gpu, kind, options, bytes_per_row):
    fewer, more = (_bytes_crossing(gpu, kind, n_rows, 8, **options) for n_rows in (20_000, 40_000))
    assert (more - fewer) / 20_000 == pytest.approx(bytes_per_row, abs=0.05)


@pytest.mark.parametrize(
    ("kind", "y", "weights"),
    [
        (REGRESSOR, np.where(Y > 2, np.inf, Y), None),
        (REGRESSOR, Y[:9], None),
        (REGRESSOR, Y * np.nan, None),
        (CLASSIFIER, Y, None),
        (CLASSIFIER, Y[:, 0], None),
        (CLASSIFIER, np.where(Y[:, 0] > 1, np.nan, Y[:, 1] > 0), None),
        (CLASSIFIER, np.ones(400), None),
        (REGRESSOR, Y, Y),
        (REGRESSOR, Y, np.full(400, 1e39)),
        (REGRESSOR, Y, np.zeros(400)),
        (REGRESSOR, Y, np.ones((400, 2))),
    ],
)
def test_faults_are_named_as_on_the_host(gpu, kind, y, weights):
    case = Case(kind, X, y, weights=weights)
    with pytest.raises(DataError) as on_host:
        case.fit(backend="cpu")
    with pytest.raises(DataError) as on_device:
        case.fit(gpu.to_device, gpu.to_device, backend="gpu")
    assert str(on_device.value) == str(on_host.value)


def test_an_unseen_class_is_named(gpu):
    case = Case(CLASSIFIER, X, Y.argmax(axis=1), eval_set=[(X, Y.argmax(axis=1) + 1)])
    with pytest.raises(DataError, match="training did not see: 3"):
        case.fit(gpu.to_device, gpu.to_device, backend="gpu")


def test_the_cpu_back_end_refuses_device_arrays(gpu):
    with pytest.raises(DataError, match=r"X is on a device.*backend='gpu'"):
        REGRESSOR(backend="cpu").fit(gpu.to_device(X), Y)


@pytest.mark.parametrize("rows", [slice(None), slice(300), slice(None, None, 5)])
@pytest.mark.parametrize("store", ["device", "frame", "sparse"])
def test_a_dataset_and_its_subsets(gpu, monkeypatch, store, rows):
    def fit(backend, features, y):
        data = hr.Dataset(features, y, WEIGHTS, backend=backend)
        held_out = [data.take(range(40)), hr.Dataset(features, y, like=data)]
        model = REGRESSOR(n_estimators=2, max_depth=3, backend="gpu")
        return model_bytes(model.fit(data.take(rows), eval_set=held_out))

    monkeypatch.setattr(binning, "_PIECE_CELLS", 1)
    monkeypatch.setattr(subsets, "_MASKED_CELLS", 0)
    features = {"device": gpu.to_device, "frame": pd.DataFrame, "sparse": sparse.csr_array}[store](
        X
    )
    data = hr.Dataset(X, Y, WEIGHTS)
    held_out = [data.take(range(40)), (X, Y)]
    wanted = REGRESSOR(n_estimators=2, max_depth=3).fit(data.take(rows), eval_set=held_out)
    assert fit("gpu", features, gpu.to_device(Y)) == fit("cpu", X, Y) == model_bytes(wanted)


@pytest.mark.parametrize("y", [Y, Y[:, 0] > 0, Y.argmax(axis=1)])
def test_the_default_objectives_have_kernels(gpu, monkeypatch, y):
    for objective in OBJECTIVES:
        monkeypatch.setattr(objective, "gradients", lambda *_: pytest.fail("The array code ran."))
    model = (REGRESSOR if y is Y else CLASSIFIER)(n_estimators=2, max_depth=2, backend="gpu")
    assert model.fit(X, y).best_iteration_ == 1
