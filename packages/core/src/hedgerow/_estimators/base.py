"""What every estimator does once it is fitted."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from hedgerow import _registry
from hedgerow._advice import UnknownAttributeError, check_settings
from hedgerow._data import (
    is_on_device,
    on_host,
)
from hedgerow._data.names import read_names
from hedgerow._dataset.given import GivenLabels
from hedgerow._dataset.launched import joined
from hedgerow._distributed.measuring import columns_read_by, measure_on_cluster
from hedgerow._model import (
    FittedModel,
    Model,
    feature_importances,
    target_importances,
)
from hedgerow._params.checking import checked
from hedgerow._params.config import EstimatorType
from hedgerow._params.execution import open_backend, take_device
from hedgerow.interfaces import (
    Collective,
    Floats,
    Journal,
    ModelColumns,
    Selection,
    SingleRank,
    TreeBackend,
)

from .evaluating import metrics_over_ranks, usable_metrics, with_labels_apart
from .pickling import unwrapped, with_optional_functions
from .recipe import estimator_type

T = TypeVar("T")

#: Computes a score over all ranks from an estimator, the ranks, and this rank's rows and labels.
Measure: TypeAlias = Callable[[Any, Collective, Any, GivenLabels], T]


class TreeEstimator(BaseEstimator):  # type: ignore[misc]
    """What all estimators share. Predicting is left to their `Model`."""

    backend: str
    communicator: str | Collective | None
    data_split: str
    n_jobs: int | None
    timeout: float | None
    verbose: bool | None
    unknown_category: str
    _model: Model

    @property
    def model_(self) -> Model:
        """The fitted model, which predicts without the estimator."""
        return self._fitted

    @property
    def params_(self) -> dict[str, Any]:
        """The parameters that shaped the model, with a value in place of each "auto"."""
        return self._fitted.used_parameters()

    @property
    def derived_features_(self) -> list[str]:
        """The features that the model derives from dates and text, such as "weekday of opened"."""
        return [str(own.name) for _, own in self._fitted.schema.derived_features.values()]

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the total gain."""
        return feature_importances(self._fitted)

    @property
    def target_importances_(self) -> Floats:
        """Each feature's share in moving each target or class, of shape (targets, features)."""
        return target_importances(self._fitted)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file that was at `path` stays whole."""
        self._fitted.save(path)

    def set_params(self, **params: Any) -> Self:
        """Set parameters by name, as a search does."""
        # A name with two underscores is for an object that a user's subclass holds.
        own = {name: value for name, value in params.items() if "__" not in name}
        check_settings(type(self).__name__, own, self.get_params(deep=False))
        super().set_params(**params)
        return self

    def evaluate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        metrics: Sequence[Any] | None = None,
        *,
        base_margin: Any = None,
        per_target: bool = False,
    ) -> dict[str, Any]:
        """Return metrics on labelled data by name: by default those that training would report.

        With `per_target`, each is an array with a value for each column of `y`.
        """
        measure = partial(TreeEstimator._evaluate, metrics=metrics, per_target=per_target)
        return self._measured(measure, X, GivenLabels(y, sample_weight, base_margin))

    def _measured(self, measure: "Measure[T]", X: Any, given: GivenLabels) -> T:
        """Apply `measure` here, or on the workers if the rows are on a cluster."""
        X, given = with_labels_apart(self._fitted, X, given)
        if (launcher := _registry.launcher_for(X)) is None:
            return measure(self, SingleRank(), X, given)
        # Nobody reads a worker's warnings. One column of Spark may be a vector, which has no names.
        if not (isinstance(X, Selection) and len(X.columns) == 1):
            self._fitted._warn_of_positions(read_names(list(getattr(X, "columns", ())), "X"))
        for_workers = copy.copy(self)
        if hasattr(for_workers, "callbacks"):
            for_workers.callbacks = None
        on_rank = partial(_measure_share, measure, for_workers)
        arguments, columns = {"X": X, **given._asdict()}, self.__hedgerow_columns__()
        return measure_on_cluster(launcher, on_rank, self._parameters, arguments, columns)

    def _evaluate(
        self, ranks: Collective, X: Any, given: GivenLabels, metrics: Any, per_target: bool
    ) -> dict[str, Any]:
        chosen = checked("eval_metric", metrics) or usable_metrics(
            getattr(self, "eval_metric", None)
        )
        return metrics_over_ranks(self._fitted, ranks, X, given, chosen, per_target)

    def __hedgerow_take_device__(self, local_rank: int) -> TreeBackend:
        return take_device(self.backend, local_rank)

    def __hedgerow_columns__(self) -> ModelColumns:
        return columns_read_by(self._fitted.schema)

    if not TYPE_CHECKING:  # It would hide every misspelt attribute from a type checker.

        def __getattr__(self, name):
            if hasattr(type(self), name):
                # A property has failed. This raises its error again, such as a NotFittedError.
                return object.__getattribute__(self, name)
            raise UnknownAttributeError(f"{type(self).__name__!r} object", name, "estimator")

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # Links to other ranks, and a launcher's journal, mean nothing in another process.
        live = [name for name, value in state.items() if isinstance(value, Collective | Journal)]
        state = {**state, **dict.fromkeys(live)}
        return with_optional_functions(state) if self.__sklearn_is_fitted__() else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unwrapped(state))

    def _set_parameters(self, arguments: Mapping[str, Any]) -> None:
        """Store the `locals()` of `__init__`. As scikit-learn asks, only `fit` checks them."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    @property
    def _fitted(self) -> Model:
        """The model, set to predict as this estimator's parameters now say."""
        if "_model" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        model = self._model
        if (
            model.backend is not self.backend
            or model.n_jobs is not self.n_jobs
            or model.unknown_category is not self.unknown_category
        ):
            self._model = model = replace(model, **self._execution)
        return model

    @property
    def _execution(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("backend", "n_jobs", "unknown_category")}

    @property
    def _own_class(self) -> type["TreeEstimator"]:
        """Hedgerow's class, of which this may be a user's subclass."""
        raise NotImplementedError

    @property
    def _type(self) -> EstimatorType:
        return estimator_type(self._own_class.__name__)

    @property
    def _parameters(self) -> dict[str, Any]:
        kind: Any = self._own_class
        return {name: getattr(self, name) for name in _parameter_names(kind)}

    def _adopt(self, model: FittedModel) -> None:
        """Become fitted with this model, and set the attributes that scikit-learn expects."""
        self._model = Model._of(model, **self._execution)
        self.n_features_in_ = len(model.schema)
        self.target_names_ = None if model.targets.names is None else list(model.targets.names)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)

    def _on_host(self, data: Any) -> Any:
        return on_host(self._open_backend(), data) if is_on_device(data) else data

    def _open_backend(self) -> TreeBackend:
        return open_backend(self.backend, self.n_jobs)


def _measure_share(
    measure: Measure[T],
    estimator: TreeEstimator,
    ranks: Collective,
    n_threads: int,
    arguments: Mapping[str, Any],
) -> T:
    estimator.n_jobs = estimator.n_jobs or n_threads
    given = GivenLabels(*(joined(arguments[name]) for name in GivenLabels._fields))
    return measure(estimator, ranks, arguments["X"], given)


@cache
def _parameter_names(kind: Any) -> list[str]:
    """Return a class's parameter names, cached since finding them would slow a small fit."""
    return list(kind._get_param_names())
