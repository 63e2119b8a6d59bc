"""Finding the straight line that corrects one output, from its errors on held-out rows.

A line is all that a model's `scaling` can hold, and it keeps SHAP values, exports and monotone
constraints right. Every array here is float64, with a value for each held-out row of all ranks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from hedgerow.interfaces import Flags, Floats, numerics

#: The spreads are scaled so that this many of them cover that share of held-out rows.
_SPREADS, _COVERAGE = 1.6448536269514722, 0.9

#: The slopes that are tried for a quantile, from 0.625 to 1.25. The nearest to 1 come first.
_QUANTILE_SLOPES: Final = tuple(1 + step / 128 for step in sorted(range(-48, 33), key=abs))

#: Those for a spread. The flattest come first, since on few rows spreads differ only by chance.
_SPREAD_SLOPES: Final = tuple(step / 128 for step in range(1, 161))

#: A line is clearly better than another if it gains this many standard errors.
_CLEAR: Final = 2.0

#: Reaching a quantile's level exactly may multiply the pinball loss by at most this.
_MOST_LOSS: Final = 1.005

#: Rows of like spread are judged in runs of this many, for whether they have any noise.
_RUN: Final = 20

#: For the sake of the other rows, a slope may raise the log spread of those without noise this far.
_MOST_WIDENING: Final = 0.7

#: Errors count as between these multiples of their spread, so that each has a logarithm.
_LEAST_RATIO, _MOST_RATIO = 0.01, 1e100


class Line(NamedTuple):
    """A calibrated output is `slope` times the fitted one, plus `shift`."""

    slope: float = 1.0
    shift: float = 0.0


def quantile_line(fitted: Floats, labels: Floats, weights: Floats, level: float, sign: int) -> Line:
    """Return a line that has `level` of the labels under it.

    `sign` is 1 if no label is negative, -1 if none is positive, and else 0. The line takes no
    quantile from that side of zero to the other.
    """
    regression = _QuantileRegression(fitted, labels, weights, level)
    nearest_to_zero = max(min((sign * fitted).min(), (sign * labels).min()), 0.0)
    exact, allowed = [], []
    for line in map(regression.line_with, _QUANTILE_SLOPES):
        least = -line.slope * nearest_to_zero
        if sign * line.shift >= least:
            exact.append(line)
            allowed.append(line)
        else:
            allowed.append(Line(line.slope, sign * least))
    if exact:
        line = regression.first_unless_beaten(exact)
        if regression.loss(line) <= _MOST_LOSS * regression.loss(Line()):
            return line
    # Where many labels are zero, only a much flatter line would reach the level exactly.
    return regression.first_unless_beaten(allowed)


def spread_line(fitted: Floats, offsets: Floats, errors: Floats, weights: Floats) -> Line:
    """Return the line for the logarithm of a spread, with which narrow and wide intervals hold.

    `offsets` are the user's base margin, which is added to `fitted` and is not corrected.
    `errors` are the distances from the labels to the means.
    """
    ratios = (errors * numerics.exp(-(fitted + offsets))).clip(_LEAST_RATIO, _MOST_RATIO)
    is_noisy, gap = _have_noise(fitted + offsets, ratios), 0.0
    if not is_noisy.all():
        gap = _mean(fitted[is_noisy], weights[is_noisy])
        gap -= _mean(fitted[~is_noisy], weights[~is_noisy])
    fitted, ratios, weights = fitted[is_noisy], ratios[is_noisy], weights[is_noisy]
    slopes = [slope for slope in _SPREAD_SLOPES if (1 - slope) * gap <= _MOST_WIDENING]

    # Where nine errors in ten are next to nothing, but the features do not tell which, covering
    # just those would leave a spread that says nothing of the others.
    deviation = min(np.sqrt(_mean(ratios * ratios, weights)), 1.0)
    if _quantile(ratios, weights, _COVERAGE) / _SPREADS < deviation / 4:
        ratios = np.full_like(ratios, deviation * _SPREADS)

    wanted = fitted + numerics.log(ratios / _SPREADS)
    regression = _QuantileRegression(fitted, wanted, weights, _COVERAGE)
    return regression.first_unless_beaten([regression.line_with(slope) for slope in slopes])


def _have_noise(log_spreads: Floats, ratios: Floats) -> Flags:
    """Flag the rows that are not in a run whose errors are all far within their spreads.

    A spread cannot shrink to nothing, so any factor covers the rows that have no noise. If they
    counted towards the 90%, the other rows would be left uncovered.
    """
    runs = np.array_split(log_spreads.argsort(stable=True), max(len(ratios) // _RUN, 1))
    reaches = [_quantile(ratios[run], np.ones(len(run)), _COVERAGE) for run in runs]
    # After only a few rounds even the widest spreads are too wide, so those set the standard.
    least = min(reaches[-1], _SPREADS) / 3
    flags = np.empty(len(ratios), bool)
    for run, reach in zip(runs, reaches, strict=True):
        flags[run] = reach >= least
    return flags


@dataclass(frozen=True)
class _QuantileRegression:
    """Lines from `fitted` to the quantile of `wanted` at `level`, judged by the pinball loss."""

    fitted: Floats
    wanted: Floats
    weights: Floats
    level: float

    def line_with(self, slope: float) -> Line:
        return Line(slope, _quantile(self.wanted - slope * self.fitted, self.weights, self.level))

    def loss(self, line: Line) -> float:
        return _mean(self._losses(line), self.weights)

    def first_unless_beaten(self, lines: Sequence[Line]) -> Line:
        """Return the first line, unless the one with the least loss is clearly better."""
        best = min(lines, key=self.loss)
        gains = (self._losses(lines[0]) - self._losses(best)) * self.weights
        return best if _sum(gains) > _CLEAR * np.sqrt(_sum(gains * gains)) else lines[0]

    def _losses(self, line: Line) -> Floats:
        residuals = self.wanted - line.slope * self.fitted - line.shift
        return np.maximum(self.level * residuals, (self.level - 1) * residuals)


def _quantile(values: Floats, weights: Floats, level: float) -> float:
    """Return the value that a new one is under with the chance nearest to `level`."""
    order, count = values.argsort(stable=True), len(values)
    # A new value is as likely to fall in any of the `count + 1` gaps that these leave.
    share = min((level * (count + 1) - 0.5) / count, 1.0)
    running = weights[order].cumsum()
    return float(values[order[running.searchsorted(share * running[-1])]])


def _mean(values: Floats, weights: Floats) -> float:
    return _sum(values * weights) / _sum(weights)


def _sum(values: Floats) -> float:
    """Return the sum from first to last, which rounds alike on every machine."""
    return float(values.cumsum()[-1])
