"""LambdaMART as LightGBM and XGBoost train it, for translated settings.

Unlike Hedgerow's own, it divides a pair's terms by the distance between the two scores, and ranks
rows of equal score in the table's order. It runs in NumPy on the host, whatever the back end is.
"""

from typing import Final

import numpy as np

from hedgerow.interfaces import Array, Floats, LabelledRows, Sums, numerics
from hedgerow.interfaces.formulas import damped_sum, pair_terms
from hedgerow.interfaces.ranking import PAIR_UNIT
from hedgerow.toolkit.objectives import LambdaGain, PairOrder, Queries, column_on_host, lanes_of

#: Both libraries add this to the distance between two scores before they divide by it.
_LEAST_DISTANCE: Final = 0.01

#: A pair counts if one of its rows is among this many at the top of its query.
_LIGHTGBM_TOP: Final = 30
_XGBOOST_TOP: Final = 32


class LightGBMLambdaGain(LambdaGain):
    # The last of the lengths that LightGBM reports by default.
    default_metric = "ndcg@5"

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        return lanes_of(rows, *_pair_sums(rows, margins, top=_LIGHTGBM_TOP, by_gain=True))


class XGBoostLambdaGain(LambdaGain):
    default_metric = f"ndcg@{_XGBOOST_TOP}"

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        gradients, hessians = _pair_sums(rows, margins, top=_XGBOOST_TOP, by_gain=True)
        return lanes_of(rows, gradients, 2 * hessians)


class XGBoostPairOrder(PairOrder):
    default_metric = f"ndcg@{_XGBOOST_TOP}"

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        gradients, hessians = _pair_sums(rows, margins, top=_XGBOOST_TOP, by_gain=False)
        return lanes_of(rows, gradients, 2 * hessians)


def _table_order(rows: LabelledRows) -> Sums:
    """Return the number in the whole table of each entry of the rank's `Queries`."""
    queries, ranks = rows.prepared(Queries), rows.collective
    first_row = sum(ranks.allgather_objects(queries.n_own)[: ranks.rank])
    return np.asarray(queries.completed(first_row + np.arange(queries.n_own))[queries.rows])


def _pair_sums(rows: LabelledRows, margins: Array, top: int, by_gain: bool) -> Floats:
    """Return the unweighted gradients and Hessians of this rank's rows, as (2, rows).

    With `by_gain`, a pair weighs what its swap would change in NDCG. Otherwise all weigh alike.
    """
    queries = rows.prepared(Queries)
    query, places, starts = queries.query, queries.places, queries.starts[:-1]
    scores = queries.completed(column_on_host(rows, margins))[queries.rows]
    order = np.lexsort((rows.prepared(_table_order), -scores, query))
    scores, gains, grades = scores[order], queries.gains[order], queries.grades[order]
    strengths = numerics.exp(scores - scores[starts][query])
    is_level = scores[starts] == scores[queries.starts[1:] - 1]

    # Whole numbers add up alike in any order. `weights` are at most 1, so they cannot overflow.
    sums, pulls = np.zeros((2, len(order)), np.int64), np.zeros(len(order), np.int64)
    for place in range(min(top, len(queries.discounts))):
        lower = np.flatnonzero(places > place)
        upper = starts[query[lower]] + place
        apart = _LEAST_DISTANCE + (scores[upper] - scores[lower])
        distances = np.where(is_level[query[lower]], 1.0, apart)
        gaps, falls = np.sign(grades[upper] - grades[lower]), np.ones(1)
        if by_gain:
            gaps = gains[upper] - gains[lower]
            falls = queries.discounts[place] - queries.discounts[places[lower]]
        weights = _LEAST_DISTANCE / distances
        terms = pair_terms(strengths[upper], strengths[lower], gaps, falls, 0.0, weights)
        gradients, hessians = (np.rint(own / PAIR_UNIT).astype(np.int64) for own in terms)
        sums[0, lower] -= gradients
        sums[1, lower] += hessians
        np.add.at(sums[0], upper, gradients)
        np.add.at(sums[1], upper, hessians)
        pulls[lower] += 2 * abs(gradients)

    ideal = queries.ideal_gain(top) if by_gain else np.ones(len(starts))
    units = PAIR_UNIT / _LEAST_DISTANCE / np.where(ideal > 0, ideal, 1.0)
    pull = np.diff(np.cumulative_sum(pulls, include_initial=True)[queries.starts]) * units
    factors = units * damped_sum(pull, numerics.log(1.0 + pull))
    by_row = np.empty(sums.shape)
    by_row[:, queries.rows[order]] = sums * factors[query]
    return by_row[:, : queries.n_own]
