"""Cox's proportional hazards: the objective, its metric and the baseline that a model keeps."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, Floats, LabelledRows, Metric, Objective, numerics

from .hosted import HostMath, column_on_host, lanes_of, mean_over
from .risk_sets import Hazards

#: A saved baseline has at most this many steps.
_MOST_STEPS: Final = 10_000


class Cox(Objective):
    """The margin is the logarithm of the hazard ratio.

    The loss is the negative log-likelihood under the likeliest baseline. The Hessian holds that
    baseline still. It is then larger than the loss's own, so no step overshoots for that reason.
    """

    name = "survival:cox"
    tasks = ("survival",)
    default_metric = "cox-nloglik"
    link = "exp"
    finishing = "baseline"
    default_max_step = 3.0
    takes_intervals = False

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        raise NotImplementedError("A row's gradient depends on the others: use weighted_lanes.")

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        gradients, hessians = Hazards(rows, column_on_host(rows, margins)).derivatives()
        return lanes_of(rows, gradients, hessians)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return ops.exp(margins)

    def pilot_loss(self, rows: LabelledRows, predictions: Array) -> float:
        return float(numerics.exp(np.array([CoxLoss()(rows, predictions)]))[0])


class CoxLoss(Metric):
    """The negative log-likelihood for each event, under the rows' own likeliest baseline."""

    name = "cox-nloglik"
    tasks = ("survival",)

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        if not (events := rows.mean(lambda labels: labels)):
            return np.nan
        margins = HostMath(rows.ops).log(column_on_host(rows, predictions))
        return mean_over(rows, Hazards(rows, margins).losses()) / events


def cox_baseline(rows: LabelledRows, margins: Array) -> Floats:
    """Return (steps, 2): times, and the logarithm of the cumulative hazard at a margin of zero.

    The last two rows are equal. They mark the latest time to which any row was followed.
    """
    assert rows.bounds is not None
    found = Hazards(rows, column_on_host(rows, margins))
    sets, failing, weights = found.sets, found.failing, found.event_weights
    # If no row outlives the last event, its likeliest hazard is infinite, even on the word of one
    # row. So half a row, with the mean risk of those that fail then, is taken to survive.
    half_a_row = failing / (2 * np.maximum(weights, sets.n_events))
    surviving = np.where(found.surviving > 0, found.surviving, half_a_row)
    hazards = found.likeliest(surviving)
    steps = np.flatnonzero(hazards)
    if len(steps) > _MOST_STEPS:
        # By the share of its risk set that fails, so that a time of many events keeps its step.
        passed = (failing[steps] / (failing + surviving)[steps]).cumsum()
        marks = np.arange(_MOST_STEPS) / (_MOST_STEPS - 1) * passed[-1]
        steps = steps[np.unique(passed.searchsorted(marks))]
    totals = found.cumulative(hazards)[steps] + hazards[steps]
    logs = np.maximum.accumulate(numerics.log(totals) - found.levels[steps])
    end = sets.ranks.allreduce(np.array([rows.bounds[:, 0].max(initial=0.0)]), "max")[0]
    return np.vstack((np.column_stack((sets.times[steps], logs)), [[end, logs[-1]]] * 2))
