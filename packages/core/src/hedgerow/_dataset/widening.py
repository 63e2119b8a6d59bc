"""Adding features to a table that is already binned."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import INDEX, BinnedTable, Cuts, FeatureBins, HostArray, SingleRank, Sums
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.interfaces.sources import batch_rows

from .cuts import find_cuts, with_missing_bins
from .order_statistics import SortedColumn, SortedColumns
from .stored import Extent, StoredTable
from .subsets import mapped_source

#: New features are binned together while they have under about this many cells.
_BATCH_CELLS: Final = 2**18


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
    """Return a table with new features, whose values are held a few at a time. All ranks call it.

    `places` has each old feature's new number, and then the number of features. `like` is the cuts
    of a training table that was widened alike, or else `max_bin`.
    """
    backend, n_rows = layout.backend, table.shape[0]
    all_rows = sum(layout.row_ranks.allgather_objects(n_rows))
    own_cuts, own_bins = list[tuple[Sums, Cuts]](), list[tuple[Sums, HostArray]]()
    features = iter(features)
    while batch := list(islice(features, _BATCH_CELLS // (all_rows + 1) + 1)):
        numbers, cuts = (
            np.array([own.number for own in batch]),
            _cuts_of(layout, batch, all_rows, like),
        )
        own_cuts.append((numbers, cuts))
        if n_rows:
            block = backend.load_features(np.column_stack([own.values for own in batch]))
            own_bins.append(
                (numbers, backend.bin_table([block], block.shape, cuts, 0).bins(slice(None)))
            )

    new_cuts = [own for part in layout.column_ranks.allgather_objects(own_cuts) for own in part]
    numbers = np.concatenate([places[:-1], *(own for own, _ in new_cuts)])
    order = np.empty(places[-1], np.int64)
    order[numbers] = np.arange(len(numbers))
    cuts = taken_cuts([table.cuts, *(own for _, own in new_cuts)], order)
    old = places[table.first_feature :][: table.shape[1] + 1]
    extent = Extent((n_rows, int(old[-1] - old[0])), cuts, int(old[0]), None)

    def bins_of(run: slice) -> Any:
        before = table.bins(run)
        if is_sparse(before):
            cells, own = before.tocoo(), slice(table.first_feature, None)
            before = np.tile(table.cuts.zero_bins[own][: cells.shape[1]], (cells.shape[0], 1))
            before[cells.row, cells.col] = cells.data
        bins = np.empty((len(before), extent.shape[1]), extent.bin_type)
        bins[:, old[:-1] - old[0]] = before
        for numbers, new in own_bins:
            bins[:, numbers - old[0]] = new[run]
        return bins

    if mapped := mapped_source(table):
        return mapped.derived(extent.shape, cuts, extent.first_feature, bins_of)
    step = batch_rows(extent.shape[1])
    runs = (slice(start, start + step) for start in range(0, n_rows, step))
    return StoredTable.of(extent, map(bins_of, runs), None)


def _cuts_of(layout: Layout, batch: list[NewFeature], all_rows: int, like: Cuts | int) -> Cuts:
    numbers, values, n_categories = zip(*batch, strict=True)
    if isinstance(like, Cuts):
        n_missing = layout.row_ranks.allreduce(np.array([np.isnan(own).sum() for own in values]))
        return with_missing_bins(taken_cuts([like], np.array(numbers)), n_missing > 0)
    alone = replace(layout, column_ranks=SingleRank(), columns=range(len(batch)))
    columns = SortedColumns([SortedColumn(np.sort(own[~np.isnan(own)])) for own in values])
    places = np.arange(len(batch), dtype=INDEX)
    return find_cuts(alone, [(places, columns)], all_rows, np.array(n_categories), like)


def taken_cuts(parts: list[Cuts], order: Sums) -> Cuts:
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
