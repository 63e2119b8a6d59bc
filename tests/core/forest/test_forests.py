"""Forests against scikit-learn, brute force and their own definitions."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn import ensemble
from sklearn.datasets import load_diabetes, load_digits
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hedgerow as hr
from hedgerow._train.tree.sampling import Purpose, poisson_limits, tree_keys
from hedgerow.interfaces import Journal, ParameterError
from hedgerow.testing.reference_backend import ReferenceBackend
from support import fit_on_ranks, mixed_table, model_bytes

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def bootstrap_counts(tree, n_rows, mean=1.0):
    key = int(tree_keys(0, tree)[Purpose.BOOTSTRAP])
    return ReferenceBackend().sample_rows(key, 0, n_rows, poisson_limits(mean, 15))[:, 0]


def n_leaves(model):
    return len(model._fitted.trees.values)


@pytest.mark.parametrize("min_samples_leaf", [1, 7])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_tree_is_scikit_learn_s(min_samples_leaf, weighted):
    X, shared = normal(200, 4), {"max_depth": 4, "random_state": 0}
    shared["min_samples_leaf"] = min_samples_leaf
    Y = X[:, :2] * X[:, 2:] + normal(200, 2, seed=1)
    weights = np.arange(200) % 5 + 1.0 if weighted else None
    ours = hr.ForestRegressor(**ONE_TREE, **shared, scale_targets=False).fit(X, Y, weights)
    theirs = DecisionTreeRegressor(**shared).fit(X, Y, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)
    np.testing.assert_allclose(ours.feature_importances_.sum(), 1)

    y, shared["max_depth"] = np.digitize(Y[:, 0] + X.sum(axis=1), [-1, 1]), 2
    ours = hr.ForestClassifier(**ONE_TREE, **shared).fit(X, y, weights)
    theirs = DecisionTreeClassifier(**shared).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_held_out_error_is_near_scikit_learn_s():
    X, y = load_diabetes(return_X_y=True)
    kinds = hr.ForestRegressor, ensemble.RandomForestRegressor
    ours, theirs = (
        cross_val_predict(k(n_estimators=40, random_state=0), X, y, cv=3) for k in kinds
    )
    assert r2_score(y, ours) > r2_score(y, theirs) - 0.03
    X, y = load_digits(return_X_y=True)
    kinds = hr.ForestClassifier, ensemble.RandomForestClassifier
    ours, theirs = (
        cross_val_predict(k(n_estimators=40, random_state=0), X, y, cv=2) for k in kinds
    )
    assert accuracy_score(y, ours) > accuracy_score(y, theirs) - 0.015


@pytest.mark.parametrize("mean", [1.0, 0.3])
def test_bootstrap_counts_are_poisson(mean):
    found = np.bincount(bootstrap_counts(0, 400_000, mean).astype(int), minlength=6)[:6] / 400_000
    np.testing.assert_allclose(found, stats.poisson.pmf(range(6), mean), atol=0.002)


def test_leaves_are_weighted_means_of_the_drawn_rows():
    X, y, weights = normal(300, 3), normal(300, seed=1), np.exp(normal(300, seed=2))
    model = hr.ForestRegressor(n_estimators=3, max_depth=3).fit(X, y, weights)
    expected = np.zeros(300)
    for tree, leaves in enumerate(model.apply(X).T):
        drawn = weights * bootstrap_counts(tree, 300)
        expected += np.bincount(leaves, drawn * y)[leaves] / np.bincount(leaves, drawn)[leaves] / 3
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)


def test_separable_data_reaches_zero_and_one():
    X = np.concatenate([normal(100, 4) - 9, normal(100, 4) + 9])
    model = hr.ForestClassifier(n_estimators=7).fit(X, X[:, 0] > 0, np.exp(normal(200)))
    assert set(model.predict_proba(X[[np.argmin(X.max(1)), np.argmax(X.min(1))]]).flat) == {0, 1}
    assert n_leaves(model) == 2 * 7


@pytest.mark.parametrize("weights", [None, np.arange(600) % 9 + 1.0, np.exp(3 * normal(600))])
@pytest.mark.parametrize("split_outputs", [None, 2])
def test_pure_nodes_do_not_split_on_rounding(weights, split_outputs):
    X = np.column_stack([np.arange(600) % 3, normal(600, 2)])
    Y = (normal(3, 5, seed=3) * 0.1 + 1e3)[X[:, 0].astype(int)]
    model = hr.ForestRegressor(n_estimators=5, split_outputs=split_outputs).fit(X, Y, weights)
    assert n_leaves(model) == 3 * 5


def test_a_node_keeps_drawing_until_it_finds_a_feature():
    X = np.column_stack([np.zeros((100, 20)), np.arange(100)])
    y = np.arange(100) // 10 % 2
    model = hr.ForestClassifier(n_estimators=2, bootstrap=False, max_features=1).fit(X, y)
    assert np.array_equal(model.predict_proba(X)[:, 1], y)


def test_max_features_decides_how_often_the_best_feature_is_at_the_root():
    X = normal(200, 8)
    model = hr.ForestRegressor(n_estimators=400, max_depth=1, max_features=2).fit(X, X[:, 5])
    assert np.mean(model._fitted.trees.feature[::3] == 5) == pytest.approx(2 / 8, abs=0.07)


def test_min_weight_fraction_leaf_is_a_share_of_each_tree_s_weight():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = hr.ForestRegressor(n_estimators=3, max_samples=0.5, min_weight_fraction_leaf=0.05)
    trees = model.fit(X, X[:, 0], X[:, 1] ** 2)._fitted.trees
    shares = trees.cover / trees.cover[trees.node_offsets[:-1]].repeat(trees.n_nodes)
    assert 0.05 <= shares.min() < 0.055


def test_min_samples_leaf_counts_distinct_drawn_rows():
    X = normal(500, 3)
    model = hr.ForestRegressor(n_estimators=3, min_samples_leaf=9).fit(X, X[:, 0], X[:, 1] ** 2)
    for tree, leaves in enumerate(model.apply(X).T):
        drawn = leaves[bootstrap_counts(tree, 500) > 0]
        assert np.unique(drawn, return_counts=True)[1].min() == 9


def test_a_leaf_without_a_label_takes_its_nearest_ancestor_s_value():
    X = np.arange(8.0)[:, None]
    Y = np.column_stack([[0, 0, 10, 10, 90, 90, 100, 100], [1, 1, np.nan, np.nan, 3, 3, 3, 3]])
    predicted = hr.ForestRegressor(**ONE_TREE).fit(X, Y).predict(X)
    np.testing.assert_allclose(predicted, np.nan_to_num(Y, nan=1), atol=1e-4)


def test_one_row_is_its_own_prediction_though_some_trees_draw_nothing():
    assert hr.ForestRegressor().fit([[1.0]], [5.0]).predict([[3.0]]) == [5.0]


def test_targets_in_any_units():
    X = normal(300, 3)
    model = hr.ForestRegressor(n_estimators=3, max_depth=4)
    plain, units = model.fit(X, X).predict(X), np.array([1e4, 1, 1e-5])
    moved = model.fit(X, X * units + [0, 1e9, 0]).predict(X)
    np.testing.assert_allclose((moved - [0, 1e9, 0]) / units, plain, atol=1e-5)


def test_out_of_bag_by_brute_force():
    X, Y = mixed_table(200)
    model = hr.ForestRegressor(n_estimators=5, oob_score=True).fit(X, Y)
    each = np.stack([model.predict(X, iteration_range=(at, at + 1)) for at in range(5)])
    absent = np.stack([bootstrap_counts(at, 200) == 0 for at in range(5)])[..., None]
    voted = absent.any(axis=0)[:, 0]
    expected = (each * absent).sum(axis=0)[voted] / absent.sum(axis=0)[voted]
    assert np.isnan(model.oob_prediction_[~voted]).all()
    np.testing.assert_allclose(model.oob_prediction_[voted], expected, atol=1e-9)
    assert model.oob_score_ == pytest.approx(r2_score(Y[voted], expected), abs=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_out_of_bag_classes_with_rows_of_no_weight(n_classes):
    X, weights = normal(300, 3), np.arange(300) % 4
    y = (X[:, 0] * 2 + normal(300, seed=1)).argsort().argsort() * n_classes // 300
    model = hr.ForestClassifier(n_estimators=40, oob_score=True).fit(X, y, weights)
    chances, kept = model.oob_decision_function_, weights > 0
    assert np.array_equal(np.isnan(chances).all(axis=1), ~kept)
    expected = accuracy_score(y[kept], chances[kept].argmax(axis=1), sample_weight=weights[kept])
    assert model.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    "class_weight", ["balanced", "balanced_subsample", {"a": 1, "b": 2, "c": 7}]
)
def test_class_weights(class_weight):
    X, y = np.zeros((1000, 1)), np.repeat(["a", "b", "c"], [700, 200, 100])
    chances = (
        hr.ForestClassifier(n_estimators=30, class_weight=class_weight)
        .fit(X, y)
        .predict_proba(X[:1])
    )
    expected = [7 / 18, 4 / 18, 7 / 18] if isinstance(class_weight, dict) else [1 / 3] * 3
    exact = class_weight == "balanced_subsample"
    np.testing.assert_allclose(chances[0], expected, atol=1e-6 if exact else 0.02)


def test_class_weights_of_each_label():
    X, Y = np.zeros((10, 1)), np.arange(10)[:, None] < [2, 5]
    model = hr.ForestClassifier(**ONE_TREE, class_weight=[{1: 4}, {0: 3, 1: 1}]).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.5, 0.25]])


@pytest.mark.parametrize("kind", [hr.ForestRegressor, hr.ForestClassifier])
def test_saving_and_pickling(kind, tmp_path):
    X, Y = mixed_table(300)
    more = {"class_weight": {True: 2.0}} if kind is hr.ForestClassifier else {}
    y = Y[:, 0] > 0 if more else Y
    model = kind(n_estimators=4, oob_score=True, max_features=2, **more).fit(X, y)
    model.save(tmp_path / "forest.hrw")
    for copy in (hr.load(tmp_path / "forest.hrw"), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.oob_score_) == (kind, model.oob_score_)
        assert np.array_equal(copy.predict(X), model.predict(X))
        assert copy.evaluate(X, y) == model.evaluate(X, y)
        assert model_bytes(copy.fit(X, y)) == model_bytes(model)


class Interrupting(Journal):
    saved = None

    def recall(self):
        return self.saved

    def record(self, rounds, snapshot, *, final):
        if rounds == 3:
            self.saved = snapshot()
            raise KeyboardInterrupt


@pytest.mark.parametrize("by", ["row", "column"])
def test_resuming_on_other_ranks(by):
    X, Y = mixed_table(150)
    model, journal = hr.ForestRegressor(n_estimators=6, oob_score=True), Interrupting()
    expected = model_bytes(model.fit(X, Y))
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=journal).fit(X, Y)
    assert model_bytes(fit_on_ranks(model, by, [3], X, Y)[0]) == expected


def test_local_trees_see_their_own_rows_and_vote_for_all_classes():
    X, y = np.array([["p"], ["p"], ["q"], ["r"]] * 1, object), np.array(["a", "a", "b", "c"])
    model = hr.ForestClassifier(n_estimators=5, bootstrap=False)
    for fitted in fit_on_ranks(model, "local", [2, 2], X, y):
        np.testing.assert_allclose(fitted.predict_proba(X[2:]), [[0.6, 0.4, 0], [0.6, 0, 0.4]])
        assert fitted._fitted.parameters["data_split"] == "local"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "oob_score needs"),
        ({"bootstrap": False, "max_samples": 0.5}, "max_samples needs"),
        ({"max_samples": 21}, "only 20 rows"),
        ({"max_features": 1.5}, "max_features must be"),
        ({"min_samples_leaf": 0}, "min_samples_leaf must be"),
        ({"class_weight": {"yes": 2}}, "'yes', which is not a class"),
        ({"class_weight": {0: 0, 1: 0}}, "some class a weight"),
        ({"gather_trees": False, "data_split": "row"}, "gather_trees=False needs"),
        ({"n_estimators": 2**23}, "at most 4,194,304"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ParameterError, match=message):
        hr.ForestClassifier(**parameters).fit(normal(20, 2), np.arange(20) % 2)


def test_what_is_for_the_other_family_is_refused():
    X = normal(20, 2)
    with pytest.raises(ParameterError, match="is for forests"):
        hr.BoostingRegressor(data_split="broadcast").fit(X, X)
    with pytest.raises(ParameterError, match="is for boosting"):
        hr.ForestRegressor(n_estimators=1).fit(X, X).predict(X, base_margin=X)
