"""LambdaMART: the logistic loss of a query's pairs, each weighed by what its swap would change."""

from typing import TYPE_CHECKING, cast

import numpy as np

from hedgerow.interfaces import (
    Array,
    ArrayOps,
    DataError,
    Floats,
    LabelledRows,
    LabelRule,
    Objective,
)
from hedgerow.interfaces.ranking import (
    ANCHORS,
    BY_GAIN,
    BY_ORDER,
    BY_PRECISION,
    RankedLists,
    running_sums,
)

from .queries import Queries
from .ranking_metrics import MeanAveragePrecision, NormalisedGain

if TYPE_CHECKING:
    from hedgerow.interfaces import TreeBackend


class NothingToOrderError(DataError):
    """No query has two rows that the objective would put in an order."""


class _Pairwise(Objective):
    tasks = ("ranking",)
    default_metric = "ndcg@10"
    label_rule = LabelRule("from 0 to 1e38", lambda grades: (grades >= 0) & (grades <= 1e38))

    _kind: int

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        raise NotImplementedError("A row's gradient depends on its query: use weighted_lanes.")

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        backend, queries = cast("TreeBackend", rows.ops), rows.prepared(Queries)
        lists = rows.prepared(self._lists)
        scores = queries.completed(backend.to_host(margins)[:, 0])
        weights = rows.weights
        weights = weights if weights is None else queries.completed(backend.to_host(weights)[:, 0])
        if queries.n_own == 0:
            return backend.to_device(np.empty((0, 2), np.float32))
        return backend.to_device(backend.pair_gradients(lists, scores, weights)[: queries.n_own])

    @classmethod
    def _lists(cls, rows: LabelledRows) -> RankedLists:
        queries = rows.prepared(Queries)
        if cause := queries.why_no_order(by_relevance=cls._kind == BY_PRECISION):
            with rows.ranks.together():
                raise NothingToOrderError(
                    f"The objective {cls.name} has nothing to learn: {cause}."
                )
        gains, divisors, worth = cls._measure(queries)
        has_pairs = queries.vary(gains)
        norms = has_pairs / np.where(has_pairs, divisors, 1.0)
        return RankedLists(cls._kind, queries.starts, queries.rows, gains, norms, worth)

    @staticmethod
    def _measure(queries: Queries) -> tuple[Floats, Floats, Floats]:
        """Return each entry's gain, each query's divisor for its pairs, and each place's worth."""
        raise NotImplementedError

    def pilot_loss(self, rows: LabelledRows, predictions: Array) -> float:
        # Of whole lists, which is steadier than that of their tops.
        return 1 - NormalisedGain().mean_of_queries(rows, predictions)


class LambdaGain(_Pairwise):
    name = "rank:ndcg"
    _kind = BY_GAIN

    @staticmethod
    def _measure(queries: Queries) -> tuple[Floats, Floats, Floats]:
        return queries.gains, queries.ideal_gain(), queries.discounts


class LambdaPrecision(_Pairwise):
    name = "rank:map"
    _kind = BY_PRECISION
    default_metric = "map@10"

    @staticmethod
    def _measure(queries: Queries) -> tuple[Floats, Floats, Floats]:
        is_relevant = (queries.grades > 0).astype(np.float64)
        return is_relevant, queries.sums(is_relevant), queries.reciprocals

    def pilot_loss(self, rows: LabelledRows, predictions: Array) -> float:
        return 1 - MeanAveragePrecision().mean_of_queries(rows, predictions)


class PairOrder(_Pairwise):
    name = "rank:pairwise"
    _kind = BY_ORDER

    @staticmethod
    def _measure(queries: Queries) -> tuple[Floats, Floats, Floats]:
        steps = running_sums(np.diff(queries.grades, prepend=0) > 0, queries.starts)
        anchors = np.minimum(queries.sizes, ANCHORS).astype(np.float64)
        return steps.astype(np.float64), anchors, np.zeros(len(queries.discounts))
