"""What regressors and classifiers make of a model's predictions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score

from hedgerow import _registry
from hedgerow._data import plain_classes, read_weights
from hedgerow._model import FittedModel
from hedgerow.interfaces import DataError, Floats, HostArray, Indices

from .base import TreeEstimator
from .prediction_tables import predict_batches

P = ParamSpec("P")
E = TypeVar("E", bound=TreeEstimator)


def lazy_on_clusters(
    method: Callable[Concatenate[E, Any, P], Any],
) -> Callable[Concatenate[E, Any, P], Any]:
    """Hand a distributed `X` to its launcher. The method's other arguments are keywords."""

    @wraps(method)
    def dispatch(self: E, X: Any, *arguments: P.args, **keywords: P.kwargs) -> Any:
        if (
            self.__sklearn_is_fitted__()
            and not arguments
            and (launcher := _registry.launcher_for(X))
        ):
            if method.__name__ != "apply":
                self._check_offsets(keywords.get("base_margin"))
            return launcher.predict(self, method.__name__, X, keywords)
        return method(self, X, *arguments, **keywords)

    return dispatch  # type: ignore[return-value]


class _Predicting(TreeEstimator):
    @lazy_on_clusters
    def apply(self, X: Any, *, iteration_range: tuple[int, int] | None = None) -> Indices:
        """(rows, trees): the number, within each tree, of the leaf that each row reaches."""
        features = self._encode(X)
        served = self._served(iteration_range)
        return served.backend.to_host(served.leaves(features))

    def predict_batches(
        self,
        source: Any,
        *,
        keep: str | Sequence[str] = (),
        proba: bool = False,
        base_margin: str | Sequence[str] | None = None,
    ) -> Iterator[Any]:
        """An Arrow table of predictions for each batch of a source that `Dataset.scan` takes.

        `keep` names columns to carry over, such as an id, and `base_margin` those of the margins.
        `proba` gives a classifier's probabilities. The columns have the command line's names.
        """
        return predict_batches(self, source, keep, proba, base_margin)


class Regressor(RegressorMixin, _Predicting):  # type: ignore[misc]
    @lazy_on_clusters
    def predict(
        self, X: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> Floats:
        """(rows,) for a 1-D target, else (rows, targets), with a last axis for a list of quantiles.

        `iteration_range` is the first round to use and the one to stop before.
        """
        return self._shaped(self._predictions(X, iteration_range, base_margin))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """The mean over outputs of R², without the cells whose label is NaN.

        For quantiles other than the median alone, it is the share of the pinball loss that the
        model explains: scikit-learn's `d2_pinball_score`.
        """
        y, sample_weight = self._on_host(y), self._on_host(sample_weight)
        predictions, link = self._predictions(X, None, base_margin), self._fitted.link_objective
        measures = [r2_score]
        if link.leaf_quantiles not in ((), (0.5,)):
            measures = [partial(d2_pinball_score, alpha=level) for level in link.leaf_quantiles]
        labels, weights = _labels_and_weights(self._fitted, predictions, y, sample_weight)
        by_target = predictions.reshape(*labels.shape, -1).transpose(1, 2, 0)
        scores = [
            measure(label[known], predicted[known], sample_weight=weight[known])
            for label, outputs, weight in zip(labels.T, by_target, weights.T, strict=True)
            if (known := weight > 0).any()
            for measure, predicted in zip(measures, outputs, strict=False)
        ]
        return float(np.mean(scores))


class Classifier(ClassifierMixin, _Predicting):  # type: ignore[misc]
    @lazy_on_clusters
    def predict(
        self, X: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> HostArray:
        """(rows,) classes as they were given, or (rows, labels) of 0 and 1 for multi-label."""
        return self._classes(self._predictions(X, iteration_range, base_margin))

    @lazy_on_clusters
    def predict_proba(
        self, X: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> Floats:
        """(rows, classes) in the order of `classes_`, or (rows, labels) for multi-label."""
        return self._by_class(self._predictions(X, iteration_range, base_margin))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Accuracy. A multi-label row is right if all its labels that are not NaN are."""
        y, sample_weight = self._on_host(y), self._on_host(sample_weight)
        # Not the lazy `predict`, whose result scikit-learn would gather.
        chances = self._predictions(X, None, base_margin)
        if self._fitted.targets.task != "multilabel":
            classes = self._classes(chances, self._fitted.targets.classes)
            weights = read_weights(sample_weight, len(classes), 1)
            by_row = None if weights is None else weights[:, 0].astype(np.float64)
            return float(accuracy_score(plain_classes(y), classes, sample_weight=by_row))
        chosen = chances > 0.5
        labels, weights = _labels_and_weights(self._fitted, chosen, y, sample_weight)
        right = ((chosen == labels) | (weights == 0)).all(axis=1)
        return float(np.average(right, weights=weights.max(axis=1)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = False
        return tags

    def _by_class(self, chances: Floats) -> Floats:
        binary = self._fitted.targets.task == "binary"
        return np.concatenate((1 - chances, chances), axis=1) if binary else chances

    def _classes(self, chances: Floats, classes: HostArray | None = None) -> HostArray:
        targets, classes = self._fitted.targets, self.classes_ if classes is None else classes
        if targets.task == "multiclass":
            return np.asarray(classes[chances.argmax(axis=1)])
        chosen = (chances > 0.5).astype(np.int64)
        return chosen if targets.task == "multilabel" else np.take(classes, chosen[:, 0])

    def _adopt(self, model: FittedModel) -> None:
        super()._adopt(model)
        classes = model.targets.given_classes()
        self.classes_: HostArray = (
            np.arange(model.targets.n_columns) if classes is None else classes
        )


def _labels_and_weights(
    model: FittedModel, predictions: HostArray, y: Any, sample_weight: Any
) -> tuple[HostArray, HostArray]:
    """Both (rows, outputs). A masked cell has no weight."""
    labels = model.targets.encode(y)
    if len(labels) != len(predictions):
        raise DataError(f"X has {len(predictions):,} rows, but y has {len(labels):,}.")
    weights = read_weights(sample_weight, *labels.shape)
    weights = np.where(np.isnan(labels), 0.0, 1.0 if weights is None else weights)
    if not weights.any():
        raise DataError("There is no label with a weight above zero to score against.")
    return labels.astype(np.float64), weights
