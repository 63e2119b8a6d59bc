"""Each training row's prediction by the trees that did not draw it, and the score of those."""

from dataclasses import replace
from threading import Lock

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._model import TargetScaling, mean_votes, predictions_from
from hedgerow._objectives import Average
from hedgerow.interfaces import VOTE_SCALE, Array, Collective, Floats
from hedgerow.interfaces.numerics import ordered_sum


class OutOfBag:
    """Sums each row's votes from the trees whose samples left it out."""

    def __init__(self, rows: Rows) -> None:
        self._ops, self._task, self._lock = rows.ops, rows.task, Lock()
        # The last column counts the trees.
        n_rows, n_outputs = rows.labels.shape
        self._votes = rows.ops.xp.zeros((n_rows, n_outputs + 1), dtype=rows.ops.xp.int64)

    def add(self, values: Array, sample: Array) -> None:
        """Take a tree's leaf for each row. Any thread may call it."""
        xp, absent = self._ops.xp, sample == 0
        votes = xp.astype(xp.rint(xp.astype(values, xp.float64) * VOTE_SCALE), xp.int64)
        with self._lock:
            self._votes[:, :-1] += xp.where(absent, votes, 0)
            self._votes[:, -1:] += xp.astype(absent, xp.int64)

    def pool(self, ranks: Collective, own: slice) -> None:
        """Add the votes of ranks that grew other trees on the same rows, and keep some rows."""
        ops = self._ops
        self._votes = ops.to_device(ranks.allreduce(ops.to_host(self._votes))[own])

    def predictions(self, scaling: TargetScaling) -> Floats:
        """Return (rows, outputs) on the host, with NaN for a row that every tree drew."""
        ops = self._ops
        values = ops.to_host(predictions_from(ops, Average(self._task), scaling, self._means()))
        return np.where(ops.to_host(self._votes[:, -1:]) > 0, values, np.nan)

    def score(self, rows: Rows, threshold: float) -> float:
        """Return R² or accuracy, for rows with the user's weights and in the leaves' units."""
        xp, means = rows.ops.xp, self._means()
        rows = replace(rows.reweighted(self._votes[:, -1:] > 0), output_weights=None)
        if not (scored := rows.total_weights > 0).any():
            return np.nan
        if self._task != "regression":
            return _accuracy(rows, means, threshold)
        centre = rows.ops.to_device(rows.column_means(lambda labels: labels))
        errors = rows.column_means(lambda labels, some: xp.square(labels - some), means)
        spreads = rows.column_means(lambda labels: xp.square(labels - centre))
        scores = np.where(
            spreads > 0, 1 - errors / np.where(spreads > 0, spreads, 1.0), errors == 0
        )
        scores = scores[np.broadcast_to(scored, scores.shape)]
        return float(ordered_sum(scores) / len(scores))

    def _means(self) -> Array:
        ops = self._ops
        return mean_votes(ops, self._votes[:, :-1], ops.xp.clip(self._votes[:, -1:], 1, None))


def _accuracy(rows: Rows, chances: Array, threshold: float) -> float:
    """Return the share of right rows. A multi-label row must have every known label right."""
    xp = rows.ops.xp
    labels, weights = xp.astype(rows.labels, xp.float64), xp.astype(rows.weights, xp.float64)
    if rows.task == "multiclass":
        right = xp.argmax(chances, axis=1) == xp.argmax(labels, axis=1)
    else:
        right = xp.all(((chances > threshold) == (labels > 0)) | (weights == 0), axis=1)
    heaviest = xp.max(weights, axis=1, keepdims=True)
    outcomes = replace(rows, labels=xp.astype(right[:, None], xp.float64), weights=heaviest)
    return outcomes.mean(lambda labels: labels)
