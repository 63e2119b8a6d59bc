import numpy as np
import pytest

import hedgerow as hr
from explain.oracles import assert_adds_up, brute_force
from hedgerow.interfaces import ParameterError
from support import mixed_table


def test_shap_values_are_those_of_brute_force():
    X, Y = mixed_table(150)
    forest = hr.ForestRegressor(n_estimators=2).fit(X, Y * [1000, 1] + 50)
    model = forest._fitted
    expected = [brute_force(model.trees, row) / 2 for row in forest.model_.encode(X[:2])]
    found = hr.shap_values(forest, X[:2]).values / model.scaling.scale
    assert np.allclose(found, expected, rtol=0, atol=1e-13)
    assert_adds_up(hr.shap_values(forest, X), forest.predict(X), 1e-11)
    with pytest.raises(ParameterError, match="base_margin is for boosting"):
        hr.shap_values(forest, X, base_margin=Y)


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        (lambda Y: Y[:, 0] > 0, [1]),
        (lambda Y: Y.argmax(axis=1), [0, 1, 2]),
        (lambda Y: Y > 0, [0, 1, 2]),
    ],
)
def test_shap_values_add_up_to_the_probabilities(labels, columns):
    X, Y = mixed_table(500, 3)
    forest = hr.ForestClassifier(n_estimators=5).fit(X, labels(Y))
    assert_adds_up(hr.shap_values(forest, X), forest.predict_proba(X)[:, columns], 1e-11)


def test_shap_values_add_up_on_trees_over_a_hundred_levels_deep():
    X, y = np.eye(150), np.random.default_rng(0).normal(size=150)
    forest = hr.ForestRegressor(n_estimators=2, bootstrap=False).fit(X, y)
    assert "depth up to 149" in hr.describe(forest)
    assert_adds_up(hr.shap_values(forest, X), forest.predict(X), 1e-11)


def test_the_report_has_the_out_of_bag_score(tmp_path):
    X, Y = mixed_table(200)
    forest = hr.ForestRegressor(n_estimators=30, max_features=1, oob_score=True).fit(X, Y)
    forest.save(tmp_path / "forest.hrw")
    report = hr.describe(hr.load(tmp_path / "forest.hrw"))
    assert f"Out-of-bag score  {forest.oob_score_:.4g} (R2)" in report
    assert "max_features=1\n" in report
    assert "Training curve" not in report
    assert "Out-of-bag" not in hr.describe(forest.set_params(oob_score=False).fit(X, Y))
