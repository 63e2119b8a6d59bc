"""The likeliest baseline hazard for given margins, from the risk sets of all ranks."""

from itertools import pairwise
from typing import Final

import numpy as np

from hedgerow.interfaces import Flags, Floats, LabelledRows, Sums, numerics
from hedgerow.interfaces.formulas import fixed_scale

from .hosted import HostMath, weights_on_host

#: A risk set's unit is the exponential of a level, at most this far above its largest margin.
_LEVEL_SPACING: Final = 128.0

#: A margin counts as at most this far below its level, so that no ratio of risks overflows.
_DEEPEST: Final = 400.0

#: Under a scale that all groups share, the smallest term of a sum must keep this many bits.
_LEAST_BITS: Final = 30

#: Newton's method ends with a step under this share of the hazard, and errs by about its square.
_SETTLED: Final = 3e-3
_MOST_NEWTON_STEPS: Final = 50


class RiskSets:
    """The distinct times of all ranks' events, and how many of them each row outlived."""

    def __init__(self, rows: LabelledRows) -> None:
        assert rows.bounds is not None
        lower, upper = rows.bounds.T
        self.ranks, is_event = rows.collective, upper < np.inf
        own = np.unique(lower[is_event])
        self.times = np.unique(np.concatenate(self.ranks.allgather(own)))
        #: A row that is censored at the time of an event has outlived it.
        self.outlived = np.searchsorted(self.times, lower, side="right") - is_event
        #: Each row's group: twice the times that it outlived, and one more if it has an event.
        self.groups = 2 * self.outlived + is_event
        #: The rows that have an event, and the number of each one's time.
        self.events = np.flatnonzero(is_event)
        self.event_times = self.outlived[self.events]
        self.n_events = self.ranks.allreduce(
            np.bincount(self.event_times, minlength=len(self.times))
        )
        self.bits = 62 - int(self.ranks.allreduce(np.array([len(lower)]))[0]).bit_length()

    def largest(self, values: Floats, groups: Sums, n_groups: int, least: float) -> Floats:
        """Return each group's largest value on any rank, or `least` if that is larger."""
        own = np.full(n_groups, least)
        np.maximum.at(own, groups, values)
        return np.asarray(self.ranks.allreduce(own, "max"))

    def whole_sums(self, values: Floats, groups: Sums, n_groups: int) -> Sums:
        """Return each group's sum over all ranks of the whole parts, which no order changes."""
        own = np.zeros(n_groups, np.int64)
        np.add.at(own, groups, values.astype(np.int64))
        return np.asarray(self.ranks.allreduce(own))

    def sums(self, values: Floats, groups: Sums, n_groups: int) -> Floats:
        """Return each group's sum over all ranks, without rounding a small sum away."""
        # Zeros need no bits. Passing over them is slow, so it is done only if there are any.
        least = values.min(initial=np.inf) or values.min(initial=np.inf, where=values > 0)
        ends = np.array([values.max(initial=0.0), -least])
        largest, least = self.ranks.allreduce(ends, "max") * [1, -1]
        # Values of like size can share a scale, which is much quicker than one for each group.
        if least * (scale := fixed_scale(largest, self.bits)) >= 2.0**_LEAST_BITS:
            return np.asarray(self.whole_sums(values * scale, groups, n_groups) / scale)
        scales = fixed_scale(self.largest(values, groups, n_groups, 0.0), self.bits)
        return np.asarray(self.whole_sums(values * scales[groups], groups, n_groups) / scales)


