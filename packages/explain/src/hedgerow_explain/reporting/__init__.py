"""`report`: one page on a model, for whoever has to judge it."""

import os
from dataclasses import dataclass
from typing import Any

from hedgerow import Model
from hedgerow.interfaces import ParameterError
from hedgerow.toolkit import atomic_write, counted
from hedgerow.toolkit.models import model_of
from hedgerow.toolkit.scoring import GivenLabels, queries_for
from hedgerow_explain.describing import TASK_WORDS
from hedgerow_explain.layout import rendered
from hedgerow_explain.words import joined

from .chapters import chapters_of
from .content import Chapter
from .encoded import EncodedModel
from .pictures import drawing
from .sample import Sample, read_sample
from .scores import given_scores, held_out_score
from .verdict import Verdict, verdict_of

__all__ = ["Report", "report"]


@dataclass(frozen=True, repr=False)
class Report:
    """A page on a model. A notebook shows it, `save` writes it, and `print` gives its verdict."""

    title: str
    subtitle: str
    verdict: Verdict
    chapters: list[Chapter]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that needs no network. A failure leaves any older file whole."""
        page = rendered("page.html", report=self).encode()
        with atomic_write(path) as file:
            file.write(page)

    def __repr__(self) -> str:
        verdict = self.verdict
        doubts = (f"- {doubt}" for doubt in verdict.doubts)
        return "\n".join([verdict.headline, verdict.summary, *doubts])

    def _repr_html_(self) -> str:
        return rendered("report.html", report=self)


def report(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    qid: Any = None,
    base_margin: Any = None,
) -> Report:
    """Return a page that tells how good a model is, what is suspect, and what each column does.

    Without `X` it has what the model's file knows. `X` adds the columns' effects, and `y` the
    errors, so give rows that the model was not trained on. The arguments are those of `evaluate`,
    and may name columns of `X`. It needs matplotlib.
    """
    fitted, sample = model_of(model), None
    if qid is not None and fitted.targets.task != "ranking":
        raise ParameterError(f"qid is for a ranker, and this is a {fitted.estimator}.")
    if y is not None and fitted.targets.task == "ranking":
        qid = queries_for(model, X, qid)
    given = GivenLabels(y, sample_weight, base_margin, qid)
    if X is None and any(own is not None for own in given):
        raise ParameterError("A report on labels, weights or margins needs their rows too: pass X.")
    if y is None and sample_weight is not None:
        raise ParameterError("sample_weight weighs the labels, so it needs y.")

    with drawing():
        encoded, held_out, scores = EncodedModel.of(fitted), held_out_score(fitted), []
        if X is not None:
            sample = read_sample(encoded, X, given)
        if sample is not None and sample.rows is not None:
            scores = given_scores(sample, sample.rows, held_out)
        chapters = chapters_of(encoded, sample)
    doubts = [doubt for chapter in chapters for doubt in chapter.doubts]
    verdict = verdict_of(fitted, held_out, sample, scores, doubts)
    return Report(_title(fitted), _subtitle(fitted, sample), verdict, chapters)


def _title(model: Model) -> str:
    if model.targets.names is None or model.targets.task == "survival":
        return "Report on a model"
    return f"Report on a model: {joined(model.targets.names, 30)}"


def _subtitle(model: Model, sample: Sample | None) -> str:
    family = "a random forest" if model.aggregation == "mean" else "boosted trees"
    task, columns = (
        TASK_WORDS[model.targets.task].capitalize(),
        counted(len(model.schema), "column"),
    )
    source = "the model's file alone"
    if sample is not None:
        source = counted(sample.n_given, "row" if sample.rows is None else "labelled row")
        source = source if sample.is_whole else f"a random {len(sample):,} of {source}"
    return f"{task} by {family}, on {columns}. The report is made from {source}."
