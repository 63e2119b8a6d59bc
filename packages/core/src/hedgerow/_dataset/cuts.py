"""Choosing each feature's bins from exact global order statistics."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import INDEX, Collective, Cuts, FeatureBins, Flags, Floats, Indices, Sums

from .order_statistics import GlobalOrder, SortedColumns, order_by_column, without_repeats

#: Each pass sets the dominant values aside, which may make further ones dominant.
_PASSES = 4


def find_cuts(
    layout: Layout,
    batches: Iterable[tuple[Indices, SortedColumns]],
    total: int,
    n_categories: Sums,
    max_bin: int,
) -> Cuts:
    """The bins of all features, from batches of this rank's columns with their local numbers.

    A column whose global length is under `total` has missing values. `max_bin` counts their bin.
    """
    own_categories = n_categories[layout.columns.start : layout.columns.stop]
    parts = [(np.empty(0), np.zeros(0, np.int64), np.zeros(0, bool))]
    with layout.column_ranks.together():
        for batch, columns in batches:
            missing = layout.row_ranks.allreduce(columns.lengths()) < total
            levels = own_categories[batch]
            owners, values = _largest_values(
                columns, (max_bin - missing) * (levels == 0), layout.row_ranks
            )
            parts.append((*_edges(owners, values, levels, missing), missing))
            del columns  # Before the next batch is sorted.

    gathered = [part for own in layout.column_ranks.allgather_objects(parts) for part in own]
    edges, sizes, has_missing = map(np.concatenate, zip(*gathered, strict=True))
    numbers, offsets = (
        np.arange(len(sizes), dtype=INDEX),
        np.cumulative_sum(sizes, include_initial=True),
    )
    return Cuts(FeatureBins(numbers, offsets, n_categories > 0, has_missing), edges)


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


def _edges(owners: Sums, values: Floats, levels: Sums, missing: Flags) -> tuple[Floats, Sums]:
    """Each column's upper edges end to end, and its number of bins."""
    counts = np.bincount(owners, minlength=len(levels))
    n_values = np.where(levels > 0, levels, np.maximum(counts, 1))
    starts = np.cumulative_sum(n_values + missing, include_initial=True)
    edges = np.full(starts[-1], np.nan)
    edges[np.arange(len(owners)) + (starts[:-1] - np.cumsum(counts) + counts)[owners]] = values
    edges[(starts[:-1] + n_values - 1)[levels == 0]] = np.inf
    return edges, np.diff(starts)


def _largest_values(
    columns: SortedColumns, budgets: Sums, ranks: Collective
) -> tuple[Sums, Floats]:
    """Each bin's column and largest value. Each value has a bin, if its column's budget allows."""
    owners, values = map(
        np.concatenate, zip(*ranks.allgather_objects(columns.distinct(budgets)), strict=True)
    )
    if ranks.size > 1:
        order = order_by_column(owners, values)
        owners, values = without_repeats(owners[order], values[order])
    is_crowded = np.bincount(owners, minlength=len(budgets)) > budgets
    if not len(crowded := np.flatnonzero(is_crowded)):
        return owners, values
    found = _quantiles(
        GlobalOrder([columns[at] for at in crowded.tolist()], ranks), budgets[crowded]
    )
    kept = ~is_crowded[owners]
    owners = np.concatenate((owners[kept], crowded.repeat([len(own) for own in found])))
    order = owners.argsort(stable=True)
    return owners[order], np.concatenate((values[kept], *found))[order]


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
