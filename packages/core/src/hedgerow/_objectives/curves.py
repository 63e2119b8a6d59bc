"""ROC AUC and average precision: exact over all ranks, in memory bounded by a rank's own rows."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from hedgerow.interfaces import Array, LabelledRows, Metric

from .by_output import mean_over_outputs

#: The number of rows that a rank broadcasts at a time.
_CHUNK_ROWS = 2**18

#: Bits of the largest weight. The rows of all ranks then sum to under 2**63.
_WEIGHT_BITS = 31


class _Side:
    """This rank's positive or negative rows, in the order of their scores."""

    def __init__(self, rows: LabelledRows, scores: Array, weights: Array | None, chosen: Array):
        xp, self._rows = rows.ops.xp, rows
        places = xp.nonzero(chosen if weights is None else chosen & (weights > 0))[0]
        self.scores = xp.take(scores, places)
        if weights is None:
            self.scores, self.weights = xp.sort(self.scores), xp.ones_like(places, dtype=xp.int64)
        else:
            order = xp.argsort(self.scores)
            self.scores = xp.take(self.scores, order)
            self.weights = xp.take(weights, xp.take(places, order))
        #: The weight on all ranks.
        self.total = int(rows.collective.allreduce(np.array([int(xp.sum(self.weights))]))[0])

    def weight_from(self, scores: Array) -> tuple[Array, Array]:
        """Return the weight on all ranks that is as high as each score, and that is higher."""
        xp = self._rows.ops.xp
        as_high = higher = xp.zeros_like(scores, dtype=xp.int64)
        for theirs, weights in _in_turn(self._rows, self.scores, self.weights):
            before = xp.cumulative_sum(weights, include_initial=True)
            first = past = xp.searchsorted(theirs, scores, side="left")
            # The searches take most of the time, and without a tie the second finds the same.
            following = xp.take(theirs, xp.clip(first, None, theirs.shape[0] - 1))
            if bool(xp.any(following == scores)):
                past = xp.searchsorted(theirs, scores, side="right")
            as_high = as_high + (before[-1] - xp.take(before, first))
            higher = higher + (before[-1] - xp.take(before, past))
        return xp.astype(as_high, xp.float64), xp.astype(higher, xp.float64)


class _AreaUnderCurve(Metric):
    """An area under a curve, averaged one-vs-rest over the outputs that have both classes."""

    tasks = ("binary", "multiclass", "multilabel")
    higher_is_better = True

    @abstractmethod
    def _credit(self, positives: _Side, negatives: _Side) -> Array:
        """Return each positive row's share of the area, from 0 to 1."""

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        areas = [self._area(rows, predictions, output) for output in range(predictions.shape[1])]
        return mean_over_outputs(rows, np.array(areas), ~np.isnan(areas))

    def _area(self, rows: LabelledRows, predictions: Array, output: int) -> float:
        xp, scores, is_positive = rows.ops.xp, predictions[:, output], rows.labels[:, output] > 0
        weights = _integer_weights(rows, output)
        positives, negatives = (
            _Side(rows, scores, weights, chosen) for chosen in (is_positive, ~is_positive)
        )
        if positives.total == 0 or negatives.total == 0:
            return math.nan
        # Shares of the whole, in units of 2**-62, add up exactly and cannot overflow.
        shares = xp.astype(positives.weights, xp.float64) * (2.0**62 / positives.total)
        own_area = int(xp.sum(xp.astype(self._credit(positives, negatives) * shares, xp.int64)))
        return min(1.0, int(rows.collective.allreduce(np.array([own_area]))[0]) / 2.0**62)


class AreaUnderRoc(_AreaUnderCurve):
    name = "auc"

    def _credit(self, positives: _Side, negatives: _Side) -> Array:
        as_high, higher = negatives.weight_from(positives.scores)
        # A tie with a negative row counts half.
        return 1.0 - (as_high + higher) * 0.5 / float(negatives.total)


class AreaUnderPrecisionRecall(_AreaUnderCurve):
    """Average precision, without interpolation."""

    name = "aucpr"

    def _credit(self, positives: _Side, negatives: _Side) -> Array:
        found, mistaken = (side.weight_from(positives.scores)[0] for side in (positives, negatives))
        return found / (found + mistaken)


def _integer_weights(rows: LabelledRows, output: int) -> Array | None:
    xp = rows.ops.xp
    if rows.weights is None:
        return None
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
