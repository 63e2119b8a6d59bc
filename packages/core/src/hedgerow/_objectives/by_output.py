"""R² and F1: scores that are found for each output, and then averaged."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hedgerow.interfaces import Array, Flags, Floats, LabelledRows, Metric
from hedgerow.interfaces.numerics import ordered_sum


def threshold_of(parameters: Mapping[str, Any]) -> float:
    """Return the `threshold` for a metric of classes. It is 0.5 while one is still to be chosen."""
    threshold = parameters.get("threshold")
    return threshold if isinstance(threshold, float) else 0.5


class RSquared(Metric):
    """R². A constant target scores 1 if it is predicted exactly and else 0, as in scikit-learn."""

    name = "r2"
    tasks = ("regression",)
    higher_is_better = True

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        means = rows.column_means(lambda y: y)
        centre = rows.ops.to_device(means)
        spread = rows.column_means(lambda y: (y - centre) * (y - centre))
        errors = rows.column_means(lambda y, p: (p - y) * (p - y), predictions)
        # A constant's mean is rounded, which leaves it a trace of spread.
        varies = np.sqrt(spread) > np.abs(means) * 2.0**-44
        scores = np.where(varies, 1 - errors / np.where(varies, spread, 1.0), errors == 0)
        return mean_over_outputs(rows, scores, rows.column_means(rows.ops.xp.ones_like) > 0)


@dataclass
class F1(Metric):
    """The F1 score of the second class, or the mean of the classes that occur or are predicted."""

    name = "f1"
    tasks = ("binary", "multiclass", "multilabel")
    higher_is_better = True

    is_multiclass: bool = False
    threshold: float = 0.5

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(parameters.get("task") == "multiclass", threshold_of(parameters))

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        xp = rows.ops.xp

        def chosen(chances: Array) -> Array:
            if not self.is_multiclass:
                return xp.astype(chances > self.threshold, xp.float64)
            classes = rows.ops.to_device(np.arange(chances.shape[1]))
            return xp.astype(xp.argmax(chances, axis=1)[:, None] == classes, xp.float64)

        hits = rows.column_means(lambda y, p: y * chosen(p), predictions)
        both = rows.column_means(lambda y, p: y + chosen(p), predictions)
        return mean_over_outputs(rows, 2 * hits / np.where(both > 0, both, 1.0), both > 0)


def mean_over_outputs(rows: LabelledRows, scores: Floats, is_defined: Flags) -> float:
    """Return the mean score by the targets' weights, or NaN if none with a weight has a score."""
    weights = np.where(is_defined, 1.0 if rows.output_weights is None else rows.output_weights, 0.0)
    if not weights.any():
        return math.nan
    return float(ordered_sum(np.where(weights > 0, scores, 0.0) * weights) / ordered_sum(weights))
