"""`drift`: which columns of later rows differ from the training rows, and how."""

from collections.abc import Iterator
from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import DataError, ParameterError
from hedgerow.toolkit.models import model_of
from hedgerow.toolkit.profiles import Calendar, DaysBetween, Profile, TextScores
from hedgerow_explain.arguments import optional_library
from hedgerow_explain.words import number, output_labels, shortened

from .changes import Change, Comparison
from .shares import Judge
from .tally import Tally

_NOT_COUNTED: Final = "Not checked: the table is wide, and no tree uses this column."


def drift(model: Any, X: Any, *, as_frame: bool = True) -> Any:
    """Compare rows with those that the model was trained on, and return a row for each column.

    `X` is a table, or whatever `predict_batches` reads a batch at a time, such as files. The result
    is a pandas frame of `column`, `score`, `drifted` and `change`. A column has drifted if its
    score is 1 or more, and `change` then says how. The frame's `attrs` have the number of "rows"
    and a sentence on the "predictions". Without `as_frame`, all of these come in one dict.
    """
    fitted = model_of(model)
    if (profile := fitted.profile) is None:
        raise ParameterError(
            "This model has no counts of its training rows to compare with. Imports, files of "
            "earlier releases and unfinished checkpoints have none: fit the model again."
        )
    pd = optional_library("pandas") if as_frame else None
    tally = Tally.of(fitted, profile, X)
    if not tally.n_rows:
        raise DataError("There are no rows to check for drift.")

    schema = fitted.schema
    scores, words = np.full(len(schema), np.nan), [_NOT_COUNTED] * len(schema)
    for at, changes in _changes_by_column(fitted, profile, tally).items():
        scores[at] = max((own.score for own in changes), default=0.0)
        words[at] = " ".join(own.words for own in changes if own.score >= 1)
    names = list(map(schema.label, range(len(schema))))
    columns = {"column": names, "score": scores, "drifted": scores >= 1, "change": words}
    notes = {"rows": tally.n_rows, "predictions": _on_predictions(fitted, profile, tally)}
    if pd is None:
        return columns | notes
    frame = pd.DataFrame(columns)
    frame.attrs = notes
    return frame


def _changes_by_column(model: Model, profile: Profile, tally: Tally) -> dict[int, list[Change]]:
    """Return the changes of each counted column, and of the features derived from it."""
    schema, found = model.schema, dict[int, list[Change]]()
    judge = Judge.of_tests(len(profile.marks) + len(profile.features))
    for feature, own in tally.features.items():
        derivation, _ = schema.derived_features.get(feature, (None, None))
        # These move as the dates go on, and a day's rows have only one weekday.
        if isinstance(derivation, Calendar | DaysBetween):
            continue
        values = tally.some_values(feature)
        pair = Comparison(schema.features[feature], own, tally.n_rows, values, profile, judge)
        at = int(schema.places.searchsorted(feature, "right")) - 1
        changes = found.setdefault(at, [])
        # All of a text's features are missing with it, which needs saying only once.
        is_said = any(own.score >= 1 and own.is_of_gaps for own in changes)
        more = [*(() if is_said else pair.missing()), *pair.new_categories()]
        more += _of_values(model, pair, at, feature)
        if derivation is not None:
            name = shortened(pair.feature.name, 120)
            more = [own._replace(words=f"In the {name}: {own.words}") for own in more]
        changes += more
    return found


def _of_values(model: Model, pair: Comparison, column: int, feature: int) -> Iterator[Change]:
    if any(own.kind == "identifier" and column in own.columns for own in model.suspects):
        return iter(())
    if pair.feature.is_date or feature in pair.profile.clocks:
        return iter(()) if pair.feature.is_open else pair.earlier()
    if isinstance(model.schema.derived_features.get(feature, [None])[0], TextScores):
        return pair.text_scores()
    return pair.categories() if pair.tally.is_categorical else pair.numbers()


def _on_predictions(model: Model, profile: Profile, tally: Tally) -> str | None:
    """Return a sentence on the output whose mean moved the most, if the model knows any."""
    (means, spreads), later = profile.predictions, tally.some_predictions
    if not len(means):
        return None
    with np.errstate(all="ignore"):
        new_means, new_spreads = later.mean(axis=0), later.std(axis=0)
        at = int(np.nan_to_num(abs(new_means - means) / spreads).argmax())
    label, task = shortened(output_labels(model)[at]), model.targets.task
    what = f"probability of {label}" if model.targets.are_classes else label
    what = model.targets.column_names[0] if task in ("ranking", "survival") else what
    return (
        f"The predicted {what} has a mean of {number(new_means[at], 3)} and a standard deviation "
        f"of {number(new_spreads[at], 3)}, against {number(means[at], 3)} and "
        f"{number(spreads[at], 3)} on the training rows."
    )
