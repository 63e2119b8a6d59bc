"""`validation_` is in the user's units, and its constant is a fair one."""

import numpy as np
import pytest

import hedgerow as hr

random = np.random.default_rng(0)
X, NOISE, OFFSETS = random.normal(size=(600, 2)), random.normal(size=600), random.normal(size=600)


def test_the_rmse_of_a_model_with_spreads_is_that_of_its_means():
    y = 1000 + 3 * X[:, 0] + NOISE
    found = hr.BoostingRegressor(objective="reg:normal").fit(X, y).validation_
    assert found["score"] == pytest.approx(1, rel=0.3)
    assert found["baseline"] == pytest.approx(y.std(), rel=0.1)


@pytest.mark.parametrize("stopping", [None, 5])
@pytest.mark.parametrize(
    ("kind", "objective", "y"),
    [
        (hr.BoostingRegressor, "count:poisson", random.poisson(np.exp(OFFSETS))),
        (hr.BoostingClassifier, None, OFFSETS + random.logistic(size=600) > 0),
    ],
)
def test_the_level_of_a_base_margin_does_not_flatter_a_model(kind, objective, y, stopping):
    model = kind(objective=objective, early_stopping_rounds=stopping)
    found = model.fit(X, y, base_margin=OFFSETS + 3).validation_
    assert found["baseline"] < 1.1 * found["score"]


@pytest.mark.parametrize("stopping", [None, 3])
def test_rows_that_an_earlier_model_may_have_seen_are_not_called_held_out(stopping):
    learnt_by_heart = hr.BoostingRegressor(effort="low", learning_rate=0.5).fit(X, NOISE)
    model = hr.BoostingRegressor(early_stopping_rounds=stopping)
    assert model.fit(X, NOISE, init_model=learnt_by_heart).validation_["scheme"] == "continued"
    assert "init_model may have been trained on" in model.model_.validation.sentences()[0]
    assert hr.report(model).verdict.headline == "The model has no held-out score."
