"""What regressors and classifiers make of a model's predictions."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from hedgerow import _registry
from hedgerow._advice import advising
from hedgerow._data import plain_classes, read_weights
from hedgerow._dataset.given import GivenLabels
from hedgerow._model import FittedModel, Model
from hedgerow._model.frames import check_proba, kept_names, prediction_columns, renamed_apart
from hedgerow._params.checking import check_threshold, checked
from hedgerow.interfaces import Collective, DataError, Floats, HostArray, Indices

from .base import TreeEstimator
from .scores import ScoredRows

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
            return launcher.predict(self, method.__name__, X, keywords)
        return method(self, X, *arguments, **keywords)

    return dispatch  # type: ignore[return-value]


class Predicting(TreeEstimator):
    """The prediction methods that every estimator has."""

    @lazy_on_clusters
    def apply(self, X: Any, *, iteration_range: tuple[int, int] | None = None) -> Indices:
        """Return the (rows, trees) numbers, within each tree, of the leaves that the rows reach."""
        return self._fitted.apply(X, iteration_range=iteration_range)

    def predict_batches(
        self,
        source: Any,
        *,
        keep: str | Sequence[str] = (),
        proba: bool = False,
        base_margin: str | Sequence[str] | float | None = None,
    ) -> Iterator[Any]:
        """Yield an Arrow table of predictions for each batch of what `Dataset.scan` takes.

        `keep` names columns to carry over, such as an id. `base_margin` names those of the margins,
        or is one number. `proba` gives a classifier's probabilities. The columns have the command
        line's names. A batch of the source gives several tables if the model has many outputs.
        """
        return self._fitted.predict_batches(source, keep=keep, proba=proba, base_margin=base_margin)

    @lazy_on_clusters
    def predict_frame(
        self,
        X: Any,
        *,
        keep: str | Sequence[str] = (),
        proba: bool = False,
        iteration_range: tuple[int, int] | None = None,
        base_margin: Any = None,
    ) -> Any:
        """Return the predictions as a frame like `X`, of pandas, polars, Arrow, Dask or Spark.

        It has the index and partitions of `X`, and the command line's column names. `keep` names
        columns of `X` to copy, such as an id. `proba` gives a classifier's probabilities.
        """
        return self._fitted.predict_frame(
            X, keep=keep, proba=proba, iteration_range=iteration_range, base_margin=base_margin
        )

    def __hedgerow_predict_columns__(
        self, X: Any, *, keep: Any = (), proba: bool = False, **keywords: Any
    ) -> dict[str, HostArray]:
        model = self._fitted
        check_proba(model, proba)
        predict = model.predict_proba if proba else model.predict
        columns = prediction_columns(model, predict, X, proba, **keywords)
        return renamed_apart(columns, kept_names(keep))

    @advising
    @lazy_on_clusters
    def predict(
        self, X: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> HostArray:
        """Return each row's value, its class as that was given, its ranking score or its risk.

        The result is (rows,) for a 1-D target, and else (rows, targets). `iteration_range` is the
        first round to use and the one to stop before.
        """
        model = self._fitted
        return model._decoded(model._outputs(X, iteration_range, base_margin))

    def _labels_and_weights(self, n_rows: int, given: GivenLabels) -> tuple[Floats, Floats]:
        """Return the labels and weights, both (rows, outputs). A NaN label has no weight."""
        labels = self._fitted.targets.encode(self._on_host(given.y))
        if len(labels) != n_rows:
            raise DataError(f"X has {n_rows:,} rows, but y has {len(labels):,}.")
        weights = read_weights(self._on_host(given.sample_weight), *labels.shape)
        weights = np.where(np.isnan(labels), 0.0, 1.0 if weights is None else weights)
        return labels.astype(np.float64), weights.astype(np.float64)


class Regressor(RegressorMixin, Predicting):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Return the mean over outputs of R², without the cells whose label is NaN.

        For quantiles other than the median alone, it is the share of the pinball loss that the
        model explains: scikit-learn's `d2_pinball_score`.
        """
        return self._measured(Regressor._score, X, GivenLabels(y, sample_weight, base_margin))

    def _score(self, ranks: Collective, X: Any, given: GivenLabels) -> float:
        predictions = self._fitted._outputs(X, None, given.base_margin)
        labels, weights = self._labels_and_weights(len(predictions), given)
        rows = ScoredRows(self._open_backend(), ranks, labels, weights)
        by_target = predictions.reshape(*labels.shape, -1)
        if (levels := self._fitted.link_objective.leaf_quantiles) not in ((), (0.5,)):
            return rows.d2_pinball(by_target, levels)
        return rows.r2(by_target[:, :, 0])


class Classifier(ClassifierMixin, Predicting):  # type: ignore[misc]
    threshold: float | str

    @advising
    @lazy_on_clusters
    def predict_proba(
        self, X: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> Floats:
        """Return probabilities: (rows, classes) in the order of `classes_`, or (rows, labels)."""
        return self._fitted.predict_proba(
            X, iteration_range=iteration_range, base_margin=base_margin
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Return the accuracy. A multi-label row is right if all its known labels are."""
        return self._measured(Classifier._score, X, GivenLabels(y, sample_weight, base_margin))

    def _score(self, ranks: Collective, X: Any, given: GivenLabels) -> float:
        chances = self._fitted._outputs(X, None, given.base_margin)
        if self._fitted.targets.task == "multilabel":
            labels, weights = self._labels_and_weights(len(chances), given)
            is_right = (((chances > self._fitted.threshold) == labels) | (weights == 0)).all(axis=1)
            weights = weights.max(axis=1, keepdims=True)
        else:
            assert self._fitted.targets.classes is not None
            chosen = self._fitted._classes_of(chances, self._fitted.targets.classes)
            classes = column_or_1d(plain_classes(self._on_host(given.y)))
            check_consistent_length(classes, chosen)
            unique_labels(classes, chosen)  # It refuses labels of another kind than the classes.
            by_row = read_weights(self._on_host(given.sample_weight), len(chosen), 1)
            is_right = classes == chosen
            weights = np.ones((len(chosen), 1)) if by_row is None else by_row.astype(np.float64)
        rows = ScoredRows(self._open_backend(), ranks, weights, weights)
        return rows.accuracy(is_right[:, None])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = False
        return tags

    @property
    def _fitted(self) -> Model:
        """The model, with any number that `threshold` was set to after the fit."""
        model = super()._fitted
        if self.threshold != model.parameters["threshold"]:
            threshold = checked("threshold", self.threshold)
            # A metric's name waits for the next fit, as any other parameter does.
            if not isinstance(threshold, str):
                check_threshold(threshold, model.targets)
                self._model = model = model.with_threshold(threshold)
        return model

    def _adopt(self, model: FittedModel) -> None:
        super()._adopt(model)
        self.classes_ = self._model.classes
