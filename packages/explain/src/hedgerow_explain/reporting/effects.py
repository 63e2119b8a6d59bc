"""The chapter on what each leading feature does to the prediction: its partial dependence."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Floats
from hedgerow_explain.words import percent

from .bins import Bins
from .content import Picture
from .outcomes import Outcomes
from .pictures import GREY, name_rows, named, new_plot, picture
from .sample import Sample
from .values import Scale

_MOST_TRIED, _MOST_PICTURES = 12, 9
_MOST_POINTS: Final = 24
_MOST_LINES: Final = 3
_LETTERS_ON_AN_AXIS, _FEW_VALUES = 42, 7
#: Each point is the mean over the most rows, or over fewer if they would pass this much work.
_LEAST_ROWS, _MOST_ROWS, _WORK_OF_A_POINT = 20, 400, 5e5
#: An effect is flat if it is under this share of the largest.
_FLAT: Final = 0.04
#: A text column is drawn by its commonest texts if they make up this share of the rows.
_COMMON_TEXTS: Final = 0.25
#: A true average is drawn if it has this many rows.
_ROWS_OF_A_DOT: Final = 15


@dataclass(frozen=True)
class Varied:
    """A feature, with some of the values that the rows have."""

    scale: Scale
    bins: Bins
    values: Floats  #: (points,), one for each bin
    places: list[int]  #: its own place, and those of the features that must change with it
    settings: Floats  #: (points, places)

    @classmethod
    def of(cls, sample: Sample, place: int, most: int = _MOST_POINTS) -> "Varied":
        """Return the feature at a place, with up to so many values.

        Texts that are rarely repeated are told apart by the derived feature with the most gain.
        """
        model, column = sample.model, sample.column(place)
        places = sorted(model.shown_under(place), key=lambda at: (at != place, -model.gains[at]))
        scale = Scale.of(model, place, column)
        are_rare = (
            scale.feature.is_open
            and (scale.bins(column, _MOST_POINTS).codes >= 0).mean() < _COMMON_TEXTS
        )
        if are_rare and len(places) > 1:
            places = [*places[1:], place]
            scale = Scale.of(model, places[0], column := sample.column(places[0]))
        bins = scale.bins(column, most)
        settings = sample.dense(bins.typical_rows)[:, places]
        return cls(scale, bins, settings[:, 0], places, settings)

    @property
    def note(self) -> str:
        """A sentence which says that some categories are left out, if they are."""
        if (self.bins.codes >= 0).all():
            return ""
        share = percent((self.bins.codes >= 0).mean())
        return f"These are the commonest values, which {share} of the rows have."


def effect_pictures(outcomes: Outcomes) -> list[Picture]:
    """Return a picture for each of the features with the most gain, unless its effect is flat."""
    model, effects = outcomes.sample.model, []
    gains = model.shown_gains
    # Targets in their own units are compared by how much their predictions vary.
    units = 1.0 if outcomes.are_chances else np.maximum(outcomes.predicted.std(axis=0), 1e-300)
    for place in np.argsort(-gains, kind="stable")[:_MOST_TRIED].tolist():
        if gains[place] > 0 and len((varied := Varied.of(outcomes.sample, place)).bins) > 1:
            means = average_predictions(outcomes, varied)
            effects.append((varied, means, np.ptp(means, axis=0) / units))
    least = _FLAT * max((moves.max() for _, _, moves in effects), default=0)
    drawn = [own for own in effects if own[2].max() > least][:_MOST_PICTURES]
    return [_effect_picture(outcomes, *own) for own in drawn]


def average_predictions(
    outcomes: Outcomes, varied: Varied, fixed: tuple[list[int], Floats] | None = None
) -> Floats:
    """Return the (points, targets) mean predictions of some rows that are given each value in turn.

    `fixed` has other places, and the values that all the rows get there.
    """
    sample = outcomes.sample
    rows = sample.typical_rows(
        int(np.clip(_WORK_OF_A_POINT / sample.model.row_cost, _LEAST_ROWS, _MOST_ROWS))
    )
    features, n_points = sample.dense(rows), len(varied.values)
    if fixed is not None:
        features[:, fixed[0]] = fixed[1]
    features = np.tile(features, (n_points, 1))
    features[:, varied.places] = varied.settings.repeat(len(rows), axis=0)
    margins = None if sample.margins is None else np.tile(sample.margins[rows], (n_points, 1))
    predicted = outcomes.predict(sample.model.recombined(features), margins).reshape(
        n_points, len(rows), -1
    )
    weights = sample.row_weights[rows]
    return np.asarray(np.average(predicted, axis=1, weights=weights))


def _effect_picture(outcomes: Outcomes, varied: Varied, means: Floats, moves: Floats) -> Picture:
    """Return the picture of the targets or classes that a feature moves most."""
    targets = np.argsort(-moves, kind="stable")[: _MOST_LINES if outcomes.are_chances else 1]
    if len(targets) > 1:
        lines = {outcomes.names[at]: means[:, at] for at in sorted(targets)}
        ax = plot_lines(varied, lines, "chance", are_chances=True)
        return picture(ax, varied.scale.name, varied.note)
    target, dots = int(targets[0]), None
    if outcomes.observed is not None and outcomes.has_true_averages:
        weights = outcomes.weights[:, target]
        dots = varied.bins.means(outcomes.observed[:, target], weights)
        dots[varied.bins.effective_rows(weights) < _ROWS_OF_A_DOT] = np.nan
    lines = {"" if dots is None else "effect in the model": means[:, target]}
    ax = plot_lines(varied, lines, outcomes.title(target), outcomes.are_chances, dots)
    return picture(ax, varied.scale.name, varied.note)


def plot_lines(
    varied: Varied,
    lines: dict[str, Floats],
    label: str,
    are_chances: bool,
    dots: Floats | None = None,
) -> Any:
    """Return a plot of labelled lines over a feature's values, with any true averages as rings."""
    scale, values = varied.scale, varied.values
    rings = {"color": GREY, "markerfacecolor": "none", "markersize": 5, **named("true average")}
    if scale.is_categorical:
        order = np.argsort(
            values if scale.feature.is_ordered else -next(iter(lines.values())), kind="stable"
        )
        places: Floats = np.arange(len(values), dtype=np.float64)
        ax = new_plot(label, shares="x" * are_chances)
        # Among several series, a thin line helps the eye to follow one.
        for name, line in lines.items():
            ax.plot(line[order], places, "o-", ms=6, lw=0.6 * (len(lines) > 1), **named(name))
        if dots is not None:
            ax.plot(dots[order], places, "o", **rings)
        name_rows(ax, [scale.text(value) for value in values[order]])
        return ax
    ax, is_known = new_plot(scale.name, label, shares="y" * are_chances), ~np.isnan(values)
    places = _mark_values(ax, scale, values)
    for name, line in lines.items():
        (drawn,) = ax.plot(places[is_known], line[is_known], ".-", **named(name))
        ax.plot(places[~is_known], line[~is_known], "o", color=drawn.get_color())
    if dots is not None:
        ax.plot(places, dots, "o", **rings)
    return ax


