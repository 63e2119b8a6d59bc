"""For any task, one predicted number for each row and target, beside what really happened."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import Floats
from hedgerow.toolkit import quantity
from hedgerow_explain.words import shortened, target_labels

from .kaplan_meier import chances_of_lasting, times_and_events
from .sample import Sample

#: An event may be known only to lie between two times. Chances are checked if at most this share
#: of the rows leave it open whether theirs came by the horizon.
_FEW_UNSURE: Final = 0.05


@dataclass(frozen=True)
class Outcomes:
    """A class's probability, a value, a ranker's score, or the chance of an event by some time."""

    sample: Sample
    predicted: Floats  #: (rows, targets)
    weights: Floats  #: (rows, targets), which is zero where the label is not known
    observed: Floats | None  #: (rows, targets), if there are labels of the same unit
    horizon: float | None = None  #: a survival model's time

    @cached_property
    def names(self) -> list[str]:
        """What each target or class is called."""
        return [shortened(label) for label in target_labels(self.sample.model.original)]

    @property
    def are_chances(self) -> bool:
        """Whether the predictions are probabilities."""
        return self.sample.model.original.targets.are_classes or self.horizon is not None

    @property
    def level(self) -> float | None:
        """The quantile that is predicted, or None for a mean or a probability."""
        levels = self.sample.model.original.link_objective.leaf_quantiles
        return levels[_central_output(self.sample)] if levels else None

    @property
    def central_output(self) -> int:
        """Which of a target's outputs these are."""
        return _central_output(self.sample)

    @property
    def has_true_averages(self) -> bool:
        """Whether there are labels, whose mean the predictions should match."""
        link = self.sample.model.original.link_objective
        return self.observed is not None and not link.is_robust and link.link != "expm1"

    def title(self, target: int) -> str:
        """Return what is predicted for a target, such as "chance of yes"."""
        targets, name = self.sample.model.original.targets, self.names[target]
        if self.horizon is not None:
            return f"chance of the event by time {quantity(self.horizon)}"
        if targets.task in ("ranking", "survival"):
            return targets.column_names[0]
        if targets.are_classes:
            return f"chance of {self.subject(target)}"
        return name if self.level in (None, 0.5) else f"{self.level:g} quantile of {name}"

    def subject(self, target: int) -> str:
        """Return `subject_of` a target."""
        return subject_of(self.sample.model.original, target)

    def predict(self, features: Floats, margins: Floats | None) -> Floats:
        """Return the same predictions for other rows."""
        model = self.sample.model
        if self.horizon is not None:
            return 1 - model.plain.predict_survival(features, self.horizon, base_margin=margins)
        return _central(self.sample, model.outputs(features, margins))


def subject_of(model: Model, target: int) -> str:
    """Return a target, or a class in words that stand alone: "late = 1" in place of "1"."""
    targets, labels = model.targets, target_labels(model)
    name = shortened(labels[target])
    if targets.classes is None:
        return name
    if all(isinstance(label, str) and len(label) > 3 for label in labels):
        return f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"
    return f"{shortened(targets.names[0], 24)} = {name}" if targets.names else f"class {name}"


def outcomes_of(sample: Sample) -> Outcomes:
    """Return the outcomes that suit the model's task."""
    model, rows = sample.model.original, sample.rows
    predicted, weights, observed = _central(sample, sample.outputs), np.ones((1, 1)), None
    if rows is not None:
        step = model.outputs_per_target
        weights = weights if rows.weights is None else rows.weights[:, ::step].astype(np.float64)
        if model.targets.task not in ("ranking", "survival"):
            observed = rows.labels[:, ::step].astype(np.float64)
    outcomes = Outcomes(sample, predicted, np.broadcast_to(weights, predicted.shape), observed)
    # The checkpoint of a Cox fit has no baseline hazard yet, and so gives only risks.
    has_curves = model.baseline is not None or model.link == "survival:aft"
    return _by_horizon(outcomes) if has_curves else outcomes


def _central_output(sample: Sample) -> int:
    """Return which of a target's outputs stands for it: the quantile nearest to the median."""
    levels = sample.model.original.link_objective.leaf_quantiles
    return int(np.abs(np.array(levels or [0.5]) - 0.5).argmin())


def _central(sample: Sample, outputs: Floats) -> Floats:
    return outputs[:, _central_output(sample) :: sample.model.original.outputs_per_target]


def _by_horizon(risks: Outcomes) -> Outcomes:
    """Return whether each row had its event by the time at which half of the events were seen."""
    sample = risks.sample
    horizon = _horizon(sample)
    outcomes = replace(risks, horizon=horizon)
    outcomes = replace(outcomes, predicted=outcomes.predict(sample.features, sample.margins))
    if sample.rows is None or sample.rows.bounds is None:
        return outcomes
    (times, has_event), (lower, upper) = times_and_events(sample.rows), sample.rows.bounds.T
    if (has_event & (lower < horizon) & (horizon < upper)).mean() > _FEW_UNSURE:
        return outcomes
    # Rows that were censored sooner tell nothing, so the others weigh more to stand in for them.
    is_hit, weights = has_event & (times <= horizon), risks.weights[:, 0]
    # An event comes just before any censoring of the same time.
    ends = np.where(has_event, np.nextafter(times, -np.inf), times)
    followed = chances_of_lasting(ends, ~has_event, weights, np.minimum(ends, horizon))
    weights = weights * (is_hit | (times > horizon)) / np.where(followed > 0, followed, 1.0)
    return replace(outcomes, observed=is_hit[:, None].astype(np.float64), weights=weights[:, None])


def _horizon(sample: Sample) -> float:
    """Return a round time by which about half of the events were seen, or would be."""
    baseline = sample.model.original.baseline
    if sample.rows is not None and sample.rows.bounds is not None:
        times = sample.rows.bounds[:, 1]
    else:
        times = 1 / sample.outputs[:, 0] if baseline is None else baseline[:, 0]
    usual = float(np.quantile(times[times < np.inf], 0.5, method="lower"))
    # Many events may be known only at one time, such as that of a yearly visit.
    if (times == usual).mean() < _FEW_UNSURE:
        usual = float(f"{usual:.2g}")
    return float(usual if baseline is None else min(usual, baseline[-1, 0]))
