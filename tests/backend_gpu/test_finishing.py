"""What a fit prepares before its first tree, and learns after its last, is as on the CPU."""

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from backend_gpu.helpers import assert_cpu_bytes
from cluster_cases import Case, numbers
from hedgerow._train.profiling import census
from hedgerow.testing import run_ranks
from hedgerow.testing.conformance.samples import TINY
from support import model_bytes


@pytest.mark.filterwarnings("ignore:.*alone predicts")
@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
def test_a_threshold_and_the_counts_of_a_table_with_a_rare_class(kind, monkeypatch):
    monkeypatch.setattr(census, "_FEW_CELLS", 0)
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = X[:, 0] > np.sort(X[:, 0])[-13]
    parameters = {"n_estimators": 2, "max_depth": 2, "threshold": "f1"}
    assert_cpu_bytes(Case(kind, np.column_stack([X, y]), y, parameters))


@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_monotone_numbers_and_ordered_categories(kind):
    X, Y = numbers(400, 2, 1)
    grades = pd.Categorical.from_codes(np.arange(400) % 6 - 1, list("ECADB"), ordered=True)
    frame = pd.DataFrame({"size": X[:, 0], "other": X[:, 1], "grade": grades})
    parameters = {"n_estimators": 2, "monotone_constraints": {"size": 1, "grade": -1}}
    case = Case(kind, frame, Y[:, 0] - grades.codes + 2 * (grades.codes == 2), parameters)
    assert assert_cpu_bytes(case).feature_importances_[[0, 2]].all()


def test_quantiles_that_are_adjusted_on_held_out_rows():
    parameters = {"objective": "reg:quantileerror", "quantile_alpha": [0.9, 0.1], "max_depth": 2}
    assert_cpu_bytes(Case(hr.BoostingRegressor, *numbers(1200, 2, 2), parameters))


@pytest.mark.parametrize("scale", [1.0, TINY], ids=["plain", "subnormal"])
@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_the_profile_of_masked_labels_with_a_leak_and_a_clock(kind, scale):
    X, Y = numbers(1500, 2, 1)
    order, late = np.arange(1500.0), np.arange(1500) > 1470
    labels = np.column_stack((np.where(order % 3, Y[:, 0], np.nan), late * scale)).astype("f4")
    parameters = {"n_estimators": 2, "max_depth": 2}
    case = Case(kind, np.column_stack((X, order, late)), labels, parameters, timestamps=order)
    with pytest.warns(UserWarning, match="'x3'.* predicts? .*y1"):
        wanted = case.local_bytes(backend="cpu")
    with pytest.warns(UserWarning, match="'x3'.* predicts? .*y1"):
        assert case.local_bytes(backend="gpu") == wanted


@pytest.mark.parametrize(
    ("kind", "by"),
    [
        (hr.BoostingClassifier, "row"),
        (hr.BoostingClassifier, "column"),
        (hr.ForestClassifier, "column"),
        (hr.ForestClassifier, "broadcast"),
    ],
)
def test_the_profile_draws_the_same_rows_on_several_ranks(kind, by):
    X, Y = numbers(1500, 4)
    case = Case(kind, X, Y.argmax(axis=1), {"n_estimators": 2, "max_depth": 2})

    def fit(ranks):
        return model_bytes(case.fit_share(ranks.rank, 2, by, backend="gpu", communicator=ranks))

    assert run_ranks(2, fit) == [case.local_bytes(backend="cpu")] * 2
