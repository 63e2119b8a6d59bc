"""Poisson, gamma and Tweedie deviance metrics. A label outside the distribution gives NaN."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from hedgerow.interfaces import Array, ArrayOps, LabelledRows, Metric

#: Keeps logarithms and ratios finite at a label of zero, or where another loss predicts below it.
_TINY = 1e-150


class _Deviance(Metric):
    tasks = ("regression",)
    takes_zero = True

    @abstractmethod
    def _half(self, ops: ArrayOps, labels: Array, means: Array) -> Array:
        """Return half the deviance of each cell."""

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        ops, xp = rows.ops, rows.ops.xp
        if rows.mean(lambda y: xp.astype(y < 0 if self.takes_zero else y <= 0, xp.float64)):
            return math.nan
        return 2 * rows.mean(
            lambda y, p: self._half(ops, xp.clip(y, _TINY, None), xp.clip(p, _TINY, None)),
            predictions,
        )


class PoissonDeviance(_Deviance):
    name = "poisson-deviance"

    def _half(self, ops: ArrayOps, labels: Array, means: Array) -> Array:
        return labels * (ops.log(labels) - ops.log(means)) + (means - labels)


class GammaDeviance(_Deviance):
    name = "gamma-deviance"
    takes_zero = False

    def _half(self, ops: ArrayOps, labels: Array, means: Array) -> Array:
        return (ops.log(means) - ops.log(labels)) + (labels / means - 1.0)


@dataclass
class TweedieDeviance(_Deviance):
    name = "tweedie-deviance"

    power: float = 1.5

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(parameters.get("tweedie_variance_power", 1.5))

    def _half(self, ops: ArrayOps, labels: Array, means: Array) -> Array:
        if self.power == 1:
            return PoissonDeviance()._half(ops, labels, means)
        falling, rising, logs = 1 - self.power, 2 - self.power, ops.log(means)
        own = ops.xp.where(labels > _TINY, ops.exp(ops.log(labels) * rising), 0.0)
        pull = labels * ops.exp(logs * falling) / falling
        return (own / (falling * rising) - pull) + ops.exp(logs * rising) / rising
