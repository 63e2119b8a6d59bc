"""A user's NumPy functions as an objective or a metric."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.interfaces import (
    Array,
    ArrayOps,
    Collective,
    Floats,
    HostArray,
    LabelledRows,
    Metric,
    Objective,
    ParameterError,
    Task,
    pack_gradients,
)


def callable_name(function: Any) -> str:
    """What a model file holds in place of a function: a name that is the same in any process."""
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))


class _UserShapes:
    """Arrays as the user knows them: 1-D for a 1-D target, and class numbers for multiclass."""

    def __init__(self, task: Task, flat: bool) -> None:
        self._task = task
        self._flat = task == "binary" or (flat and task == "regression")

    def labels(self, labels: HostArray) -> HostArray:
        return labels.argmax(axis=1) if self._task == "multiclass" else self.outputs(labels)

    def outputs(self, values: HostArray) -> HostArray:
        return np.array(values[:, 0] if self._flat else values, np.float64)


class CallableObjective(Objective):
    """``function(y_true, margin) -> (grad, hess)``, on all of a rank's rows at once."""

    def __init__(self, function: Callable[..., Any], link: Objective, task: Task, flat: bool):
        self.name = callable_name(function)
        self.tasks = (task,)
        self.default_metric = link.default_metric
        self._function = function
        self._link = link
        self._shapes = _UserShapes(task, flat)

    def base_margin(self, rows: LabelledRows) -> Floats:
        # Nothing says what the margin means, so no estimate is safer than none.
        return np.zeros(rows.labels.shape[1])

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return self._link.predict(ops, margins)

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        margins = ops.to_host(margins)
        if len(margins) == 0:
            return (ops.to_device(np.zeros(margins.shape)),) * 2
        result = self._function(
            self._shapes.labels(ops.to_host(labels)), self._shapes.outputs(margins)
        )
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ParameterError(f"The objective {self.name} must return a pair, (grad, hess).")
        gradients = self._as_columns("grad", result[0], margins.shape)
        hessians = self._as_columns("hess", result[1], margins.shape, (len(margins), 1))
        # A loss that is not convex would otherwise step uphill.
        hessians = np.where(np.isfinite(hessians), np.maximum(hessians, 0.0), np.nan)
        return ops.to_device(gradients), ops.to_device(np.broadcast_to(hessians, margins.shape))

    def lanes(
        self, ops: ArrayOps, ranks: Collective, labels: Array, margins: Array, weights: Array | None
    ) -> Array:
        """`TreeBackend.gradients`, with one Hessian lane if every rank finds its Hessians equal."""
        with ranks.together():
            gradients, hessians = self.gradients(ops, labels, margins)
        if weights is not None:
            # A masked label arrives as zero, of which the function may have made anything.
            known = ops.xp.astype(weights, ops.xp.float64) > 0
            gradients = ops.xp.where(known, gradients, 0.0)
            hessians = ops.xp.where(ops.xp.isfinite(hessians) | known, hessians, 0.0)
        unequal = bool(ops.xp.any(hessians != hessians[:, :1]))
        if not ranks.allreduce(np.array([unequal], np.int64), "max")[0]:
            hessians = hessians[:, :1]
        # Overflow is reported by name once the magnitudes are known.
        with np.errstate(over="ignore", invalid="ignore"):
            return ops.map_rows(
                lambda *some: pack_gradients(ops, *some), gradients, hessians, weights
            )

    def _as_columns(self, name: str, values: Any, *shapes: tuple[int, ...]) -> Floats:
        array = np.asarray(values, np.float64)
        columns = array[:, None] if array.ndim == 1 else array
        if columns.shape not in shapes:
            raise ParameterError(
                f"The objective {self.name} returned {name} of shape {array.shape}, "
                f"for margins of {shapes[0][0]} rows and {shapes[0][1]} outputs."
            )
        return columns


class CallableMetric(Metric):
    """``function(y_true, y_pred[, sample_weight])``, on all ranks' rows together.

    Lower is better, unless the function has a true attribute ``higher_is_better``.
    """

    def __init__(self, function: Callable[..., Any], task: Task, flat: bool) -> None:
        self.name = callable_name(function)
        self.tasks = (task,)
        self.higher_is_better = bool(getattr(function, "higher_is_better", False))
        self._function = function
        self._shapes = _UserShapes(task, flat)

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        return self.on_ranks(rows.collective, rows, predictions)

    def on_ranks(self, ranks: Collective, rows: LabelledRows, predictions: Array) -> float:
        """The value that rank 0 finds, so that all of `ranks` stop or go on together."""

        def gathered(array: Array) -> HostArray:
            return np.concatenate(rows.collective.allgather(rows.ops.to_host(array)))

        labels = gathered(rows.ops.xp.astype(rows.labels, rows.ops.xp.float64))
        options = {}
        if rows.weights is not None:
            weights = gathered(rows.weights).astype(np.float64)
            labels = np.where(weights > 0, labels, np.nan)
            if not np.isin(weights, (0, 1)).all():
                options["sample_weight"] = weights[:, 0] if weights.shape[1] == 1 else weights
        arguments = self._shapes.labels(labels), self._shapes.outputs(gathered(predictions))
        with ranks.together():
            value = float(self._function(*arguments, **options)) if ranks.rank == 0 else 0.0
        return float(ranks.broadcast(np.array([value]), 0)[0])
