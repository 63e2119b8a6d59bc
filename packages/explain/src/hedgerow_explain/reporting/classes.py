"""The chapter on a classifier: whether its chances hold, and which answers it gets wrong."""

from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import Flags, Floats
from hedgerow.toolkit import counted, quantity
from hedgerow_explain.layout import Section
from hedgerow_explain.words import joined, percent, shortened

from .bins import bins_of
from .content import Chapter, Picture
from .outcomes import Outcomes
from .pictures import GREY, add_diagonal, add_histogram, name_rows, named, new_plot, picture

_MOST_LISTED: Final = 10
#: The listed thresholds flag these multiples of the number of positives.
_FLAGGED_MULTIPLES: Final = (0.25, 0.5, 1, 1.5, 2, 3)
#: A threshold that catches fewer of the positives than this hardly flags anything.
_FEW_CAUGHT: Final = 0.1
#: A class that this many rows have should be the answer for at least one row.
_ROWS_TO_EXPECT_ONE: Final = 20


def two_classes(outcomes: Outcomes, observed: Floats) -> Chapter:
    """Return the chapter on a binary classifier, or on all labels of a multi-label one together."""
    model, is_known = outcomes.sample.model.original, outcomes.weights > 0
    chances, truths, weights = (
        a[is_known] for a in (outcomes.predicted, observed, outcomes.weights)
    )
    curve, is_binary = _Curve(chances, truths, weights), model.targets.task == "binary"
    now, cases = curve.at(model.threshold), "rows" if is_binary else "labels"
    threshold = f"{quantity(100 * model.threshold)}%"
    text = (
        f"Of these rows, {percent(curve.rate)} are positive: they have {outcomes.subject(0)}."
        if is_binary
        else f"Each row has {observed.shape[1]:,} labels to answer, of which "
        f"{percent(curve.rate)} are positive. The pictures take them all together."
    )
    text += (
        f" The model flags one if its chance is above {threshold}. "
        f"That catches {percent(now.caught)} of the positives"
        + (f", and {percent(now.right)} of the flags are right." if now.flagged else ".")
    )
    chapter = Chapter("Chances and thresholds", text)
    if now.caught < _FEW_CAUGHT:
        advice = "threshold='f1'" if is_binary else "a lower threshold"
        chapter.doubts.append(
            f"At its threshold of {threshold} the model catches only "
            f"{percent(now.caught)} of the positives, so its share of right answers says little. "
            f"Fit it with {advice}, or use the chances themselves."
        )
    add_calibration(
        chapter, chances, truths, weights, "predicted chance", "share that are positive"
    )
    chapter.pictures.append(_threshold_picture(curve, model.threshold, cases))
    chapter.tables.append(_threshold_table(curve, model.threshold, cases))
    if not is_binary:
        _add_each_class(chapter, outcomes, observed, outcomes.predicted > model.threshold, "label")
    return chapter


def many_classes(outcomes: Outcomes, observed: Floats) -> Chapter:
    """Return the chapter on a multiclass model."""
    chances, weights = outcomes.predicted, outcomes.weights[:, 0]
    truths, answers, n_classes = observed.argmax(axis=1), chances.argmax(axis=1), chances.shape[1]
    is_right = (truths == answers) * 1.0
    chapter = Chapter(
        "Right and wrong classes",
        f"The model answers with the likeliest of {n_classes:,} classes, and is right for "
        f"{percent(np.average(is_right, weights=weights))} of these rows.",
    )
    labels = "chance that the model gives its own answer", "share of answers that are right"
    add_calibration(chapter, chances.max(axis=1), is_right, weights, *labels)
    _add_each_class(chapter, outcomes, observed, answers[:, None] == np.arange(n_classes), "class")
    pairs, places = np.unique(truths * n_classes + answers, return_inverse=True)
    sizes, (rows, columns) = np.bincount(places, weights), np.divmod(pairs, n_classes)
    shares = sizes / np.bincount(truths, weights)[rows]
    if n_classes <= _MOST_LISTED:
        table = np.zeros((n_classes, n_classes))
        table[rows, columns] = shares
        chapter.pictures.append(_confusion_picture(table, outcomes.names))
    elif commonest := [at for at in np.argsort(-sizes, kind="stable") if rows[at] != columns[at]]:
        names = outcomes.names
        listed = [(names[rows[at]], names[columns[at]], shares[at]) for at in commonest[:5]]
        header = "true class", "answer", "share of the true class"
        chapter.tables.append(Section("The commonest mistakes", header, listed))
    return chapter


