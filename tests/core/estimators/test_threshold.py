"""`threshold`: a number, or one that is chosen on held-out rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone

import hedgerow as hr
from hedgerow._train.threshold import best_threshold
from hedgerow.interfaces import DataError, ModelFileError, ParameterError
from support import fit_on_ranks, model_bytes

METRICS = {"f1": metrics.f1_score, "balanced_accuracy": metrics.balanced_accuracy_score}
BOOSTING = hr.BoostingClassifier(n_estimators=30, max_depth=2, learning_rate=0.2)
FOREST = hr.ForestClassifier(n_estimators=10, max_depth=4, min_samples_leaf=20)
both_families = pytest.mark.parametrize("family", [BOOSTING, FOREST], ids=["boosting", "forest"])


def rare_events(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, random.random(n_rows) < 1 / (1 + np.exp(4 - 1.2 * X[:, 0]))


def with_(family, **parameters):
    return clone(family).set_params(**parameters)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(3))
def test_no_other_threshold_scores_higher(metric, seed):
    random = np.random.default_rng(seed)
    chances, weights = random.integers(0, 13, 80) / 12, random.uniform(0.1, 3, 80)
    y = random.random(80) < chances**2

    def score(threshold):
        return METRICS[metric](y, chances > threshold, sample_weight=weights)

    found = best_threshold(metric, chances, weights * y, weights * ~y)
    assert score(found) == pytest.approx(max(map(score, np.arange(1, 24, 2) / 24)))
    assert found not in chances


@both_families
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_chosen_threshold_is_nearly_the_best_on_new_rows(family, metric, class_weight):
    model = with_(family, threshold=metric, class_weight=class_weight).fit(*rare_events(6000))
    X, y = rare_events(20_000, seed=1)
    chances = model.predict_proba(X)[:, 1]
    best = max(METRICS[metric](y, chances > own) for own in np.quantile(chances, [0.6, 0.7, 0.95]))
    assert METRICS[metric](y, model.predict(X)) > best - 0.03


@both_families
@pytest.mark.parametrize("threshold", [0.1, "f1"])
def test_every_method_honours_it_after_a_round_trip(family, threshold, tmp_path):
    X, y = rare_events(1500)
    X = pd.DataFrame(X, columns=list("abc"))
    with_(family, threshold=threshold).fit(X, y).save(tmp_path / "m.hrw")
    model, light = hr.load(tmp_path / "m.hrw"), hr.Model.load(tmp_path / "m.hrw")
    chances = clone(family).fit(X, y).predict_proba(X)[:, 1]
    expected = chances > light.threshold
    assert expected.sum() > (chances > 0.5).sum()
    assert model.threshold == threshold
    assert model.params_["threshold"] == light.threshold
    assert np.array_equal(model.predict(X), expected)
    assert np.array_equal(light.predict(X.to_dict("records")), expected)
    assert np.array_equal(light.predict_frame(X).iloc[:, 0], expected)
    assert model.score(X, y) == pytest.approx((expected == y).mean())
    scorer = metrics.get_scorer("precision")
    found = model.evaluate(X, y, metrics=["error", "f1", metrics.recall_score, scorer])
    others = metrics.zero_one_loss, metrics.f1_score, metrics.recall_score, metrics.precision_score
    assert list(found.values()) == pytest.approx([own(y, expected) for own in others])


def test_a_number_applies_to_a_fitted_model_and_to_every_label():
    X, y = rare_events(800)
    model = with_(BOOSTING, threshold="f1").fit(X, y).set_params(threshold=0.02)
    assert model_bytes(model) == model_bytes(clone(model).fit(X, y))
    labels = np.column_stack([y, X[:, 1] > 1])
    chosen = model.fit(X, labels).predict(X)
    assert np.array_equal(chosen, model.predict_proba(X) > 0.02)
    assert model.score(X, labels) == pytest.approx((chosen == labels).all(axis=1).mean())


def test_the_out_of_bag_score_uses_it():
    X, y = rare_events(800)
    model = with_(FOREST, threshold="balanced_accuracy", oob_score=True, n_estimators=30).fit(X, y)
    chosen = model.oob_decision_function_[:, 1] > model.model_.threshold
    assert model.oob_score_ == pytest.approx((chosen == y).mean())


def test_whole_groups_are_held_out():
    """The trees can learn each group by heart, which is of no use for new groups."""
    random = np.random.default_rng(0)
    groups = random.permutation(np.arange(150).repeat(10))
    X = random.normal(size=(150, 3))[groups] + random.normal(size=(1500, 3)) / 1000
    X, y = np.column_stack([X, random.random(1500)]), (random.random(150) < 0.3)[groups]
    model = hr.BoostingClassifier(n_estimators=40, learning_rate=0.5, threshold="f1")
    assert model.fit(X, y, groups=groups).model_.threshold < 0.05
    assert model.fit(X, y).model_.threshold > 0.2


@pytest.mark.parametrize(
    ("family", "by"),
    [(BOOSTING, "row"), (BOOSTING, "column"), (FOREST, "column"), (FOREST, "broadcast")],
)
def test_the_same_bytes_on_ranks(family, by):
    X, y = rare_events(600)
    model = with_(family, threshold="f1", n_estimators=4, class_weight="balanced")
    arguments = {"sample_weight": 1 + X[:, 2] ** 2, "timestamps": np.arange(600) // 7}
    on_ranks = fit_on_ranks(model, by, [0, 2 if by == "column" else 250], X, y, **arguments)
    assert set(map(model_bytes, on_ranks)) == {model_bytes(model.fit(X, y, **arguments))}


def test_the_ranks_of_a_local_forest_agree():
    X, y = rare_events(3000)
    models = fit_on_ranks(with_(FOREST, threshold="balanced_accuracy"), "local", [0, 1400], X, y)
    (threshold,) = {own.model_.threshold for own in models}
    assert 0.01 < threshold < 0.1


@both_families
def test_a_resumed_fit_chooses_again(family, tmp_path):
    X, y = rare_events(600)
    model = with_(family, threshold="f1", checkpoint=tmp_path / "fit")
    for rounds in (2, 6):
        model.set_params(n_estimators=rounds).fit(X, y)
    whole = with_(model, checkpoint=None).fit(X, y)
    assert model_bytes(model) == model_bytes(whole) == model_bytes(hr.load(tmp_path / "fit"))


def test_an_unfinished_checkpoint_gives_no_classes(tmp_path):
    def fail(progress):
        if progress.iteration == 3:
            raise KeyError

    X, y = rare_events(300)
    with pytest.raises(KeyError):
        with_(BOOSTING, threshold="f1", checkpoint=tmp_path / "fit", callbacks=[fail]).fit(X, y)
    with pytest.raises(ModelFileError, match="not yet chosen"):
        hr.Model.load(tmp_path / "fit").predict(X)


@both_families
def test_refusals(family):
    X, y = rare_events(300)
    for threshold in (0, 1.5, "auc", None):
        with pytest.raises(ParameterError, match="threshold must be"):
            with_(family, threshold=threshold).fit(X, y)
    with pytest.raises(ParameterError, match="these are multiclass"):
        with_(family, threshold=0.3).fit(X, np.arange(300) % 3)
    with pytest.raises(ParameterError, match="these are multilabel"):
        with_(family, threshold="f1").fit(X, np.column_stack([y, ~y]))
    with pytest.raises(DataError, match="both classes"):
        with_(family, threshold="f1").fit(X[:2], [0, 1])
    assert 0 < with_(family, threshold="f1").fit(X, np.arange(300) == 7).model_.threshold < 1


def test_no_threshold_is_chosen_on_rows_that_an_earlier_model_may_have_seen():
    X, y = rare_events(600)
    first = with_(BOOSTING, threshold="f1").fit(X, y)
    chosen = first.model_.threshold
    with pytest.raises(ParameterError, match=f"init_model may have seen.*{chosen:.4g}"):
        clone(first).fit(X, y, init_model=first)
    assert with_(BOOSTING, threshold=chosen).fit(X, y, init_model=first).model_.threshold == chosen