def _mark_values(ax: Any, scale: Scale, values: Floats) -> Floats:
    """Label the horizontal axis, and return where each value lies on it. Missing ones come last."""
    known = values[~np.isnan(values)]
    places, has_missing = known, len(known) < len(values)
    if not (is_even := _suit_an_even_axis(known)):
        places = np.arange(len(known), dtype=np.float64)
        ax.set_xlabel(ax.get_xlabel() + " (uneven steps)" * (len(known) > 2))
    span, texts = places[-1] - places[0] or 1.0, [scale.text(value) for value in known]
    # The share of the axis that a label takes.
    width = (2 + max(map(len, texts))) / (_LETTERS_ON_AN_AXIS - 12 * has_missing)
    if is_even and scale.is_plain and len(known) > _FEW_VALUES:
        locator = ax.xaxis.get_major_locator()
        locator.set_params(nbins=min(8, int(1 / width)), integer=bool((known % 1 == 0).all()))
        ticks = locator.tick_values(known[0], known[-1])
        ticks = ticks[(ticks >= known[0] - span / 25) & (ticks <= known[-1] + span / 25)]
        marks = {tick: scale.text(tick, 10) for tick in ticks}
    else:
        marks = {places[0]: texts[0]}
        for place, text in zip(places, texts, strict=True):
            if place - max(marks) >= width * span:
                marks[place] = text
    if has_missing:
        places = np.append(places, max(places[-1], *marks) + (0.12 + width / 2) * span)
        marks[places[-1]] = "missing"
    ax.set_xticks(list(marks), list(marks.values()))
    return places


def _suit_an_even_axis(values: Floats) -> bool:
    """Return whether rising values have no extreme ones that would leave the rest no room."""
    span, quarter = float(values[-1]) - float(values[0]), len(values) // 4
    is_drawable = 1e-12 * abs(values[0]) < span < 1e300
    return is_drawable and bool(values[-1 - quarter] - values[quarter] > 0.15 * span)
