"""What text scores learn for each task, and that no label leaks through them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import log_loss

import hedgerow as hr
from hedgerow._data.derived import tokens
from hedgerow.interfaces import DataError, ParameterError
from support import model_bytes, tickets

QUICK = {"n_estimators": 25, "max_depth": 3}


def reviews(n_rows, seed=0, n_words=3000):
    """Return texts of mostly rare words, and a mood from 0 to 3 that one word in each tells."""
    random = np.random.default_rng(seed)
    moods, letters = random.integers(4, size=n_rows), list("bcdfghklmnprstaeiou")
    words = ["".join(own) for own in np.random.default_rng(0).choice(letters, (n_words, 6))]
    told = np.array(["awful", "weary", "sound", "great"])[moods]
    filler = np.array(words)[random.integers(n_words, size=(n_rows, 6))]
    texts = [" ".join([*rest[:3], own, *rest[3:]]) for own, rest in zip(told, filler, strict=True)]
    return pd.DataFrame({"text": texts}), moods


X, MOODS = reviews(800)
NEW_X, NEW_MOODS = reviews(300, seed=1)


@pytest.mark.parametrize(
    ("kind", "labels", "parameters"),
    [
        (hr.BoostingRegressor, lambda moods: 1e9 + moods, {}),
        (hr.BoostingRegressor, lambda moods: np.column_stack([moods, moods % 2]), {}),
        (hr.BoostingRegressor, lambda moods: moods * 3, {"objective": "count:poisson"}),
        (hr.BoostingRegressor, lambda moods: moods, {"tree_method": "approx"}),
        (hr.BoostingClassifier, lambda moods: moods > 1, {"class_weight": "balanced"}),
        (hr.BoostingClassifier, lambda moods: np.array(list("abcd"))[moods], {}),
        (hr.BoostingClassifier, lambda moods: moods[:, None] == np.arange(70) % 4, {}),
        (hr.ForestRegressor, lambda moods: moods, {}),
        (hr.ForestClassifier, lambda moods: moods, {}),
    ],
)
def test_each_task_learns_from_text(kind, labels, parameters):
    model = kind(**QUICK, **parameters).fit(X, labels(MOODS))
    assert model.score(NEW_X, labels(NEW_MOODS)) > 0.9


def test_classes_that_share_scores_are_told_apart():
    def table(n_rows, seed):
        classes = np.random.default_rng(seed).integers(130, size=n_rows)
        return reviews(n_rows, seed, n_words=50)[0] + (" w" + classes.astype(str))[:, None], classes

    model = hr.ForestClassifier(n_estimators=10).fit(*table(2500, seed=0))
    assert len(model.derived_features_) <= 65
    assert model.score(*table(300, seed=1)) > 0.95


def test_a_ranker_learns_what_differs_within_a_query():
    queries = np.arange(800) // 8
    model = hr.BoostingRanker(**QUICK).fit(X, MOODS + queries % 9, qid=queries)
    assert spearmanr(model.predict(NEW_X), NEW_MOODS).statistic > 0.9


@pytest.mark.parametrize("objective", ["survival:cox", "survival:aft"])
def test_survival_learns_from_times_and_not_only_from_events(objective):
    random = np.random.default_rng(0)
    y = hr.censored(random.exponential(4.0**MOODS), random.random(800) < 0.9)
    model = hr.BoostingSurvival(**QUICK, objective=objective).fit(X, y)
    assert spearmanr(model.predict_time(NEW_X), NEW_MOODS).statistic > 0.85


def test_a_text_can_tell_the_spread():
    y = np.random.default_rng(0).normal(size=800) * np.where(MOODS == 3, 8, 1)
    model = hr.BoostingRegressor(objective="reg:normal", effort="low").fit(X, y)
    spreads = model.predict(NEW_X, return_std=True)[1]
    assert np.median(spreads[NEW_MOODS == 3]) > 3 * np.median(spreads[NEW_MOODS < 3])


def test_a_large_table_gets_scores_for_the_ends_of_its_labels():
    texts, moods = reviews(4000)
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1).fit(texts, moods)
    assert model.derived_features_[1:] == [
        f"text score of text for {end} values" for end in ("low", "high")
    ]
    low, high = model.model_.encode(NEW_X)[:, 2:].T
    assert low[NEW_MOODS == 0].min() > low[NEW_MOODS > 0].max()
    assert high[NEW_MOODS == 3].min() > high[NEW_MOODS < 3].max()


def test_scores_do_not_learn_which_words_belong_to_which_year():
    def posts(years, seed):
        texts, moods = reviews(len(years), seed)
        fashion = np.where(np.arange(len(years)) % 2, years, 0).clip(None, 8).astype(int)
        texts["text"] += [f" slang{own}" for own in fashion]
        return texts.assign(at=pd.to_datetime(years * 365, unit="D")), moods + 2 * years

    model = hr.BoostingRegressor(**QUICK).fit(*posts(np.linspace(0, 8, 1500), seed=0))
    later, y = posts(np.full(300, 8.0), seed=1)
    scores = model.model_.encode(later)[:, model.derived_features_.index("text score of text") + 1]
    assert np.corrcoef(scores, y)[0, 1] > 0.9


def test_weights_masks_and_outliers_do_not_mislead_the_scores():
    is_wrong = np.arange(800) % 2 == 0
    y = np.where(is_wrong, 3 - MOODS, MOODS).astype(float)
    y[1], weights = 1e7, np.where(is_wrong, 1e-3, 1)
    model = hr.BoostingRegressor(**QUICK, objective="reg:absoluteerror").fit(X, y, weights)
    assert model.score(NEW_X, NEW_MOODS) > 0.85
    Y = np.column_stack([np.where(is_wrong, np.nan, MOODS), np.where(is_wrong, -MOODS, np.nan)])
    assert hr.BoostingRegressor(**QUICK).fit(X, Y).score(NEW_X, NEW_MOODS[:, None] * [1, -1]) > 0.85


@pytest.mark.parametrize("copies", [1, 2, 4])
@pytest.mark.parametrize("n_words", [30, 3000])
def test_shuffled_labels_earn_nothing(copies, n_words):
    rows = np.random.default_rng(1).permutation(np.arange(600).repeat(copies))
    texts = reviews(600, n_words=n_words)[0].iloc[rows]
    y = np.random.default_rng(2).integers(2, size=600)[rows]
    model = hr.BoostingClassifier().fit(texts, y)
    assert not any("score" in name for name in model.derived_features_)
    assert model.validation_["score"] > 0.98 * model.validation_["baseline"]
    assert hr.cv(hr.BoostingClassifier(**QUICK), texts, y)["test-logloss-mean"].min() > 0.68


@pytest.mark.parametrize("hint", ["none", "copies", "groups"])
def test_held_out_scores_are_those_of_new_rows(hint):
    def noisy(moods, seed):
        return np.random.default_rng(seed).random(len(moods)) < 0.2 + moods / 5

    rows = np.random.default_rng(0).permutation(np.arange(800).repeat(1 if hint == "none" else 3))
    texts, y, more = X.iloc[rows], noisy(MOODS, 1)[rows], {}
    if hint == "groups":
        texts, more = texts + np.arange(len(rows)).astype(str)[:, None], {"groups": rows}
    model, (new_X, moods) = hr.BoostingClassifier().fit(texts, y, **more), reviews(4000, seed=5)
    assert "text score of text" in model.derived_features_
    later = log_loss(noisy(moods, 2), model.predict_proba(new_X))
    assert later < 0.67
    assert model.validation_["score"] == pytest.approx(later, abs=0.03)
    folds = hr.cv(model, hr.Dataset(texts, y, **more), cv=3)["test-logloss-mean"]
    assert folds[-1] == pytest.approx(later, abs=0.04)


def test_more_rounds_on_the_same_rows_do_not_trust_scores_that_saw_them():
    y = MOODS + 2 * np.random.default_rng(0).normal(size=800)
    first = hr.BoostingRegressor(**QUICK, learning_rate=0.05).fit(X, y)
    longer = hr.BoostingRegressor(**QUICK, learning_rate=0.05).fit(X, y, init_model=first)
    whole = hr.BoostingRegressor(n_estimators=50, max_depth=3, learning_rate=0.05).fit(X, y)
    assert longer.model_.schema == first.model_.schema
    np.testing.assert_allclose(longer.predict(NEW_X), whole.predict(NEW_X), atol=1e-4)
    on_new_rows = hr.BoostingRegressor(**QUICK).fit(NEW_X, NEW_MOODS, init_model=first)
    assert on_new_rows.score(NEW_X, NEW_MOODS) > first.score(NEW_X, NEW_MOODS)


def test_the_file_has_a_bounded_vocabulary_and_no_text_of_one_row(monkeypatch):
    secret = X.assign(text=["Xqzwj Vvyjx was sound", *X.text[1:]])
    content = model_bytes(hr.BoostingRegressor(**QUICK).fit(secret, MOODS)).lower()
    assert b"great" in content
    assert not any(own.encode() in content for own in ["xqz", "vvyj", *X.text])
    monkeypatch.setattr("hedgerow._train.deriving.fitting._MOST_OF_A_KIND", 50)
    model = hr.BoostingRegressor(**QUICK).fit(X, MOODS)
    assert len(model.model_.schema.derived[-1].vocabulary) <= 150
    assert model.score(NEW_X, NEW_MOODS) > 0.9


def test_free_text_is_not_held_to_the_limit_on_categories(monkeypatch):
    monkeypatch.setattr("hedgerow._data.columns.MAX_CATEGORIES", 100)
    parts = [(X[at : at + 200], MOODS[at : at + 200]) for at in range(0, 800, 200)]
    scanned = hr.Dataset.scan(lambda: iter(parts), None)
    assert hr.BoostingRegressor(**QUICK).fit(scanned).score(NEW_X, NEW_MOODS) > 0.9
    with pytest.raises(DataError, match="the limit is 100 categories"):
        hr.BoostingRegressor(**QUICK, derived_features=None).fit(X, MOODS)


def test_odd_texts_train_and_predict(monkeypatch):
    odd = ["", " ", None, "never seen words", "great " * 150_000, "x" * 2**20, "\0\ud800👍"]
    frame = pd.DataFrame({"text": pd.Series([*odd, *X.text[len(odd) :]], dtype=object)})
    model = hr.BoostingRegressor(**QUICK, unknown_category="error").fit(frame, MOODS)
    predicted = model.predict(frame[: len(odd)])
    assert np.isfinite(predicted).all()
    assert [model.predict({"text": own})[0] for own in odd] == predicted.tolist()
    model, late = model.fit(X, MOODS), {"text": "awful" + " " * 2**20 + "great " * 9}
    assert model.predict(late) > 2
    monkeypatch.setattr(tokens, "MAX_CHARACTERS", 2**20)
    assert model.predict(late) < 1


def test_parameters_say_which_columns_are_read():
    few = pd.DataFrame({"colour": ["dark red", "light red", "dark blue", "light blue"] * 50})
    y = np.tile([1, 1, 0, 0], 50) + np.random.default_rng(0).normal(size=200) / 9
    assert hr.BoostingRegressor(**QUICK).fit(few, y).derived_features_ == []
    named = hr.BoostingRegressor(**QUICK, text_features=["colour"])
    assert "text score of colour" in named.fit(few, y).derived_features_
    data = hr.Dataset(few, y, text_features=["colour"])
    assert model_bytes(hr.BoostingRegressor(**QUICK).fit(data)) == model_bytes(named)
    with pytest.raises(ParameterError, match="Give text_features to the Dataset"):
        named.fit(hr.Dataset(few, y))

    whole = hr.BoostingRegressor(**QUICK, categorical_features=["text"])
    with pytest.warns(UserWarning, match="own category in 'text'"):
        models = {model_bytes(whole.fit(*own)) for own in [(X, MOODS), [hr.Dataset(X, MOODS)]]}
    assert (len(models), whole.derived_features_) == (1, [])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"text_features": ["size"]}, "names the column 'size' of X, which holds numbers"),
        ({"text_features": ["nose"]}, "text_features names 'nose'.*'note'"),
        ({"text_features": [0], "categorical_features": ["note"]}, "Both text_features and"),
        ({"derived_features": "all"}, "derived_features must be"),
        ({"monotone_constraints": {"note": 1}}, "categories have no order"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ParameterError, match=message):
        hr.BoostingRegressor(**parameters).fit(*tickets(100))
