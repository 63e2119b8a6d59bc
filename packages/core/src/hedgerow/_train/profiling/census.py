"""Counts and ranges by bin over all training rows, which no order of the rows can change."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise, starmap
from typing import Final, NamedTuple

import numpy as np

from hedgerow._data import on_host
from hedgerow._dataset.gathering import joined
from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import (
    INDEX,
    Array,
    BinnedTable,
    Flags,
    Floats,
    HistogramPlan,
    HostArray,
    Sums,
)
from hedgerow.interfaces.dtypes import is_sparse

#: Up to this many cells, NumPy counts in less time than a back end takes to set up a histogram.
_FEW_CELLS: Final = 2**17

#: Rows are read in blocks that grow from the first number of rows to the second, or to about so
#: many dense cells.
_FIRST_ROWS, _MOST_ROWS, _MOST_CELLS = 1024, 2**17, 2**22

#: Each rank shows this many of its rows with the least label, with the greatest, and with any.
_EXTREME_ROWS, _ANY_ROWS = 10, 30


class Ranges(NamedTuple):
    """The labels in those bins of one feature that have any."""

    bins: Sums
    sizes: Sums  #: the rows that have a label
    least: Floats
    most: Floats

    @property
    def are_mixed(self) -> Flags:
        """Whether each bin has several labels."""
        return self.least < self.most

    @property
    def rise(self) -> bool:
        """Whether no label is above one in a later bin."""
        return bool((self.most[:-1] <= self.least[1:]).all())

    @property
    def fall(self) -> bool:
        """Whether no label is below one in a later bin."""
        return bool((self.least[:-1] >= self.most[1:]).all())


class Census:
    """Some features of all ranks' rows. All ranks call each method together, and get one answer."""

    def __init__(self, layout: Layout, rows: Rows, table: BinnedTable, features: Sums) -> None:
        self.layout, self.rows, self.table, self.features = layout, rows, table, features
        bins = table.cuts.bins
        #: The bins of these features, laid end to end.
        self.bin_layout = bins if len(features) == len(bins) else bins.take(features)
        #: The positions of those that this rank has.
        self._own = slice(0, len(features))
        if layout.column_ranks.size > 1:
            self._own = slice(*features.searchsorted([layout.columns.start, layout.columns.stop]))
        #: The rows in each bin of `bin_layout`.
        self.counts: Sums = layout.ranks.allreduce(self._own_counts())

    @cached_property
    def edges(self) -> HostArray:
        """The upper edge of each bin of `bin_layout`."""
        cuts, own = self.table.cuts, self.bin_layout
        if own is cuts.bins:
            return cuts.upper_edges
        shifts = cuts.bins.offsets[self.features] - own.offsets[:-1]
        return cuts.upper_edges[np.arange(own.n_bins) + shifts.repeat(own.sizes)]

    def counts_of(self, at: int) -> Sums:
        """Return the rows in each bin of the feature at this position."""
        return self.counts[self.bin_layout.offsets[at] : self.bin_layout.offsets[at + 1]]

    def few_rows(self, labels: Array) -> tuple[HostArray, HostArray]:
        """Return the rising labels of a few rows, from the least to the greatest, and their bins.

        `labels` are this rank's in float64, on the device or the host, with NaN for none. The order
        of the table decides which rows these are, so they may only rule out what all the rows would
        rule out too.
        """
        ops = self.layout.backend
        xp = np if isinstance(labels, np.ndarray) else ops.xp
        is_known = ~xp.isnan(labels)
        places = xp.nonzero(is_known[:_ANY_ROWS])[0]
        if xp.any(is_known):
            ends = (xp.nonzero(labels == extreme(labels))[0] for extreme in (xp.nanmin, xp.nanmax))
            places = xp.concat([places, *(own[:_EXTREME_ROWS] for own in ends)])
        labels, places = on_host(ops, labels[places]), on_host(ops, places)
        row_ranks, column_ranks = self.layout.row_ranks, self.layout.column_ranks
        bins = joined(row_ranks, self._bins(places, self.features[self._own]))
        labels = joined(row_ranks, labels)
        order = labels.argsort()
        return labels[order], joined(column_ranks, bins, axis=1)[order]

    def features_with(
        self, positions: Sums, labels: Array, is_possible: Callable[[int, Ranges], bool]
    ) -> Iterator[tuple[int, Ranges]]:
        """Yield those of the features at these positions whose ranges of `labels` pass a test.

        A feature that fails on some of the rows must fail on all, since the rest are then not read.
        """
        if not len(positions):
            return
        layout, ranks = self.bin_layout.take(positions), self.layout.ranks
        spans = dict(zip(positions.tolist(), starmap(slice, pairwise(layout.offsets)), strict=True))
        sizes, bounds = np.zeros(layout.n_bins, np.int64), np.full((2, layout.n_bins), -np.inf)

        def ranges_of(at: int) -> Ranges:
            filled = sizes[spans[at]].nonzero()[0]
            negated_least, most = bounds[:, spans[at]][:, filled]
            return Ranges(filled, sizes[spans[at]][filled], -negated_least, most)

        going, stop = [at for at in spans if self._own.start <= at < self._own.stop], 0
        width = len(positions) if is_sparse(self.table.bins(slice(0))) else self.table.shape[1]
        while going and stop < len(labels):
            step = min(max(3 * stop, _FIRST_ROWS), _MOST_ROWS, _MOST_CELLS // width + 1)
            block = slice(stop, stop := stop + step)
            values = on_host(self.layout.backend, labels[block])
            values = values[known := ~np.isnan(values)]
            for at, column in zip(going, self._bins(block, self.features[going]).T, strict=True):
                bins = column[known].astype(np.intp)
                np.add.at(sizes[spans[at]], bins, 1)
                np.maximum.at(bounds[0, spans[at]], bins, -values)
                np.maximum.at(bounds[1, spans[at]], bins, values)
            going = [at for at in going if is_possible(at, ranges_of(at))]
        sizes, bounds = ranks.allreduce(sizes), ranks.allreduce(bounds, "max")
        yield from ((at, own) for at in spans if is_possible(at, own := ranges_of(at)))

    def _own_counts(self) -> Sums:
        layout, own, (n_rows, n_columns) = self.bin_layout, self._own, self.table.shape
        if n_rows * n_columns <= _FEW_CELLS or own.start == own.stop:
            cells = self._bins(slice(None), self.features[own]) + layout.offsets[own]
            return np.bincount(cells.ravel(), minlength=layout.n_bins)
        ops, counts = self.layout.backend, np.zeros(layout.n_bins, np.int64)
        bins, root = layout.take(own), np.zeros(1, INDEX)
        binned = self.table.new_rows(ops)
        # With a gradient of one in each row, the root's histogram holds the counts.
        ones = ops.xp.ones_like(ops.xp.zeros((n_rows, 2), dtype=ops.xp.float32))
        binned.start_tree(ones, np.ones(2), 1, 16, None)
        del ones
        binned.reserve(1, bins.n_bins)
        sums = binned.histograms(HistogramPlan(bins, root, root, root[:0])).to_array()
        counts[layout.offsets[own.start] : layout.offsets[own.stop]] = sums[0, :, 0]
        return counts

    def _bins(self, rows: Sums | slice, features: Sums) -> HostArray:
        """Return the dense bins of some of this rank's rows and features."""
        ops, table = self.layout.backend, self.table
        found = table.bins_in_place(ops, rows)
        if len(features) < table.shape[1]:
            found = found[:, (features - table.first_feature).tolist()]
        if not is_sparse(found):
            return np.asarray(on_host(ops, found))
        cells = found.tocoo()
        dense = np.tile(table.cuts.zero_bins[features].astype(np.int32), (cells.shape[0], 1))
        dense[cells.row, cells.col] = cells.data
        return dense
