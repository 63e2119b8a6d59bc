"""The accelerated failure time model: the logarithm of a time is noise less the margin."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final, NamedTuple, Self

import numpy as np

from hedgerow.interfaces import (
    Array,
    ArrayOps,
    Floats,
    LabelledRows,
    Metric,
    Objective,
    ParameterError,
    Sums,
    numerics,
)

from .cox import Cox
from .hosted import HostMath, column_on_host, lanes_of, mean_over
from .noise import NOISES, Noise

#: Bounds whose logarithms are closer are one time, for which the density is more accurate.
_NARROW: Final = 1e-6

_MOST_NEWTON_STEPS, _SETTLED = 50, 1e-3

#: The far end of an interval counts as at most this many scales away.
_FARTHEST: Final = 100.0


class Terms(NamedTuple):
    """For each row: a negative log-likelihood, its derivative by the margin, and a Hessian."""

    loss: Floats
    gradient: Floats
    hessian: Floats


class LogTimes:
    """The logarithms of the bounds, and which rows have each kind of censoring."""

    def __init__(self, rows: LabelledRows) -> None:
        assert rows.bounds is not None
        positive = rows.bounds[rows.bounds > 0]
        least = -rows.collective.allreduce(np.array([-positive.min(initial=np.inf)]), "max")[0]
        # A time of zero has no logarithm. It says that the event came before any other time.
        lower, upper = rows.bounds.T
        upper = np.maximum(upper, least if least < np.inf else 1.0)
        has_lower, has_upper = lower > 0, upper < np.inf
        self.lower = numerics.log(np.where(has_lower, lower, np.where(has_upper, upper, 1.0)))
        self.upper = np.where(has_upper, numerics.log(np.where(has_upper, upper, 1.0)), self.lower)
        is_narrow, has_both = self.upper - self.lower < _NARROW, has_lower & has_upper
        self.kinds: dict[tuple[bool, bool], Sums] = {
            (True, False): np.flatnonzero(has_lower & ~has_upper),
            (False, True): np.flatnonzero(~has_lower & has_upper),
            (True, True): np.flatnonzero(has_both & ~is_narrow),
            (False, False): np.flatnonzero(has_both & is_narrow),
        }


@dataclass
class AcceleratedFailure(Objective):
    """The margin is the negative logarithm of the median time, so that it rises with the risk."""

    name = "survival:aft"
    tasks = ("survival",)
    default_metric = "aft-nloglik"
    link = "exp"

    distribution: str = "normal"
    scale: float = 1.0

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Take the noise that is set. A fit chooses the rest before its first round."""
        given = {
            "distribution": parameters.get("aft_loss_distribution"),
            "scale": parameters.get("aft_loss_distribution_scale"),
        }
        return cls(**{name: value for name, value in given.items() if value is not None})

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        raise NotImplementedError("A row's gradient depends on its bounds: use weighted_lanes.")

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        return lanes_of(rows, *self.terms(rows, column_on_host(rows, margins))[1:])

    def base_margin(self, rows: LabelledRows) -> Floats:
        return np.array([self.best_shift(rows, np.zeros(len(rows.labels)))])

    def intercept(self, rows: LabelledRows, offsets: Array) -> Floats:
        return np.array([self.best_shift(rows, column_on_host(rows, offsets))])

    predict = Cox.predict

    def best_shift(self, rows: LabelledRows, margins: Floats, shift: float | None = None) -> float:
        """Return the likeliest constant to add to the margins, sought from `shift`."""
        if shift is None:
            shift = -mean_over(rows, rows.prepared(LogTimes).upper + margins)
        for _ in range(_MOST_NEWTON_STEPS):
            slope, curvature = (mean_over(rows, t) for t in self.terms(rows, margins + shift)[1:])
            shift -= (step := slope / max(curvature, numerics.MIN_HESSIAN))
            if abs(step) < _SETTLED * self.scale:
                break
        return shift

    def terms(self, rows: LabelledRows, margins: Floats) -> Terms:
        times, noise = rows.prepared(LogTimes), NOISES[self.distribution](rows.ops)
        terms = np.zeros((3, len(margins)))
        for (is_after, is_before), at in times.kinds.items():
            if not len(at):
                continue
            low, high = ((own[at] + margins[at]) / self.scale for own in (times.lower, times.upper))
            terms[:, at] = _standard_terms(noise, low, high, is_after, is_before)
        exact = times.kinds[False, False]
        terms[0, exact] += times.lower[exact] + noise.log(np.array([self.scale]))
        return Terms(terms[0], terms[1] / self.scale, terms[2] / (self.scale * self.scale))

    def survival(self, ops: ArrayOps, margins: Floats, times: Floats) -> Floats:
        """Return the chance that each row's event is later than each time, as (rows, times)."""
        noise, is_positive = NOISES[self.distribution](ops), times > 0
        logs = numerics.log(np.clip(times, 1e-300, 1e300))
        z = (margins[:, None] + logs) / self.scale
        chances = noise.exp(noise.log_above(z.ravel())).reshape(z.shape)
        return np.where(is_positive, chances, 1.0)

    def pilot_loss(self, rows: LabelledRows, predictions: Array) -> float:
        return float(numerics.exp(np.array([AftLoss(self)(rows, predictions)]))[0])


def _standard_terms(
    noise: Noise, low: Floats, high: Floats, is_after: bool, is_before: bool
) -> Terms:
    """Return the terms of a value after `low`, before `high`, both, or else exactly at `low`."""
    least, most = noise.limits
    misses = [low] * (is_after or not is_before) + [-high] * (is_before or not is_after)
    reach = np.maximum(np.max(misses, axis=0), 1.0)
    beyond = np.maximum(low - most, 0.0) + np.minimum(high - least, 0.0)
    low, high = np.maximum(low - beyond, -_FARTHEST), np.minimum(high - beyond, _FARTHEST)
    if not (is_after or is_before):
        chance, (gradient, hessian) = noise.log_density(low), noise.slope_and_curvature(low)
    else:
        if is_after and is_before:
            chance = noise.log_between(low, high)
        else:
            chance = noise.log_above(low) if is_after else noise.log_below(high)
        gradient, hessian = np.zeros((2, len(low)))
        for sign, end in [(1, low)] * is_after + [(-1, high)] * is_before:
            share = sign * noise.exp(noise.log_density(end) - chance)
            gradient += share
            hessian -= share * noise.slope_and_curvature(end)[0]
        hessian += gradient * gradient
    # Where the loss is nearly straight, a step goes as far as the row's time and no further.
    hessian = np.maximum(hessian, abs(gradient) / reach)
    return Terms(gradient * beyond - chance, gradient, np.maximum(hessian, numerics.MIN_HESSIAN))


class AftLoss(Metric):
    """The mean negative log-likelihood of the times under the accelerated failure time model."""

    name = "aft-nloglik"
    tasks = ("survival",)

    def __init__(self, model: AcceleratedFailure) -> None:
        self._model = model

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        if parameters.get("objective") in (None, Cox.name):
            raise ParameterError(f"The metric {cls.name!r} is for objective='survival:aft'.")
        return cls(AcceleratedFailure.from_parameters(parameters))

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        margins = HostMath(rows.ops).log(column_on_host(rows, predictions))
        return mean_over(rows, self._model.terms(rows, margins).loss)
