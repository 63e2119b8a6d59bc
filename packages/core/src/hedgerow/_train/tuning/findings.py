"""What the pilots' held-out rows tell the user."""

import math
from typing import Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import Folds
from hedgerow._model import Validation
from hedgerow.interfaces import Array, Flags, Metric

#: Runs are much worse than single rows if their loss is this share higher, and more than luck
#: explains. Luck is that many over the root of the rows.
_MUCH_WORSE, _LUCK = 0.1, 6.0

#: Under a likelihood, whose zero means nothing, a ratio of losses means nothing either.
_WITHOUT_RATIOS: Final = ("survival", "ranking")


def validation_of(
    rows: Rows,
    folds: Folds,
    scheme: str,
    metric: Metric,
    predictions: tuple[Array, Array],
    worth: float,
) -> Validation | None:
    """Score a pilot's and a constant's `predictions` of these held-out `rows`.

    `worth` is how much one of those rows tells, as a share of a usual row.
    """
    ops = rows.ops

    def scores(chosen: Flags) -> tuple[float, float]:
        some, places = rows.subset(chosen), ops.to_device(np.flatnonzero(chosen))
        model, constant = (metric(some, ops.xp.take(own, places, axis=0)) for own in predictions)
        return model, constant

    neighbours, n_in_runs = None, int(folds.in_runs.sum())
    n_fewer = min(n_in_runs, len(folds.in_runs) - n_in_runs)
    if scheme == "rows" and n_fewer and rows.task not in _WITHOUT_RATIOS:
        (in_runs, runs_constant), (singly, singles_constant) = map(
            scores, (folds.in_runs, ~folds.in_runs)
        )
        limit = singly * (1 + _MUCH_WORSE + _LUCK / math.sqrt(n_fewer * worth))
        # The runs may only happen to have the labels that are harder for any model.
        if limit < in_runs < math.inf and limit * runs_constant < in_runs * singles_constant:
            neighbours = in_runs, singly
    score, baseline = scores(folds.is_scored)
    n_rows = int(folds.is_scored.sum())
    return Validation(metric.name, score, baseline, scheme, n_rows, neighbours).if_finite()
