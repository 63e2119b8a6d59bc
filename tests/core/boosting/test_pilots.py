"""Pilot fits, blends and early stopping without an `eval_set`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import hedgerow as hr
from hedgerow._model import checkpoints
from hedgerow._train.tuning import sample, trials
from hedgerow.interfaces import DataError, PluginError
from problems import problems, squared_error
from support import combine_in_short_fits, fit_on_ranks, mixed_table, model_bytes

X, Y = mixed_table(700, 2)
PILOTED = problems(sizes=(120, 300), forest=False, pilots=True)


def forbid_pilots(patch):
    patch.setattr(trials.Pilots, "__init__", lambda *_: pytest.fail("Pilots ran."))


def same_trees(first, second):
    one, other = first._fitted.trees, second._fitted.trees
    names = "feature", "threshold", "missing_left", "bitsets", "values"
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in names)


def rmse(model, features, labels):
    return np.sqrt(np.mean((model.predict(features) - labels) ** 2))


def smooth(n_rows, noise, seed=0):
    random = np.random.default_rng(seed)
    features = random.normal(size=(n_rows, 5))
    truth = np.sin(2 * features[:, 0]) + features[:, 1] * features[:, 2]
    return features, truth + noise * random.normal(size=n_rows)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=25)
@given(PILOTED, st.sampled_from(["row", "column"]), st.booleans(), st.data())
def test_the_choice_is_the_same_however_the_fit_runs(problem, by, is_sampled, data):
    with pytest.MonkeyPatch.context() as patch:
        combine_in_short_fits(patch)
        if is_sampled:
            for name, count in {"_USUAL_ROWS": 110, "_MOST_CELLS": 500, "_LEAST_ROWS": 80}.items():
                patch.setattr(sample, name, count)
        wanted = model_bytes(problem.fit(n_jobs=1))
        assert model_bytes(problem.fit_dataset(sparse.csr_array(problem.X), n_jobs=3)) == wanted
        arguments = problem.arguments()
        size = problem.X.shape[by == "column"]
        cuts = sorted(data.draw(st.lists(st.integers(0, size), min_size=1, max_size=2)))
        for model in fit_on_ranks(problem.estimator(), by, cuts, **arguments):
            assert model_bytes(model) == wanted


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=30)
@given(PILOTED)
def test_params_give_the_same_trees_with_no_pilots(problem):
    with pytest.MonkeyPatch.context() as patch:
        combine_in_short_fits(patch)
        model = problem.fit()
        functions = {"objective": problem.parameters.get("objective")}
        again = problem.kind(**model.params_ | functions)
        assert "auto" not in model.params_.values()
        forbid_pilots(patch)
        assert same_trees(again.fit(**problem.arguments()), model)


@pytest.mark.parametrize("effort", ["normal", "high"])
def test_without_the_cpu_back_end_the_fit_s_own_makes_the_same_choice(effort, monkeypatch):
    def missing(*_):
        raise PluginError("Not installed.")

    model = hr.BoostingRegressor(n_estimators=2, effort=effort, max_bin=16)
    wanted = model_bytes(model.fit(X[:150], Y[:150, 0]))
    monkeypatch.setattr(trials, "open_backend", missing)
    assert model_bytes(model.set_params(backend="reference").fit(X[:150], Y[:150, 0])) == wanted


@pytest.mark.parametrize("seed", range(3))
def test_on_noise_the_default_is_as_good_as_a_constant(seed):
    random = np.random.default_rng(seed)
    features, y, n = random.normal(size=(4000, 6)), random.normal(size=4000), 600
    model = hr.BoostingRegressor().fit(features[:n], y[:n])
    assert rmse(model, features[n:], y[n:]) < 1.01 * np.sqrt(np.mean((y[n:] - y[:n].mean()) ** 2))
    chances = hr.BoostingClassifier().fit(features[:n], y[:n] > 0.5).predict_proba(features[n:])
    constant = np.full(4000 - n, np.mean(y[:n] > 0.5))
    assert log_loss(y[n:] > 0.5, chances) < 1.01 * log_loss(y[n:] > 0.5, constant)


def test_more_effort_gives_a_better_model_and_clean_labels_a_higher_rate():
    (train, later), efforts = (
        (smooth(1500, 0.1, seed) for seed in (0, 1)),
        ("low", "normal", "high"),
    )
    # One seed's luck is as large as the gain of a blend.
    fits = [
        [hr.BoostingRegressor(effort=effort, random_state=seed).fit(*train) for effort in efforts]
        for seed in (0, 1)
    ]
    errors = np.mean([[rmse(model, *later) for model in own] for own in fits], axis=0)
    assert errors[2] < errors[1] < 0.9 * errors[0]
    _, normal, high = fits[0]
    assert (normal._fitted.n_rounds, high._fitted.n_rounds) == (4 * 300, 8 * 600)
    noisy = hr.BoostingRegressor().fit(*smooth(1500, 4))
    assert noisy.params_["learning_rate"] < normal.params_["learning_rate"] / 3


def test_pilots_go_by_the_fit_s_own_loss():
    """The mean is constant here, so squared error would learn nothing."""
    random = np.random.default_rng(0)
    features = random.random((4000, 2))
    y = random.normal(size=4000) * (0.1 + 3 * features[:, 0])
    model = hr.BoostingRegressor(n_estimators=30, objective="reg:quantileerror", quantile_alpha=0.9)
    found = model.fit(features[:1000], y[:1000]).predict(features[1000:])
    best = 1.2816 * (0.1 + 3 * features[1000:, 0])
    losses = [mean_pinball_loss(y[1000:], own, alpha=0.9) for own in (found, best)]
    assert losses[0] < 1.06 * losses[1]


def test_unrelated_targets_get_a_tree_each():
    features = np.random.default_rng(0).normal(size=(800, 4))
    model = hr.BoostingRegressor(n_estimators=30).fit(features, np.sin(2 * features))
    assert model.params_["multi_strategy"] == "one_output_per_tree"
    assert "one_output_per_tree" in hr.describe(model)
    for shared in ({"multi_strategy": "multi_output_tree"}, {"target_weights": [1, 1, 1, 2]}):
        model = hr.BoostingRegressor(n_estimators=30, **shared).fit(features, np.sin(2 * features))
        assert model.apply(features).shape[1] == 30


def test_what_the_user_set_stays():
    own = {"reg_lambda": 7.0, "subsample": 0.5, "random_thresholds": False, "warm_up": 3}
    own |= {"colsample_bynode": 1.0, "cat_statistics": False, "n_estimators": 25}
    features, y = smooth(600, 0.2)
    model = hr.BoostingRegressor(effort="high", monotone_constraints={0: 1}, **own).fit(features, y)
    assert model.params_.items() >= own.items()
    assert not any(member.keys() & own.keys() for member in model.params_["blend"])
    rising = np.tile(features[:1], (50, 1))
    rising[:, 0] = np.linspace(-3, 3, 50)
    assert (np.diff(model.predict(rising)) >= 0).all()


@pytest.mark.parametrize(
    ("parameters", "n_rows"),
    [
        ({"effort": "low"}, 700),
        ({"max_depth": 3}, 700),
        ({"objective": squared_error}, 700),
        ({}, 99),
    ],
)
def test_when_no_pilots_run(parameters, n_rows, monkeypatch):
    forbid_pilots(monkeypatch)
    model = hr.BoostingRegressor(n_estimators=2, **parameters).fit(X[:n_rows], Y[:n_rows])
    assert (model.params_["learning_rate"], model.params_["warm_up"]) == (0.1, 0)


def test_high_effort_says_when_it_can_do_nothing():
    with pytest.warns(UserWarning, match="effort='high' has no effect, since learning_rate"):
        hr.BoostingRegressor(n_estimators=2, effort="high", max_depth=3).fit(X, Y)


def test_an_eval_set_plays_no_part_and_callbacks_see_only_the_fit(capsys):
    seen, alone = [], hr.BoostingRegressor(n_estimators=9).fit(X, Y)
    watched = clone(alone).set_params(callbacks=lambda p: seen.append(p.iteration), verbose=True)
    watched.fit(X, Y, eval_set=[(X, -Y)])
    assert same_trees(watched, alone)
    assert seen == list(range(9))
    assert len(watched.evals_result_["validation_0"]["rmse"]) == 9
    shown = capsys.readouterr().err
    assert (
        shown.index("Pilots")
        < shown.index("Training")
        < shown.index("9/9 [", shown.index("Training"))
    )


def test_under_early_stopping_the_cap_does_not_set_the_rate():
    model, watched = hr.BoostingRegressor(early_stopping_rounds=1), [(X, -Y[:, 0])]
    rates = {
        model.set_params(n_estimators=cap)
        .fit(X, Y[:, 0], eval_set=watched)
        .params_["learning_rate"]
        for cap in (300, 100_000)
    }
    assert len(rates) == 1


def test_pilots_go_on_from_an_init_model():
    features, y = smooth(1000, 1)
    short = hr.BoostingRegressor(n_estimators=2, learning_rate=0.1).fit(features, y)
    full, later = hr.BoostingRegressor().fit(features, y), smooth(3000, 1, seed=1)
    more = hr.BoostingRegressor(n_estimators=100)
    assert rmse(more.fit(features, y, init_model=short), *later) < 0.9 * rmse(short, *later)
    assert rmse(more.fit(features, y, init_model=full), *later) < 1.01 * rmse(full, *later)


@pytest.fixture(scope="module", params=[{}, {"effort": "high", "cat_statistics": True}])
def whole(request):
    return hr.BoostingRegressor(n_estimators=10, **request.param).fit(X, Y)


@pytest.mark.parametrize("after", [0, 4, 7])
def test_a_resumed_fit_has_the_same_bytes(whole, after, tmp_path, monkeypatch):
    def crash(progress):
        if progress.iteration == after + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "_WORK_PER_WRITE", -1)
    model, seen, wanted = clone(whole), [], model_bytes(whole)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=tmp_path / "fit", callbacks=crash).fit(X, Y)
    assert np.isfinite(hr.load(tmp_path / "fit").predict(X)).all()
    model.set_params(callbacks=lambda progress: seen.append(progress.iteration))
    assert model_bytes(model.fit(X, Y)) == wanted
    assert seen[0] == after + 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=20)
@given(problems(sizes=(300,), forest=False), st.sampled_from([2, 3, 8]))
def test_members_that_run_side_by_side_give_the_bytes_of_one_thread(problem, n_jobs):
    members = [{}, {"subsample": 0.7}, {"random_thresholds": True}, {"reg_lambda": 9}]
    problem.parameters |= {"blend": members, "n_estimators": 6}
    assert model_bytes(problem.fit(n_jobs=n_jobs)) == model_bytes(problem.fit(n_jobs=1))


def test_a_blend_is_the_mean_of_its_members(tmp_path):
    members = [{"max_depth": 2}, {"max_depth": 5, "random_thresholds": True, "subsample": 0.7}]
    shared = {"n_estimators": 6, "learning_rate": 0.3}
    blend = hr.BoostingClassifier(blend=members, **shared).fit(X, Y > 0)
    alone = [
        hr.BoostingClassifier(random_state=at, **own, **shared).fit(X, Y > 0).predict_margin(X)
        for at, own in enumerate(members)
    ]
    np.testing.assert_allclose(blend.predict_margin(X), np.mean(alone, axis=0), atol=1e-6)
    blend.save(tmp_path / "blend.hrw")
    assert hr.load(tmp_path / "blend.hrw").get_params() == blend.get_params()
    assert "Blend, member 2" in hr.describe(blend)


def test_the_rate_warms_up():
    features, y = np.arange(2.0).repeat(5)[:, None], np.arange(2.0).repeat(5)
    model = hr.BoostingRegressor(n_estimators=5, learning_rate=0.5, warm_up=3, reg_lambda=0)
    model.fit(features, y)
    errors = [1 - model.predict(features[-1:], iteration_range=(0, n))[0] for n in range(1, 6)]
    np.testing.assert_allclose(errors, np.cumprod([0.5, 0.95, 0.8, 0.65, 0.5, 0.5])[1:], atol=1e-6)


def test_random_thresholds_are_drawn_evenly_among_those_that_part_the_node():
    features = np.arange(7.0).repeat(10)[:, None]
    model = hr.BoostingRegressor(n_estimators=600, learning_rate=1e-6, max_depth=1)
    trees = model.set_params(random_thresholds=True).fit(features, features[:, 0])._fitted.trees
    found, counts = np.unique(trees.threshold[trees.feature == 0], return_counts=True)
    assert found.tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]
    assert counts.sum() == 600
    assert counts.min() > 70


@pytest.mark.parametrize("method", ["hist", "approx"])
def test_early_stopping_holds_out_a_stratified_share(method):
    def count(y_true, y_pred):
        held_out.append(np.bincount(y_true.astype(int), minlength=4).tolist())
        return float(log_loss(y_true, y_pred, labels=range(4)))

    held_out, y = [], np.repeat([0, 1, 2, 3], [500, 179, 20, 1])
    model = hr.BoostingClassifier(learning_rate=0.5, early_stopping_rounds=3, eval_metric=count)
    model.set_params(tree_method=method).fit(X, y)
    assert held_out[0] == [50, 18, 2, 0]
    # The first call scores the constant.
    assert model.best_iteration_ == len(held_out) - 5 < 50
    held_out.clear()
    model.set_params(validation_fraction=0.5).fit(X, y)
    assert held_out[0] == [250, 90, 10, 0]


def test_the_held_out_rows_are_not_trained_on():
    def note(y_true, y_pred):
        held_out[:] = y_true.astype(int)
        return -float(next(rounds))

    held_out, rounds, numbers = [], iter(range(99)), np.arange(200.0)
    model = hr.BoostingRegressor(n_estimators=1, learning_rate=1, max_depth=None, reg_lambda=0)
    model.set_params(early_stopping_rounds=1, eval_metric=note).fit(numbers[:, None], numbers)
    missed = np.flatnonzero(abs(model.predict(numbers[:, None]) - numbers) > 0.1)
    assert missed.tolist() == held_out
    assert len(held_out) == 20
    assert len({row % 10 for row in held_out}) > 5


def test_early_stopping_works_in_a_search():
    model = make_pipeline(hr.BoostingRegressor(n_estimators=5000, early_stopping_rounds=3))
    search = GridSearchCV(model, {"boostingregressor__max_depth": [2, 4]}, cv=2).fit(
        *smooth(500, 1)
    )
    assert 0 < search.best_estimator_[-1].best_iteration_ < 500


def test_too_few_rows_to_hold_any_out():
    with pytest.raises(DataError, match="too few rows"):
        hr.BoostingClassifier(early_stopping_rounds=2).fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
