"""What every estimator does once it is fitted."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from sklearn.exceptions import NotFittedError

from hedgerow import _registry
from hedgerow._data import (
    as_table,
    encode_records,
    is_on_device,
    on_host,
    read_margins,
    records_in,
    table_on,
)
from hedgerow._data.margins import with_named_margins
from hedgerow._data.names import read_names
from hedgerow._dataset.given import GivenLabels, with_named_columns
from hedgerow._dataset.launched import joined
from hedgerow._dataset.loading import LabelLoader
from hedgerow._distributed.job import EstimatorType, warn_user
from hedgerow._distributed.launching import measure_on_cluster
from hedgerow._distributed.layout import Layout
from hedgerow._files import atomic_write
from hedgerow._model import (
    FittedModel,
    ModelPredictor,
    feature_importances,
    predictions_from,
    target_importances,
    write_model,
)
from hedgerow._model.objective_settings import settings_of
from hedgerow._params.checking import checked
from hedgerow._params.execution import open_backend, take_device
from hedgerow._params.losses import choose_metrics
from hedgerow._params.matching import target_weights
from hedgerow.interfaces import (
    Array,
    Batches,
    Collective,
    DataError,
    Features,
    Floats,
    Journal,
    ParameterError,
    SingleRank,
    Task,
    TreeBackend,
)

from .pasted import AdvisingEstimator
from .pickling import unwrapped, with_optional_functions
from .serving import Serving

T = TypeVar("T")

#: Finds a value for all ranks' labelled rows, from an estimator and this rank's.
Measure: TypeAlias = Callable[[Any, Collective, Any, GivenLabels], T]


class TreeEstimator(AdvisingEstimator):
    backend: str
    communicator: str | Collective | None
    data_split: str
    n_jobs: int | None
    timeout: float | None
    verbose: bool | None
    unknown_category: str

    #: If the labels have no say in it.
    _task: ClassVar[Task | None] = None

    @property
    def params_(self) -> dict[str, Any]:
        """The parameters that shaped the model, with a value in place of each "auto"."""
        return self._fitted.used_parameters()

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the total gain."""
        return feature_importances(self._fitted)

    @property
    def target_importances_(self) -> Floats:
        """(targets, features), or a row per class: each feature's share in moving that target."""
        return target_importances(self._fitted)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file that was at `path` stays whole."""
        model = self._fitted
        if model.objective is not None and not model.objective.own_parameters():
            is_known = model.link in _registry.names("objective")
            remade = model.registered_objective() if is_known else None
            model = replace(model, objective_settings=settings_of(model.objective, remade))
        with atomic_write(path) as file:
            write_model(file, model)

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
        """Metrics on labelled data, by name: by default those that training would report.

        With `per_target`, each is an array with a value for each column of `y`.
        """
        measure = partial(TreeEstimator._evaluate, metrics=metrics, per_target=per_target)
        return self._measured(measure, X, GivenLabels(y, sample_weight, base_margin))

    def _measured(self, measure: "Measure[T]", X: Any, given: GivenLabels) -> T:
        """Apply `measure` here, or on the workers if the rows are on a cluster."""
        X, base_margin = self._with_offsets(X, given.base_margin)
        features, given = with_named_columns(X, given._replace(base_margin=base_margin))
        # A model with names passes over other columns by itself.
        X = X if self._fitted.schema.names else features
        if (launcher := _registry.launcher_for(X)) is None:
            return measure(self, SingleRank(), X, given)
        # Nobody reads a worker's warnings.
        self._warn_of_positions(read_names(list(getattr(X, "columns", ())), "X"))
        envoy = copy.copy(self)
        if hasattr(envoy, "callbacks"):
            envoy.callbacks = None
        on_rank = partial(_measure_share, measure, envoy)
        return measure_on_cluster(launcher, on_rank, self._parameters, {"X": X, **given._asdict()})

    def _evaluate(
        self, ranks: Collective, X: Any, given: GivenLabels, metrics: Any, per_target: bool
    ) -> dict[str, Any]:
        model, served = self._fitted, self._served(None)
        link, choices = model.link_objective, checked("eval_metric", metrics) or self._own_metrics()
        layout = Layout.of(served.backend, ranks, "row", range(len(model.schema)))
        weights = target_weights(model.parameters.get("target_weights"), model.targets)
        loader = LabelLoader(layout, model.targets, link, weights, model.replaced_margin)
        margins = self._tree_margins(served, X)
        data = loader.load("data to evaluate", given, len(margins))
        margins = margins if data.kept is None else margins[data.kept]
        predictions = predictions_from(served.backend, link, model.scaling, margins, data.offsets)
        chosen = choose_metrics(choices, model.loss_parameters, model.targets, link)
        if not per_target:
            return {metric.name: metric(data.rows, predictions) for metric in chosen}
        width, xp = predictions.shape[1] // model.targets.n_columns, served.backend.xp
        spans = [slice(start, start + width) for start in range(0, predictions.shape[1], width)]
        parts = [
            (data.rows.of_outputs(own), xp.ascontiguousarray(predictions[:, own])) for own in spans
        ]
        return {metric.name: np.array([metric(*part) for part in parts]) for metric in chosen}

    def __hedgerow_take_device__(self, local_rank: int) -> TreeBackend:
        return take_device(self.backend, local_rank)

    def __sklearn_is_fitted__(self) -> bool:
        return "_serving" in self.__dict__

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
        """Takes the `locals()` of `__init__`. As scikit-learn asks, they are checked in `fit`."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _own_metrics(self) -> list[Any] | None:
        return None

    @property
    def _fitted(self) -> FittedModel:
        if "_serving" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._serving.model

    @property
    def _own_class(self) -> type["TreeEstimator"]:
        """Hedgerow's class, of which this may be a user's subclass."""
        raise NotImplementedError

    @property
    def _type(self) -> EstimatorType:
        name = self._own_class.__name__
        return EstimatorType(
            name, name.endswith("Classifier"), name.startswith("Forest"), self._task
        )

    @property
    def _parameters(self) -> dict[str, Any]:
        kind: Any = self._own_class
        return {name: getattr(self, name) for name in _parameter_names(kind)}

    def _adopt(self, model: FittedModel) -> None:
        self._serving = Serving(model)
        self.n_features_in_ = len(model.schema)
        self.target_names_ = None if model.targets.names is None else list(model.targets.names)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)

    def _served(self, iteration_range: Any) -> ModelPredictor:
        return self._serving.on(self.backend, self.n_jobs, iteration_range)

    def _encode(self, X: Any) -> Features:
        schema, unknown = self._fitted.schema, checked("unknown_category", self.unknown_category)
        if records := records_in(X, schema):
            return encode_records(records, schema, unknown)
        table = table_on(self._open_backend(), X) if is_on_device(X) else as_table(X)
        features = schema.encode(table, unknown)
        if table.names is not schema.names and not table.is_blank:
            self._warn_of_positions(table.names)
        return features

    def _warn_of_positions(self, names: Sequence[str] | None) -> None:
        """Warn if columns with these names, or with none, can only be matched by position."""
        if message := self._fitted.schema.position_warning(names, type(self).__name__):
            warn_user(message)

    def _on_host(self, data: Any) -> Any:
        return on_host(self._open_backend(), data) if is_on_device(data) else data

    def _open_backend(self) -> TreeBackend:
        return open_backend(self.backend, self.n_jobs)

    def _margins(
        self, X: Any, iteration_range: Any, base_margin: Any
    ) -> tuple[TreeBackend, Array, Array | None]:
        """The back end, and on it the model's margins and the user's."""
        model, served = self._fitted, self._served(iteration_range)
        if base_margin is not None or model.needs_offsets:
            X, base_margin = self._with_offsets(X, base_margin)
        margins = self._tree_margins(served, X)
        n_rows, n_outputs = margins.shape
        offsets = read_margins(
            served.backend, base_margin, n_rows, n_outputs, model.replaced_margin
        )
        return served.backend, margins, offsets

    def _tree_margins(self, served: ModelPredictor, X: Any) -> Array:
        if type(X) is dict:
            return served.margins(self._encode(X))
        tables, schema = X if isinstance(X, Batches) else [X], self._fitted.schema
        parts = [served.margins(self._encode(rows)) for t in tables for rows in schema.batches(t)]
        return parts[0] if len(parts) == 1 else served.backend.xp.concat(parts)

    def _with_offsets(self, X: Any, base_margin: Any) -> tuple[Any, Any]:
        """Return the features and the user's margins, which may have been columns of `X`."""
        self._check_offsets(base_margin)
        return with_named_margins(X, base_margin, self._fitted.schema)

    def _check_offsets(self, base_margin: Any) -> None:
        """Raise if the model needs a `base_margin` and has none, or has one and cannot use it."""
        if base_margin is None and self._fitted.needs_offsets:
            raise DataError(
                "The model was trained with a base_margin, and its results are wrong without one. "
                "Pass base_margin as each row's margin or as the name of its column, or pass "
                "base_margin=0 for the trees alone."
            )
        if base_margin is not None and self._fitted.aggregation == "mean":
            raise ParameterError("base_margin is for boosting: a forest has no margin to add to.")

    def _predictions(self, X: Any, iteration_range: Any = None, base_margin: Any = None) -> Floats:
        """(rows, outputs) values or probabilities."""
        backend, *margins = self._margins(X, iteration_range, base_margin)
        link, scaling = self._fitted.link_objective, self._fitted.scaling
        return backend.to_host(predictions_from(backend, link, scaling, *margins))

    def _shaped(self, values: Floats) -> Floats:
        return values.reshape(len(values), *self._fitted.row_shape)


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
    """Reading a signature takes a noticeable part of a small fit."""
    return list(kind._get_param_names())
