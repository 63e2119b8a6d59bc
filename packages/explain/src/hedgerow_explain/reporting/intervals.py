"""The chapter on whether predicted quantiles and spreads hold."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Flags, Floats
from hedgerow.toolkit import quantity
from hedgerow_explain.layout import Section
from hedgerow_explain.words import percent

from .bins import bins_of
from .content import Chapter, Picture
from .outcomes import Outcomes
from .pictures import GREY, add_diagonal, named, new_plot, picture

_NORMAL_LEVELS: Final = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975)
_MOST_LISTED: Final = 10


def intervals(outcomes: Outcomes, observed: Floats) -> Chapter:
    """Return the chapter. Several targets count together."""
    is_known = outcomes.weights > 0
    levels, quantiles = _quantiles(outcomes)
    quantiles, true, weights = quantiles[is_known], observed[is_known], outcomes.weights[is_known]
    # Where labels tie with a quantile, any share between these two is right.
    under, up_to = (
        np.average(own, axis=0, weights=weights)
        for own in (true[:, None] < quantiles, true[:, None] <= quantiles)
    )
    found, n_rows = levels.clip(under, up_to), len(outcomes.sample)
    chapter = Chapter(
        "Intervals",
        "A predicted quantile promises that a share of the true values lies under it. Two "
        "quantiles make an interval."
        + " All targets count together here."
        * (observed.shape[1] > 1),
    )
    ax = new_plot("promised share under the quantile", "share found under it", shares="xy")
    ax.plot(levels, found, "o")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    add_diagonal(ax)
    note = "A quantile that keeps its promise lies on the dashed line."
    chapter.pictures.append(picture(ax, "Do the quantiles hold?", note))

    rows: list[Sequence[Any]] = []
    for low in range(min(len(levels) // 2, _MOST_LISTED)):
        ends, promised = quantiles[:, [low, -1 - low]], levels[-1 - low] - levels[low]
        is_inside, widths = (ends[:, 0] <= true) & (true <= ends[:, 1]), ends[:, 1] - ends[:, 0]
        covered = np.average(is_inside, weights=weights)
        name = f"{100 * promised:.4g}%, from quantile {levels[low]:g} to {levels[-1 - low]:g}"
        width = [quantity(np.average(widths, weights=weights))] * (observed.shape[1] == 1)
        rows.append((name, covered, *width))
        if low == 0:
            # Targets differ in their units, so a width is narrow or wide among its target's.
            ranks = np.where(is_known, 0.0, np.inf)
            ranks[is_known] = widths
            ranks = (ranks.argsort(axis=0).argsort(axis=0) / is_known.sum(axis=0).clip(1))[is_known]
            chapter.pictures.append(_by_width(ranks, is_inside, weights, promised))
    if rows:
        header = ("interval", "true values inside", "average width")[: len(rows[0])]
        chapter.tables.append(Section("Coverage", header, rows))

    tails = np.minimum(levels, 1 - levels)
    allowed = 3 * np.sqrt(levels * (1 - levels) / n_rows) + 0.25 * tails
    if (excess := np.abs(found - levels) / allowed).max() > 1:
        worst = excess.argmax()
        chapter.doubts.append(
            f"The predicted quantiles do not hold in these rows: {percent(found[worst])} of the "
            f"true values are under one that promises {percent(levels[worst])}."
        )
    return chapter


def _quantiles(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """Return rising levels, and the (rows, targets, levels) predicted quantiles."""
    link = outcomes.sample.model.original.link_objective
    outputs = outcomes.sample.outputs.reshape(*outcomes.predicted.shape, -1)
    if not link.has_spread:
        order = np.argsort(link.leaf_quantiles)
        return np.array(link.leaf_quantiles)[order], outputs[..., order]
    distances = np.array([NormalDist().inv_cdf(level) for level in _NORMAL_LEVELS])
    return np.array(_NORMAL_LEVELS), outputs[..., :1] + outputs[..., 1:] * distances


def _by_width(ranks: Floats, is_inside: Flags, weights: Floats, promised: float) -> Picture:
    bins, ax = (
        bins_of(ranks, 5),
        new_plot("rows, by the width of their interval", "true values inside", shares="y"),
    )
    covered = bins.means(is_inside, weights)
    bars = ax.bar(range(len(bins)), covered, width=0.8, alpha=0.8)
    ax.bar_label(bars, list(map(percent, covered)), label_type="center", color="white")
    ax.axhline(promised, color=GREY, linestyle="--", linewidth=1, **named("promised"))
    ax.set_ylim(0, 1.02)
    ax.set_xticks([0, len(bins) - 1], ["narrowest", "widest"])
    note = "Narrow intervals should hold as often as wide ones."
    return picture(ax, f"Does the {100 * promised:.4g}% interval hold for all rows?", note)
