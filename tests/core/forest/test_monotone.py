import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

import hedgerow as hr
from core.tree.test_constraints import X, Y, along_a
from hedgerow.interfaces import ParameterError
from support import fit_on_ranks, model_bytes

SIGNS = {"a": [1, -1, 0, 0]}


@pytest.mark.parametrize(
    "parameters", [{}, {"split_outputs": 1, "max_features": 1, "target_weights": [4, 1, 2, 1]}]
)
def test_opposite_signs_both_hold_exactly_and_other_targets_stay_free(parameters):
    masked = np.where(np.random.default_rng(1).random(Y.shape) < 0.2, np.nan, Y)
    forest = hr.ForestRegressor(n_estimators=6, monotone_constraints=SIGNS, **parameters)
    steps = along_a(forest.fit(X, masked).predict)
    assert steps[:, :, 0].min() == 0 < steps[:, :, 0].max()
    assert steps[:, :, 1].min() < 0 == steps[:, :, 1].max()
    assert steps[:, :, 2].min() < 0 < steps[:, :, 2].max()
    assert forest.score(X, Y) > 0.7


def test_it_scores_as_scikit_learns_does():
    ours = hr.ForestRegressor(n_estimators=10, monotone_constraints=[1, 0, 1])
    theirs = RandomForestRegressor(10, monotonic_cst=[1, 0, 1], random_state=0)
    scores = [own.fit(X[:1500], Y[:1500, 0]).score(X[1500:], Y[1500:, 0]) for own in (ours, theirs)]
    assert scores[0] > scores[1] - 0.02


@pytest.mark.parametrize(
    ("forest", "y"),
    [
        (hr.ForestRegressor(n_estimators=2, monotone_constraints=SIGNS), Y[:150]),
        (hr.ForestClassifier(n_estimators=2, monotone_constraints={"a": 1}), Y[:150, 0] > 0),
    ],
)
def test_back_ends_and_layouts_give_the_same_bytes(forest, y):
    rows = X[:150]
    expected = model_bytes(forest.fit(rows, y))
    assert model_bytes(clone(forest).set_params(backend="reference").fit(rows, y)) == expected
    for by, cuts in (("row", [40]), ("column", [1]), ("broadcast", [40])):
        assert {model_bytes(own) for own in fit_on_ranks(forest, by, cuts, rows, y)} == {expected}


def test_many_classes_are_refused():
    with pytest.raises(ParameterError, match="not for multiclass"):
        hr.ForestClassifier(monotone_constraints={"a": 1}).fit(X, Y.argmax(axis=1))
