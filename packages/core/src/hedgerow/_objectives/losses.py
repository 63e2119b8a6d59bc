"""The built-in objectives. To add one, write its class here and list it in `OBJECTIVES`."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, Floats, LabelledRows, Objective, numerics
from hedgerow.interfaces.numerics import MIN_HESSIAN

#: Keeps the base margin finite for a label that is never, or always, set.
_MIN_RATE: Final = 1e-7


class SquaredError(Objective):
    name = "reg:squarederror"
    tasks = ("regression",)
    default_metric = "rmse"
    scales_targets = True

    def base_margin(self, rows: LabelledRows) -> Floats:
        return _mean_labels(rows)

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        return margins - labels, ops.xp.ones_like(margins[:, :1])


class Logistic(Objective):
    name = "binary:logistic"
    tasks = ("binary", "multilabel")
    default_metric = "logloss"

    def base_margin(self, rows: LabelledRows) -> Floats:
        rate = np.clip(_mean_labels(rows), _MIN_RATE, 1 - _MIN_RATE)
        return numerics.log(rate / (1 - rate))

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        chance = self.predict(ops, margins)
        return chance - labels, ops.xp.clip(chance * (1.0 - chance), MIN_HESSIAN, None)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return 1.0 / (1.0 + ops.exp(-margins))


class Softmax(Objective):
    name = "multi:softprob"
    tasks = ("multiclass",)
    default_metric = "mlogloss"

    def base_margin(self, rows: LabelledRows) -> Floats:
        logs = numerics.log(np.maximum(_mean_labels(rows), _MIN_RATE))
        centred: Floats = logs - numerics.ordered_sum(logs) / len(logs)
        return centred

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        chance = self.predict(ops, margins)
        # Twice the diagonal bounds the full Hessian, since all classes step at once.
        return chance - labels, ops.xp.clip(2.0 * (chance * (1.0 - chance)), MIN_HESSIAN, None)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        powers = ops.exp(margins - ops.xp.max(margins, axis=1, keepdims=True))
        return powers / numerics.ordered_sum(powers)[:, None]


def _mean_labels(rows: LabelledRows) -> Floats:
    return rows.column_means(lambda labels: labels)


OBJECTIVES: Final[tuple[type[Objective], ...]] = (SquaredError, Logistic, Softmax)
