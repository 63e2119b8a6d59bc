"""Choosing each feature's bins from exact global order statistics."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import INDEX, Collective, Cuts, FeatureBins, Flags, Floats, Indices, Sums

from .order_statistics import GlobalOrder, SortedColumn

#: Each pass sets the dominant values aside, which may make further ones dominant.
_PASSES = 4


def find_cuts(
    layout: Layout,
    batches: Iterable[tuple[Indices, Sequence[SortedColumn]]],
    total: int,
    n_categories: Sums,
    max_bin: int,
) -> Cuts:
    """The bins of all features, from batches of this rank's columns with their local numbers.

    A column whose global length is under `total` has missing values. `max_bin` counts their bin.
    """
    own_categories = n_categories[layout.columns.start : layout.columns.stop]
    edges: list[Floats] = []
    has_missing: list[bool] = []
    with layout.column_ranks.together():
        for batch, columns in batches:
            missing = GlobalOrder(columns, layout.row_ranks).sizes < total
            numeric = np.flatnonzero(own_categories[batch] == 0)
            chosen = [columns[index] for index in numeric.tolist()]
            found = iter(_upper_edges(chosen, max_bin - missing[numeric], layout.row_ranks))
            for levels, absent in zip(own_categories[batch], missing, strict=True):
                value_edges = np.full(levels, np.nan) if levels else next(found)
                edges.append(np.append(value_edges, np.nan) if absent else value_edges)
            has_missing += missing.tolist()
            del columns, chosen  # Before the next batch is sorted.

    gathered = layout.column_ranks.allgather_objects((edges, has_missing))
    edges = [feature for some, _ in gathered for feature in some]
    bins = FeatureBins(
        features=np.arange(len(edges), dtype=INDEX),
        offsets=np.cumsum([0, *map(len, edges)], dtype=np.int64),
        categorical=n_categories > 0,
        has_missing=np.array([flag for _, some in gathered for flag in some], bool),
    )
    return Cuts(bins, np.concatenate(edges))


def with_missing_bins(cuts: Cuts, needed: Flags) -> Cuts:
    """The same value bins, and a bin for missing values in these features too."""
    bins, added = cuts.bins, needed & ~cuts.bins.has_missing
    if not added.any():
        return cuts
    offsets = bins.offsets + np.cumulative_sum(added, include_initial=True)
    edges = np.insert(cuts.upper_edges, bins.offsets[1:][added], np.nan)
    return Cuts(replace(bins, offsets=offsets, has_missing=bins.has_missing | needed), edges)


def have_same_edges(first: Cuts, second: Cuts) -> bool:
    ours, theirs = (cuts.upper_edges[~np.isnan(cuts.upper_edges)] for cuts in (first, second))
    return np.array_equal(ours, theirs)


def _upper_edges(columns: Sequence[SortedColumn], budgets: Sums, ranks: Collective) -> list[Floats]:
    """A bin for each value where the budget allows, else bins of about equal counts."""
    own = [column.distinct(budget) for column, budget in zip(columns, budgets, strict=True)]
    values = [
        np.unique(np.concatenate(parts)) if len(parts) > 1 else parts[0]
        for parts in zip(*ranks.allgather_objects(own), strict=True)
    ]
    crowded = [index for index, budget in enumerate(budgets) if len(values[index]) > budget]
    if crowded:
        order = GlobalOrder([columns[index] for index in crowded], ranks)
        for index, quantiles in zip(crowded, _quantiles(order, budgets[crowded]), strict=True):
            values[index] = quantiles
    return [np.append(some[:-1], np.inf) for some in values]


def _quantiles(order: GlobalOrder, budgets: Sums) -> list[Floats]:
    """The largest value of each bin."""
    plan = _BinPlan(order.sizes, budgets)
    values = order.select(plan.places())
    for _ in range(_PASSES):
        if not plan.set_dominant_aside(*order.runs(values)):
            break
        values = order.select(plan.places())
    return [some[np.append(some[1:] != some[:-1], True)] for some in values]


class _BinPlan:
    """Where each column's bins end, as places in its sorted order.

    A dominant value gets a bin to itself, and the other values share the remaining bins evenly.
    With 100 values of which places 11 to 90 are equal, and 6 bins, the bins end at 5 and 10, at
    90, and at 95 and 100. Plain quantiles would have given the dominant value five of the six.

    Inside, the columns' places are laid end to end, so that one array holds them all.
    """

    def __init__(self, sizes: Sums, budgets: Sums) -> None:
        self._sizes, self._budgets = sizes, budgets
        self._bounds = np.cumulative_sum(sizes, include_initial=True)
        # A dominant value's places run from after its start up to its end.
        self._starts = self._ends = np.zeros(0, np.int64)

    def places(self) -> list[Sums]:
        edges, spare, rest = self._shares()
        column = np.arange(len(spare)).repeat(spare - 1)
        steps = np.arange(1, len(column) + 1) - (np.cumsum(spare - 1) - (spare - 1))[column]
        even = (np.cumsum(rest) - rest)[column] - (-steps * rest[column] // spare[column])
        skipped = np.cumulative_sum(self._ends - self._starts, include_initial=True)
        even += skipped[np.searchsorted(self._starts - skipped[:-1], even)]
        places = np.sort(np.concatenate((edges, even, self._bounds[1:])))
        spans = pairwise(np.searchsorted(places, self._bounds, side="right").tolist())
        return [places[a:b] - start for (a, b), start in zip(spans, self._bounds, strict=False)]

    def set_dominant_aside(self, starts: Sequence[Sums], ends: Sequence[Sums]) -> bool:
        """Given the runs of equal values at `places`, note those that fill over two bins."""
        _, spare, rest = self._shares()
        column = np.arange(len(starts)).repeat([len(some) for some in starts])
        first, last = (np.concatenate(side) + self._bounds[column] for side in (starts, ends))
        dominant = last - first > (2 * rest // spare)[column]
        known = len(self._starts)
        self._starts = np.union1d(self._starts, first[dominant])
        self._ends = np.union1d(self._ends, last[dominant])
        return len(self._starts) > known

    def _shares(self) -> tuple[Sums, Sums, Sums]:
        """The inner edges of dominant values, and each column's bins and values left over."""
        edges = np.setdiff1d(np.union1d(self._starts, self._ends), self._bounds)
        spare = self._budgets - np.diff(np.searchsorted(edges, self._bounds))
        skipped = np.cumulative_sum(self._ends - self._starts, include_initial=True)
        return (
            edges,
            spare,
            self._sizes - np.diff(skipped[np.searchsorted(self._starts, self._bounds)]),
        )
