"""What a text's scores are fitted to, for each task."""

from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._train.fit import Fit
from hedgerow.interfaces import WORD, Array, Flags, Floats, HostArray
from hedgerow.interfaces.formulas import fixed_scale
from hedgerow.interfaces.numerics import draw, ordered_sum

from .ridge import exact_totals, whole

#: With more outputs than this, a score is for a mix of them, and each is in this many mixes.
MOST_SCORES, _MIXES = 64, 3
_MIXED_NAMES: Final = [f"mix {at + 1} of the outputs" for at in range(MOST_SCORES)]

#: This share of the labels at each end is pulled in, so that outliers do not decide a score.
_TAIL: Final = 0.005

#: A regression with few targets and many rows also gets scores for being in this share at each end.
_FEW_TARGETS, _MANY_ROWS, _END = 4, 4000, 0.15

#: A trend is strong if the means of this many periods explain this share of the variance. Each is
#: drawn towards zero as by so many rows.
_PERIODS, _STRONG_TREND, _PRIOR_ROWS = 16, 0.25, 10

#: The bits of a grade in an exact sum over a query.
_GRADE_BITS: Final = 20

#: A row weighs at most as much as this many usual ones.
_HEAVIEST: Final = 16.0


class ScoreTargets(NamedTuple):
    """The (rows, scores) values to predict, with a mean of 0 and a variance of 1."""

    names: tuple[str, ...]
    values: Floats
    weights: Floats  #: with a mean of 1 where they are not 0

    def named(self, names: Sequence[str]) -> "ScoreTargets":
        """Return the targets of these names. One that is absent has no weight."""
        places = [self.names.index(name) if name in self.names else 0 for name in names]
        is_known = np.isin(names, self.names)
        return ScoreTargets(
            tuple(names), self.values[:, places], self.weights[:, places] * is_known
        )


def targets_of(
    fit: Fit[Any], is_chosen: Flags, dates: Iterable[Floats], with_ends: bool = True
) -> ScoreTargets:
    """Return the targets of all ranks' chosen rows, on every rank. `dates` have all its rows.

    `with_ends` allows targets for a label's being among the lowest, and among the highest.
    """
    rows, objective, places = fit.train, fit.objective, np.flatnonzero(is_chosen)
    ops, step = rows.ops, objective.outputs_per_target

    def gathered(own: HostArray) -> HostArray:
        return np.concatenate(rows.collective.allgather(own))

    def by_target(array: Array) -> Floats:
        own = ops.to_host(ops.xp.take(array, ops.to_device(places), axis=0))
        return gathered(own[:, ::step].astype(np.float64))

    values, names = by_target(rows.labels), _names(fit)
    weights = np.ones((len(values), 1)) if rows.weights is None else by_target(rows.weights)
    weights = np.broadcast_to(weights, values.shape)
    if rows.offsets is not None and objective.scales_targets:
        values = values - by_target(rows.offsets)
    if rows.bounds is not None:
        values = _beyond_expected_events(gathered(rows.bounds[places]))
    elif rows.queries is not None:
        values = values - gathered(_query_means(rows)[rows.queries[places], None])
    elif rows.task == "regression":
        low, high = _quantiles(values, weights, _TAIL)
        values = np.where(low < high, values.clip(low, high), values)
    weights = _usual(weights)
    values = _standard(values, weights)
    for times in (*dates, *([] if rows.times is None else [rows.times])):
        values = _without_trend(values, weights, gathered(times[places]))
    needs_ends = objective.has_spread or any(level != 0.5 for level in objective.leaf_quantiles)
    affords_ends = len(names) <= _FEW_TARGETS and len(values) >= _MANY_ROWS
    if rows.task == "regression" and with_ends and (needs_ends or affords_ends):
        # The words of the lowest labels need not be the opposite of those of the highest.
        low, high = _quantiles(values, weights, _END)
        names += [f"{end} {name or 'values'}" for end in ("low", "high") for name in names]
        weights = np.tile(weights, 3)
        values = _standard(np.hstack((values, values <= low, values >= high)), weights)
    if len(names) > MOST_SCORES:
        values, names = _mixed(values * (weights > 0)), _MIXED_NAMES
        weights = weights.max(axis=1, keepdims=True).repeat(MOST_SCORES, axis=1)
        values = _standard(values, weights)
    return ScoreTargets(tuple(names), values, weights)


