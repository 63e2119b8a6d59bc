"""LightGBM's objectives that turn margins into predictions as none of the built-in ones does.

An imported model needs them to predict. They also train, so that it can be continued.
"""

from hedgerow.interfaces import Array, ArrayOps, Floats, LabelledRows, Objective
from hedgerow.toolkit.objectives import Logistic, LogisticRegression


class SquareRoot(Objective):
    """LightGBM's `reg_sqrt`: squared error on the labels' square roots, which keep their signs."""

    name = "reg:lightgbm-sqrt"
    tasks = ("regression",)
    default_metric = "rmse"
    link = "square"

    def base_margin(self, rows: LabelledRows) -> Floats:
        return rows.column_means(lambda labels: _signed_roots(rows.ops, labels))

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        return margins - _signed_roots(ops, labels), ops.xp.ones_like(margins[:, :1])

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return margins * ops.xp.abs(margins)


def _signed_roots(ops: ArrayOps, labels: Array) -> Array:
    return ops.xp.sign(labels) * ops.xp.sqrt(ops.xp.abs(labels))


class Intensity(Objective):
    """LightGBM's `cross_entropy_lambda`: the logistic loss, which predicts ``-log(1 - chance)``."""

    name = "reg:lightgbm-intensity"
    tasks = ("regression",)
    default_metric = "rmse"
    link = "softplus"
    label_rule = LogisticRegression.label_rule

    def base_margin(self, rows: LabelledRows) -> Floats:
        return Logistic().base_margin(rows)

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        return Logistic().gradients(ops, labels, margins)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        xp = ops.xp
        return xp.maximum(margins, 0.0) + ops.log(1.0 + ops.exp(-xp.abs(margins)))


class OneVersusAll(Logistic):
    """LightGBM's `multiclassova`: a logistic loss for each class, with chances of any total."""

    name = "multi:lightgbm-ova"
    tasks = ("multiclass",)
    default_metric = "mlogloss"
