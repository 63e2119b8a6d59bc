"""Cross-validation, with the folds boosted in step."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from hedgerow import _registry
from hedgerow._advice import advising
from hedgerow._data import plain_classes
from hedgerow._data.frames import ColumnTable
from hedgerow._data.margins import is_one_number
from hedgerow._data.targets import read_labels
from hedgerow._data.ties import read_ties
from hedgerow._dataset.dataset import Dataset, parameters_for, state_of, with_ties
from hedgerow._dataset.given import GivenData, GivenLabels, query_column, with_named_columns
from hedgerow._params.config import BoostingConfig
from hedgerow._params.resolving import config_of
from hedgerow._progress import progress_bar
from hedgerow._train.boosting.stopping import EarlyStopping
from hedgerow._train.boosting.training import Training
from hedgerow._train.fit import open_job
from hedgerow._train.loading import load_for_boosting
from hedgerow._train.tuning import choose_settings
from hedgerow._words import warn_user
from hedgerow.interfaces import Floats, ParameterError, SingleRank, Sums

from .boosting import Boosting
from .holding_out import HeldOutParts


@advising
def cv(
    estimator: Any,
    X: Any,
    y: Any = None,
    cv: Any = 5,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    timestamps: Any = None,
    base_margin: Any = None,
    qid: Any = None,
) -> dict[str, Floats]:
    """Return each metric's held-out mean and standard deviation over the folds, for each round.

    The keys are like ``"test-rmse-mean"`` and ``"test-rmse-std"``. With `early_stopping_rounds`,
    all folds stop when the mean of the last metric has stopped improving, and the arrays end at its
    best round. Every fold takes the values that "auto" has in a fit on all the rows, and
    `estimator` is not changed.

    `cv` is a number of folds, or a scikit-learn splitter. The other arguments are those of `fit`.
    Folds keep copies, `groups` and queries whole, and with `timestamps` each is tested on later
    rows than it trained on. `X` may be a `Dataset`, whose bins and cuts all folds then share.
    """
    if not isinstance(estimator, Boosting):
        raise ParameterError(f"cv takes a boosting estimator, not {type(estimator).__name__}.")
    if estimator.communicator or estimator.checkpoint or _registry.launcher_for(X):
        raise ParameterError("cv runs in one process, with no communicator, cluster or checkpoint.")
    config = config_of(estimator._type, parameters_for(X, estimator._parameters))
    assert isinstance(config, BoostingConfig)
    if estimator._type.task == "ranking":
        qid = query_column(X, qid) or qid
    elif qid is not None:
        raise ParameterError("qid is for BoostingRanker. To keep rows together, pass groups.")
    given = GivenLabels(y, sample_weight, base_margin, qid, groups, timestamps)
    X, given = with_named_columns(X, given)
    if isinstance(X, Dataset):
        X = with_ties(X, given.groups, given.timestamps, estimator._type.task == "ranking")
        given = given._replace(groups=None, timestamps=None)
    splits = _splits(estimator, X, given, cv)
    folds, patience = (
        _start_folds(config, GivenData(X, given), splits),
        config.early_stopping_rounds,
    )
    metric = folds[0].fit.metrics[-1]
    stopping = EarlyStopping((patience or 0) * len(folds[0].fit.members), metric.higher_is_better)
    with progress_bar(config.verbose) as displays:
        while not any(fold.finished for fold in folds):
            certain = stopping.certain_rounds if patience else None
            progress, *_ = [fold.step(certain) for fold in folds]
            for display in displays:
                display(progress)
            latest = [fold.curves["validation_0"][metric.name][-1] for fold in folds]
            stopping.observe(progress.iteration, float(np.mean(latest)))
            if patience and stopping.exhausted:
                break

    rounds = slice((stopping.best_round or 0) + 1 if patience else None)
    results: dict[str, Floats] = {}
    for name in folds[0].curves["validation_0"]:
        values = np.array([fold.curves["validation_0"][name][rounds] for fold in folds])
        results |= {
            f"test-{name}-mean": values.mean(axis=0),
            f"test-{name}-std": values.std(axis=0),
        }
    return results


def _start_folds(
    config: BoostingConfig, data: GivenData, splits: list[tuple[Sums, Sums]]
) -> list[Training]:
    """Return each fold's fit before its first round, with the settings of a fit on all the rows."""
    job = open_job(config, SingleRank(), (), warn_user)
    planned = replace(config, n_estimators=config.planned_rounds, early_stopping_rounds=None)
    # This fit is only started. It gives any warning, and with the user's row numbers.
    resolved = Training(choose_settings(load_for_boosting(job, planned, data))).fit.start.resolved
    config = replace(config, early_stopping_rounds=None).with_values(resolved or {})
    folds = []
    for train, test in splits:
        X, labels = _of_rows(data, test)
        held_out = GivenData(X, labels._replace(groups=None, timestamps=None))
        fit = load_for_boosting(
            job.silent(), config, _of_rows(data, train), [held_out], all_labels=data.labels.y
        )
        folds.append(Training(choose_settings(fit)))
    return folds


def _splits(estimator: Boosting, X: Any, given: GivenLabels, cv: Any) -> list[tuple[Sums, Sums]]:
    """Return the positions of each fold's training rows and of its test rows."""
    if cv is None or isinstance(cv, Integral):
        if (count := 5 if cv is None else int(cv)) < 2:
            raise ParameterError(f"cv must be at least 2 folds, not {count}.")
        parts = HeldOutParts(estimator._type, estimator._parameters, GivenData(X, given))
        return parts.folds(count, f"cv={count}")
    rows, n_rows = None, len(X) if isinstance(X, Dataset) else read_labels(given.y)[0].n_rows
    if isinstance(X, Dataset):
        state = state_of(X)
        X, given, rows, n_rows = np.empty((len(X), 0)), state.given, state.taken, state.n_given or 0
    labels = _indexable(given.y)
    labels = plain_classes(estimator._on_host(labels)) if is_classifier(estimator) else labels
    labels = labels if rows is None else _safe_indexing(*indexable(labels), rows)
    whole = {}
    for argument in ("groups", "qid"):
        if (own := getattr(given, argument)) is not None:
            column = read_ties(estimator._on_host(own), argument, n_rows, "table").coded()
            # A splitter goes by the order of the groups, so their numbers must keep it.
            codes = column.spread(column.values.argsort().argsort(), -1)
            whole[argument] = codes if rows is None else codes[rows]
    splits = list(check_cv(cv).split(X, labels, next(iter(whole.values()), None)))
    if not splits:
        raise ParameterError("cv has no folds. A generator of splits can be used only once.")
    for argument, codes in whole.items():
        if any(np.isin(codes[train], codes[test]).any() for train, test in splits):
            raise ParameterError(
                f"cv has a fold with rows of one {'query' if argument == 'qid' else 'group'} on "
                "both sides. Pass a number of folds, or a splitter that takes groups, such as "
                "GroupKFold."
            )
    return splits


def _of_rows(data: GivenData, rows: Sums) -> GivenData:
    if isinstance(data.X, Dataset):
        return GivenData(data.X.take(rows), data.labels)
    X, *labels = (
        own if own is None or is_one_number(own) else _safe_indexing(_indexable(own), rows)
        for own in (data.X, *data.labels)
    )
    return GivenData(X, GivenLabels(*labels))


def _indexable(table: Any) -> Any:
    """Return a table in a form from which scikit-learn can take rows."""
    return table.to_array() if isinstance(table, ColumnTable) else indexable(table)[0]