class Hazards:
    """The baseline hazard at each time of an event, at its likeliest for these margins.

    A row of risk `r` outlives a time of hazard `h` with the chance `exp(-h * r)`, however many
    events share that time. This is the model of Prentice and Gloeckler, and its baseline is that
    of Kalbfleisch and Prentice.

    Each time has a level, which is a logarithm: its risks are in units of `exp(level)`, and its
    hazard in units of `exp(-level)`. So the margins may span far more than a float64 could.
    """

    def __init__(self, rows: LabelledRows, margins: Floats) -> None:
        self.sets = sets = rows.prepared(RiskSets)
        self._math, n_times = HostMath(rows.ops), len(sets.times)
        self.levels, below = _levels(sets, margins)
        self._risks = terms = self._math.exp(below)
        self._event_risks = self._risks[sets.events]
        if rows.weights is None:
            self._weights, self.event_weights = np.ones(len(sets.events)), sets.n_events * 1.0
        else:
            weights = weights_on_host(rows)
            self._weights, terms = weights[sets.events], terms * weights
            self.event_weights = sets.sums(self._weights, sets.event_times, n_times)
        censored, failing = sets.sums(terms, sets.groups, 2 * n_times + 2).reshape(-1, 2).T
        #: By time, the weighted sums of the risks of the rows that fail then, and that outlive it.
        self.failing, leaving = failing[:-1], censored + failing
        self.surviving = _sums_before(leaving[::-1], self.levels[::-1])[:0:-1]

    def likeliest(self, surviving: Floats) -> Floats:
        """Return the hazard at each time. It is zero where no row fails, or none survives."""
        sets, is_known = self.sets, (surviving > 0) & (self.failing > 0)
        failing, surviving = (np.where(is_known, own, 1.0) for own in (self.failing, surviving))
        # This is exact if a time's events have equal risks, and otherwise too low. The equation
        # below is convex, so Newton's method rises from here to its root and never overshoots.
        hazards = self._log1p(failing / surviving) * (self.event_weights * is_known) / failing
        is_open: Flags = is_known & (sets.n_events > 1)
        times, risks, weights = sets.event_times, self._event_risks, self._weights
        for _ in range(_MOST_NEWTON_STEPS):
            if not len(open_times := np.flatnonzero(is_open)):
                break
            kept = is_open[times]
            times, risks, weights = times[kept], risks[kept], weights[kept]
            groups, own = (np.cumsum(is_open) - 1)[times], hazards[open_times]
            scales = fixed_scale(self.event_weights[open_times], sets.bits)
            units = weights * scales[groups]
            pull, curvature = (
                sets.whole_sums(terms * units, groups, len(own)) / scales
                for terms in self._pulls_and_curvatures(own[groups] * risks)
            )
            # At the root, the events pull the hazard up as hard as the survivors push it down.
            push = own * surviving[open_times]
            steps = np.maximum(pull - push, 0.0) / (curvature + push)
            hazards[open_times] = own * (1 + steps)
            is_open[open_times] = steps > _SETTLED
        return np.asarray(hazards)

    def cumulative(self, hazards: Floats) -> Floats:
        """Return the sum of the hazards before each time, and then that of them all."""
        return _sums_before(np.append(hazards, 0.0), -self.levels)

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return each row's unweighted gradient, and its Hessian with the hazards held still."""
        gradients, at_events = self._exposures()
        pulls, curvatures = self._pulls_and_curvatures(at_events)
        hessians = gradients.copy()
        gradients[self.sets.events] -= pulls
        hessians[self.sets.events] += curvatures
        return gradients, hessians

    def losses(self) -> Floats:
        """Return the negative logarithm of the chance of each row's label."""
        losses, at_events = self._exposures()
        losses[self.sets.events] -= self._math.log_complement(at_events)
        return losses

    def _exposures(self) -> tuple[Floats, Floats]:
        """Return risk times hazard: over the times that each row outlived, and at each event."""
        sets, hazards = self.sets, self.likeliest(self.surviving)
        # An event that no row outlives was certain, and says nothing about the margins.
        at_events = np.where(self.surviving > 0, hazards, np.inf)[sets.event_times]
        at_events = np.minimum(at_events * self._event_risks, numerics.EXP_LIMIT)
        outlived = self.cumulative(hazards)[sets.outlived]
        outlived *= self._risks
        return outlived, at_events

    def _pulls_and_curvatures(self, exposures: Floats) -> tuple[Floats, Floats]:
        """Return the slope of `log(1 - exp(-x))` by `log(x)`, and the negative of its curvature."""
        # Below this range the subtraction would lose its digits. Above it, both are about zero.
        x = np.clip(exposures, 1e-8, numerics.EXP_LIMIT)
        pulls = x / (self._math.exp(x) - 1)
        return pulls, np.maximum(pulls * (x + pulls - 1), 0.0)

    def _log1p(self, x: Floats) -> Floats:
        return np.where(x < 1e-5, x * (1 - np.minimum(x, 1.0) / 2), self._math.log(1 + x))


def _levels(sets: RiskSets, margins: Floats) -> tuple[Floats, Floats]:
    """Return the level for each number of outlived times, and each margin less its own level."""
    ends = np.array([margins.max(initial=-np.inf), -margins.min(initial=np.inf)])
    top, depth = sets.ranks.allreduce(ends, "max")
    if not _LEVEL_SPACING <= top + depth < np.inf:
        return np.full(len(sets.times) + 1, top), margins - top
    peaks = sets.largest(margins, sets.outlived, len(sets.times) + 1, -depth)
    peaks = np.maximum.accumulate(peaks[::-1])[::-1]
    levels = np.ceil(peaks / _LEVEL_SPACING) * _LEVEL_SPACING
    return levels, np.maximum(margins - levels[sets.outlived], -_DEEPEST)


def _sums_before(values: Floats, levels: Floats) -> Floats:
    """Return the sum of the values before each. Both are in units of `exp` of a rising level."""
    sums, starts = np.zeros(len(values)), np.flatnonzero(levels[1:] > levels[:-1]) + 1
    for start, stop in pairwise([0, *starts, len(values)]):
        own = sums[start:stop]
        values[start : stop - 1].cumsum(out=own[1:])
        if start:
            fall = np.maximum(levels[start - 1 : start] - levels[start], -_DEEPEST)
            own += (sums[start - 1] + values[start - 1]) * numerics.exp(fall)
    return sums
