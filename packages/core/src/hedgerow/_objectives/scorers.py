"""scikit-learn's metric functions and scorers, as functions of labels and predictions."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hedgerow.interfaces import HostArray, Task

#: These compare classes, not probabilities.
_OF_CLASSES: Final = frozenset(
    {"accuracy_score", "balanced_accuracy_score", "cohen_kappa_score", "f1_score", "fbeta_score"}
    | {"hamming_loss", "jaccard_score", "matthews_corrcoef", "precision_score", "recall_score"}
    | {"zero_one_loss"}
)


class Adapted(NamedTuple):
    function: Callable[..., Any]
    name: str
    higher_is_better: bool


def from_scikit_learn(function: Any, task: Task, threshold: float) -> Adapted | None:
    inner = getattr(function, "func", function)
    if not str(getattr(inner, "__module__", "")).startswith("sklearn."):
        return None
    if (name := getattr(inner, "__name__", None)) is None:
        return _from_scorer(function, task, threshold)

    def of_classes(labels: HostArray, values: HostArray, **options: Any) -> Any:
        return function(labels, _classes(values, task, threshold), **options)

    takes_classes = name in _OF_CLASSES and task != "regression"
    rises = name.endswith("_score") or name == "matthews_corrcoef"
    return Adapted(of_classes if takes_classes else function, name, rises)


def _from_scorer(scorer: Any, task: Task, threshold: float) -> Adapted:
    """Adapt a scorer, which asks an estimator for predictions and for which higher is better."""
    kind = _KnownValues if task == "regression" else _KnownChances

    def score(labels: HostArray, values: HostArray, **options: Any) -> Any:
        return scorer(kind(task, values, threshold), values, labels, **options)

    name = getattr(getattr(scorer, "_score_func", None), "__name__", "score")
    return Adapted(score, f"neg_{name}" if getattr(scorer, "_sign", 1) < 0 else name, True)


def _classes(chances: HostArray, task: Task, threshold: float) -> HostArray:
    chosen = chances.argmax(axis=1) if task == "multiclass" else chances > threshold
    return np.asarray(chosen, np.int64)


class _Known(BaseEstimator):  # type: ignore[misc]
    """An estimator that gives predictions which were made already."""

    def __init__(self, task: Task, values: HostArray, threshold: float) -> None:
        self.task, self.values, self.threshold = task, values, threshold


class _KnownValues(RegressorMixin, _Known):  # type: ignore[misc]
    def predict(self, X: Any) -> HostArray:
        return self.values


class _KnownChances(ClassifierMixin, _Known):  # type: ignore[misc]
    @property
    def classes_(self) -> Any:
        if self.task == "multilabel":
            return np.tile((0, 1), (self.values.shape[1], 1))
        return np.arange(2 if self.task == "binary" else self.values.shape[1])

    def predict(self, X: Any) -> HostArray:
        return _classes(self.values, self.task, self.threshold)

    def predict_proba(self, X: Any) -> HostArray:
        is_binary = self.task == "binary"
        return np.column_stack((1 - self.values, self.values)) if is_binary else self.values
