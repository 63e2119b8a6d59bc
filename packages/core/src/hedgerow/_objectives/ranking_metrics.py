"""Metrics that are a mean over queries. Tied rows give the mean over all their orders."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from hedgerow.interfaces import Array, Floats, LabelledRows, Metric, Sums
from hedgerow.interfaces.ranking import PAIR_UNIT, running_sums

from .queries import Queries

if TYPE_CHECKING:
    from hedgerow.interfaces import TreeBackend


class QueryMetric(Metric):
    """A query weighs as its rows do on average. One with no relevant row scores 1.

    The metric is NaN if any scores at all would make it 1.
    """

    tasks = ("ranking",)
    higher_is_better = True

    #: Whether it asks of a grade only if it is above zero.
    _by_relevance = False

    def __init__(self, cut: int | None = None) -> None:
        """Measure down to the place `cut`, or else whole lists."""
        self._cut = np.inf if cut is None else cut
        self.name = type(self).name + ("" if cut is None else f"@{cut}")

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(parameters.get("cut"))

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        if rows.prepared(Queries).why_no_order(self._by_relevance):
            return np.nan
        return self.mean_of_queries(rows, predictions)

    def mean_of_queries(self, rows: LabelledRows, predictions: Array) -> float:
        """Return the metric, even of rows with nothing to order, as a pilot's fold may be."""
        backend, queries = cast("TreeBackend", rows.ops), rows.prepared(Queries)
        scores = queries.completed(backend.to_host(predictions)[:, 0])[queries.rows]
        order = backend.order_in_queries(scores, queries.starts)
        ties = np.flatnonzero((np.diff(scores[order], prepend=0) != 0) | (queries.places == 0))
        reached, best = self._reached_and_best(queries, order, ties)
        values = np.where(best > 0, np.minimum(reached / np.where(best > 0, best, 1.0), 1.0), 1.0)

        def mean(by_query: Floats) -> float:
            by_row = (by_query / queries.sizes)[queries.own_query, None]
            return rows.mean(lambda _, own: own, backend.to_device(by_row))

        return mean(values) / mean(np.ones(len(values)))

    def _reached_and_best(self, queries: Queries, order: Sums, ties: Sums) -> tuple[Floats, Floats]:
        """Return each query's value and its best. Runs of equal scores start at `ties`."""
        raise NotImplementedError


def _over_ties(values: Floats, ties: Sums) -> Floats:
    """Replace each value, from 0 to 1, by the mean of its run of tied rows."""
    if len(ties) == len(values):
        return values
    lengths = np.diff(ties, append=len(values))
    sums = np.add.reduceat(np.rint(values / PAIR_UNIT).astype(np.int64), ties)
    return np.asarray((sums * PAIR_UNIT / lengths).repeat(lengths))


class NormalisedGain(QueryMetric):
    name = "ndcg"

    def _reached_and_best(self, queries: Queries, order: Sums, ties: Sums) -> tuple[Floats, Floats]:
        discounts = queries.discounts[queries.places] * (queries.places < self._cut)
        gains = _over_ties(queries.gains[order], ties)
        return queries.sums(gains * discounts), queries.ideal_gain(self._cut)


class MeanAveragePrecision(QueryMetric):
    """The mean precision at the relevant rows, which are those with a grade above zero."""

    name = "map"
    _by_relevance = True

    def _reached_and_best(self, queries: Queries, order: Sums, ties: Sums) -> tuple[Floats, Floats]:
        is_relevant, places = queries.grades[order] > 0, queries.places
        ones = is_relevant.astype(np.float64)
        lengths = np.diff(ties, append=len(order))
        first, n_tied = ties.repeat(lengths), lengths.repeat(lengths)
        chances = _over_ties(ones, ties)
        # If a place has a relevant row, the run's other relevant rows are spread over its other
        # places. Those above it count towards its precision, as do those of earlier runs.
        others = (chances * n_tied - 1) / np.maximum(n_tied - 1, 1)
        earlier = (running_sums(is_relevant, queries.starts) - is_relevant)[first]
        precisions = (earlier + 1 + others * (places - places[first])) / (places + 1)
        reached = queries.sums(chances * precisions * (places < self._cut))
        return reached, np.minimum(queries.sums(ones), self._cut)
