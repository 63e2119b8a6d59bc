"""`params_`: the parameters as a fit used them."""

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.interfaces import ParameterError
from support import mixed_table

X, Y = mixed_table(1200, n_outputs=40)
SMALL = {"n_estimators": 3}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hr.BoostingRegressor(**SMALL), Y),
        (hr.BoostingRegressor(**SMALL, learning_rate=0.5, target_weights={1: 2}), Y[:, :2]),
        (hr.BoostingRegressor(**SMALL, monotone_constraints={"smooth": 1}), Y),
        (hr.BoostingClassifier(**SMALL), Y[:, 0] > 0),
        (hr.BoostingClassifier(**SMALL), Y[:, :3].argmax(axis=1)),
        (hr.ForestRegressor(**SMALL, max_depth=3), Y),
    ],
)
def test_they_have_no_auto_are_saved_and_give_the_same_trees(tmp_path, model, y):
    used = model.fit(X, y).params_
    assert "auto" not in used.values()
    execution = {"n_jobs", "backend", "split_evaluator", "communicator", "data_split", "timeout"}
    execution |= {"gather_trees", "checkpoint", "verbose", "callbacks", "min_workers", "workers"}
    assert used.keys() == model.get_params().keys() - execution
    model.save(tmp_path / "model")
    assert hr.load(tmp_path / "model").params_ == used
    again = type(model)(**used).fit(X, y)
    np.testing.assert_array_equal(again._fitted.trees.values, model._fitted.trees.values)
    assert again.params_ == used


def test_the_values_are_the_documented_ones_and_describe_shows_them():
    model = hr.BoostingClassifier(effort="low", **SMALL).fit(X, Y[:, 0] > 0)
    wanted = {"learning_rate": 0.05, "max_depth": None, "max_leaves": 20, "reg_lambda": 10.0}
    wanted |= {"fading_lambda": True, "grow_policy": "lossguide", "eval_metric": ["logloss"]}
    assert model.params_.items() >= {**wanted, "objective": "binary:logistic"}.items()
    assert all(f"{name}={value!r}" in hr.describe(model) for name, value in wanted.items())
    assert model.learning_rate == "auto"
    model.params_["eval_metric"].clear()
    assert model.params_["eval_metric"] == ["logloss"]


def test_a_fading_lambda_needs_a_binary_target():
    with pytest.raises(ParameterError, match="fading_lambda is for one binary target"):
        hr.BoostingRegressor(fading_lambda=True).fit(X, Y)
