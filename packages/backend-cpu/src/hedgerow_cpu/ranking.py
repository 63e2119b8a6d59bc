"""Sharing queries among the threads."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hedgerow.interfaces import VALUE, Floats, HostArray, Sums
from hedgerow.interfaces.ranking import ANCHORS, RankedLists

from .kernels import pairs
from .threads import Threads

#: Entries in a task. Queries without weight cost nothing, so threads need several tasks each.
_TASK = 2**15


def order_in_queries(threads: Threads, scores: Floats, starts: Sums) -> Sums:
    order = np.empty(len(scores), np.int64)

    def sort(first: int, stop: int, longest: int) -> None:
        spare = np.empty(2 * longest, np.int64)
        pairs.order_in_queries(scores, starts[first : stop + 1], spare, order)

    _over_queries(threads, starts, sort)
    return order


def pair_gradients(
    threads: Threads, lists: RankedLists, scores: HostArray, weights: HostArray | None
) -> HostArray:
    lanes = np.empty((len(scores), 2), VALUE)
    weights = np.empty(0, VALUE) if weights is None else weights

    def compute(first: int, stop: int, longest: int) -> None:
        pairs.pair_gradients(
            kind=lists.kind,
            starts=lists.starts[first : stop + 1],
            rows=lists.rows,
            gains=lists.gains,
            norms=lists.norms[first:stop],
            worth=lists.worth,
            scores=scores,
            weights=weights,
            reals=np.empty((pairs.N_REALS, longest)),
            wholes=np.empty((pairs.N_WHOLES, 2 * longest), np.int64),
            lanes=lanes,
        )

    _over_queries(threads, lists.starts, compute)
    return lanes


def _over_queries(threads: Threads, starts: Sums, work: Callable[[int, int, int], None]) -> None:
    """Call ``work(first, stop, longest query's size)`` for runs of the queries, on threads."""
    sizes, marks = np.diff(starts), starts.searchsorted(np.arange(0, starts[-1], _TASK))
    runs = list(pairwise(np.unique(np.append(marks, len(sizes))).tolist()))
    threads.map(lambda run: work(*run, sizes[slice(*run)].max()), runs, ANCHORS * starts[-1])
