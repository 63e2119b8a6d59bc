"""Categories that neither overfit nor hide."""

import warnings

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.interfaces import ParameterError
from support import fit_on_ranks, model_bytes


def table(n_rows, n_levels, effect, noise, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=list("abc"))
    y = np.sin(X.a) + X.b / 2 + noise * random.normal(size=n_rows)
    codes = random.permutation(n_rows) % n_levels
    return X.assign(level=pd.Categorical(codes)), y + effect * random.normal(size=n_levels)[codes]


def error(X, y, n_train, **parameters):
    model = hr.BoostingRegressor(**parameters).fit(X[:n_train], y[:n_train])
    return np.sqrt(np.mean((model.predict(X[n_train:]) - y[n_train:]) ** 2))


@pytest.mark.parametrize("n_levels", [8, 16, 32, 64, 65, 200])
def test_a_column_of_noise_does_little_harm_at_any_number_of_levels(n_levels):
    X, y = table(5000, n_levels, effect=0, noise=0.1)
    assert error(X, y, 1000) < 1.04 * error(X.drop(columns="level"), y, 1000)


@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_there_is_no_step_at_64_levels(kind):
    def found(n_levels):
        X, y = table(4000, n_levels, effect=0, noise=0.1)
        model = kind(n_estimators=60, max_depth=6).fit(X[:1000], y[:1000])
        return np.sqrt(np.mean((model.predict(X[1000:]) - y[1000:]) ** 2))

    assert found(64) == pytest.approx(found(65), rel=0.03)


def test_many_people_with_few_rows_each_are_not_hidden():
    X, y = table(10_200, 300, effect=0.5, noise=0.7)
    # One who knew the other columns' effect would take each person's mean of the rest.
    rest = y - np.sin(X.a) - X.b / 2
    means = rest[:5100].groupby(X.level[:5100], observed=True).mean()
    ideal = (rest - X.level.map(means).astype(float))[5100:].std()
    assert error(X, y, 5100) < 1.04 * ideal < error(X, y, 5100, effort="low")


def test_statistics_do_not_leak_a_row_s_own_label():
    X, y = table(3000, 750, effect=0, noise=1)
    model = hr.BoostingRegressor(n_estimators=30, max_depth=3, cat_statistics=True).fit(X, y)
    assert model.feature_importances_[-1] < 0.1


def test_a_split_on_a_statistic_is_the_set_of_the_categories_below_it():
    X, y = table(4000, 100, effect=3, noise=0.1)
    X.loc[X.level == 0, "level"] = np.nan
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1, cat_statistics=True, cat_penalty=1e9)
    goes_left = model.fit(X, y).apply(X)[:, 0] == 1
    means = y.groupby(X.level, observed=True, dropna=False).transform("mean")
    assert 0.3 < goes_left.mean() < 0.7
    assert means[goes_left].max() < means[~goes_left].min()
    trees = model._fitted.trees
    assert (trees.feature[0], trees.threshold[0]) == (3, 0)
    values = hr.shap_values(model, X[:50])
    total = (values.values.sum(axis=1) + values.base_values)[:, 0]
    np.testing.assert_allclose(total, model.predict(X[:50]), atol=1e-5)


@pytest.mark.parametrize(("by", "cuts"), [("row", [0, 300]), ("column", [1, 3, 4])])
def test_statistics_are_the_same_on_any_ranks_and_keep_the_constraints(by, cuts):
    X, y = table(900, 90, effect=1, noise=0.3)
    X = X.assign(other=pd.Categorical(np.arange(900) % 11))[["level", "a", "b", "other", "c"]]
    model = hr.BoostingRegressor(n_estimators=5, max_depth=4, cat_statistics=True, cat_penalty=99)
    model.set_params(interaction_constraints=[["level", "a"]], monotone_constraints={"a": 1})
    wanted = model_bytes(model.fit(X, y))
    assert set(model._fitted.trees.feature) == {-1, 0, 1}
    assert {model_bytes(own) for own in fit_on_ranks(model, by, cuts, X, y)} == {wanted}
    assert model_bytes(model.set_params(backend="reference").fit(X, y)) == wanted


