"""Metrics that are a weighted mean over cells. To add one, list its class in `METRICS`."""

import math
from typing import Final

from hedgerow.interfaces import Array, ArrayOps, LabelledRows, Metric, numerics

from .curves import AreaUnderPrecisionRecall, AreaUnderRoc

#: Keeps the loss of a confident mistake finite.
_MIN_CHANCE: Final = 1e-16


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


class ErrorRate(Metric):
    name = "error"
    tasks = ("binary", "multilabel")

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        xp = rows.ops.xp
        return rows.mean(lambda y, p: xp.astype((p > 0.5) != (y > 0), xp.float64), predictions)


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
    LogLoss,
    MulticlassLogLoss,
    ErrorRate,
    MulticlassErrorRate,
    AreaUnderRoc,
    AreaUnderPrecisionRecall,
)
