"""Adding features to a table that is already binned."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import INDEX, BinnedTable, Cuts, FeatureBins, HostArray, SingleRank, Sums
from hedgerow.interfaces.sources import batch_rows

from .cuts import find_cuts, with_missing_bins
from .order_statistics import SortedColumn, SortedColumns
from .stored import Extent, StoredTable
from .subsets import mapped_source


class NewFeature(NamedTuple):
    """One feature's values on a rank's rows. It replaces any old feature that has its number."""

    number: int
    values: HostArray
    n_categories: int = 0


def widened(
    layout: Layout,
    table: BinnedTable,
    places: Sums,
    features: Iterable[NewFeature],
    like: Cuts | int,
) -> BinnedTable:
    """Return a table with new features, whose values are held one at a time. All ranks call it.

    `places` has each old feature's new number, and then the number of features. `like` is the cuts
    of a training table that was widened alike, or else `max_bin`.
    """
    backend, n_rows = layout.backend, table.shape[0]
    alone = replace(layout, column_ranks=SingleRank(), columns=range(1))
    all_rows = sum(layout.row_ranks.allgather_objects(n_rows))
    own_cuts, own_bins = {}, {}
    for number, values, n_categories in features:
        is_missing = np.isnan(values)
        if isinstance(like, Cuts):
            needed = layout.row_ranks.allreduce(np.array([is_missing.sum()]), "max") > 0
            cuts = with_missing_bins(_taken([like], np.array([number])), needed)
        else:
            batch = np.zeros(1, INDEX), SortedColumns([SortedColumn(np.sort(values[~is_missing]))])
            cuts = find_cuts(alone, [batch], all_rows, np.array([n_categories]), like)
        block = backend.load_features(np.ascontiguousarray(values[:, None]))
        own_cuts[number] = cuts
        if n_rows:
            own_bins[number] = backend.bin_table([block], (n_rows, 1), cuts, 0).bins(slice(None))

    parts = layout.column_ranks.allgather_objects(own_cuts)
    new_cuts = {number: cuts for part in parts for number, cuts in part.items()}
    order = np.empty(places[-1], np.int64)
    order[[*places[:-1], *new_cuts]] = np.arange(len(places) - 1 + len(new_cuts))
    cuts = _taken([table.cuts, *new_cuts.values()], order)
    old = places[table.first_feature :][: table.shape[1] + 1]
    extent = Extent((n_rows, int(old[-1] - old[0])), cuts, int(old[0]), None)

    def bins_of(run: slice) -> Any:
        before = table.bins(run)
        bins = np.empty((len(before), extent.shape[1]), extent.bin_type)
        bins[:, old[:-1] - old[0]] = before
        for number, own in own_bins.items():
            bins[:, number - old[0]] = own[run, 0]
        return bins

    if mapped := mapped_source(table):
        return mapped.derived(extent.shape, cuts, extent.first_feature, bins_of)
    step = batch_rows(extent.shape[1])
    runs = (slice(start, start + step) for start in range(0, n_rows, step))
    return StoredTable.of(extent, map(bins_of, runs), None)


def _taken(parts: list[Cuts], order: Sums) -> Cuts:
    """Return the cuts of these features, which are counted through all the parts."""
    sizes, categorical, has_missing = (
        np.concatenate([getattr(own.bins, field) for own in parts])
        for field in ("sizes", "categorical", "has_missing")
    )
    offsets = np.cumulative_sum(sizes[order], include_initial=True)
    shifts = ((sizes.cumsum() - sizes)[order] - offsets[:-1]).repeat(sizes[order])
    edges = np.concatenate([own.upper_edges for own in parts])[shifts + np.arange(offsets[-1])]
    numbers = np.arange(len(order), dtype=INDEX)
    return Cuts(FeatureBins(numbers, offsets, categorical[order], has_missing[order]), edges)
