"""The public `Model`: a fitted model that predicts, with no need of the code that trained it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Final, Self

import numpy as np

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
from hedgerow._files import atomic_write
from hedgerow._params.checking import checked
from hedgerow._params.execution import open_backend
from hedgerow._words import warn_user
from hedgerow.interfaces import (
    Array,
    Batches,
    DataError,
    Features,
    Floats,
    HostArray,
    Indices,
    ParameterError,
)
from hedgerow.interfaces.predictors import NumpyBackend, PredictingBackend

from .batches import predict_batches
from .file import read_model, write_model
from .fitted import FittedModel
from .frames import prediction_frame
from .objective_settings import declares_settings, settings_of
from .prediction import predictions_from, unscaled
from .predictor import ModelPredictor, staged_margins
from .survival import SurvivalCurves, checked_times

#: NumPy takes about as long over this many rows times trees as the CPU back end takes to start.
_WORTH_A_BACKEND: Final = 5_000_000

Rounds = tuple[int, int] | None


@dataclass
class _Usage:
    """What a model remembers between its predictions."""

    #: The last predictor with its rounds, since making one takes far longer than predicting a row.
    last: tuple[tuple[int, int], ModelPredictor] | None = None
    work: int = 0  #: the rows times trees that NumPy has predicted


@dataclass(frozen=True, eq=False, repr=False)
class Model(FittedModel):
    """A fitted model: the encoding of its columns, its trees, its link and its labels.

    Get one from `Model.load`, or as an estimator's `model_`. It never changes, and it predicts with
    NumPy alone. Exporters and explanations read its fields.
    """

    #: None starts on NumPy, and moves to the CPU back end, if there is one, once that would pay.
    backend: str | None = None
    n_jobs: int | None = None
    unknown_category: str = "missing"

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, backend: str | None = None, n_jobs: int | None = None
    ) -> Self:
        """Open a model file. That runs no code from the file."""
        with open(path, "rb") as file:
            fitted, _ = read_model(file, os.fspath(path))
        unknown = fitted.parameters["unknown_category"]
        return cls._of(fitted, backend=backend, n_jobs=n_jobs, unknown_category=unknown)

    @classmethod
    def _of(cls, fitted: FittedModel, **others: Any) -> Self:
        """Return a model with the fields of `fitted`, and these values for its other fields."""
        return cls(**{f.name: getattr(fitted, f.name) for f in fields(FittedModel)}, **others)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file that was at `path` stays whole."""
        model = self
        if self.objective is not None and not declares_settings(self.objective):
            is_known = self.link in _registry.names("objective")
            remade = self.registered_objective() if is_known else None
            model = replace(self, objective_settings=settings_of(self.objective, remade))
        with atomic_write(path) as file:
            write_model(file, model)

    @cached_property
    def classes(self) -> HostArray | None:
        """A classifier's classes as they were given, or the numbers of its labels."""
        if self.targets.task == "multilabel":
            return np.arange(self.targets.n_columns)
        return self.targets.given_classes()

    def predict(
        self,
        X: Any,
        *,
        return_std: bool = False,
        iteration_range: Rounds = None,
        base_margin: Any = None,
    ) -> Any:
        """Return each row's value, class, ranking score or risk.

        `X` is a table, one record or a list of records. The result is (rows,) for a 1-D target,
        else (rows, targets), with a last axis for a list of quantiles. Under "reg:normal",
        `return_std` gives the means and the standard deviations. `iteration_range` is the first
        round to use and the one to stop before.
        """
        if not return_std:
            return self._decoded(self._outputs(X, iteration_range, base_margin))
        both = self._means_and_spreads(X, iteration_range, base_margin)
        return both[..., 0], both[..., 1]

    def predict_proba(
        self, X: Any, *, iteration_range: Rounds = None, base_margin: Any = None
    ) -> Floats:
        """Return a classifier's probabilities: (rows, classes), or else (rows, labels)."""
        self._require(self.targets.are_classes, "Probabilities need a classifier.")
        return self._by_class(self._outputs(X, iteration_range, base_margin))

    def predict_margin(
        self, X: Any, *, iteration_range: Rounds = None, base_margin: Any = None
    ) -> Floats:
        """Return the sum of the trees, before the link and before quantiles are sorted."""
        backend, margins, offsets = self._margins(X, iteration_range, base_margin)
        return self._shaped(backend.to_host(unscaled(backend, self.scaling, margins, offsets)))

    def predict_frame(
        self,
        X: Any,
        *,
        keep: str | Sequence[str] = (),
        proba: bool = False,
        iteration_range: Rounds = None,
        base_margin: Any = None,
    ) -> Any:
        """Return the predictions as a pandas, polars or Arrow frame like `X`, with its index.

        The columns have the command line's names. `keep` names columns of `X` to copy, such as an
        id, and `proba` gives a classifier's probabilities.
        """
        method = self.predict_proba if proba else self.predict
        predict = partial(method, iteration_range=iteration_range)
        return prediction_frame(self, predict, X, keep, proba, base_margin)

    def predict_batches(
        self,
        source: Any,
        *,
        keep: str | Sequence[str] = (),
        proba: bool = False,
        base_margin: str | Sequence[str] | float | None = None,
    ) -> Iterator[Any]:
        """Yield Arrow tables of predictions for a source that `Dataset.scan` takes, such as files.

        `keep` and `proba` are those of `predict_frame`. `base_margin` names the columns of the
        margins, or is one number.
        """
        self._check_offsets(base_margin)
        predict = self.predict_proba if proba else self.predict
        return predict_batches(self, predict, source, keep, proba, base_margin)

    def predict_survival(self, X: Any, times: Any, *, base_margin: Any = None) -> Floats:
        """Return the (rows, times) chances that a survival model's event comes after each time."""
        curves, times = self._survival_curves, checked_times(times)
        return curves.at(self.predict_margin(X, base_margin=base_margin), times)

    def predict_time(self, X: Any, *, base_margin: Any = None) -> Floats:
        """Return a survival model's median times: infinity where a curve ends above one half."""
        return self._survival_curves.medians(self.predict_margin(X, base_margin=base_margin))

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Any]:
        """Yield what `predict` gives after each round of a boosted model, up to the best."""
        return map(self._decoded, self._staged_outputs(X, base_margin))

    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """Yield what `predict_proba` gives after each round of a boosted model, up to the best."""
        self._require(self.targets.are_classes, "Probabilities need a classifier.")
        return map(self._by_class, self._staged_outputs(X, base_margin))

    def apply(self, X: Any, *, iteration_range: Rounds = None) -> Indices:
        """Return the (rows, trees) numbers, within each tree, of the leaves that the rows reach."""
        features = self.encode(X)
        predictor = self._predictor(iteration_range, features.shape[0])
        return predictor.backend.to_host(predictor.leaves(features))

    def encode(self, X: Any) -> Features:
        """Return a table or records as the (rows, features) numbers that the trees compare."""
        schema, unknown = self.schema, checked("unknown_category", self.unknown_category)
        if records := records_in(X, schema):
            return encode_records(records, schema, unknown)
        if schema.derived and is_on_device(X):
            X = on_host(self._open_backend(), X)
        table = table_on(self._open_backend(), X) if is_on_device(X) else as_table(X)
        features = schema.encode(table, unknown)
        if table.names is not schema.names and not table.is_blank:
            self._warn_of_positions(table.names)
        return features

    def encode_with_offsets(
        self, X: Any, base_margin: Any = None
    ) -> tuple[Features, Floats | None]:
        """Return what `encode` does, and the (rows, outputs) offsets that `base_margin` adds.

        Both are on the host. The second is None if there is no `base_margin`.
        """
        X, base_margin = self._with_offsets(X, base_margin)
        backend = self._open_backend()
        features = on_host(backend, self.encode(X))
        offsets = self._offsets(backend, base_margin, features.shape[0])
        return features, None if offsets is None else backend.to_host(offsets)

    def __repr__(self) -> str:
        sizes = f"{len(self.trees):,} trees on {len(self.schema):,} columns"
        return f"<Model of a {self.estimator}, with {sizes}>"

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    # From rows to margins

    @cached_property
    def _usage(self) -> _Usage:
        return _Usage()

    def _open_backend(self) -> PredictingBackend:
        if self.backend is not None:
            return open_backend(self.backend, self.n_jobs)
        if self._usage.work > _WORTH_A_BACKEND and "cpu" in _registry.names("backend"):
            return open_backend("cpu", self.n_jobs)
        return NumpyBackend()

    def _predictor(self, iteration_range: Any, n_rows: int = 0) -> ModelPredictor:
        """Return a predictor for some rounds, on the back end that suits `n_rows` more rows."""
        usage, rounds = self._usage, self._checked_rounds(iteration_range)
        last = usage.last
        if self.backend is None and usage.work <= _WORTH_A_BACKEND:
            usage.work += n_rows * len(self.trees)
            last = last if usage.work <= _WORTH_A_BACKEND else None
        # A GPU back end would take a thread that has chosen another device back to its own.
        if last is None or last[0] != rounds or not last[1].backend.is_current:
            first, stop = rounds
            usage.last = last = rounds, ModelPredictor.of(self, self._open_backend(), first, stop)
        return last[1]

    def _checked_rounds(self, iteration_range: Any) -> tuple[int, int]:
        match iteration_range:
            case None:
                return 0, self.used_rounds
            case (Integral() as first, Integral() as stop):
                # As in XGBoost, an end of 0 is the last round.
                if 0 <= int(first) < (end := int(stop) or self.n_rounds) <= self.n_rounds:
                    return int(first), end
        raise ParameterError(
            f"iteration_range must be (first, stop) with 0 <= first < stop <= {self.n_rounds}, "
            f"not {iteration_range!r}."
        )

    def _tree_margins(self, X: Any, iteration_range: Any) -> tuple[PredictingBackend, Array]:
        """Return the back end, and on it the (rows, outputs) sums of the trees."""
        tables = X if isinstance(X, Batches) else [X]
        batches = (rows for table in tables for rows in self.schema.batches(table))
        parts = []
        for rows in [X] if type(X) is dict else batches:
            features = self.encode(rows)
            predictor = self._predictor(iteration_range, features.shape[0])
            parts.append(predictor.margins(features))
        backend = predictor.backend
        return backend, parts[0] if len(parts) == 1 else backend.xp.concat(parts)

    def _margins(
        self, X: Any, iteration_range: Any, base_margin: Any
    ) -> tuple[PredictingBackend, Array, Array | None]:
        """Return the back end, and on it the model's margins and the user's."""
        if base_margin is None and not self.needs_offsets:
            return *self._tree_margins(X, iteration_range), None
        X, base_margin = self._with_offsets(X, base_margin)
        backend, margins = self._tree_margins(X, iteration_range)
        return backend, margins, self._offsets(backend, base_margin, len(margins))

    def _offsets(self, backend: PredictingBackend, base_margin: Any, n_rows: int) -> Array | None:
        """Return on the back end what a user's `base_margin` adds to the model's margins."""
        n_outputs = len(self.base_margin)
        return read_margins(backend, base_margin, n_rows, n_outputs, self.replaced_margin)

    def _with_offsets(self, X: Any, base_margin: Any) -> tuple[Any, Any]:
        """Return the features and the user's margins, which may have been columns of `X`."""
        self._check_offsets(base_margin)
        return with_named_margins(X, base_margin, self.schema)

    def _check_offsets(self, base_margin: Any) -> None:
        """Raise if the model needs a `base_margin` and has none, or has one and cannot use it."""
        if base_margin is None and self.needs_offsets:
            raise DataError(
                "The model was trained with a base_margin, and its results are wrong without one. "
                "Pass base_margin as each row's margin or as the name of its column, or pass "
                "base_margin=0 for the trees alone."
            )
        if base_margin is not None and self.aggregation == "mean":
            raise ParameterError("base_margin is for boosting: a forest has no margin to add to.")

    def _warn_of_positions(self, names: Sequence[str] | None) -> None:
        """Warn if columns with these names, or with none, can only be matched by position."""
        if message := self.schema.position_warning(names, self.estimator):
            warn_user(message)

    # From margins to what the user sees

    def _outputs(self, X: Any, iteration_range: Any, base_margin: Any) -> Floats:
        """Return the (rows, outputs) values or probabilities."""
        backend, margins, offsets = self._margins(X, iteration_range, base_margin)
        link = self.link_objective
        return backend.to_host(predictions_from(backend, link, self.scaling, margins, offsets))

    def _staged_outputs(self, X: Any, base_margin: Any) -> Iterator[Floats]:
        """Return `_outputs` after each round. The arguments are checked at once."""
        self._require(self.aggregation == "sum", "A forest has no stages.")
        X, base_margin = self._with_offsets(X, base_margin)
        backend, features = self._open_backend(), self.encode(X)
        offsets, link = self._offsets(backend, base_margin, features.shape[0]), self.link_objective
        return (
            backend.to_host(predictions_from(backend, link, self.scaling, margins, offsets))
            for margins in staged_margins(self, backend, features)
        )

    def _means_and_spreads(self, X: Any, iteration_range: Any, base_margin: Any) -> Floats:
        wanted = "return_std needs a model with objective='reg:normal'."
        self._require(self.link_objective.has_spread, wanted)
        return self._shaped(self._outputs(X, iteration_range, base_margin))

    def _decoded(self, outputs: Floats) -> HostArray:
        if (classes := self.classes) is not None:
            return self._classes_of(outputs, classes)
        shaped = self._shaped(outputs)
        return shaped[..., 0].copy() if self.link_objective.has_spread else shaped

    def _classes_of(self, chances: Floats, classes: HostArray) -> HostArray:
        if self.targets.task == "multiclass":
            return np.asarray(classes[chances.argmax(axis=1)])
        chosen = (chances > self.threshold).astype(np.int64)
        return chosen if self.targets.task == "multilabel" else classes[chosen[:, 0]]

    def _by_class(self, chances: Floats) -> Floats:
        is_binary = self.targets.task == "binary"
        return np.concatenate((1 - chances, chances), axis=1) if is_binary else chances

    def _shaped(self, values: Floats) -> Floats:
        return values.reshape(len(values), *self.row_shape)

    @property
    def _survival_curves(self) -> SurvivalCurves:
        self._require(self.targets.task == "survival", "Times and curves need a survival model.")
        return SurvivalCurves(self, self._open_backend())

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise ParameterError(f"{fault} This is a {self.targets.task} {self.estimator}.")
