"""A user's NumPy functions as an objective or a metric."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hedgerow.interfaces import (
    Array,
    ArrayOps,
    Collective,
    HostArray,
    LabelledRows,
    Metric,
    Objective,
    ParameterError,
    Task,
    pack_gradients,
)


def callable_name(function: Any) -> str:
    """Return the name that a model file holds in place of a function, the same in any process."""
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
    """``function(y_true, margin) -> (grad, hess)``, on all of a rank's rows at once.

    If it has a method ``split_gradients(grad, hess) -> (grad, hess)``, that is given the weighted
    gradients, (rows, outputs), and returns those that choose the splits, in any number of columns.
    """

    def __init__(self, function: Any, link: Objective, task: Task, flat: bool):
        self.name = callable_name(function)
        self.tasks = (task,)
        self.default_metric = link.default_metric
        self._function = function
        self._link = link
        self.has_split_gradients = hasattr(function, "split_gradients")
        self._shapes = _UserShapes(task, flat)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return self._link.predict(ops, margins)

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        margins = ops.to_host(margins)
        if len(margins) == 0:
            return (ops.to_device(np.zeros(margins.shape)),) * 2
        result = self._function(
            self._shapes.labels(ops.to_host(labels)), self._shapes.outputs(margins)
        )
        return self._checked(ops, result, len(margins), margins.shape[1])

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        """Call the function on this rank's rows. If it raises on one rank, it raises on all."""
        ops, ranks, weights = rows.ops, rows.ranks, rows.weights
        with ranks.together():
            gradients, hessians = self.gradients(ops, rows.labels, margins)
        if weights is not None:
            # A masked label arrives as zero, of which the function may have made anything.
            known = ops.xp.astype(weights, ops.xp.float64) > 0
            gradients = ops.xp.where(known, gradients, 0.0)
            hessians = ops.xp.where(ops.xp.isfinite(hessians) | known, hessians, 0.0)
        return _packed(ops, ranks, gradients, hessians, weights)

    def split_lanes(self, rows: LabelledRows, lanes: Array, n_outputs: int) -> tuple[Array, int]:
        ops, ranks = rows.ops, rows.ranks
        own, method = ops.to_host(lanes).astype(np.float64), self._function.split_gradients
        pair, width = None, 0
        with ranks.together():
            if len(own):
                hessians = np.broadcast_to(own[:, n_outputs:], (len(own), n_outputs)).copy()
                pair = self._checked(ops, method(own[:, :n_outputs], hessians), len(own), None)
                width = pair[0].shape[1]
        widths = set(ranks.allgather_objects(width)) - {0}
        with ranks.together():
            if len(widths) != 1:
                raise ParameterError(f"The split gradients of {self.name} must have one width.")
        width = widths.pop()
        gradients, hessians = pair or (ops.to_device(np.zeros((0, width))),) * 2
        return _packed(ops, ranks, gradients, hessians, None), width

    def _checked(
        self, ops: ArrayOps, result: Any, n_rows: int, n_outputs: int | None
    ) -> tuple[Array, Array]:
        """Return the function's result as two (rows, outputs) device arrays."""
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ParameterError(f"The objective {self.name} must return a pair, (grad, hess).")
        arrays = [np.asarray(values, np.float64) for values in result]
        gradients, hessians = (
            array[:, None] if array.ndim < 2 and array.shape else array for array in arrays
        )
        shape = n_rows, n_outputs or (gradients.shape or (1,))[-1]
        if gradients.shape != shape or hessians.shape not in (shape, (n_rows, 1)):
            raise ParameterError(
                f"The objective {self.name} returned grad of shape {arrays[0].shape} and hess of "
                f"shape {arrays[1].shape}, for {n_rows} rows and {shape[1]} outputs."
            )
        # A loss that is not convex would otherwise step uphill.
        hessians = np.where(np.isfinite(hessians), np.maximum(hessians, 0.0), np.nan)
        return ops.to_device(gradients), ops.to_device(np.broadcast_to(hessians, shape))


def _packed(
    ops: ArrayOps, ranks: Collective, gradients: Array, hessians: Array, weights: Array | None
) -> Array:
    """Return the weighted lanes, with one for the Hessians if every rank finds them equal."""
    unequal = bool(ops.xp.any(hessians != hessians[:, :1]))
    if not ranks.allreduce(np.array([unequal], np.int64), "max")[0]:
        hessians = hessians[:, :1]
    return ops.map_rows(partial(pack_gradients, ops), gradients, hessians, weights)


class CallableMetric(Metric):
    """``function(y_true, y_pred[, sample_weight])``, on all ranks' rows together.

    Lower is better, unless the function has a true attribute ``higher_is_better``. scikit-learn's
    functions and scorers have their own direction.
    """

    def __init__(
        self, function: Callable[..., Any], task: Task, flat: bool, threshold: float
    ) -> None:
        from .scorers import from_scikit_learn  # Only training may import scikit-learn.

        known = from_scikit_learn(function, task, threshold)
        self._function, self.name, rises = known or (function, callable_name(function), False)
        self.tasks = (task,)
        self.higher_is_better = bool(getattr(function, "higher_is_better", rises))
        self._shapes = _UserShapes(task, flat)

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        """Return the value that rank 0 finds, so that all ranks stop or go on together."""
        ranks = rows.ranks

        def gathered(array: Array) -> HostArray:
            return np.concatenate(rows.collective.allgather(rows.ops.to_host(array)))

        labels = gathered(rows.ops.xp.astype(rows.labels, rows.ops.xp.float64))
        options = {}
        if rows.weights is not None:
            weights = gathered(rows.weights).astype(np.float64)
            labels = np.where(weights > 0, labels, np.nan)
            if not np.isin(weights, (0, 1)).all():
                options["sample_weight"] = weights[:, 0] if weights.shape[1] == 1 else weights
        y_true, y_pred = self._shapes.labels(labels), self._shapes.outputs(gathered(predictions))
        with ranks.together():
            result = self._function(y_true, y_pred, **options) if ranks.rank == 0 else 0.0
            if isinstance(result, tuple):
                raise ParameterError(
                    f"The metric {self.name} must return only its value, not a tuple. If higher "
                    "is better, set the function's attribute higher_is_better to True."
                )
            value = float(result)
        return float(ranks.broadcast(np.array([value]), 0)[0])
