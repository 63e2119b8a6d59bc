"""Quantile leaves, sketches, target weights, one tree per output, base margins and `cv`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold

import hedgerow as hr
from hedgerow.interfaces import DataError, ParameterError
from problems import SquaredErrorSplitOnItsSum, squared_error
from support import fit_on_ranks, mixed_table, model_bytes

X, Y = mixed_table(900)
ONE_TREE = {"n_estimators": 1, "learning_rate": 1, "max_depth": 3}


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("levels", [None, [0.25, 0.9]])
def test_leaves_are_global_weighted_quantiles(levels, weighted, strategy):
    random = np.random.default_rng(0)
    labels = np.where(random.random(Y.shape) < 0.2, np.nan, Y * [1, 500] + 7)
    repeats = random.integers(1, 5, Y.shape) if weighted else np.ones(Y.shape, int)
    objective = "reg:quantileerror" if levels else "reg:absoluteerror"
    model = hr.BoostingRegressor(
        **ONE_TREE, objective=objective, quantile_alpha=levels, multi_strategy=strategy
    )
    model = fit_on_ranks(model, "row", [0, 200], X, labels, repeats)[0]
    margins, leaves = model.predict_margin(X).reshape(len(X), -1), model.apply(X)
    for output, level in enumerate((levels or [0.5]) * 2):
        target, reached = output * 2 // margins.shape[1], leaves[:, output % leaves.shape[1]]
        assert len(np.unique(reached)) > 3
        for leaf in np.unique(reached):
            rows = (reached == leaf) & ~np.isnan(labels[:, target])
            if rows.any():
                values = labels[rows, target].repeat(repeats[rows, target])
                expected = np.quantile(values, level, method="averaged_inverted_cdf")
                assert margins[rows, output] == pytest.approx(expected, abs=1e-5 * [1, 500][target])


def test_nine_quantiles_of_two_targets_cover_and_never_cross(tmp_path):
    random = np.random.default_rng(0)
    features = random.random((12_000, 2))
    labels = features * 5 + random.normal(size=(12_000, 2)) * (0.1 + features[:, :1])
    levels = np.array([5, 1, 9, 2, 8, 3, 7, 4, 6]) / 10
    model = hr.BoostingRegressor(
        n_estimators=60, max_depth=3, objective="reg:quantileerror", quantile_alpha=levels
    )
    model.fit(features[:6000], labels[:6000]).save(tmp_path / "model.hrw")
    predicted = hr.load(tmp_path / "model.hrw").predict(features[6000:])
    assert predicted.shape == (6000, 2, 9)
    assert (np.diff(predicted[..., np.argsort(levels)]) >= 0).all()
    assert np.allclose((labels[6000:, :, None] <= predicted).mean(axis=0), levels, atol=0.04)
    each = [
        metrics.mean_pinball_loss(labels[6000:], predicted[..., at], alpha=level)
        for at, level in enumerate(levels)
    ]
    assert model.evaluate(features[6000:], labels[6000:]) == {
        "quantile": pytest.approx(np.mean(each))
    }
    explained = [
        metrics.d2_pinball_score(labels[6000:], predicted[..., at], alpha=level)
        for at, level in enumerate(levels)
    ]
    assert model.score(features[6000:], labels[6000:]) == pytest.approx(np.mean(explained))


@pytest.mark.parametrize(
    ("levels", "y", "shape"), [(0.3, Y[:, 0], ()), ([0.3], Y[:, 0], (1,)), (0.3, Y, (2,))]
)
def test_only_a_list_of_quantiles_adds_an_axis(levels, y, shape):
    model = hr.BoostingRegressor(**ONE_TREE, objective="reg:quantileerror", quantile_alpha=levels)
    assert model.fit(X, y).predict(X).shape == (len(X), *shape)
    assert model.predict(X[:0]).shape == (0, *shape)


@pytest.mark.parametrize("objective", ["reg:absoluteerror", "reg:pseudohubererror"])
@pytest.mark.parametrize("unit", [1, 1e5])
def test_robust_losses_ignore_outliers_in_any_unit(objective, unit):
    random = np.random.default_rng(0)
    features = random.normal(size=(3000, 2))
    labels = features + np.where(
        random.random((3000, 2)) < 0.05, 30, 0.1 * random.normal(size=(3000, 2))
    )
    model = hr.BoostingRegressor(n_estimators=60, max_depth=3, objective=objective)
    errors = model.fit(features, labels * unit).predict(features) / unit - features
    assert np.median(abs(errors)) < 0.15


@pytest.mark.parametrize(
    ("objective", "power"), [("count:poisson", 1), ("reg:gamma", 2), ("reg:tweedie", 1.3)]
)
def test_log_link_losses_find_the_mean_and_report_their_deviance(objective, power):
    random = np.random.default_rng(0)
    features = random.integers(0, 3, (9000, 2))
    means = np.exp(features * [1, -1]) * [1, 1000]
    labels = random.gamma(4, means / 4) if power == 2 else random.poisson(means)
    model = hr.BoostingRegressor(n_estimators=100, objective=objective, tweedie_variance_power=1.3)
    predicted = model.fit(features, labels).predict(features)
    assert np.allclose(predicted, means, rtol=0.1)
    (value,) = model.evaluate(features, labels).values()
    assert value == pytest.approx(
        metrics.mean_tweedie_deviance(labels.ravel(), predicted.ravel(), power=power)
    )


def many_targets(n_rows, n_targets):
    random = np.random.default_rng(0)
    features = random.normal(size=(n_rows, 8))
    labels = np.tanh(features[:, :5]) @ random.normal(size=(5, n_targets))
    return features, labels + 0.3 * random.normal(size=labels.shape)


def test_a_sketch_is_nearly_as_good_and_still_fits_every_leaf():
    features, labels = many_targets(3000, 60)
    model = hr.BoostingRegressor(n_estimators=60, max_depth=4)
    fits = {
        size: clone(model).set_params(split_outputs=size).fit(features[:2000], labels[:2000])
        for size in (None, 60, "auto", 3)
    }
    scores = {size: fit.score(features[2000:], labels[2000:]) for size, fit in fits.items()}
    assert scores[60] == scores[None] != scores["auto"]
    assert min(scores.values()) > scores[None] - 0.02
    one = hr.BoostingRegressor(**ONE_TREE, split_outputs=2, reg_lambda=0).fit(features, labels)
    means = pd.DataFrame(labels).groupby(one.apply(features)[:, 0]).transform("mean")
    assert np.allclose(one.predict(features), means, atol=1e-5)


def test_wide_data_with_many_targets_stays_within_the_histogram_budget():
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(300, 500)), random.normal(size=(300, 400))
    model = hr.BoostingRegressor(n_estimators=1, max_depth=3, split_outputs=None)
    tracemalloc.start()
    try:
        model.fit(features, labels)
        # One node's histogram takes 390 MiB.
        assert tracemalloc.get_traced_memory()[1] < 2**30
    finally:
        tracemalloc.stop()


def test_an_objective_s_split_gradients_choose_splits_and_its_value_gradients_leaves():
    features = np.random.default_rng(0).normal(size=(500, 2))
    labels = np.column_stack([features[:, 0], 10 * features[:, 1], features[:, 0]])
    model = hr.BoostingRegressor(**ONE_TREE, objective=SquaredErrorSplitOnItsSum(), reg_lambda=0)
    assert model.fit(features, labels).feature_importances_.tolist() == [1, 0]
    means = pd.DataFrame(labels).groupby(model.apply(features)[:, 0]).transform("mean")
    assert np.allclose(model.predict(features), means, atol=1e-5)
    assert (
        model.set_params(objective=squared_error).fit(features, labels).feature_importances_[1]
        > 0.9
    )


def test_target_weights_steer_the_splits_and_the_pooled_metric():
    features = np.random.default_rng(0).normal(size=(800, 2))
    labels = pd.DataFrame(features, columns=["p", "q"])
    model = hr.BoostingRegressor(n_estimators=3, target_weights={"p": 0}).fit(features, labels)
    assert model.feature_importances_.tolist() == [0, 1]
    model.set_params(target_weights=[9, 1]).fit(features, labels, eval_set=[(features, labels)])
    each = model.evaluate(features, labels, per_target=True)["rmse"]
    assert np.allclose(each, np.sqrt(((model.predict(features) - features) ** 2).mean(axis=0)))
    assert model.feature_importances_[0] > 0.8
    pooled = model.evals_result_["validation_0"]["rmse"][-1]
    assert (
        pooled
        == model.evaluate(features, labels)["rmse"]
        == pytest.approx(np.sqrt(each**2 @ [0.9, 0.1]))
    )


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
def test_importances_per_target(strategy):
    features = np.random.default_rng(0).normal(size=(4000, 3))
    labels = features @ np.array([[1, 0], [0, 100], [0, 300]])
    model = hr.BoostingRegressor(n_estimators=30, multi_strategy=strategy).fit(features, labels)
    assert np.allclose(model.target_importances_, [[1, 0, 0], [0, 0.1, 0.9]], atol=0.04)


def test_one_output_per_tree_is_a_model_for_each_target(tmp_path):
    settings = {"n_estimators": 4, "max_depth": 3, "colsample_bynode": 1}
    joint = hr.BoostingRegressor(**settings, multi_strategy="one_output_per_tree").fit(X, Y)
    joint.save(tmp_path / "model.hrw")
    joint = hr.load(tmp_path / "model.hrw")
    for target, labels in enumerate(Y.T):
        alone = hr.BoostingRegressor(**settings).fit(X, labels)
        rounds = {"iteration_range": (1, 3)}
        assert np.array_equal(joint.predict(X, **rounds)[:, target], alone.predict(X, **rounds))
        assert np.array_equal(joint.apply(X)[:, target::2], alone.apply(X))
    longer = clone(joint).set_params(n_estimators=2).fit(X, Y, init_model=joint)
    assert model_bytes(longer) == model_bytes(clone(joint).set_params(n_estimators=6).fit(X, Y))


@pytest.mark.parametrize("classify", [False, True])
def test_boosting_from_a_model_s_margins_continues_it(classify):
    kind = hr.BoostingClassifier if classify else hr.BoostingRegressor
    y = Y[:, 0] > 0 if classify else Y[:, 0] * 50 + 1e9
    features, settings = X[["smooth", "steps", "few"]], {"max_depth": 2, "colsample_bynode": 1}
    margins = kind(n_estimators=3, **settings).fit(features, y).predict_margin(features)
    second = kind(n_estimators=3, **settings)
    second.fit(features, y, base_margin=margins, eval_set=[(features, y, None, margins)])
    whole = kind(n_estimators=6, **settings).fit(features, y)
    both = second.predict_margin(features, base_margin=margins)
    assert np.allclose(both, whole.predict_margin(features), rtol=0, atol=1e-3)
    ((name, value),) = whole.evaluate(features, y).items()
    assert second.evals_result_["validation_0"][name][-1] == pytest.approx(value, rel=1e-5)
    assert second.evaluate(features, y, base_margin=margins)[name] == pytest.approx(value, rel=1e-5)
    with pytest.raises(DataError, match=r"eval_set\[0\] has none"):
        second.fit(features, y, base_margin=margins, eval_set=[(features, y)])


def test_approx_puts_its_cuts_where_the_hessians_are():
    features = np.arange(1000.0)[:, None]
    hessians = np.where(features[:, 0] < 100, 1000.0, 1.0)

    def thresholds(method):
        model = hr.BoostingRegressor(
            **ONE_TREE,
            max_bin=4,
            tree_method=method,
            objective=lambda y, m: ((m - y) * hessians, hessians),
        )
        trees = model.fit(features, features[:, 0])._fitted.trees
        return sorted(trees.threshold[trees.feature == 0])

    assert thresholds("hist") == [249.5, 499.5, 749.5]
    assert thresholds("approx") == [25.5, 50.5, 75.5]


def test_cv_is_the_mean_of_ordinary_fits_and_stops_on_that_mean():
    model = hr.BoostingRegressor(n_estimators=60, learning_rate=0.5, eval_metric=["mae", "rmse"])
    folds, curves = KFold(3), []
    for train, test in folds.split(X):
        fit = clone(model).fit(X.iloc[train], Y[train], eval_set=[(X.iloc[test], Y[test])])
        curves.append(fit.evals_result_["validation_0"]["rmse"])
    result = hr.cv(model, X, Y, cv=folds)
    assert np.array_equal(result["test-rmse-mean"], np.mean(curves, axis=0))
    assert np.array_equal(result["test-rmse-std"], np.std(curves, axis=0))
    means = result["test-rmse-mean"]
    best = next(at for at in range(57) if means[at] == means[: at + 4].min())
    stopped = hr.cv(model.set_params(early_stopping_rounds=3), X, Y, cv=folds)
    assert np.array_equal(stopped["test-rmse-mean"], means[: best + 1])


@pytest.mark.parametrize(
    "hold", [lambda y: pd.DataFrame({"y": y}), lambda y: y.astype(object), lambda y: y.astype("S")]
)
def test_cv_and_score_take_classes_in_any_form_that_fit_takes(hold):
    # Sorted, so that a fold which is not stratified holds one class alone.
    y = np.arange(90) // 30
    features = np.random.default_rng(0).normal(y)[:, None]
    model = hr.BoostingClassifier(n_estimators=3)
    for folds in (3, StratifiedKFold(3)):
        found = hr.cv(model, features, hold(y), cv=folds)["test-mlogloss-mean"]
        assert np.array_equal(found, hr.cv(model, features, y, cv=folds)["test-mlogloss-mean"])
        assert found[-1] < np.log(3)
    accuracy = np.mean(model.fit(features, y).predict(features) == y)
    assert model.fit(features, hold(y)).score(features, hold(y)) == accuracy


def test_cv_refuses_splits_that_are_used_up():
    with pytest.raises(ParameterError, match="no folds"):
        hr.cv(hr.BoostingRegressor(n_estimators=2), X, Y, cv=iter(()))


def test_cv_takes_a_class_that_a_fold_lacks():
    y = np.where(np.arange(len(X)) < 3, "rare", np.where(Y[:, 0] > 0, "up", "down"))
    result = hr.cv(hr.BoostingClassifier(n_estimators=5), X, y, cv=KFold(3))
    assert (np.diff(result["test-mlogloss-mean"]) < 0).all()


@pytest.mark.parametrize(
    ("parameters", "data", "error", "cause"),
    [
        ({"objective": "count:poisson"}, {}, DataError, "count:poisson needs labels at least 0"),
        ({"objective": "reg:gamma"}, {"y": abs(Y).round()}, DataError, "above 0.*has 0 in row"),
        ({}, {"y": Y * [1, np.nan]}, DataError, "Every label in .* is missing"),
        ({}, {"base_margin": Y[1:]}, DataError, "base_margin has shape"),
        ({}, {"base_margin": Y * np.nan}, DataError, "finite"),
        ({"quantile_alpha": 0.9}, {}, ParameterError, "is for reg:quantileerror"),
        ({"quantile_alpha": [0.5, 1]}, {}, ParameterError, "between 0 and 1"),
        ({"target_weights": [1]}, {}, ParameterError, "1 entries, but there are 2 targets"),
        ({"target_weights": [0, 0]}, {}, ParameterError, "above zero"),
        ({"split_outputs": 0}, {}, ParameterError, "split_outputs"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(parameters, data, error, cause):
    with pytest.raises(error, match=cause):
        hr.BoostingRegressor(**parameters).fit(**{"X": X, "y": Y} | data)
