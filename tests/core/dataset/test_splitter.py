"""Which rows are held out together."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow._dataset.splitting import sample_of
from hedgerow.interfaces import DataError
from hedgerow.toolkit.fitting import Recipe

N = 2000
X, Y = np.random.default_rng(0).normal(size=(N, 4)), np.random.default_rng(1).normal(size=N)
KEY = np.array([3], np.uint64)


@pytest.fixture
def random():
    return np.random.default_rng(2)


def parts_of(features=X, y=Y, kind=hr.BoostingRegressor, **ties):
    return Recipe.default(kind.__name__).held_out_parts({"X": features, "y": y, **ties})


def folds_of(*data, **ties):
    folds = np.full(len(data[1]) if data else N, -1)
    for number, (_, test) in enumerate(parts_of(*data, **ties).folds(5, "cv")):
        folds[test] = number
    return folds


def are_whole(values, units):
    return (pd.Series(values).groupby(units).nunique() == 1).all()


def run_lengths(flags):
    edges = np.flatnonzero(np.diff(np.r_[0, flags, 0]))
    return edges[1::2] - edges[::2]


def test_with_no_hint_half_of_the_rows_go_in_runs():
    folds = folds_of()
    assert np.bincount(folds).tolist() == [400] * 5
    for fold in range(5):
        lengths = run_lengths(folds == fold)
        assert np.count_nonzero(lengths >= 40) == 5
        assert lengths[lengths <= 2].sum() > 180
    _, test = parts_of().share(0.2, "holdout")
    lengths = run_lengths(np.isin(np.arange(N), test))
    assert (len(test), np.count_nonzero(lengths >= 40)) == (400, 5)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "originals", [np.arange(N) // 2, np.arange(N) % 700, np.random.default_rng(3).integers(0, N, N)]
)
def test_copies_stay_together_wherever_they_lie(originals, store):
    data = store(X[originals] * (X[originals] > -0.5)), Y[originals]
    has_values = (X[originals] > -0.5).sum(axis=1) > 1
    assert are_whole(folds_of(*data)[has_values], originals[has_values])
    _, test = parts_of(*data).share(0.2, "holdout")
    assert are_whole(np.isin(np.arange(N), test)[has_values], originals[has_values])
    assert 300 < len(test) < 500


def test_rows_that_recur_by_chance_are_no_copies(random):
    switches = random.integers(0, 2, (N, 5))
    assert np.bincount(folds_of(switches, switches.sum(axis=1))).tolist() == [400] * 5
    # Each column has many values, but they come in only 300 combinations.
    kinds, noisy = random.integers(0, 300, N), random.random(N) < 0.3
    folds = folds_of(X[kinds], noisy, kind=hr.BoostingClassifier)
    assert not are_whole(folds, 2 * kinds + noisy)


@pytest.mark.parametrize("n_classes", [2, 8, 100])
def test_a_table_that_is_sorted_by_class_keeps_each_in_every_fit(n_classes):
    classes = np.arange(N) * n_classes // N
    table = pd.crosstab(
        classes, folds_of(X, classes, kind=hr.BoostingClassifier), normalize="index"
    )
    assert abs(table - 0.2).max(axis=None) < 0.15


def test_groups_stay_whole_and_share_out_a_rare_class(random):
    groups = random.integers(0, 100, N)
    is_ill = (groups < 10) & (np.arange(N) > 1000)
    folds = folds_of(X, is_ill, kind=hr.BoostingClassifier, groups=groups)
    assert are_whole(folds, groups)
    assert pd.Series(groups[is_ill]).groupby(folds[is_ill]).nunique().tolist() == [2] * 5


def test_groups_that_share_copies_go_together():
    originals, groups = np.arange(N) % 1000, np.arange(N) // 10
    folds = folds_of(X[originals], Y[originals], groups=groups)
    assert are_whole(folds, groups)
    assert are_whole(folds, originals)


def test_copies_that_chain_all_groups_leave_the_groups_as_told(random):
    originals, groups = random.integers(0, 600, N), np.arange(N) // 20
    folds = folds_of(X[originals], Y[originals], groups=groups)
    assert are_whole(folds, groups)
    assert np.bincount(folds).tolist() == [400] * 5


def test_a_score_in_time_is_of_later_rows(random):
    days = random.permutation(N) % 50
    parts = parts_of(timestamps=days)
    train, test = parts.share(0.2, "holdout")
    assert (days[train].max(), days[test].min()) == (39, 40)
    folds = parts.folds(5, "cv")
    assert [days[train].max() + 1 for train, _ in folds] == [days[test].min() for _, test in folds]
    assert np.array_equal(
        np.sort(np.concatenate([t for _, t in folds])), np.flatnonzero(days >= 25)
    )


def test_settings_in_time_are_chosen_on_the_latest_rows_and_on_runs(random):
    days = random.permutation(N) % 400
    folds = parts_of(timestamps=days)._splitter.folds(KEY, 5)
    assert are_whole(folds.numbers, days)
    assert np.array_equal(folds.is_scored, days >= 360)
    assert not folds.numbers[folds.is_scored].any()
    assert abs(np.bincount(folds.numbers) / N - 0.2).max() < 0.03


def test_groups_in_time_go_by_their_first_rows(random):
    groups = random.integers(0, 100, N)
    days = groups + random.integers(0, 3, N)
    _, test = parts_of(groups=groups, timestamps=days).share(0.2, "holdout")
    assert np.array_equal(test, np.flatnonzero(groups >= groups[test].min()))
    # A panel whose members all begin at once can only be split by member.
    panel = parts_of(groups=np.arange(N) // 10, timestamps=np.arange(N) % 10)
    assert panel.scheme == "groups"


def test_a_query_must_lie_within_a_group(random):
    grades, qid = random.integers(0, 3, N), np.arange(N) // 10
    assert are_whole(
        folds_of(X, grades, kind=hr.BoostingRanker, qid=qid, groups=qid // 4), qid // 4
    )
    with pytest.raises(DataError, match="query of row 5 has rows of several groups"):
        parts_of(X, grades, hr.BoostingRanker, qid=qid, groups=np.arange(N) // 5)


def test_a_sample_has_whole_runs_or_groups_and_every_class(random):
    n_rows = 100_000
    features, classes = np.zeros((n_rows, 1)), np.arange(n_rows) % 2
    classes[777] = 2
    chosen = sample_of(parts_of(features, classes, hr.BoostingClassifier).rows, KEY, 10_000)
    assert chosen[777]
    assert abs(chosen.sum() - 10_000) <= 1
    assert np.median(run_lengths(chosen)) >= 19

    small, large = random.integers(0, 10_000, n_rows), random.integers(0, 4, n_rows)
    chosen = sample_of(parts_of(features, classes, groups=small).rows, KEY, 10_000)
    assert are_whole(chosen, small)
    assert 9500 < chosen.sum() < 10_500
    chosen = sample_of(parts_of(features, classes, groups=large).rows, KEY, 10_000)
    assert (chosen.sum(), len(set(large[chosen]))) == (10_000, 4)
