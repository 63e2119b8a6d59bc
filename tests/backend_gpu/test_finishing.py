"""What a model learns after its last tree is the same as on the CPU."""

import numpy as np
import pytest

import hedgerow as hr
from backend_gpu.helpers import assert_cpu_bytes
from cluster_cases import Case
from hedgerow._train.profiling import census


@pytest.mark.filterwarnings("ignore:.*alone predicts")
@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
def test_a_threshold_and_the_counts_of_a_table_with_a_rare_class(kind, monkeypatch):
    monkeypatch.setattr(census, "_FEW_CELLS", 0)
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = X[:, 0] > np.sort(X[:, 0])[-13]
    parameters = {"n_estimators": 2, "max_depth": 2, "threshold": "f1"}
    assert_cpu_bytes(Case(kind, np.column_stack([X, y]), y, parameters))
