"""The chapter on pairs of features whose effects depend on each other."""

from dataclasses import replace
from typing import Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import Floats, Indices, ModelFileError
from hedgerow.toolkit import counted
from hedgerow.toolkit.models import Targets, TargetScaling, by_output
from hedgerow_explain.layout import Section
from hedgerow_explain.shap import shap_values
from hedgerow_explain.words import shortened

from .content import Chapter, Picture
from .effects import Varied, average_predictions, plot_lines
from .encoded import EncodedModel
from .outcomes import Outcomes
from .pictures import picture

_LEAST_ROWS, _MOST_ROWS = 16, 200
#: The limits of the SHAP interaction values: rows times leaves, and rows times features squared.
_MOST_WORK, _MOST_CELLS = 2_000_000, 10_000_000
_MOST_LISTED, _MOST_PICTURES = 5, 3
#: A pair with less than this share of all effects is not worth a reader's time.
_LEAST_SHARE: Final = 0.005


def interactions(outcomes: Outcomes) -> Chapter:
    """Return the chapter. It is on the first target, or on the class whose chance varies most."""
    sample, chapter = outcomes.sample, Chapter("Columns that act together")
    target = int(outcomes.predicted.std(axis=0).argmax()) if outcomes.are_chances else 0
    model = sample.model.plain
    part = _affordable_part(model, target * model.outputs_per_target + outcomes.central_output)
    if part is None:
        chapter.text = "The trees are too large to work this out in a few seconds."
        return chapter
    trees = part.plain.trees
    n_rows = min(_MOST_ROWS, _MOST_WORK // len(trees.values), _MOST_CELLS // len(part.used) ** 2)
    features = sample.dense(sample.typical_rows(n_rows))[:, part.used]
    try:
        values = shap_values(part.plain, features, interactions=True).values[..., 0]
    except ModelFileError as error:
        chapter.text = str(error)
        return chapter
    places, shares = _shares(values, sample.model.shown_at[:, part.used])
    order = np.argsort(-shares, axis=None, kind="stable")[:_MOST_LISTED]
    pairs = [
        pair
        for pair in zip(*np.unravel_index(order, shares.shape), strict=True)
        if shares[pair] >= _LEAST_SHARE
    ]
    if not pairs:
        chapter.text = "No two columns act together much: each adds its own effect."
        return chapter

    chapter.text = (
        "Two columns interact if the effect of one depends on the other. Each picture shows the "
        "first one's effect for a few values of the second: look for lines that differ in shape."
    )
    rows = []
    for pair in pairs:
        first, second = sorted(
            places[list(pair)], key=lambda place: -sample.model.shown_gains[place]
        )
        rows.append(
            (*(shortened(sample.model.name(place), 60) for place in (first, second)), shares[pair])
        )
        if len(chapter.pictures) < _MOST_PICTURES:
            chapter.pictures += _pair_pictures(outcomes, target, first, second)
    note = f"From SHAP interaction values of {counted(len(features), 'row')}"
    note += f", for {outcomes.subject(target)}" * (len(outcomes.names) > 1)
    note += f", in the first {counted(len(trees), 'tree')}" * (len(trees) < model.n_rounds)
    header = "column", "with", "share of all effects"
    chapter.tables.append(Section("The strongest pairs", header, rows, f"{note}."))
    return chapter


def _affordable_part(model: Model, output: int) -> EncodedModel | None:
    """Return a model of one output, with as many of the first trees as the limits allow, if any."""
    parts = by_output(model.trees, len(model.base_margin))
    outputs, trees = parts[output if len(parts) > 1 else 0]
    trees = replace(trees, values=np.ascontiguousarray(trees.values[:, [output - outputs.start]]))
    leaves = trees.leaf_offsets[trees.node_offsets[1:]]
    first_uses = np.sort(np.unique(trees.feature, return_index=True)[1])
    widths = first_uses.searchsorted(trees.node_offsets[1:])
    fits = (_LEAST_ROWS * leaves <= _MOST_WORK) & (_LEAST_ROWS * widths**2 <= _MOST_CELLS)
    if not fits.any():
        return None
    alone = replace(
        model,
        trees=trees.between(0, int(fits.sum())),
        targets=Targets("regression", None, True, 1),
        base_margin=np.zeros(1, np.float32),
        scaling=TargetScaling.identity(1),
        needs_offsets=False,
    )
    return EncodedModel.of(alone)


def _shares(values: Floats, shown_at: Indices) -> tuple[Indices, Floats]:
    """Return the places that are shown, and above a diagonal each pair's share of all effects."""
    order = np.argsort(shown_at, axis=None, kind="stable")
    places, starts = np.unique(shown_at.ravel()[order], return_index=True)
    for axis in (1, 2):
        values = np.add.reduceat(values.take(order, axis, mode="wrap"), starts, axis)
    sizes = np.abs(values).mean(axis=0)
    return places, np.triu(2 * sizes / (sizes.sum() or 1.0), 1)


def _pair_pictures(outcomes: Outcomes, target: int, first: int, second: int) -> list[Picture]:
    """Return a pair's picture, or none if the rows all have one value of either feature."""
    along, apart = (Varied.of(outcomes.sample, place) for place in (first, second))
    if min(len(along.bins), len(apart.bins)) < 2:
        return []
    # A number with many values makes the better axis.
    if min(along, apart, key=lambda own: (own.scale.is_categorical, -len(own.bins))) is apart:
        second, along = first, apart
    apart, lines = Varied.of(outcomes.sample, second, 3), {}
    for value, setting in zip(apart.values, apart.settings, strict=True):
        means = average_predictions(outcomes, along, (apart.places, setting))
        lines[apart.scale.text(value)] = means[:, target]
    ax = plot_lines(along, lines, outcomes.title(target), outcomes.are_chances)
    note = f"Each colour is a value of {apart.scale.name}."
    return [picture(ax, f"{along.scale.name}, by {apart.scale.name}", note)]
