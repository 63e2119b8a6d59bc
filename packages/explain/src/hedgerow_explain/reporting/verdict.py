"""The opening of a report: how good the model is, how that is known, and what is suspect."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from hedgerow import Model
from hedgerow.toolkit import counted, quantity
from hedgerow.toolkit.data import SCHEMES
from hedgerow_explain.layout import Section
from hedgerow_explain.words import shortened

from .sample import Sample
from .scores import Score
from .training_rows import seem_to_be_training_rows

#: Scores differ if one leaves this share more of the constant's loss than the other, beyond luck.
#: A better one must differ more, since a held-out score is often that of a trial on fewer rows.
_MUCH_WORSE, _MUCH_BETTER, _LUCK = 0.1, 0.4, 3.0
#: A model that leaves less of the constant's loss than this is too good to take on trust.
_NEXT_TO_NOTHING: Final = 0.01
_FEW_ROWS: Final = 100

_COMPARED: Final = {True: "beats", False: "does not clearly beat"}

_SEEN: Final = (
    "The given rows seem to be the training rows, or to have many of them. Then every score and "
    "error that was measured on them is too good. Make the report again on other rows."
)

#: What `SCHEMES` leaves unsaid for a reader who is new to it.
_HOW_HELD_OUT: Final = {
    "rows": ": half were picked one by one at random, and half in stretches of the table",
    "eval_set": ", which the user set aside",
    "groups": ", as new groups will be",
    "time": ", so they stand for the near future",
}


@dataclass(frozen=True)
class Verdict:
    """What a reviewer reads first."""

    headline: str
    held_out: Score | None
    held_out_text: str
    given: list[Section]  #: the table of scores on the given rows, if they have labels
    doubts: list[str]
    unchecked: str  #: what could not be looked at for lack of data

    @property
    def summary(self) -> str:
        """The held-out score in a sentence, or how to get one."""
        if (score := self.held_out) is None:
            return self.held_out_text
        constant = f", where a constant has {quantity(score.constant, 4)}" * score.has_constant
        return f"The {shortened(score.metric)} is {quantity(score.model, 4)}{constant}."


def verdict_of(
    model: Model,
    held_out: Score | None,
    sample: Sample | None,
    given: list[Score],
    doubts: list[str],
) -> Verdict:
    """Return the verdict, with its own doubts before those of the chapters."""
    are_seen = bool(sample and given and seem_to_be_training_rows(sample))
    found = [own.sentence(model.schema) for own in model.suspects]
    # On training rows, what the scores and the chapters found would mislead.
    found += (
        [_SEEN, *_doubts(model, held_out, [])]
        if are_seen
        else [*_doubts(model, held_out, given), *doubts]
    )
    return Verdict(
        headline=_headline(held_out, [] if are_seen else given),
        held_out=held_out,
        held_out_text=_held_out_text(model, held_out),
        given=[_given_table(sample, given, are_seen)] if sample and given else [],
        doubts=found,
        unchecked=_unchecked(model, sample),
    )


def _unchecked(model: Model, sample: Sample | None) -> str:
    sentences = []
    if sample is None:
        sentences.append(
            "With labelled rows, this report would also show the errors and each column's effect."
        )
    elif sample.rows is None:
        sentences.append(
            "With the true labels of these rows, this report would also show the errors."
        )
    if model.profile is None:
        sentences.append(
            "The model's file knows nothing of its training rows, so they were not checked for "
            "leaks of the target or for identifiers."
        )
    return " ".join(sentences)


def _headline(held_out: Score | None, given: list[Score]) -> str:
    if held_out is not None and held_out.beats_constant is not None:
        return f"On held-out rows, the model {_COMPARED[held_out.beats_constant]} a constant."
    lack = "no held-out score" if held_out is None else "a held-out score, but none of a constant"
    if not given:
        return f"The model has {lack}."
    compared = _COMPARED[bool(given[0].beats_constant)]
    return f"The model has {lack}. On the given rows it {compared} a constant."


def _held_out_text(model: Model, held_out: Score | None) -> str:
    if held_out is None:
        which = "A forest needs oob_score=True for one."
        if model.aggregation == "sum":
            which = (
                "That is so for imported models, for fits that tried out no settings, and for "
                "those that continue a model which may have seen their rows."
            )
        return (
            f"Its file records no score on rows that were kept out of training. {which} It can "
            "only be judged on labelled rows that it has never seen."
        )
    constant = "A constant ignores every column, and predicts the same for all rows."
    if model.needs_offsets:
        constant = "The constant ignores every column, and adds the same to each row's base margin."
    if model.validation is None:
        return (
            "Each training row was scored by those of the forest's trees that had not seen it, "
            f"which is called out of bag. {constant}"
        )
    scheme, rows = model.validation.scheme, counted(model.validation.rows, "row")
    tested = "A quick trial of the model" if model.best_iteration is None else "The model"
    return (
        f"{tested} was tested on {rows} {SCHEMES[scheme].format(eval_set='evaluation set')}"
        f"{_HOW_HELD_OUT.get(scheme, '')}. It had not been trained on them, but they guided the "
        f"fit's choices, so the score may be a little too good. {constant}"
    )


def _given_table(sample: Sample, scores: list[Score], are_seen: bool) -> Section:
    rows = [
        (shortened(own.metric), quantity(own.model, 4), quantity(own.constant, 4), own.meaning)
        for own in scores
    ]
    note = (
        "These count as held-out scores only if the model has never seen these rows, which the "
        "report cannot be sure of. On its training rows a model looks better than it is."
    )
    title = f"Scores on the {counted(len(sample), 'row')} given for this report"
    if len(sample) < sample.n_given:
        title = f"Scores on {len(sample):,} of the {sample.n_given:,} rows given for this report"
    if are_seen:
        title, note = f"{title}, which seem to be training rows", "These are not held-out scores."
    return Section(title, ("metric", "model", "best constant", "meaning"), rows, note)


def _doubts(model: Model, held_out: Score | None, given: list[Score]) -> Iterator[str]:
    if held_out is None:
        advice = "Make sure that it was not trained on the given ones." if given else ""
        yield f"Nothing in the model's file shows how it does on new rows. {advice}".strip()
    elif held_out.beats_constant is False:
        yield "The model is hardly better than a constant on held-out rows, if at all."
    if model.validation is not None:
        yield from model.validation.sentences()[1:]
    if given and given[0].beats_constant is False:
        yield (
            f"On the given rows its {given[0].metric} is not clearly better than a constant's"
            + next((f", though its {own.metric} is." for own in given if own.beats_constant), ".")
        )
    best = held_out or next(iter(given), None)
    if best and best.skill > 1 - _NEXT_TO_NOTHING and not best.metric.endswith("nloglik"):
        yield (
            f"Its {best.metric} is next to perfect. Check that every column is known at the time "
            "of a prediction, and that none was made from the target."
        )
    for score in given:
        if held_out and score.metric == held_out.metric:
            yield from _disagreement(held_out, score)
    for name, own in (("held-out", held_out), ("given", next(iter(given), None))):
        if own and own.n_rows and own.n_rows < _FEW_ROWS:
            yield f"With only {counted(own.n_rows, f'{name} row')}, much of a score is luck."


def _disagreement(held_out: Score, given: Score) -> Iterator[str]:
    """Yield a doubt if the given rows score much better or worse than the held-out ones."""
    n_rows = min(own.n_rows or math.inf for own in (held_out, given))
    left, usual = (1 - own.skill + _NEXT_TO_NOTHING for own in (given, held_out))
    if given.metric.endswith(("logloss", "error")):
        # A small loss comes from a few mistakes or a rare class's few rows, so luck moves it more.
        n_rows *= min(1, held_out.model + _NEXT_TO_NOTHING)
    both = f"the {given.metric} is {quantity(given.model, 4)} against {quantity(held_out.model, 4)}"
    is_better = (given.model > held_out.model) == given.higher_is_better
    factor = 1 + (_MUCH_BETTER if is_better else _MUCH_WORSE) + _LUCK / math.sqrt(n_rows)
    if is_better and left * factor < usual:
        yield (
            f"The given rows score much better than the held-out ones: {both}. They may be "
            "training rows, or much like them. If you cannot rule that out, trust the held-out one."
        )
    elif not is_better and left > usual * factor:
        yield (
            f"The given rows score much worse than the held-out ones: {both}. They may differ "
            "from the training rows in a way that the fit did not foresee."
        )
