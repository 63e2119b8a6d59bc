"""The gradients of pairs of rows within queries, in NumPy. A back end must give the same bits."""

from typing import Final, NamedTuple

import numpy as np

from . import numerics
from .dtypes import VALUE, Flags, Floats, HostArray, Sums
from .formulas import damped_sum, pair_terms

#: A pair counts if it has one of this many rows of its query, so the cost is linear in the rows.
ANCHORS: Final = 32

#: A pair's terms are at most 1, and are summed as whole multiples of this.
PAIR_UNIT: Final = 2.0**-32

#: What a swap of two rows would change: NDCG, average precision, or just their order.
BY_GAIN, BY_PRECISION, BY_ORDER = range(3)


class RankedLists(NamedTuple):
    """Whole queries, each with its rows from the least gain to the greatest."""

    kind: int
    starts: Sums  #: (queries + 1,)
    rows: Sums  #: (entries,) where each has its score, weight and gradients
    gains: Floats  #: (entries,) a difference counts up to 1
    norms: Floats  #: (queries,) a factor on the pairs; zero if there is nothing to order
    #: For each place of the longest query, from the top: its discount, or 1 / k for a precision.
    worth: Floats


def query_of_entries(starts: Sums) -> Sums:
    return np.arange(len(starts) - 1).repeat(np.diff(starts))


def running_sums(values: Sums | Flags, starts: Sums) -> Sums:
    """Return the running sums of whole numbers, starting again from zero in each query."""
    totals = np.cumulative_sum(values, dtype=np.int64, include_initial=True)
    return np.asarray(totals[1:] - totals[starts[:-1]].repeat(np.diff(starts)))


def order_in_queries(scores: HostArray, starts: Sums) -> Sums:
    """Return the order of each query's entries by falling score. Ties keep their order."""
    return np.lexsort((-scores, query_of_entries(starts)))


def pair_gradients(lists: RankedLists, scores: HostArray, weights: HostArray | None) -> HostArray:
    """Return each row's gradient and Hessian, (rows, 2), from scores and weights in float32."""
    starts, query = lists.starts, query_of_entries(lists.starts)
    firsts, sizes = starts[:-1], np.diff(starts)
    order = order_in_queries(scores[lists.rows], starts)
    rows, gains = lists.rows[order], lists.gains[order]
    ranked = scores[rows].astype(np.float64)
    strengths = numerics.exp(ranked - ranked[firsts][query])
    heavy = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
    heaviest = np.maximum.reduceat(heavy, firsts)
    halves = heavy * (0.5 / np.where(heaviest > 0, heaviest, 1.0))[query]
    falls, rises = _worth_of_places(lists, gains, np.arange(len(rows)) - firsts[query])

    sums, is_open = np.zeros((2, len(rows)), np.int64), np.ones(len(rows))
    counts = np.minimum(sizes, ANCHORS)
    for turn in range(counts.max()):
        # The others take their last anchor again, to no effect.
        has_turn, place = turn < counts, np.minimum(turn, counts - 1)
        if lists.kind == BY_ORDER:
            place = (2 * place + 1) * sizes // (2 * counts)
        anchors = firsts + place
        is_open[anchors], own = 0, anchors[query]
        terms = pair_terms(
            strength=strengths[own],
            other_strength=strengths,
            gap=gains[own] - gains,
            fall=falls[own] - falls + (lists.kind == BY_ORDER),
            rise=rises[own] - rises,
            weight=(halves[own] + halves) * is_open * has_turn[query],
        )
        whole = np.rint(np.array(terms) / PAIR_UNIT).astype(np.int64)
        sums += whole * [[-1], [1]]
        sums[:, anchors] += np.add.reduceat(whole, firsts, axis=1)

    # Rows that nothing tells apart share their sums, or their order in the table would count.
    alike = np.stack((query, ranked, gains, heavy))
    runs = np.flatnonzero(np.append(True, (alike[:, 1:] != alike[:, :-1]).any(axis=0)))
    lengths = np.diff(runs, append=len(rows))
    shared = np.add.reduceat(sums, runs, axis=1)
    pull = np.add.reduceat(abs(shared[0]), runs.searchsorted(firsts)) * (lists.norms * PAIR_UNIT)
    factors = lists.norms * PAIR_UNIT * heaviest * damped_sum(pull, numerics.log(1.0 + pull))
    lanes = np.empty((len(rows), 2), VALUE)
    with np.errstate(over="ignore"):
        lanes[rows] = ((shared / lengths).repeat(lengths, axis=1) * factors[query]).T
    return lanes


def _worth_of_places(lists: RankedLists, gains: Floats, places: Sums) -> tuple[Floats, Floats]:
    """Return two values for each place, whose differences are what swapping two rows is worth.

    The second counts only for a swap that raises the measure.
    """
    worth = lists.worth[places]
    if lists.kind != BY_PRECISION:
        return worth, np.zeros(len(places))
    found = running_sums(gains.astype(np.int64), lists.starts)
    harmonic = running_sums(np.rint(gains * worth / PAIR_UNIT).astype(np.int64), lists.starts)
    return found * worth - harmonic * PAIR_UNIT, worth