def add_calibration(
    chapter: Chapter, chances: Floats, truths: Floats, weights: Floats, *labels: str
) -> None:
    """Add a picture of how often things happen by their predicted chance, and any doubt of it."""
    # Bins of equal size alone would hide the high chances of a rare class among the low ones.
    by_size = bins_of(chances[:: len(chances) // 200_000 + 1], 6).lowest
    edges = np.union1d(by_size[np.abs(by_size - 0.5) > 0.4], np.arange(1, 10) / 10)
    bins = bins_of(edges.searchsorted(chances, "right"), len(edges) + 1)
    predicted, observed = bins.means(chances, weights), bins.means(truths, weights)
    n_rows, shares = bins.effective_rows(weights), bins.sums(weights) / weights.sum()
    # Wilson's interval has a width even where nothing happened.
    middles = (observed * n_rows + 2) / (n_rows + 4)
    reach = 2 * np.sqrt(n_rows * observed * (1 - observed) + 1) / (n_rows + 4)
    is_shown = n_rows >= min(5, n_rows.max())
    ax = new_plot(*labels, shares="xy")
    ax.vlines(predicted[is_shown], (middles - reach)[is_shown], (middles + reach)[is_shown], lw=1)
    ax.plot(predicted[is_shown], observed[is_shown], "o")
    add_diagonal(ax)
    note = (
        "Each dot is a group with about the same chance. On the dashed line, things happen as "
        "often as the model says. A bar shows how far luck could move its dot."
    )
    chapter.pictures.append(picture(ax, "Can the chances be trusted?", note))
    gap, rate = shares @ np.abs(observed - predicted), shares @ observed
    luck = shares @ np.sqrt((predicted * (1 - predicted)).clip(0) / n_rows)
    if gap > 2 * luck + max(0.01, 0.15 * min(rate, 1 - rate)):
        chapter.doubts.append(
            f"The predicted chances are not what happens in these rows: they are off by "
            f"{100 * gap:.1f} percentage points on average. Do not read them as probabilities."
        )


class _Flagging(NamedTuple):
    """What a threshold does, as shares."""

    flagged: Any
    caught: Any
    right: Any  #: of the flags, or NaN if there are none


class _Curve:
    """The weight and the positive weight above any threshold."""

    def __init__(self, chances: Floats, truths: Floats, weights: Floats) -> None:
        order = np.argsort(-chances, kind="stable")
        self.falling = chances[order]
        self._flagged = np.cumulative_sum(weights[order], include_initial=True)
        self._caught = np.cumulative_sum((weights * truths)[order], include_initial=True)
        self.rate = self._caught[-1] / self._flagged[-1]

    def at(self, thresholds: Any) -> _Flagging:
        counts = (-self.falling).searchsorted(-thresholds, "left")
        flagged, caught = self._flagged[counts], self._caught[counts]
        right = caught / np.where(flagged > 0, flagged, np.nan)
        return _Flagging(flagged / self._flagged[-1], caught / self._caught[-1], right)

    def flagging(self, share: float) -> float:
        """Return a threshold that flags about this share of the weight."""
        count = self._flagged.searchsorted(share * self._flagged[-1])
        return float(self.falling[min(count, len(self.falling) - 1)])


def _threshold_picture(curve: _Curve, threshold: float, cases: str) -> Picture:
    thresholds = np.linspace(0, max(curve.falling[0], threshold), 200)
    found, ax = curve.at(thresholds), new_plot("threshold", shares="xy")
    ax.plot(thresholds, found.caught, **named("positives caught"))
    ax.plot(thresholds, found.right, **named("flags right"))
    ax.plot(thresholds, found.flagged, **named(f"{cases} flagged"))
    ax.axvline(threshold, color=GREY, linestyle="--", linewidth=1)
    ax.set_ylim(-0.02, 1.02)
    note = (
        "A lower threshold catches more of the positives (recall), but fewer of its flags are "
        "right (precision). The dashed line is the model's threshold."
    )
    return picture(ax, "What would another threshold do?", note)


def _threshold_table(curve: _Curve, own: float, cases: str) -> Section:
    shares = [curve.rate * times for times in _FLAGGED_MULTIPLES if curve.rate * times < 1]
    thresholds = {own, *(float(f"{curve.flagging(share):.2g}") for share in shares)}
    rows = []
    for threshold in sorted(thresholds, reverse=True):
        flagged, caught, right = curve.at(threshold)
        name = f"{quantity(100 * threshold)}%" + " (the model's)" * (threshold == own)
        if flagged or threshold == own:
            rows.append((name, percent(flagged), caught, right if flagged else "no flags"))
    header = "threshold", f"{cases} flagged", "positives caught", "flags that are right"
    return Section("Some thresholds", header, rows)


def _add_each_class(
    chapter: Chapter, outcomes: Outcomes, observed: Floats, is_given: Flags, noun: str
) -> None:
    """Add a table of the classes or labels with the most misses, and a picture if they are many."""
    weights = outcomes.weights
    true, given, both = (
        (weights * a).sum(axis=0) for a in (observed, is_given, observed * is_given)
    )
    present, counts = np.flatnonzero(true), np.count_nonzero(observed * weights, axis=0)
    worst = present[np.argsort((both - true)[present], kind="stable")][:_MOST_LISTED]
    rows = [
        (
            outcomes.names[at],
            f"{counts[at]:,}",
            both[at] / true[at],
            both[at] / given[at] if given[at] else "never given",
        )
        for at in worst
    ]
    if len(ignored := np.flatnonzero((given == 0) & (counts >= _ROWS_TO_EXPECT_ONE))):
        names = joined([outcomes.names[at] for at in ignored[np.argsort(-counts[ignored])]], 60)
        chapter.doubts.append(f"The model never gives some answers that many rows need: {names}.")
    notes, plural = [], "classes" if noun == "class" else "labels"
    if len(present) > len(worst):
        notes.append(f"{len(present) - len(worst):,} more have fewer misses.")
        ax = new_plot(
            f"share of a {noun}'s rows that are found",
            f"share of the {counted(len(present), noun, plural)}",
            shares="xy",
        )
        add_histogram(ax, both[present] / true[present])
        note = f"The further right, the more of a {noun}'s rows the model finds."
        chapter.pictures.append(picture(ax, f"How well is each {noun} found?", note))
    if n_absent := len(true) - len(present):
        notes.append(f"These rows have no example of {counted(n_absent, 'other')}.")
    header = noun, "rows that have it", "found (recall)", "right when given (precision)"
    title = f"Each {noun}, from the one with the most misses"
    chapter.tables.append(Section(title, header, rows, " ".join(notes)))


def _confusion_picture(shares: Floats, names: list[str]) -> Picture:
    ax, places = new_plot("answer", "true class"), range(len(names))
    short = [shortened(name, 18) for name in names]
    ax.figure.set_figheight(3.6)
    ax.pcolormesh(places, places, shares, cmap="Greens", vmin=0, vmax=1)
    name_rows(ax, short)
    tilt = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, short, **(tilt if len(names) * max(map(len, short)) > 36 else {}))
    ax.grid(False)
    for row, column in np.argwhere(shares >= 0.005):
        colour = "white" if (share := shares[row, column]) > 0.6 else "black"
        ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, size=7.5)
    note = "A row has the answers for one true class, in percent. The diagonal has the right ones."
    return picture(ax, "Which classes are mixed up?", note)
