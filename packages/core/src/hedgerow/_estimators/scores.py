"""The estimators' `score`, as scikit-learn defines it, from sums that no spread of rows changes."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from hedgerow._dataset.rows import Rows
from hedgerow._train.tree.leaves import residual_quantiles
from hedgerow.interfaces import INDEX, VALUE, Collective, DataError, Flags, Floats, TreeBackend


class ScoredRows:
    """One rank's labels and weights, both (rows, targets) on the host. Masked cells weigh zero."""

    def __init__(
        self, ops: TreeBackend, ranks: Collective, labels: Floats, weights: Floats
    ) -> None:
        self._labels, self._weights = np.where(weights > 0, labels, 0.0), weights
        counts = ranks.allgather_objects(len(labels))
        self._rows = Rows(ops, ranks, None, None, sum(counts[: ranks.rank]), sum(counts))
        self._n_known = ranks.allreduce(np.count_nonzero(weights, axis=0))
        if not self._n_known.any():
            raise DataError("There is no label with a weight above zero to score against.")
        self._total_weights = np.where(self._n_known, self._sums(np.ones(1)), 1.0)

    def accuracy(self, is_right: Flags) -> float:
        """Return the weighted share of the rows that are right. `is_right` is (rows, 1)."""
        return float(self._sums(is_right)[0] / self._total_weights[0])

    def r2(self, predictions: Floats) -> float:
        """Return the mean over targets of R², for (rows, targets) predictions."""
        labels = self._labels
        spread = self._sums((labels - self._sums(labels) / self._total_weights) ** 2)
        return self._share_explained(self._sums((labels - predictions) ** 2)[None], spread[None])

    def d2_pinball(self, predictions: Floats, levels: Sequence[float]) -> float:
        """Return the share of the pinball loss that (rows, targets, levels) quantiles explain."""
        losses, constant_losses = [], []
        for at, level in enumerate(levels):
            losses.append(self._pinball(predictions[:, :, at], level))
            constant_losses.append(self._pinball(self._quantiles(level), level))
        return self._share_explained(np.array(losses), np.array(constant_losses))

    def _share_explained(self, losses: Floats, constant_losses: Floats) -> float:
        """Return the mean of ``1 - loss / the best constant's`` over the labelled targets."""
        if (self._n_known == 1).any():
            message = "The score is not well-defined with less than two samples."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
            return np.nan
        varies = self._varies()
        shares = 1 - losses / np.where(varies, constant_losses, 1.0)
        return float(np.where(varies, shares, losses == 0)[:, self._n_known > 0].mean())

    def _varies(self) -> Flags:
        """Return whether each target's labels differ, which a rounded loss cannot tell."""
        known, signed = self._weights > 0, (self._labels, -self._labels)
        own = np.array([np.max(some, axis=0, initial=-np.inf, where=known) for some in signed])
        highest, negated_lowest = self._rows.combined(own, "max")
        return np.asarray(highest > -negated_lowest)

    def _pinball(self, predictions: Floats, level: float) -> Floats:
        errors = self._labels - predictions
        return self._sums(np.maximum(level * errors, (level - 1) * errors))

    def _quantiles(self, level: float) -> Floats:
        """Return each target's quantile, found from centred labels since it is in float32."""
        rows, ops, weights = self._rows, self._rows.ops, self._weights
        means = self._sums(self._labels) / self._total_weights
        centred, zeros, shares = (
            ops.to_device(np.ascontiguousarray(array, VALUE))
            for array in (self._labels - means, 0 * weights, weights / self._total_weights)
        )
        labelled = Rows(ops, rows.collective, centred, shares, rows.first_row, rows.n_rows)
        # All rows are in one leaf, the root.
        leaf_of_row, leaves = ops.xp.zeros(len(weights), dtype=INDEX), np.zeros(1, INDEX)
        found = residual_quantiles(labelled, zeros, leaf_of_row, leaves, np.full(len(means), level))
        return np.asarray(means + found[0])

    def _sums(self, values: Floats | Flags) -> Floats:
        weighted = np.ascontiguousarray(values * self._weights, np.float64)
        return self._rows.column_sums(self._rows.ops.to_device(weighted))
