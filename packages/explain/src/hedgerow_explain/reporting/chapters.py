"""Which chapters a report has, for its task and for the data that it was given."""

from typing import Final

import numpy as np

from hedgerow import Model
from hedgerow_explain.curves import curves_of
from hedgerow_explain.describing import column_table, overview, target_table
from hedgerow_explain.layout import Section
from hedgerow_explain.plots import plot_learning_curves
from hedgerow_explain.words import target_labels

from .classes import many_classes, two_classes
from .content import Chapter
from .effects import effect_pictures
from .encoded import EncodedModel
from .interactions import interactions
from .intervals import intervals
from .outcomes import Outcomes, outcomes_of
from .pictures import add_histogram, new_plot, picture
from .ranking import ranking
from .residuals import residuals
from .sample import Sample
from .segments import segments
from .survival import survival
from .telling_words import telling_words
from .training_rows import changes, usual_values

_MOST_LISTED: Final = 10


def chapters_of(model: EncodedModel, sample: Sample | None) -> list[Chapter]:
    """Return the chapters in the order of the page."""
    if sample is None:
        return [_columns(model), _the_file(model.original)]
    outcomes = outcomes_of(sample)
    return [
        *_on_the_task(outcomes),
        *changes(sample),
        _columns(model),
        *_effects(outcomes),
        interactions(outcomes),
        *segments(outcomes),
        _the_file(model.original),
    ]


def _on_the_task(outcomes: Outcomes) -> list[Chapter]:
    sample, observed = outcomes.sample, outcomes.observed
    model, link = sample.model.original, sample.model.original.link_objective
    if sample.rows is None:
        return [_predictions(outcomes)]
    if model.targets.task == "ranking":
        return [ranking(outcomes.predicted[:, 0], sample.rows)]
    if model.targets.task == "survival":
        return [survival(outcomes, sample.rows)]
    assert observed is not None
    if model.targets.task == "multiclass":
        return [many_classes(outcomes, observed)]
    if model.targets.are_classes:
        return [two_classes(outcomes, observed)]
    if link.has_spread or link.leaf_quantiles not in ((), (0.5,)):
        return [intervals(outcomes, observed), residuals(outcomes, observed)]
    return [residuals(outcomes, observed)]


def _predictions(outcomes: Outcomes) -> Chapter:
    """Return the chapter on rows that have no labels."""
    predicted, chapter = outcomes.predicted, Chapter("What it predicts for these rows")
    if len(outcomes.names) > 1 and outcomes.are_chances:
        means = predicted.mean(axis=0)
        rows = [(outcomes.names[at], means[at]) for at in np.argsort(-means)[:_MOST_LISTED]]
        chapter.tables.append(Section("The likeliest answers", ("answer", "average chance"), rows))
        return chapter
    note = "The outer bars take in all that lies beyond them."
    for target in range(min(3, len(outcomes.names))):
        shares = "xy" if outcomes.are_chances else "y"
        ax = new_plot(outcomes.title(target), "share of the rows", shares=shares)
        add_histogram(ax, predicted[:, target])
        chapter.pictures.append(picture(ax, f"Predicted {outcomes.title(target)}", note))
    return chapter


def _columns(model: EncodedModel) -> Chapter:
    tables = [
        column_table(model.original, _MOST_LISTED),
        *usual_values(model),
        *telling_words(model),
    ]
    if len(target_labels(model.original)) > 1:
        tables.append(target_table(model.original, _MOST_LISTED))
    text = (
        "A column's share of the gain is its part in all that the trees learnt from the training "
        "rows. Check that the leading ones make sense, and are known at the time of a prediction."
    )
    return Chapter("The columns that matter", text, tables=tables)


def _effects(outcomes: Outcomes) -> list[Chapter]:
    text = (
        "Each picture shows the average prediction if the rows all had one value of a column, and "
        "kept their other values. That is what the model does, and need not be cause and effect. "
        "Mind that each picture has its own scale."
    )
    if len(outcomes.names) > 1:
        text += " Of the many predictions, it has those that the column moves most."
    if outcomes.has_true_averages and not (outcomes.are_chances and len(outcomes.names) > 1):
        text += (
            " A ring is the true average of the rows that really have the value. It lies "
            "elsewhere if those rows differ in other columns too."
        )
    pictures = effect_pictures(outcomes)
    return [Chapter("The effect of each column", text, pictures)] if pictures else []


def _the_file(model: Model) -> Chapter:
    chapter = Chapter("How the model was made", tables=[overview(model)])
    if model.aggregation == "sum" and curves_of(model):
        ax = plot_learning_curves(model, ax=new_plot())
        note = "The score on each evaluation set, as the fit added trees."
        chapter.pictures.append(picture(ax, "Training curve", note))
    return chapter
