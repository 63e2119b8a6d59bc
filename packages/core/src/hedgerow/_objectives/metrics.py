"""Metrics that are a weighted mean over cells. To add any metric, list its class in `METRICS`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final, Self

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, LabelledRows, Metric, numerics

from .by_output import F1, RSquared, threshold_of
from .curves import AreaUnderPrecisionRecall, AreaUnderRoc
from .deviances import GammaDeviance, PoissonDeviance, TweedieDeviance
from .losses import quantile_levels

#: Keeps the loss of a confident mistake finite.
_MIN_CHANCE: Final = 1e-16

#: As in XGBoost, the least that one more than a prediction counts for in a logarithm.
_MIN_SHIFTED: Final = 1e-6


class RootMeanSquaredError(Metric):
    name = "rmse"
    tasks = ("regression", "binary", "multilabel")

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        return math.sqrt(rows.mean(lambda y, p: (p - y) * (p - y), predictions))


class MeanAbsoluteError(Metric):
    name = "mae"
    tasks = ("regression", "binary", "multilabel")

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        return rows.mean(lambda y, p: abs(p - y), predictions)


class MeanAbsolutePercentageError(Metric):
    """The mean error as a share of the label, so that 0.1 is ten percent."""

    name = "mape"
    tasks = ("regression",)
    #: The least size of a label by which an error is divided. It is scikit-learn's.
    least_divisor = 2.0**-52

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        clip, least = rows.ops.xp.clip, self.least_divisor
        return rows.mean(lambda y, p: abs(p - y) / clip(abs(y), least, None), predictions)


class LightGBMPercentageError(MeanAbsolutePercentageError):
    """LightGBM's `mape` divides by at least 1, so that a label of zero does not swamp the rest."""

    name = "mape-lightgbm"
    least_divisor = 1.0


class RootMeanSquaredLogError(Metric):
    """The root mean squared error of ``log(1 + value)``. A label of -1 or less gives NaN."""

    name = "rmsle"
    tasks = ("regression",)

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        ops, xp = rows.ops, rows.ops.xp
        if rows.mean(lambda y: xp.astype(y <= -1, xp.float64)):
            return math.nan

        def loss(labels: Array, values: Array) -> Array:
            errors = ops.log(xp.clip(values + 1.0, _MIN_SHIFTED, None) / (labels + 1.0))
            return errors * errors

        return math.sqrt(rows.mean(loss, predictions))


@dataclass
class MeanPseudoHuberError(Metric):
    name = "mphe"
    tasks = ("regression",)

    slope: float = 1.0

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(parameters.get("huber_slope", 1.0))

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        def loss(labels: Array, values: Array) -> Array:
            squares = (values - labels) * (values - labels)
            return squares / (1.0 + rows.ops.xp.sqrt(1.0 + squares / self.slope / self.slope))

        return rows.mean(loss, predictions)


@dataclass
class PinballLoss(Metric):
    name = "quantile"
    tasks = ("regression",)

    levels: tuple[float, ...] = (0.5,)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(quantile_levels(parameters))

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        xp, levels = rows.ops.xp, rows.ops.to_device(np.resize(self.levels, predictions.shape[1]))
        return rows.mean(lambda y, p: (y - p) * xp.where(y > p, levels, levels - 1.0), predictions)


class LogLoss(Metric):
    name = "logloss"
    tasks = ("binary", "multilabel")

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        ops = rows.ops
        return rows.mean(lambda y, p: _surprise(ops, ops.xp.where(y > 0, p, 1.0 - p)), predictions)


class MulticlassLogLoss(Metric):
    name = "mlogloss"
    tasks = ("multiclass",)

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        def loss(labels: Array, chances: Array) -> Array:
            return _surprise(rows.ops, numerics.ordered_sum(labels * chances)[:, None])

        return rows.mean(loss, predictions)


@dataclass
class ErrorRate(Metric):
    name = "error"
    tasks = ("binary", "multilabel")

    threshold: float = 0.5

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(threshold_of(parameters))

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        xp, cut = rows.ops.xp, self.threshold
        return rows.mean(lambda y, p: xp.astype((p > cut) != (y > 0), xp.float64), predictions)


class MulticlassErrorRate(Metric):
    name = "merror"
    tasks = ("multiclass",)

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        xp = rows.ops.xp

        def wrong(labels: Array, chances: Array) -> Array:
            return xp.astype(xp.argmax(chances, axis=1) != xp.argmax(labels, axis=1), xp.float64)

        return rows.mean(lambda y, p: wrong(y, p)[:, None], predictions)


def _surprise(ops: ArrayOps, chances: Array) -> Array:
    return -ops.log(ops.xp.clip(chances, _MIN_CHANCE, None))


METRICS: Final[tuple[type[Metric], ...]] = (
    RootMeanSquaredError,
    MeanAbsoluteError,
    MeanAbsolutePercentageError,
    LightGBMPercentageError,
    RootMeanSquaredLogError,
    RSquared,
    MeanPseudoHuberError,
    PinballLoss,
    PoissonDeviance,
    GammaDeviance,
    TweedieDeviance,
    LogLoss,
    MulticlassLogLoss,
    ErrorRate,
    MulticlassErrorRate,
    F1,
    AreaUnderRoc,
    AreaUnderPrecisionRecall,
)
