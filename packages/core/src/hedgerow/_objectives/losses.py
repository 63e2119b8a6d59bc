"""The built-in objectives. To add one, write its class here and list it in `OBJECTIVES`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Final, Self

import numpy as np

from hedgerow.interfaces import (
    Array,
    ArrayOps,
    Finishing,
    Floats,
    LabelledRows,
    LabelRule,
    Objective,
    Task,
    numerics,
)
from hedgerow.interfaces.formulas import huber_terms, pinball_terms, tweedie_terms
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


class SquaredLogError(Objective):
    """Squared log error, whose margin is ``log(1 + prediction)``, so that the loss is a parabola.

    XGBoost's margin is the prediction itself, whose Hessians vanish for large labels.
    """

    name = "reg:squaredlogerror"
    tasks = ("regression",)
    default_metric = "rmsle"
    link = "expm1"
    label_rule = LabelRule("above -1", lambda labels: labels > -1)

    def base_margin(self, rows: LabelledRows) -> Floats:
        return rows.column_means(lambda labels: rows.ops.log(labels + 1.0))

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        return margins - ops.log(labels + 1.0), ops.xp.ones_like(margins[:, :1])

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return ops.exp(margins) - 1.0


@dataclass
class PseudoHuber(Objective):
    """The pseudo-Huber loss, with the Hessian of the parabola above it so that no step overshoots.

    Where the slope is below a target's spread, the loss is magnified by their ratio. Otherwise
    its Hessians would vanish beside `reg_lambda` and `min_child_weight`, and nothing be learnt.
    It starts at the median, which is the zero of its scaled targets.
    """

    name = "reg:pseudohubererror"
    tasks = ("regression",)
    default_metric = "mphe"
    scales_targets = True
    is_robust = True

    slope: Any = 1.0

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(parameters["huber_slope"])

    def scaled(self, scale: Floats) -> Self:
        return replace(self, slope=self.slope / scale)

    def units(self, scale: Floats) -> tuple[Floats, Floats]:
        shrink = np.minimum(self.slope, 1.0)
        return scale * shrink, scale * np.sqrt(shrink)

    def loss_settings(self, n_outputs: int) -> Floats:
        slope = np.broadcast_to(self.slope, n_outputs)
        return np.stack((slope, 1 / np.minimum(slope, 1.0)))

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        slope, factor = map(ops.to_device, self.loss_settings(margins.shape[1]))
        return huber_terms(labels, margins, slope, factor, ops.xp.sqrt)


class _Pinball(Objective):
    """A loss whose leaves are quantiles. Its gradients only choose the splits, and have no unit."""

    tasks = ("regression",)
    scales_targets = True
    is_robust = True

    def units(self, scale: Floats) -> tuple[Floats, Floats]:
        return np.ones_like(scale), np.ones_like(scale)

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        above, below = map(ops.to_device, self.loss_settings(margins.shape[1]))
        slopes, _ = pinball_terms(labels, margins, above, below, ops.xp.where)
        return slopes, ops.xp.ones_like(margins[:, :1])


class AbsoluteError(_Pinball):
    name = "reg:absoluteerror"
    default_metric = "mae"
    leaf_quantiles = (0.5,)

    def loss_settings(self, n_outputs: int) -> Floats:
        return np.full((2, n_outputs), [[1.0], [-1.0]])


@dataclass
class Quantile(_Pinball):
    name = "reg:quantileerror"
    default_metric = "quantile"
    link = "identity"

    leaf_quantiles: tuple[float, ...] = (0.5,)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(quantile_levels(parameters))

    @property
    def finishing(self) -> Finishing | None:
        # Overfitting pulls quantiles towards the median from both sides, and leaves that in place.
        return None if self.leaf_quantiles == (0.5,) else "quantiles"

    def loss_settings(self, n_outputs: int) -> Floats:
        levels = np.resize(self.leaf_quantiles, n_outputs)
        return np.stack((1.0 - levels, -levels))

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        """Put each target's quantiles in the order of their levels, so that none cross."""
        xp, count = ops.xp, len(self.leaf_quantiles)
        if count == 1:
            return margins
        by_target = xp.reshape(margins + 0.0, (margins.shape[0], margins.shape[1] // count, count))
        places = ops.to_device(np.argsort(np.argsort(self.leaf_quantiles)))
        return xp.reshape(xp.take(xp.sort(by_target, axis=2), places, axis=2), margins.shape)


class _LogLink(Objective):
    tasks = ("regression",)
    link = "exp"
    label_rule = LabelRule("at least 0", lambda labels: labels >= 0)
    # Newton's method overshoots badly where a prediction is far from its label.
    default_max_step = 0.7
    power: float  #: of the mean, to which the variance is in proportion

    def intercept(self, rows: LabelledRows, offsets: Array) -> Floats | None:
        ops, level = rows.ops, rows.column_means(lambda _, some: some, offsets)
        centre, falling, rising = ops.to_device(level), 1 - self.power, 2 - self.power
        seen = rows.column_means(lambda y, o: y * ops.exp((o - centre) * falling), offsets)
        expected = rows.column_means(lambda _, o: ops.exp((o - centre) * rising), offsets)
        if not np.isfinite((seen, expected)).all():
            return None
        return numerics.log(np.where(seen > 0, seen / expected, _MIN_RATE)) - level

    def base_margin(self, rows: LabelledRows) -> Floats:
        means = _mean_labels(rows)
        return numerics.log(np.where(means > 0, means, _MIN_RATE))

    def loss_settings(self, n_outputs: int) -> Floats:
        return np.full((2, n_outputs), [[1.0 - self.power], [2.0 - self.power]])

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        falling, rising = self.loss_settings(1)[:, 0].tolist()
        return tweedie_terms(labels, margins, falling, rising, ops.exp)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return ops.exp(margins)


class Poisson(_LogLink):
    name = "count:poisson"
    default_metric = "poisson-deviance"
    power = 1.0


class Gamma(_LogLink):
    name = "reg:gamma"
    default_metric = "gamma-deviance"
    power = 2.0
    label_rule = LabelRule("above 0", lambda labels: labels > 0)


@dataclass
class Tweedie(_LogLink):
    name = "reg:tweedie"
    default_metric = "tweedie-deviance"

    power: float = 1.5

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(parameters["tweedie_variance_power"])


class Logistic(Objective):
    name = "binary:logistic"
    tasks: tuple[Task, ...] = ("binary", "multilabel")
    default_metric = "logloss"
    link = "sigmoid"

    def base_margin(self, rows: LabelledRows) -> Floats:
        rate = np.clip(_mean_labels(rows), _MIN_RATE, 1 - _MIN_RATE)
        return numerics.log(rate / (1 - rate))

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        chance = self.predict(ops, margins)
        return chance - labels, ops.xp.clip(chance * (1.0 - chance), MIN_HESSIAN, None)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return 1.0 / (1.0 + ops.exp(-margins))


class LogisticRegression(Logistic):
    """The logistic loss for labels that are shares or probabilities."""

    name = "reg:logistic"
    tasks = ("regression", "binary", "multilabel")
    default_metric = "rmse"
    label_rule = LabelRule("from 0 to 1", lambda labels: (labels >= 0) & (labels <= 1))


class Softmax(Objective):
    name = "multi:softprob"
    tasks = ("multiclass",)
    default_metric = "mlogloss"
    link = "softmax"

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


def quantile_levels(parameters: Mapping[str, Any]) -> tuple[float, ...]:
    return tuple(np.atleast_1d(parameters.get("quantile_alpha") or 0.5).tolist())


def _mean_labels(rows: LabelledRows) -> Floats:
    return rows.column_means(lambda labels: labels)


OBJECTIVES: Final[tuple[type[Objective], ...]] = (
    SquaredError,
    SquaredLogError,
    PseudoHuber,
    AbsoluteError,
    Quantile,
    Poisson,
    Gamma,
    Tweedie,
    Logistic,
    LogisticRegression,
    Softmax,
)
