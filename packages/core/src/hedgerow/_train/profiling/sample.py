"""A bounded sample of the training rows' bins, of which every rank gets a whole copy."""

from copy import copy
from functools import cached_property
from typing import Final, Self

import numpy as np

from hedgerow._dataset.gathering import joined
from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._model.profile import spread_rows
from hedgerow.interfaces import Array, BinnedTable, Flags, HostArray, Sums
from hedgerow.interfaces.dtypes import is_sparse

#: The sample has one row in this many, within these limits. A smaller table is taken whole.
_ROWS_PER_DRAW, _LEAST_ROWS, _MOST_ROWS = 12, 2048, 8192

#: A wide table's rows are read in blocks of this many cells, unless it is sparse.
_BLOCK_CELLS: Final = 2**24


class Sample:
    """Rows from all over the table, for some features. All ranks call each method together."""

    def __init__(self, layout: Layout, rows: Rows, table: BinnedTable, features: Sums) -> None:
        self.layout, self.rows, self.table, self.features = layout, rows, table, features
        self.size = min(rows.n_rows, max(_LEAST_ROWS, rows.n_rows // _ROWS_PER_DRAW), _MOST_ROWS)
        #: The places of the sampled rows among this rank's.
        self.places = places_of(rows, self.size)
        bins = table.cuts.bins
        #: The bins of the sampled features, laid end to end.
        self.bin_layout = bins if len(features) == len(bins) else bins.take(features)

    @cached_property
    def edges(self) -> HostArray:
        """The upper edge of each bin of `bin_layout`."""
        cuts, own = self.table.cuts, self.bin_layout
        if own is cuts.bins:
            return cuts.upper_edges
        shifts = cuts.bins.offsets[self.features] - own.offsets[:-1]
        return cuts.upper_edges[np.arange(own.n_bins) + shifts.repeat(own.sizes)]

    def bins(self) -> HostArray:
        """Return the (rows, features) bins of the whole sample."""
        layout, table, own = self.layout, self.table, self.features
        if layout.column_ranks.size > 1:
            own = own[(own >= layout.columns.start) & (own < layout.columns.stop)]
        step = _BLOCK_CELLS // max(table.shape[1], 1) + 1
        parts, rest = [np.empty((0, len(own)), np.uint8)], self.places
        while len(rest) and len(own):
            block, rest = table.bins(rest[:step]), rest[step:]
            block = block if len(own) == table.shape[1] else block[:, own - table.first_feature]
            if is_sparse(block):
                cells, step = block.tocoo(), len(rest)
                block = np.tile(table.cuts.zero_bins[own].astype(np.int32), (cells.shape[0], 1))
                block[cells.row, cells.col] = cells.data
            parts.append(block)
        found = np.concatenate(parts) if len(own) else np.empty((len(rest), 0), np.uint8)
        return joined(layout.column_ranks, joined(layout.row_ranks, found), axis=1)

    def with_rows(self, chosen: Flags, most: int) -> Self:
        """Return the sample with the first of these rows of all ranks too, up to so many."""
        ranks, more, larger = self.layout.row_ranks, np.flatnonzero(chosen)[:most], copy(self)
        n_earlier = sum(ranks.allgather_objects(len(more))[: ranks.rank])
        larger.places = np.union1d(self.places, more[: max(most - n_earlier, 0)])
        larger.size = sum(ranks.allgather_objects(len(larger.places)))
        return larger

    def of_device(self, array: Array, columns: slice = slice(None)) -> HostArray:
        """Return some columns of the whole sample's rows of an array that is on the back end."""
        return joined(self.layout.row_ranks, on_host(self.rows, array, self.places)[:, columns])

    def of_host(self, array: HostArray) -> HostArray:
        """Return the whole sample's rows of an array that is on the host."""
        return joined(self.layout.row_ranks, array[self.places])


def places_of(rows: Rows, count: int) -> Sums:
    """Return the places of those of `spread_rows` that this rank has."""
    if count >= rows.n_rows:
        return np.arange(len(rows.labels))
    places = spread_rows(rows.n_rows, count) - rows.first_row
    return places[slice(*places.searchsorted([0, len(rows.labels)]))]


def on_host(rows: Rows, array: Array, places: Sums) -> HostArray:
    """Return some rows of an array that is on the back end."""
    ops = rows.ops
    is_whole = len(places) == len(array)
    return ops.to_host(array if is_whole else ops.xp.take(array, ops.to_device(places), axis=0))
