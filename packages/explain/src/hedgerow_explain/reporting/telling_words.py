"""The words of free text that move a model's predictions most."""

from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow_explain.layout import Section
from hedgerow_explain.words import shortened

from .encoded import EncodedModel
from .outcomes import subject_of

_MOST_ROWS, _WORDS_IN_A_CELL = 6, 10
#: A text score with less of the gain than this is left out.
_LEAST_GAIN: Final = 0.005


def telling_words(model: EncodedModel) -> list[Section]:
    """Return a table of the words at both ends of the leading text scores, if there are any."""
    schema, rows = model.original.schema, list[tuple[str, ...]]()
    usual = _pointed_to(model.original)
    for place in np.argsort(-model.gains, kind="stable").tolist():
        if model.gains[place] < _LEAST_GAIN or len(rows) == _MOST_ROWS:
            break
        scores: Any = model.derivation(place)
        if scores is None or scores.kind != "text scores":
            continue
        numbers = schema.numbers_of(scores)
        if not (words := [word for word in scores.words if word.isalnum()]):
            continue
        alone = scores.scores(words)[output := numbers.index(model.used[place])]
        up, down = (
            ", ".join(
                shortened(words[at], 20)
                for at in np.argsort(-own)[:_WORDS_IN_A_CELL]
                if own[at] > 0
            )
            for own in (alone, -alone)
        )
        column = shortened(schema.label(scores.columns[0]))
        rows.append((column, shortened(scores.outputs[output] or usual), up, down))
    note = "The model reads free text as a text score, which adds up a weight for each word."
    header = "column", "for", "words that speak most for it", "and most against it"
    return [Section("Telling words", header, rows, note)] if rows else []


def _pointed_to(model: Model) -> str:
    """Return what a high text score means in a model with one output."""
    targets = model.targets
    if targets.task == "binary":
        return subject_of(model, 0)
    return {"ranking": "a higher grade", "survival": "a higher risk"}.get(
        targets.task, "a higher value"
    )
