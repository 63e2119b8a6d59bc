"""ROC AUC and average precision: exact over all ranks, in memory bounded by a rank's own rows."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hedgerow.interfaces import Array, LabelledRows, Metric

from .by_output import mean_over_outputs

#: The number of rows that a rank broadcasts at a time.
_CHUNK_ROWS = 2**18

#: Bits of the largest weight. The rows of all ranks then sum to under 2**63.
_WEIGHT_BITS = 31


@dataclass(frozen=True)
class _Standing:
    """For each positive row of this rank, the weight on all ranks that scores as high or higher."""

    all_negatives: int
    positives_from: Array
    negatives_from: Array
    negatives_above: Array


class _AreaUnderCurve(Metric):
    """An area under a curve, averaged one-vs-rest over the outputs that have both classes."""

    tasks = ("binary", "multiclass", "multilabel")
    higher_is_better = True

    @abstractmethod
    def _credit(self, standing: _Standing) -> Array:
        """Return each positive row's share of the area, from 0 to 1."""

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        areas = [self._area(rows, predictions, output) for output in range(predictions.shape[1])]
        return mean_over_outputs(rows, np.array(areas), ~np.isnan(areas))

    def _area(self, rows: LabelledRows, predictions: Array, output: int) -> float:
        xp = rows.ops.xp
        order = xp.argsort(predictions[:, output])
        scores = xp.take(predictions[:, output], order)
        positive = xp.take(rows.labels[:, output], order) > 0
        weights = xp.take(_integer_weights(rows, output), order)
        positive &= weights > 0

        own = scores[positive]
        positives_from = negatives_from = negatives_above = xp.zeros_like(weights[positive])
        signed = xp.where(positive, weights, -weights)
        for their_scores, their_signed in _in_turn(rows, scores, signed):
            first = xp.searchsorted(their_scores, own, side="left")
            past = xp.searchsorted(their_scores, own, side="right")
            positives = xp.cumulative_sum(xp.clip(their_signed, 0, None), include_initial=True)
            negatives = xp.cumulative_sum(xp.clip(-their_signed, 0, None), include_initial=True)
            positives_from = positives_from + (positives[-1] - xp.take(positives, first))
            negatives_from = negatives_from + (negatives[-1] - xp.take(negatives, first))
            negatives_above = negatives_above + (negatives[-1] - xp.take(negatives, past))

        own_totals = [int(xp.sum(weights[side])) for side in (positive, ~positive)]
        all_positives, all_negatives = rows.collective.allreduce(np.array(own_totals)).tolist()
        if all_positives == 0 or all_negatives == 0:
            return math.nan
        counts = (positives_from, negatives_from, negatives_above)
        standing = _Standing(all_negatives, *(xp.astype(count, xp.float64) for count in counts))
        # Shares of the whole, in units of 2**-62, add up exactly and cannot overflow.
        shares = xp.astype(weights[positive], xp.float64) * (2.0**62 / all_positives)
        own_area = int(xp.sum(xp.astype(self._credit(standing) * shares, xp.int64)))
        return min(1.0, int(rows.collective.allreduce(np.array([own_area]))[0]) / 2.0**62)


class AreaUnderRoc(_AreaUnderCurve):
    name = "auc"

    def _credit(self, standing: _Standing) -> Array:
        # A tie with a negative row counts half.
        outranked_by = (standing.negatives_from + standing.negatives_above) * 0.5
        return 1.0 - outranked_by / float(standing.all_negatives)


class AreaUnderPrecisionRecall(_AreaUnderCurve):
    """Average precision, without interpolation."""

    name = "aucpr"

    def _credit(self, standing: _Standing) -> Array:
        return standing.positives_from / (standing.positives_from + standing.negatives_from)


def _integer_weights(rows: LabelledRows, output: int) -> Array:
    xp = rows.ops.xp
    if rows.weights is None:
        return xp.ones_like(rows.labels[:, 0], dtype=xp.int64)
    weights = xp.astype(rows.weights[:, min(output, rows.weights.shape[1] - 1)], xp.float64)
    own_largest = float(xp.max(weights)) if weights.shape[0] else 0.0
    largest = rows.collective.allreduce(np.array([own_largest]), "max")[0]
    scale = math.ldexp(1.0, _WEIGHT_BITS - math.frexp(largest)[1])
    return xp.astype(xp.ceil(weights * scale), xp.int64)


def _in_turn(rows: LabelledRows, *columns: Array) -> Iterator[tuple[Array, ...]]:
    """Yield every rank's `columns` in rank order, broadcast a chunk at a time."""
    ops, ranks = rows.ops, rows.collective
    if ranks.size == 1:
        yield columns
        return
    own = [ops.to_host(column) for column in columns]
    for root, length in enumerate(ranks.allgather_objects(len(own[0]))):
        for start in range(0, length, _CHUNK_ROWS):
            size = min(_CHUNK_ROWS, length - start)
            chunks = (
                column[start : start + size] if root == ranks.rank else np.empty(size, column.dtype)
                for column in own
            )
            yield tuple(ops.to_device(ranks.broadcast(chunk, root)) for chunk in chunks)
