import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor

import hedgerow as hr
from hedgerow.testing import EvaluatorSuite

X, y = make_friedman1(1500, noise=1, random_state=0)


class TestConformance(EvaluatorSuite):
    @pytest.fixture
    def split_evaluator(self):
        return "extra-trees"


def held_out_score(model):
    return model.fit(X[:700], y[:700]).score(X[700:], y[700:])


def test_a_forest_is_as_good_as_scikit_learn_s_extra_trees():
    ours = hr.ForestRegressor(n_estimators=20, bootstrap=False, split_evaluator="extra-trees")
    theirs = ExtraTreesRegressor(n_estimators=20, random_state=0)
    assert held_out_score(ours) > held_out_score(theirs) - 0.02


def test_boosting_is_as_good_as_with_the_best_splits():
    model = hr.BoostingRegressor(n_estimators=60, max_depth=4)
    best = held_out_score(model)
    assert held_out_score(model.set_params(split_evaluator="extra-trees")) > best - 0.02


def test_thresholds_are_spread_evenly_over_the_rows():
    column = np.arange(200.0)[:, None] ** 2
    stumps = hr.ForestRegressor(n_estimators=400, max_depth=1, bootstrap=False)
    stumps.set_params(split_evaluator="extra-trees").fit(column, column[:, 0])
    left_shares = (stumps.apply(column) == 1).mean(axis=0)
    quartiles = [0.25, 0.5, 0.75]
    assert np.allclose(np.quantile(left_shares, quartiles), quartiles, atol=0.07)
