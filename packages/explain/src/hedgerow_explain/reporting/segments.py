"""The chapter on the groups of rows with the largest errors."""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray
from hedgerow.toolkit import quantity
from hedgerow_explain.layout import Section
from hedgerow_explain.words import percent

from .bins import bins_of
from .content import Chapter
from .outcomes import Outcomes
from .ranking import misplacements
from .sample import Sample
from .values import Scale

_MOST_FEATURES, _MOST_LISTED = 40, 6
_N_RANGES, _MOST_CATEGORIES = 10, 100
#: A segment has at least so many rows and this share of them, and at most the other share.
_LEAST_ROWS, _LEAST_SHARE, _MOST_SHARE = 20, 0.01, 0.35
#: Its error is at least this many times the usual, and this many standard errors above it. Hundreds
#: of segments are tried, and errors have long tails, so fewer would often be luck.
_LEAST_RATIO, _LEAST_SURPRISE = 1.2, 4.0
#: A segment is left out if it shares this part of its rows with a worse one.
_MUCH_OVERLAP: Final = 0.7


class _Segment(NamedTuple):
    error: float
    name: str
    values: str
    rows: Flags


def segments(outcomes: Outcomes) -> list[Chapter]:
    """Return the chapter, or none if the rows have no errors of their own."""
    if (measured := _errors(outcomes)) is None:
        return []
    sample, (errors, measure, show) = outcomes.sample, measured
    weights = outcomes.weights.mean(axis=1)
    usual = np.average(errors, weights=weights)
    leading = np.argsort(-sample.model.shown_gains, kind="stable")
    places = leading[np.isin(leading, sample.model.shown_at)][:_MOST_FEATURES].tolist()
    found = (own for place in places for own in _worst_of(sample, place, errors, weights))
    worst: list[_Segment] = []
    for own in sorted(found, key=lambda own: -own.error):
        is_new = all(
            (own.rows & other.rows).sum() < _MUCH_OVERLAP * own.rows.sum() for other in worst
        )
        if is_new and len(worst) < _MOST_LISTED:
            worst.append(own)
    chapter = Chapter("Where it does worst")
    if not worst:
        chapter.text = (
            "No range or category of a leading column has clearly larger errors than the rest."
        )
        return [chapter]

    chapter.text = (
        "Each leading column was searched for the range or category with the worst errors."
    )
    header, averaged = ["column", "values", "rows", measure], []
    if outcomes.observed is not None and outcomes.has_true_averages and len(outcomes.names) == 1:
        header += ["true average", "predicted"]
        averaged = [outcomes.observed[:, 0], outcomes.predicted[:, 0]]
        chapter.text += (
            " Where the true and the predicted averages agree, such rows are only harder to tell "
            "apart. Where they differ, the model leans to one side."
        )
    note = "" if outcomes.horizon is None else f"These are of the {outcomes.title(0)}."
    mean_text = percent if outcomes.are_chances else quantity
    rows = [
        [
            own.name,
            own.values,
            f"{own.rows.sum():,}",
            show(own.error),
            *(mean_text(np.average(a[own.rows], weights=weights[own.rows])) for a in averaged),
        ]
        for own in (*worst, _Segment(usual, "(all rows)", "", np.ones(len(sample), bool)))
    ]
    chapter.tables.append(Section("The segments with the largest errors", header, rows, note))
    return [chapter]


def _errors(outcomes: Outcomes) -> tuple[Floats, str, Callable[[float], str]] | None:
    """Return each row's error, the name of their mean, and the function that formats one."""
    sample, predicted, observed = outcomes.sample, outcomes.predicted, outcomes.observed
    model, weights = sample.model.original, outcomes.weights
    if model.targets.task == "ranking" and sample.rows is not None:
        return (
            misplacements(predicted[:, 0], sample.rows),
            "out of place by this share of the list",
            percent,
        )
    if observed is None:
        return None
    if model.targets.task == "multiclass":
        return (predicted.argmax(axis=1) != observed.argmax(axis=1)) * 1.0, "wrong answers", percent

    def by_row(errors: Floats) -> Floats:
        return np.asarray((errors * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-300))

    if model.targets.are_classes:
        return by_row((predicted > model.threshold) != observed), "wrong answers", percent
    sizes = np.abs(predicted - observed)
    if len(outcomes.names) == 1:
        return sizes[:, 0], "average error", percent if outcomes.are_chances else quantity
    usual = (sizes * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return (
        by_row(sizes / np.where(usual > 0, usual, 1.0)),
        "error, where each target's usual is 1",
        quantity,
    )


def _worst_of(sample: Sample, place: int, errors: Floats, weights: Floats) -> list[_Segment]:
    """Return the category or the range of a feature whose errors stand out most, if one does."""
    values = sample.column(place)
    scale = Scale.of(sample.model, place, values)
    most = _MOST_CATEGORIES if scale.is_categorical else _N_RANGES
    bins = bins_of(values, most, are_categories=scale.is_categorical)
    n_joinable = 0 if scale.is_categorical else len(bins.without_missing())
    firsts, lasts = np.triu_indices(len(bins))
    is_run = (firsts == lasts) | (lasts < n_joinable)
    firsts, lasts = firsts[is_run], lasts[is_run]

    def totals(by_row: HostArray) -> Floats:
        running = np.cumulative_sum(bins.sums(by_row), include_initial=True)
        return np.asarray(running[lasts + 1] - running[firsts])

    usual = np.average(errors, weights=weights)
    spread = np.sqrt(np.average((errors - usual) ** 2, weights=weights))
    sizes, shares = totals(weights > 0), totals(weights) / weights.sum()
    excess = totals((errors - usual) * weights)
    surprises = excess / np.maximum(spread * np.sqrt(totals(weights**2).clip(0)), 1e-300)
    means = usual + excess / np.maximum(totals(weights), 1e-300)
    counts = (sizes >= _LEAST_ROWS) & (shares >= _LEAST_SHARE) & (shares <= _MOST_SHARE)
    counts &= (means >= _LEAST_RATIO * usual) & (surprises >= _LEAST_SURPRISE)
    if not counts.any():
        return []
    best = np.where(counts, surprises, 0).argmax()
    first, last = firsts[best], lasts[best]
    text = scale.range_text(bins.lowest[first], bins.highest[last])
    return [_Segment(means[best], scale.name, text, (bins.codes >= first) & (bins.codes <= last))]
