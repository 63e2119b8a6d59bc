"""Choosing a binary classifier's `threshold` on held-out rows."""

from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._model import FittedModel
from hedgerow._progress import phase
from hedgerow._train.fit import Fit
from hedgerow._train.held_out import HeldOut, Refit, held_out_rows
from hedgerow.interfaces import DataError, Floats

#: So many rows of the rarer class are held out if there are, within these limits on all the rows.
_RARE_ROWS, _LEAST_ROWS, _MOST_ROWS = 500, 5000, 1_000_000

_LEAST_FOLDS: Final = 5


def with_chosen_threshold(fit: Fit[Any], model: FittedModel, refit: Refit) -> FittedModel:
    """Return the model with the threshold at which the metric that the config names is best."""
    ops, metric = fit.layout.backend, fit.config.threshold
    with phase("Choosing the threshold"):
        held_out = held_out_rows(fit, refit, _rows_wanted(fit.train), _LEAST_FOLDS)
    if fit.has_own_cuts:
        held_out = HeldOut._make(np.concatenate(fit.job.ranks.allgather_objects(held_out), axis=1))
    held_out = held_out.labelled_for(0)
    is_positive, weights = held_out.labels[:, 0] > 0, held_out.weights[:, 0]
    if is_positive.all() or not is_positive.any():
        with fit.job.ranks.together():
            raise DataError(
                f"threshold={metric!r} needs held-out rows of both classes, but there are too few "
                "rows, groups or times for that. Set threshold to a number."
            )
    if fit.class_weights is not None:
        # They steer the trees. The metric is that of the rows as they came.
        weights = weights / fit.class_weights[0, is_positive.astype(int)]
    margins = ops.to_device(held_out.margins + held_out.offsets)
    chances = ops.to_host(fit.objective.predict(ops, margins))[:, 0]
    chosen = best_threshold(metric, chances, weights * is_positive, weights * ~is_positive)
    return replace(model, resolved=(model.resolved or {}) | {"threshold": chosen})


def best_threshold(metric: str, chances: Floats, positives: Floats, negatives: Floats) -> float:
    """Return the best threshold for rows with these weights in each class.

    It lies halfway between two of the rows' probabilities, or between one of those and 0 or 1.
    """
    chances = chances.clip(0, 1)
    steps = np.union1d(chances, (0.0, 1.0))
    places = steps.searchsorted(chances)
    # The weight at each step and above it, which a threshold just below that step flags.
    hits, false_alarms = (
        np.bincount(places, own, len(steps))[::-1].cumsum()[::-1] for own in (positives, negatives)
    )
    if metric == "f1":
        scores = hits / (hits + false_alarms + hits[0])
    else:
        scores = hits / hits[0] - false_alarms / false_alarms[0]
    best = int(scores[1:].argmax())
    halfway = (steps[best] + steps[best + 1]) / 2
    return float(np.clip(halfway, np.nextafter(0, 1), np.nextafter(1, 0)))


def _rows_wanted(rows: Rows) -> float:
    own = int(rows.ops.xp.count_nonzero(rows.labels))
    n_positive = int(rows.collective.allreduce(np.array([own]))[0])
    n_rare = max(min(n_positive, rows.n_rows - n_positive), 1)
    return min(max(_RARE_ROWS * rows.n_rows / n_rare, _LEAST_ROWS), _MOST_ROWS)
