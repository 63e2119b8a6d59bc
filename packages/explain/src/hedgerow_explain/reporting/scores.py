"""A model's scores beside a constant's: those that its fit found, and those of the given rows."""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import Floats, HedgerowError, Metric, Objective
from hedgerow.toolkit.scoring import Rows, choose_metrics, constant_predictions
from hedgerow_explain.covers import expected_sum

from .sample import Sample

_MEANINGS: Final = {
    "accuracy": "the share of rows whose labels are all right",
    "aft-nloglik": "how surprising the true times were to the model",
    "auc": "how often a positive row scores above a negative one",
    "aucpr": "the average share of flagged rows that are positive",
    "concordance": "how often, of two rows, the one with the higher risk has its event first",
    "cox-nloglik": "how surprising the order of the events was to the model",
    "error": "the share of wrong answers",
    "f1": "a blend of the positives caught and the flags that are right",
    "gamma-deviance": "an average error that suits amounts",
    "logloss": "how surprising the true classes were to the model",
    "mae": "the average error, in the target's units",
    "map": "how near to the top of each list the relevant rows are",
    "mape": "the average error as a share of the true value",
    "merror": "the share of rows with a wrong class",
    "mlogloss": "how surprising the true classes were to the model",
    "mphe": "an average error on which outliers have little weight",
    "ndcg": "how near each list is to the best order",
    "normal-nloglik": "how surprising the true values were, given the predicted spreads",
    "poisson-deviance": "an average error that suits counts",
    "quantile": "the average error, with each side weighted by the quantile's level",
    "r2": "the share of the target's variance that is explained",
    "rmse": "the typical error in the target's units, with more weight on large ones",
    "rmsle": "the typical error on a logarithmic scale",
    "tweedie-deviance": "an average error that suits amounts that are often zero",
}

#: Shown after the model's own, since they are easier to judge.
_PLAIN_METRICS: Final = {
    "regression": ["mae", "r2"],
    "binary": ["auc", "error"],
    "multiclass": ["merror"],
    "multilabel": ["auc", "f1"],
    "ranking": ["ndcg@1", "ndcg@10"],
    "survival": ["concordance"],
}


@dataclass(frozen=True)
class Score:
    """A metric's value for the model and for a constant, which is NaN if it is not known."""

    metric: str
    model: float
    constant: float
    n_rows: int | None
    higher_is_better: bool | None  #: None for a user's own metric, of which only the name is saved

    @property
    def meaning(self) -> str:
        """What the metric measures and which way is better, in a newcomer's words."""
        name, _, cut = self.metric.partition("@")
        meaning = _MEANINGS.get(name, "something of the user's choice")
        meaning += f", down to place {cut}" * (name in _MEANINGS and cut.isdecimal())
        if self.higher_is_better is None:
            return meaning
        return f"{meaning}; {'higher' if self.higher_is_better else 'lower'} is better"

    @property
    def has_constant(self) -> bool:
        """Whether a constant's score is known."""
        return not math.isnan(self.constant)

    @property
    def skill(self) -> float:
        """How far the model got from the constant's score to a perfect one, or NaN if unknown."""
        if self.metric.partition("@")[0] not in _MEANINGS:
            return math.nan
        if self.metric.endswith("nloglik"):  # Only differences of these mean anything.
            return 1 - math.exp(min(self.model - self.constant, 10))
        perfect = float(bool(self.higher_is_better))
        gap = perfect - self.constant
        return (self.model - self.constant) / gap if gap else math.nan

    @property
    def beats_constant(self) -> bool | None:
        """Whether the model is better by more than luck would explain, or None if unknown."""
        if self.higher_is_better is None or not self.has_constant:
            return None
        if math.isnan(self.skill):
            return self.model != self.constant and (
                (self.model > self.constant) == self.higher_is_better
            )
        # Luck moves a count of right answers or pairs further than it moves a smooth loss.
        is_count = self.higher_is_better != (self.metric in ("r2", "error", "merror"))
        luck = (2.0 if is_count else 0.3) / math.sqrt(self.n_rows or math.inf)
        return self.skill > max(0.01, luck)