def _mixed(values: Floats) -> Floats:
    """Add each output to a few of `MOST_SCORES` sums with random signs, by which trees tell it."""
    mixed = np.zeros((MOST_SCORES, len(values)))
    for at, own in enumerate(values.T.copy()):
        for drawn in draw(WORD(at), np.arange(_MIXES)).tolist():
            mixed[drawn // 2 % MOST_SCORES] += own if drawn % 2 else -own
    return mixed.T.copy()


def _names(fit: Fit[Any]) -> list[str]:
    targets = fit.start.targets
    if targets.n_outputs == 1:
        return [""]
    if targets.task == "multiclass":
        assert targets.classes is not None
        return [f"class {own}" for own in targets.classes.tolist()]
    return list(targets.names or (f"y{at}" for at in range(targets.n_columns)))


def _beyond_expected_events(bounds: Floats) -> Floats:
    """Return martingale residuals: each row's event, less the usual hazard up to its time."""
    lower, upper = bounds.T
    has_event = upper < np.inf
    _, places = np.unique(np.where(has_event, lower / 2 + upper / 2, lower), return_inverse=True)
    at_risk = np.bincount(places)[::-1].cumsum()[::-1]
    hazards = (np.bincount(places, has_event) / at_risk).cumsum()
    return np.asarray(has_event - hazards[places])[:, None]


def _query_means(rows: Rows) -> Floats:
    """Return each query's mean grade, over all ranks' rows."""
    assert rows.queries is not None
    ranks, grades = rows.collective, rows.ops.to_host(rows.labels)[:, 0].astype(np.float64)
    ends = np.array([abs(grades).max(initial=0), rows.queries.max(initial=0)])
    largest, last = ranks.allreduce(ends, "max")
    scale = fixed_scale(largest, _GRADE_BITS)
    sums, counts = (
        ranks.allreduce(np.bincount(rows.queries, own, int(last) + 1).astype(np.int64))
        for own in (np.rint(grades * scale), None)
    )
    return np.asarray(sums / scale / counts.clip(1))


def _without_trend(values: Floats, weights: Floats, times: Floats) -> Floats:
    """Take each period's mean from the targets that have a strong trend.

    Their scores would learn which words belong to which years, and so mislead on later rows.
    """
    edges = np.sort(times)[np.arange(_PERIODS) * len(times) // _PERIODS]
    periods, values = edges.searchsorted(times, "right"), values.copy()
    (sums, units), (totals, weight_units) = whole(values * weights), whole(weights)
    for at, own in enumerate(values.T):
        weight = np.bincount(periods, totals[:, at]) * weight_units[at]
        means = np.bincount(periods, sums[:, at]) * units[at] / (weight + _PRIOR_ROWS)
        if ordered_sum(means * means * weight) > _STRONG_TREND * len(times):
            own -= means[periods]
    return _standard(values, weights)


def _quantiles(values: Floats, weights: Floats, share: float) -> Floats:
    """Return the (2, targets) labels that have this share of the known ones below, and above."""
    ends = np.zeros((2, values.shape[1]))
    for at, is_known in enumerate(weights.T > 0):
        if len(known := np.sort(values[is_known, at])):
            ends[:, at] = known[n := int(share * len(known))], known[-1 - n]
    return ends


def _usual(weights: Floats) -> Floats:
    """Return the weights with a mean of 1 where they are not 0, and none that drowns others."""
    counts = np.count_nonzero(weights, axis=0)
    for most in (_HEAVIEST, np.inf):
        means = exact_totals(weights) / counts.clip(1)
        weights = (weights / np.where(means > 0, means, 1.0)).clip(None, most)
    return weights


def _standard(values: Floats, weights: Floats) -> Floats:
    totals = exact_totals(weights).clip(1.0)
    # From a label first, so that a large mean leaves the digits that differ.
    values = values - np.take_along_axis(values, weights.argmax(axis=0)[None], axis=0)
    values = whole(values * (weights > 0))[0]
    values = values - exact_totals(values * weights) / totals
    spreads = np.sqrt(exact_totals(values * values * weights) / totals)
    return np.asarray(values / np.where(spreads > 0, spreads, 1.0))
