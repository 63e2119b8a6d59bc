"""Cross-validation, with the folds boosted in step."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from hedgerow import _registry
from hedgerow._data import plain_classes
from hedgerow._training.evaluation import EarlyStopping
from hedgerow.interfaces import Floats, ParameterError, SingleRank

from .boosting import BoostingClassifier, BoostingRegressor
from .fitting import start_training
from .parameters import checked
from .progress import progress_bar


def cv(
    estimator: Any, X: Any, y: Any, cv: Any = 5, *, sample_weight: Any = None, groups: Any = None
) -> dict[str, Floats]:
    """Each metric's held-out mean and standard deviation over the folds, after each round.

    The keys are like ``"test-rmse-mean"`` and ``"test-rmse-std"``. `cv` and `groups` are as in
    scikit-learn. With `early_stopping_rounds`, all folds stop when the mean of the last metric has
    stopped improving, and the arrays end at its best round. `estimator` is not changed.
    """
    if not isinstance(estimator, BoostingRegressor | BoostingClassifier):
        raise ParameterError(f"cv takes a boosting estimator, not {type(estimator).__name__}.")
    if estimator.communicator or estimator.checkpoint or _registry.launcher_for(X):
        raise ParameterError("cv runs in one process, with no communicator, cluster or checkpoint.")
    patience = checked("early_stopping_rounds", estimator.early_stopping_rounds)
    whole = indexable(X, y, sample_weight)

    def part(rows: Any) -> list[Any]:
        return [None if data is None else _safe_indexing(data, rows) for data in whole]

    classifies = is_classifier(estimator)
    labels = plain_classes(estimator._on_host(y)) if classifies else y
    # Stratifying needs one class for each row.
    splitter = check_cv(cv, labels, classifier=classifies and len(np.shape(labels)) == 1)
    folds = [
        start_training(
            estimator._kind,
            estimator._parameters | {"early_stopping_rounds": None},
            SingleRank(),
            *part(train),
            eval_set=[part(test)],
            all_labels=y,
        )
        for train, test in splitter.split(X, labels, groups)
    ]
    if not folds:
        raise ParameterError("cv has no folds. A generator of splits can be used only once.")
    metric = folds[0].metrics[-1]
    stopping = EarlyStopping(patience or 0, metric.higher_is_better)
    with progress_bar(checked("verbose", estimator.verbose)) as displays:
        while not any(fold.finished for fold in folds):
            progress, *_ = [fold.step() for fold in folds]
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