def held_out_score(model: Model) -> Score | None:
    """Return what the fit found on rows that it held out, or a forest on its out-of-bag rows."""
    if (found := model.validation) is not None:
        if found.scheme == "continued":
            return None
        metric = _metric_named(model, found.metric)
        direction = None if metric is None else metric.higher_is_better
        return Score(found.metric, found.score, found.baseline, found.rows, direction)
    if (score := model.oob_score) is None or not math.isfinite(score):
        return None
    if model.targets.task == "regression":
        return Score("r2", score, 0.0, None, True)
    if model.targets.classes is None:
        return Score("accuracy", score, math.nan, None, True)
    commonest = math.nan
    if model.parameters.get("class_weight") is None:
        shares = (
            expected_sum(model.trees) / len(model.trees) * model.scaling.scale
            + model.scaling.centre
        )
        commonest = max(shares.max(), 1 - shares.sum())
    # As an error it can be compared with the scores of the given rows.
    name = "error" if model.targets.task == "binary" else "merror"
    return Score(name, 1 - score, 1 - commonest, None, False)


def given_scores(sample: Sample, rows: Rows, held_out: Score | None) -> list[Score]:
    """Return the scores on the given rows. They start with the held-out score's metric."""
    model, link = sample.model.original, sample.model.original.link_objective
    names = [held_out.metric if held_out else None, link.default_metric]
    if link.leaf_quantiles in ((), (0.5,)):
        names += _PLAIN_METRICS[model.targets.task]
    constant, scores = constant_outputs(link, rows), []
    for name in dict.fromkeys(names):
        if name and (metric := _metric_named(model, name)):
            own, usual = metric(rows, sample.outputs), metric(rows, constant)
            # The mean's r2 is zero but for rounding.
            values = own, round(usual, 9) if name == "r2" else usual
            scores.append(Score(metric.name, *values, len(sample), metric.higher_is_better))
    return [score for score in scores if not math.isnan(score.model)]


def _metric_named(model: Model, name: str) -> Metric | None:
    """Return a metric, or None if only the fit knew it."""
    try:
        return choose_metrics([name], model.loss_parameters, model.targets, model.link_objective)[0]
    except HedgerowError:
        return None


def constant_outputs(link: Objective, rows: Rows) -> Floats:
    """Return the predictions of the margin that suits these rows best, beside any base margin."""
    if not (link.has_spread or link.is_robust):
        return np.asarray(constant_predictions(link, rows))
    offsets = np.zeros(rows.labels.shape) if rows.offsets is None else rows.offsets
    margins = offsets + _shift_from_residuals(link, rows, offsets)
    return np.ascontiguousarray(link.predict(rows.ops, margins))


def _shift_from_residuals(link: Objective, rows: Rows, offsets: Floats) -> Floats:
    """Return the residuals' quantiles, or their means and the logarithms of their spreads."""
    residuals = rows.labels - offsets
    weights = np.broadcast_to(1.0 if rows.weights is None else rows.weights, residuals.shape)
    weights = np.where(weights.any(axis=0), weights, 1.0)
    if not link.has_spread:
        levels = np.resize(link.leaf_quantiles or 0.5, residuals.shape[1])
        columns = zip(residuals.T, levels, weights.T, strict=True)
        return np.array([weighted_quantile(*column) for column in columns])
    shift = np.average(residuals, axis=0, weights=weights)
    errors = (residuals - shift)[:, ::2] / np.exp(offsets[:, 1::2])
    shift[1::2] = np.log(np.average(errors**2, axis=0, weights=weights[:, ::2]) + 1e-300) / 2
    return np.asarray(shift)


def weighted_quantile(values: Floats, level: float, weights: Floats) -> float:
    """Return the least value that has this share of the weight at or under it."""
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
