"""The chapter on a regression's errors."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Floats, Sums
from hedgerow.toolkit import quantity
from hedgerow_explain.layout import Section
from hedgerow_explain.words import percent

from .bins import bins_of
from .content import Chapter, Picture
from .outcomes import Outcomes
from .pictures import ORANGE, add_diagonal, add_histogram, named, new_plot, picture
from .scores import weighted_quantile

_MOST_DOTS: Final = 600
_MOST_LISTED: Final = 10
#: An average error of this share of the target's standard deviation is a bias worth a word.
_MUCH_BIAS: Final = 0.1


def residuals(outcomes: Outcomes, observed: Floats) -> Chapter:
    """Return the chapter, which of several targets lists the hardest and draws the two extremes."""
    weights, errors = outcomes.weights, outcomes.predicted - observed
    known = np.flatnonzero(weights.any(axis=0))

    def means(values: Floats) -> Floats:
        return np.asarray((values * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300))

    biases, squares, sizes = means(errors), means(errors**2), means(np.abs(errors))
    variances = means((observed - means(observed)) ** 2)
    explained = np.where(variances > 0, 1 - squares / np.where(variances > 0, variances, 1), np.nan)
    order = known[np.argsort(explained[known], kind="stable")]
    varying = order[: np.isfinite(explained[known]).sum()]
    chapter = Chapter("Errors")
    if len(outcomes.names) == 1:
        half, most = (
            weighted_quantile(np.abs(errors[:, 0]), at, weights[:, 0]) for at in (0.5, 0.9)
        )
        chapter.text = (
            f"Half of the predictions are within {quantity(half)} of the true value, and nine in "
            f"ten within {quantity(most)}. The true values average {quantity(means(observed)[0])}"
            + f", and the predictions {quantity(means(outcomes.predicted)[0])}"
            * outcomes.has_true_averages
            + "."
        )
        chapter.pictures = [
            _scatter(outcomes, observed, 0),
            _histogram(errors[:, 0], weights[:, 0]),
        ]
    elif len(varying):
        chapter.text = (
            f"Of the {len(outcomes.names):,} targets, the model explains "
            f"{outcomes.names[varying[0]]} least and {outcomes.names[varying[-1]]} most. The "
            "pictures show those two."
        )
        extremes = dict.fromkeys((varying[0], varying[-1]))
        chapter.pictures = [_scatter(outcomes, observed, target) for target in extremes]
        chapter.tables.append(_target_table(outcomes.names, order, explained, sizes, biases))
    if outcomes.level is not None:
        chapter.text += f" From here on, the prediction is that of the quantile {outcomes.level:g}."
    luck = 3 * np.sqrt(squares / np.maximum(np.count_nonzero(weights, axis=0), 1))
    is_biased = np.abs(biases) > _MUCH_BIAS * np.sqrt(variances) + luck
    if outcomes.has_true_averages and is_biased.any():
        first, n_more = int(is_biased.argmax()), is_biased.sum() - 1
        chapter.doubts.append(
            f"The predictions of {outcomes.names[first]} are too "
            f"{'high' if biases[first] > 0 else 'low'} in these rows, by "
            f"{quantity(abs(biases[first]))} on average."
            + f" Those of {n_more:,} more of the targets are off too."
            * bool(n_more)
        )
    return chapter


def _target_table(
    names: list[str], order: Sums, explained: Floats, sizes: Floats, biases: Floats
) -> Section:
    rows = [
        (
            names[at],
            explained[at] if explained[at] > 0 else "none",
            quantity(sizes[at]),
            f"{quantity(abs(biases[at]))} too {'high' if biases[at] > 0 else 'low'}",
        )
        for at in order[:_MOST_LISTED]
    ]
    rest, note = explained[order[_MOST_LISTED:]], ""
    if len(rest := rest[np.isfinite(rest)].clip(0)):
        note = f"Of {len(rest):,} more, it explains from {percent(rest[0])} to {percent(rest[-1])}."
    header = "target", "variance explained (r2)", "average error (mae)", "on average"
    return Section("Each target, from the hardest", header, rows, note)


def _scatter(outcomes: Outcomes, observed: Floats, target: int) -> Picture:
    is_known, name = outcomes.weights[:, target] > 0, outcomes.names[target]
    predicted, true, weights = (
        own[is_known, target] for own in (outcomes.predicted, observed, outcomes.weights)
    )
    dots = np.random.default_rng(0).permutation(len(true))[:_MOST_DOTS]
    bins = bins_of(predicted, int(np.clip(len(true) // 30, 2, 12)))
    ax = new_plot(f"predicted {outcomes.title(target)}", f"true {name}")
    ax.plot(predicted[dots], true[dots], ".", alpha=0.3, markeredgewidth=0, ms=6, **named("a row"))
    if (level := outcomes.level) is None:
        usual, word = bins.means(true, weights), "average"
    else:
        groups = (bins.codes == code for code in range(len(bins)))
        usual = np.array([weighted_quantile(true[own], level, weights[own]) for own in groups])
        word = "median" if level == 0.5 else f"{level:g} quantile"
    ax.plot(
        bins.means(predicted, weights), usual, "o-", color=ORANGE, **named(f"{word} of a group")
    )
    add_diagonal(ax)
    note = (
        "A perfect prediction lies on the dashed line. Where the orange line leaves it, the model "
        "leans to one side."
    )
    note += f" The dots are {len(dots):,} rows, drawn at random." * (len(dots) < len(true))
    return picture(ax, f"Predicted and true {name}", note)


def _histogram(errors: Floats, weights: Floats) -> Picture:
    ax = new_plot("prediction minus true value", "share of the rows", shares="y")
    add_histogram(ax, errors, weights)
    ax.axvline(0, color="black", linestyle="--", linewidth=1)
    note = (
        "To the right of the dashed line the prediction is too high. The outer bars take in all "
        "larger errors."
    )
    return picture(ax, "Size of the errors", note)
