"""Choosing each feature's bins from exact global order statistics."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import INDEX, Collective, Cuts, FeatureBins, Flags, Floats, Indices, Sums

from .gaps import wide_gaps
from .order_statistics import GlobalOrder, SortedColumns, order_by_column, without_repeats
from .thresholds import Neighbours, past_roundings, thresholds_between, without_roundings

#: Each pass sets the dominant values aside, which may make further ones dominant.
_PASSES = 4

#: Up to this share of a column's bins end at wide gaps.
_GAP_SHARE = 16


def find_cuts(
    layout: Layout,
    batches: Iterable[tuple[Indices, SortedColumns]],
    total: int,
    n_categories: Sums,
    max_bin: int,
) -> Cuts:
    """Return the cuts of all features, from batches of this rank's columns and their numbers.

    A column whose global length is under `total` has missing values. `max_bin` counts their bin.
    """
    own_categories = n_categories[layout.columns.start : layout.columns.stop]
    parts = [(np.empty(0), np.zeros(0, np.int64), np.zeros(0, bool))]
    with layout.column_ranks.together():
        for batch, columns in batches:
            missing = layout.row_ranks.allreduce(columns.lengths()) < total
            levels = own_categories[batch]
            cuts = _place_cuts(columns, (max_bin - missing) * (levels == 0), layout.row_ranks)
            parts.append((*_edges(cuts, levels, missing), missing))
            del columns  # Before the next batch is sorted.

    gathered = [part for own in layout.column_ranks.allgather_objects(parts) for part in own]
    edges, sizes, has_missing = map(np.concatenate, zip(*gathered, strict=True))
    numbers = np.arange(len(sizes), dtype=INDEX)
    offsets = np.cumulative_sum(sizes, include_initial=True)
    return Cuts(FeatureBins(numbers, offsets, n_categories > 0, has_missing), edges)


def with_missing_bins(cuts: Cuts, needed: Flags) -> Cuts:
    """Return the same cuts, with a bin for missing values in these features too."""
    bins, added = cuts.bins, needed & ~cuts.bins.has_missing
    if not added.any():
        return cuts
    offsets = bins.offsets + np.cumulative_sum(added, include_initial=True)
    edges = np.insert(cuts.upper_edges, bins.offsets[1:][added], np.nan)
    return Cuts(replace(bins, offsets=offsets, has_missing=bins.has_missing | needed), edges)


def have_same_edges(first: Cuts, second: Cuts) -> bool:
    ours, theirs = (cuts.upper_edges[~np.isnan(cuts.upper_edges)] for cuts in (first, second))
    return np.array_equal(ours, theirs)


def _edges(cuts: Neighbours, levels: Sums, missing: Flags) -> tuple[Floats, Sums]:
    """Return each column's upper edges end to end, and its number of bins."""
    owners, values = cuts.columns, thresholds_between(cuts.below, cuts.above)
    counts = np.bincount(owners, minlength=len(levels))
    n_values = np.where(levels > 0, levels, counts + 1)
    starts = np.cumulative_sum(n_values + missing, include_initial=True)
    edges = np.full(starts[-1], np.nan)
    edges[np.arange(len(owners)) + (starts[:-1] - np.cumsum(counts) + counts)[owners]] = values
    edges[(starts[:-1] + n_values - 1)[levels == 0]] = np.inf
    return edges, np.diff(starts)


def _place_cuts(columns: SortedColumns, budgets: Sums, ranks: Collective) -> Neighbours:
    """Return cuts that give each value a bin where a column's budget allows, and else quantiles."""
    owners, values = map(
        np.concatenate, zip(*ranks.allgather_objects(columns.distinct(budgets)), strict=True)
    )
    if ranks.size > 1:
        order = order_by_column(owners, values)
        owners, values = without_repeats(owners[order], values[order])
    is_crowded = np.bincount(owners, minlength=len(budgets)) > budgets
    pairs = np.flatnonzero((owners[1:] == owners[:-1]) & ~is_crowded[owners[1:]])
    cuts = without_roundings(Neighbours(owners[pairs], values[pairs], values[pairs + 1]))
    if not len(crowded := np.flatnonzero(is_crowded)):
        return cuts
    found = _quantiles(
        GlobalOrder([columns[at] for at in crowded.tolist()], ranks), budgets[crowded]
    )
    found = found._replace(columns=crowded[found.columns])
    cuts = Neighbours._make(map(np.concatenate, zip(cuts, found, strict=True)))
    return cuts.take(cuts.columns.argsort(stable=True))


