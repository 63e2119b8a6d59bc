import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.interfaces import ParameterError
from support import model_bytes

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.uniform(-2, 2, (2000, 3)), columns=["a", "b", "c"])
WAVY = X.a + np.sin(4 * X.a) * X.b + X.c
Y = np.column_stack([WAVY, X.b - WAVY, X.a**2, X.c]) + 0.3 * RANDOM.normal(size=(2000, 4))


def along_a(predict):
    """Differences, (lines, steps, ...), as `a` rises and the rest stay."""
    grid = pd.DataFrame(np.repeat(X.to_numpy()[:40], 100, axis=0), columns=X.columns)
    values = predict(grid.assign(a=np.tile(np.linspace(-2.1, 2.1, 100), 40)))
    return np.diff(values.reshape(40, 100, *values.shape[1:]), axis=1)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"split_outputs": 1, "subsample": 0.6},
        {"multi_strategy": "one_output_per_tree", "grow_policy": "lossguide", "max_leaves": 12},
        {"objective": "reg:absoluteerror", "tree_method": "approx"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
        {"reg_alpha": 1, "max_delta_step": 0.8, "target_weights": [4, 1, 2, 1]},
    ],
    ids=str,
)
def test_opposite_signs_both_hold_exactly_and_other_targets_stay_free(parameters):
    masked = np.where(np.random.default_rng(1).random(Y.shape) < 0.2, np.nan, Y)
    model = hr.BoostingRegressor(
        n_estimators=30, learning_rate=0.3, monotone_constraints={"a": [1, -1, 0, 0]}, **parameters
    )
    steps = along_a(model.fit(X, masked).predict)
    assert steps[:, :, 0].min() == 0 < steps[:, :, 0].max()
    assert steps[:, :, 1].min() < 0 == steps[:, :, 1].max()
    assert steps[:, :, 2].min() < 0 < steps[:, :, 2].max()
    assert model.score(X, Y) > 0.7


def test_probabilities_are_monotone():
    model = hr.BoostingClassifier(n_estimators=30, monotone_constraints={"a": 1})
    steps = along_a(model.fit(X, Y[:, 0] > 0).predict_proba)[..., 1]
    assert steps.min() == 0 < steps.max()


def test_an_output_that_would_break_its_sign_leaves_the_split_to_the_others():
    features = np.repeat([[0.0], [1.0]], 10, axis=0)
    model = hr.BoostingRegressor(
        n_estimators=1, learning_rate=1, reg_lambda=0, monotone_constraints=[1]
    )
    model.fit(features, np.hstack([features, 1 - features]))
    assert np.allclose(model.predict([[0], [1]]), [[0, 0.5], [1, 0.5]], atol=1e-6)
    assert model._fitted.trees.gain[0] == pytest.approx(20, rel=1e-3)


def test_each_spelling_of_the_signs_gives_one_file_that_loads(tmp_path):
    spellings = [
        {"a": 1, "c": -1},
        {0: [1] * 4, 2: -1},
        (1, 0, -1),
        "(1,0,-1)",
        np.array([1, 0, -1]),
    ]
    models = [
        hr.BoostingRegressor(n_estimators=2, monotone_constraints=s).fit(X, Y) for s in spellings
    ]
    assert len(set(map(model_bytes, models))) == 1
    models[0].save(tmp_path / "model.hrw")
    assert model_bytes(hr.load(tmp_path / "model.hrw").fit(X, Y)) == model_bytes(models[0])


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_only_features_of_one_group_share_a_path(policy):
    features = RANDOM.normal(size=(3000, 5))
    labels = np.sin(features).sum(axis=1) + features[:, 1] * (features[:, 0] + features[:, 2])
    model = hr.BoostingRegressor(
        n_estimators=40, max_depth=4, grow_policy=policy, interaction_constraints=[[0, 1], [1, 2]]
    )
    trees, seen = model.fit(features, labels)._fitted.trees, set()
    for tree in (trees.between(at, at + 1) for at in range(len(trees))):
        paths = {0: frozenset()}
        for node, (feature, left) in enumerate(zip(tree.feature, tree.left, strict=True)):
            if feature >= 0:
                paths[left] = paths[left + 1] = paths[node] | {feature}
        seen |= set(paths.values())
    assert {path for path in seen if len(path) > 1} == {frozenset({0, 1}), frozenset({1, 2})}
    assert {frozenset({3}), frozenset({4})} <= seen


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"monotone_constraints": {"kind": 1}}, "'kind', but categories have no order"),
        ({"monotone_constraints": {"aa": 1}}, "nearest names to 'aa' are: 'a'"),
        ({"monotone_constraints": [1, 0]}, "2 entries, but there are 4 columns"),
        ({"monotone_constraints": {"a": [1, 0]}}, "2 signs for column 'a'"),
        ({"monotone_constraints": {"a": 2}}, "-1, 0 or 1"),
        ({"interaction_constraints": [["a", 9]]}, "names 9"),
        ({"interaction_constraints": ["a", "b"]}, "list of lists"),
    ],
)
def test_constraints_that_make_no_sense_are_refused(parameters, cause):
    with pytest.raises(ParameterError, match=cause):
        hr.BoostingRegressor(**parameters).fit(X.assign(kind=np.where(X.a > 0, "x", "y")), Y)


def test_multiclass_probabilities_cannot_be_constrained():
    with pytest.raises(ParameterError, match="multiclass"):
        hr.BoostingClassifier(monotone_constraints={"a": 1}).fit(X, Y.argmax(axis=1))