@pytest.mark.parametrize("settings", [{}, {"objective": "reg:absoluteerror", "max_leaves": 12}])
def test_statistics_keep_min_samples_leaf_on_any_ranks_and_after_a_resume(settings, tmp_path):
    X, y = table(1200, 150, effect=1, noise=1)
    model = hr.BoostingRegressor(n_estimators=8, max_depth=5, min_samples_leaf=50, **settings)
    wanted = model_bytes(model.set_params(cat_statistics=True, cat_penalty=99).fit(X, y))
    assert min(np.unique_counts(tree).counts.min() for tree in model.apply(X).T) >= 50
    trees = model._fitted.trees
    assert (trees.n_nodes > 9).all()
    assert (trees.cover[trees.node_offsets[:-1]] == 1200).all()
    for by, cuts in [("row", [0, 300]), ("column", [3])]:
        assert model_bytes(fit_on_ranks(model, by, cuts, X, y)[0]) == wanted
    assert model_bytes(model.set_params(backend="reference").fit(X, y)) == wanted
    for rounds in (3, 8):
        model.set_params(n_estimators=rounds, checkpoint=tmp_path / "fit").fit(X, y)
    assert model_bytes(model) == wanted


def test_stumps_do_not_stall_on_a_split_that_leaves_too_few_rows():
    X, y = table(600, 100, effect=1, noise=1)
    model = hr.BoostingRegressor(n_estimators=40, max_depth=1, min_samples_leaf=100)
    model.set_params(cat_statistics=True, cat_penalty=99).fit(X[["level"]], y)
    counts = [np.unique_counts(tree).counts for tree in model.apply(X[["level"]]).T]
    assert all(len(own) == 2 and own.min() >= 100 for own in counts)


def test_statistics_refuse_approx():
    with pytest.raises(ParameterError, match="cat_statistics needs tree_method='hist'"):
        hr.BoostingRegressor(cat_statistics=True, tree_method="approx").fit(*table(50, 9, 1, 1))


@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_free_text_and_identifiers_are_named(kind):
    X, y = table(400, 100, effect=1, noise=1)
    model = kind(n_estimators=1, max_depth=2)
    with warnings.catch_warnings(action="error"):
        model.fit(X, y)
        model.fit(hr.Dataset(X, y).take(range(100)))
    with pytest.warns(UserWarning, match="own category in 'review'.*Drop an identifier"):
        model.fit(X.assign(review=[f"id{row % 390}" for row in range(400)]), y)
    model.set_params(derived_features=None)
    with pytest.warns(UserWarning, match="own category in 'review'.*derived_features"):
        model.fit(X.assign(review=[f"text {row % 390}" for row in range(400)]), y)


@pytest.mark.parametrize("edges", [[-np.inf, 5, 10, np.inf], [-99, 9, 99], [-99.5, 2.5, 11, 99]])
@pytest.mark.parametrize("kind", [hr.BoostingClassifier, hr.ForestClassifier])
def test_classes_from_cut_come_back_as_intervals(kind, edges, tmp_path):
    X, _ = table(400, 3, effect=0, noise=0)
    y = pd.cut(X.a * 5 + 8, edges, right=len(edges) > 3)
    kind(n_estimators=20, max_depth=3).fit(X, y).save(tmp_path / "model.hrw")
    model = hr.load(tmp_path / "model.hrw")
    assert model.classes_.tolist() == y.cat.categories.tolist()
    assert (model.predict(X) == y).mean() == model.score(X, y) > 0.9
    assert (model.predict_proba(X).argmax(axis=1) == y.cat.codes).mean() > 0.9
    assert kind(n_estimators=1, max_depth=1).fit(X, y.astype(str)).classes_.dtype.kind == "U"


def test_columns_of_a_multiindex_can_be_named():
    X, y = table(300, 5, effect=1, noise=0.1)
    X = X.astype({"level": int}).set_axis(pd.MultiIndex.from_product([["p", "q"], [1, 2]]), axis=1)
    first, *_, last = X.columns
    by_name = hr.BoostingRegressor(n_estimators=5, max_depth=3, categorical_features=[last])
    by_name.set_params(
        monotone_constraints={X.columns[0]: -1}, interaction_constraints=[[first, last]]
    )
    by_place = hr.BoostingRegressor(n_estimators=5, max_depth=3, categorical_features=[3])
    by_place.set_params(monotone_constraints={0: -1}, interaction_constraints=[[0, 3]])
    assert np.array_equal(by_name.fit(X, y).predict(X), by_place.fit(X, y).predict(X))
