"""The trees are right: splits and leaves against brute force in plain floats."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import hedgerow as hr


def fit_tree(X, gradients, hessians, **parameters):
    """One tree on given gradients, whose leaves are then its predictions."""
    parameters = {"max_depth": 1, "min_child_weight": 0, **parameters}
    model = hr.BoostingRegressor(
        n_estimators=1, learning_rate=1, objective=lambda y, m: (gradients, hessians), **parameters
    )
    return model.fit(X, np.zeros(gradients.shape))


def score(gradients, hessians, reg_lambda=1.0):
    return (gradients.sum(0) ** 2 / (hessians.sum(0) + reg_lambda)).sum()


def gain(left, gradients, hessians, reg_lambda=1.0):
    sides = [score(gradients[side], hessians[side], reg_lambda) for side in (left, ~left)]
    return sum(sides) - score(gradients, hessians, reg_lambda)


def numeric_splits(X):
    for column in X.T:
        for value, missing_left in itertools.product(np.unique(column), (False, True)):
            left = np.where(np.isnan(column), missing_left, column <= value)
            if 0 < left.sum() < len(left):
                yield left


def subsets(codes):
    levels = np.unique(codes)
    for size in range(1, len(levels) // 2 + 1):
        for chosen in itertools.combinations(levels, size):
            yield np.isin(codes, chosen)


def random_case(seed, n_outputs, shared, n_rows=120):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3)).round(1)
    X[random.random(X.shape) < 0.15] = np.nan
    gradients = random.normal(size=(n_rows, n_outputs)) + np.nan_to_num(X[:, :1], nan=seed % 3 - 1)
    hessians = random.uniform(0.2, 2, (n_rows, 1 if shared else n_outputs))
    return X, gradients, np.broadcast_to(hessians, gradients.shape)


def root_split(model, X):
    return model.apply(X)[:, 0] == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_outputs", "shared"), [(1, True), (3, True), (3, False), (11, False)])
def test_every_node_takes_its_best_numeric_split(seed, n_outputs, shared):
    X, gradients, hessians = random_case(seed, n_outputs, shared)
    model = fit_tree(X, gradients, hessians, max_depth=3, min_child_weight=5)
    tree, predictions = model._fitted.trees, model.predict(X)
    members = {0: np.arange(len(X))}
    for node, feature in enumerate(tree.feature):
        rows = members[node]
        g, h = gradients[rows], hessians[rows]
        if feature < 0:
            assert np.allclose(predictions[rows], -g.sum(0) / (h.sum(0) + 1), atol=1e-6)
            continue
        values = X[rows, feature]
        left = np.where(np.isnan(values), tree.missing_left[node], values <= tree.threshold[node])
        members[tree.left[node]], members[tree.left[node] + 1] = rows[left], rows[~left]
        heavy = [
            s for s in numeric_splits(X[rows]) if min(h[s].sum(), h[~s].sum()) >= 5 * n_outputs
        ]
        best = max(gain(split, g, h) for split in heavy)
        assert gain(left, g, h) == pytest.approx(best, rel=2e-3)
        assert tree.gain[node] == pytest.approx(best, rel=2e-3)
        assert tree.cover[node] == pytest.approx(h.sum(0).mean(), rel=1e-3)
    assert len(tree.feature) > 5


@pytest.mark.parametrize("seed", range(6))
def test_one_output_finds_the_best_subset_of_categories(seed):
    _, gradients, hessians = random_case(seed, 1, True)
    codes = np.random.default_rng(seed).integers(0, 9, len(gradients))
    model = fit_tree(codes[:, None], gradients, hessians, categorical_features=[0], reg_lambda=0)
    best = max(gain(left, gradients, hessians, 0) for left in subsets(codes))
    found = gain(root_split(model, codes[:, None]), gradients, hessians, 0)
    assert found == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("n_outputs", [2, 8, 32])
def test_many_outputs_come_close_to_the_best_subset(n_outputs):
    shares = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        codes = random.integers(0, 10, 300)
        gradients = random.normal(size=(10, n_outputs))[codes] + random.normal(
            size=(300, n_outputs)
        )
        gradients, hessians = gradients - gradients.mean(0), np.ones_like(gradients)
        model = fit_tree(codes[:, None], gradients, hessians, categorical_features=[0])
        best = max(gain(left, gradients, hessians) for left in subsets(codes))
        shares.append(gain(root_split(model, codes[:, None]), gradients, hessians) / best)
    assert np.mean(shares) > 0.96


def test_one_hot_takes_the_best_single_category():
    _, gradients, hessians = random_case(0, 3, False)
    codes = np.arange(len(gradients)) % 6
    gradients += np.array([2, 2, 1.5, -2, -2, -3])[codes, None]
    X = codes[:, None]
    model = fit_tree(X, gradients, hessians, categorical_features=[0], max_cat_to_onehot=6)
    best = max(range(6), key=lambda level: gain(codes == level, gradients, hessians))
    assert np.array_equal(root_split(model, X), codes == best)


def test_opposite_targets_on_32_balanced_categories_need_one_split():
    codes = np.arange(3200) % 32
    effect = np.random.default_rng(0).permutation(32)[codes] % 2 * 2.0 - 1
    X, Y = codes[:, None], np.column_stack([effect, -effect])
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1, learning_rate=1)
    assert model.set_params(categorical_features=[0]).fit(X, Y).score(X, Y) > 0.999


def test_max_cat_threshold_bounds_the_left_set():
    X = np.arange(2000)[:, None] % 40
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1, categorical_features=[0])
    model.set_params(max_cat_threshold=3).fit(X, X[:, 0] % 2)
    assert len(np.unique(X[root_split(model, X)])) == 3


def test_thousands_of_levels_are_learnt_without_memorising_noise():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(0, 2000, 60_000), random.integers(0, 20_000, 60_000)])
    y = random.normal(size=2000)[X[:, 0]] + random.normal(size=60_000)
    model = hr.BoostingRegressor(n_estimators=30, learning_rate=0.3, categorical_features=[0, 1])
    assert model.fit(X[:50_000], y[:50_000]).score(X[50_000:], y[50_000:]) > 0.42


@pytest.mark.parametrize(("alpha", "max_step"), [(8.0, 0.0), (0.0, 0.3), (5.0, 0.5)])
def test_regularised_splits_minimise_the_penalised_loss(alpha, max_step):
    X, gradients, hessians = random_case(1, 2, False, n_rows=50)
    X, bound = X[:, :1], max_step or 20

    def best_leaves(rows):
        return [
            minimize_scalar(
                lambda w, g=g, h=h: g * w + (h + 1) * w * w / 2 + alpha * abs(w),
                bounds=(-bound, bound),
                options={"xatol": 1e-8},
            )
            for g, h in zip(gradients[rows].sum(0), hessians[rows].sum(0), strict=True)
        ]

    def loss(left):
        return sum(leaf.fun for side in (left, ~left) for leaf in best_leaves(side))

    model = fit_tree(X, gradients, hessians, reg_alpha=alpha, max_delta_step=max_step)
    left = root_split(model, X)
    assert loss(left) == pytest.approx(min(map(loss, numeric_splits(X))), rel=1e-3)
    assert np.allclose(model.predict(X[left]), [leaf.x for leaf in best_leaves(left)], atol=1e-5)


def test_gamma_and_reg_alpha_are_in_the_user_s_units():
    X, y = np.repeat([[0.0], [1.0]], 10, axis=0), np.repeat([0.0, 1000.0], 10)
    model = hr.BoostingRegressor(n_estimators=1, learning_rate=1, reg_lambda=0)
    true_gain = 20 * 500.0**2
    assert np.ptp(model.set_params(gamma=true_gain * 0.99).fit(X, y).predict(X)) > 999
    assert np.ptp(model.set_params(gamma=true_gain * 1.01).fit(X, y).predict(X)) == 0
    assert np.allclose(
        model.set_params(gamma=0, reg_alpha=1000).fit(X, y).predict(X[9:11]), [100, 900]
    )
    assert np.allclose(model.set_params(max_delta_step=50).fit(X, y).predict(X[9:11]), [450, 550])


def test_best_first_takes_the_highest_gain_each_time():
    X, gradients, hessians = random_case(2, 2, True, n_rows=200)
    leaves = [np.arange(len(X))]
    for _ in range(6):
        options = [
            (gain(left, gradients[rows], hessians[rows]), index, left)
            for index, rows in enumerate(leaves)
            for left in numeric_splits(X[rows])
        ]
        _, index, left = max(options, key=lambda option: option[0])
        rows = leaves.pop(index)
        leaves += [rows[left], rows[~left]]
    model = fit_tree(X, gradients, hessians, grow_policy="lossguide", max_leaves=7, max_depth=0)
    reached = model.apply(X)[:, 0]
    found = {tuple(np.flatnonzero(reached == leaf)) for leaf in np.unique(reached)}
    assert found == {tuple(rows) for rows in leaves}


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_limits_on_leaves_and_depth(policy):
    X, gradients, hessians = random_case(0, 1, True, n_rows=2000)
    for limits, n_leaves in [({"max_depth": 0, "max_leaves": 11}, 11), ({"max_depth": 2}, 4)]:
        model = fit_tree(X, gradients, hessians, grow_policy=policy, **limits)
        assert len(np.unique(model.apply(X))) == n_leaves


def test_a_pure_node_is_not_split():
    X = np.random.default_rng(0).normal(size=(500, 3))
    X[:, 0] = X[:, 0] > 0
    model = hr.BoostingRegressor(n_estimators=1, reg_lambda=0, min_child_weight=0).fit(
        X, X[:, 0] / 3
    )
    assert len(np.unique(model.apply(X))) == 2


def test_missing_alone_can_be_the_split():
    X = np.array([[1.0], [2.0], [np.inf], [np.nan], [np.nan]])
    model = hr.BoostingRegressor(n_estimators=1, learning_rate=1, reg_lambda=0)
    model.fit(X, [0, 0, 0, 1, 1])
    assert np.allclose(model.predict([[-np.inf], [1e300], [np.nan]]), [0, 0, 1], atol=1e-6)


@pytest.mark.parametrize("cut", [20, 80])
def test_unseen_missing_values_follow_the_heavier_child(cut):
    X = np.arange(100.0)[:, None]
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1).fit(X, X[:, 0] < cut)
    assert model.predict([[np.nan]]) == model.predict([[50.0]])


def test_one_huge_weight_does_not_blind_the_search():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    y, weights = np.sign(X[:, 1]), np.r_[1e6, np.ones(1999)]
    model = hr.BoostingRegressor(n_estimators=20, learning_rate=0.3).fit(X, y, weights)
    assert model.score(X, y) > 0.99


def test_column_sampling_takes_the_stated_share():
    X = np.random.default_rng(0).normal(size=(3000, 10))

    def features_used(**sampling):
        model = hr.BoostingRegressor(n_estimators=12, effort="low", **sampling).fit(
            X, X.sum(axis=1)
        )
        trees = model._fitted.trees
        return [set(trees.between(i, i + 1).feature) - {-1} for i in range(12)]

    by_tree = features_used(colsample_bytree=0.3)
    assert {len(used) for used in by_tree} == {3}
    assert len(set().union(*by_tree)) > 7
    assert max(map(len, features_used(colsample_bylevel=0.1))) <= 6
    assert max(map(len, features_used(colsample_bynode=0.1))) > 6


def test_row_sampling_takes_the_stated_share_afresh_for_each_tree():
    X = np.random.default_rng(0).normal(size=(10_000, 2))
    trees = hr.BoostingRegressor(n_estimators=5, subsample=0.3).fit(X, X[:, 0])._fitted.trees
    sampled = trees.cover[trees.node_offsets[:-1]]
    assert np.all(abs(sampled - 3000) < 200)
    assert len(set(sampled)) > 1