def _quantiles(order: GlobalOrder, budgets: Sums) -> Neighbours:
    """Return cuts at even steps, around dominant values, and at wide gaps."""
    plan = _BinPlan(order.sizes, budgets)
    owners, places = plan.places()
    values = order.select(owners, places)
    for _ in range(_PASSES):
        if not plan.set_dominant_aside(owners, *order.runs(owners, values)):
            break
        owners, places = plan.places()
        values = order.select(owners, places)
    if plan.end_at(*wide_gaps(order, *without_repeats(owners, values), plan.most_gaps())):
        owners, places = plan.places()
        values = order.select(owners, places)

    is_end = np.append(False, owners[1:] == owners[:-1])
    owners, values = without_repeats(owners[is_end], values[is_end])
    counts, below, above = order.neighbours(owners, past_roundings(values))
    is_new = np.append(True, (owners[1:] != owners[:-1]) | (counts[1:] != counts[:-1]))
    return Neighbours(owners, below, above).take(is_new & (counts < order.sizes[owners]))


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
        self._starts = self._ends = self._gaps = np.zeros(0, np.int64)
        self._shares = self._share_out()

    def places(self) -> tuple[Sums, Sums]:
        """Return column numbers and places: each column's first, and then the last of each bin."""
        edges, spare, rest = self._shares
        column = np.arange(len(spare)).repeat(spare - 1)
        steps = np.arange(1, len(column) + 1) - (np.cumsum(spare - 1) - (spare - 1))[column]
        even = (np.cumsum(rest) - rest)[column] - (-steps * rest[column] // spare[column])
        skipped = np.cumulative_sum(self._ends - self._starts, include_initial=True)
        even += skipped[np.searchsorted(self._starts - skipped[:-1], even)]
        places = np.sort(np.concatenate((self._bounds[:-1] + 1, edges, even, self._bounds[1:])))
        owners = self._bounds.searchsorted(places) - 1
        return owners, places - self._bounds[owners]

    def set_dominant_aside(self, columns: Sums, starts: Sums, ends: Sums) -> bool:
        """Note the runs of equal values that fill over two bins, and return whether any is new."""
        _, spare, rest = self._shares
        dominant = ends - starts > (2 * rest // spare)[columns]
        first, last = ((side + self._bounds[columns])[dominant] for side in (starts, ends))
        if _are_among(last, self._ends).all():
            return False
        self._starts, self._ends = _union(self._starts, first), _union(self._ends, last)
        self._shares = self._share_out()
        return True

    def most_gaps(self) -> Sums:
        return np.minimum(self._budgets // _GAP_SHARE + 2, (self._shares[1] - 1) // 2)

    def end_at(self, columns: Sums, places: Sums) -> bool:
        """Make bins end at these places too, and say whether that changes any."""
        self._gaps = places + self._bounds[columns]
        if _are_among(self._gaps, self._shares[0]).all():
            return False
        self._shares = self._share_out()
        return True

    def _share_out(self) -> tuple[Sums, Sums, Sums]:
        """Return the inner edges that are fixed, and each column's bins and values left over."""
        edges = _union(self._starts, self._ends, self._gaps)
        edges = edges[~_are_among(edges, self._bounds)]
        spare = self._budgets - np.diff(np.searchsorted(edges, self._bounds))
        skipped = np.cumulative_sum(self._ends - self._starts, include_initial=True)
        rest = self._sizes - np.diff(skipped[np.searchsorted(self._starts, self._bounds)])
        return edges, spare, rest


# NumPy's set functions take several times as long on short arrays, which a small fit feels.
def _union(*parts: Sums) -> Sums:
    places = np.sort(np.concatenate(parts))
    return np.concatenate((places[:1], places[1:][places[1:] != places[:-1]]))


def _are_among(places: Sums, in_order: Sums) -> Flags:
    return in_order.searchsorted(places) < in_order.searchsorted(places, "right")
