"""Summing the rows of a batch of nodes into histograms, from dense bins or sparse ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Final

import numpy as np

from hedgerow.interfaces import INDEX, SUM, Array, FeatureBins, Indices

from .binning import PACK_BYTES, Bins
from .device import Device, ceil_div
from .spans import Spans
from .tiles import CELL_BYTES, common_features, plan_tiles, tile_bytes
from .tuning import Tuning

#: This many 16-bit halves of gradient words add up in 32 bits.
_MAX_CHUNK_ROWS: Final = 2**16

_SPARSE_THREADS: Final = 512

#: Blocks for each multiprocessor in one launch, if there are rows enough.
_SPARSE_BLOCKS: Final = 16


@dataclass(frozen=True)
class SplitGradients:
    words: Array  #: (trees, rows, words) uint32, as `quantise.cu` packs them
    wide: bool
    n_lanes: int

    @property
    def arguments(self) -> tuple[Array, int, int, bool]:
        return self.words, self.words.shape[1], self.words.shape[2], self.wide


class Builder(ABC):
    """Builds the histograms of some features. It is prepared once, and serves many batches."""

    @abstractmethod
    def chunk_rows(self, n_rows: int) -> int:
        """Return the number of rows for each CUDA block, in a batch of `n_rows` rows."""

    @abstractmethod
    def build(self, gradients: SplitGradients, order: Array, spans: Spans, pool: Array) -> None:
        """Add each span's rows to the cleared slot of the pool that its tag names."""


class DenseBuilder(Builder):
    def __init__(
        self, device: Device, tuning: Tuning, bins: Bins, features: FeatureBins, n_words: int
    ) -> None:
        self._device, self._tuning, self._cells = device, tuning, bins.table.cells
        in_pack = PACK_BYTES // self._cells.dtype.itemsize
        columns = features.features - bins.first_feature
        packs, firsts = np.unique(columns // in_pack, return_index=True)
        starts = features.offsets[firsts]
        sizes = np.diff(starts, append=features.n_bins)
        order, tiles = plan_tiles(sizes, n_words, min(tuning.tile_bytes, device.shared_bytes))
        self._n_tiles, self._shared_bytes = len(tiles), tile_bytes(tiles)
        width = self._cells.shape[1]
        listed = np.column_stack((packs, starts, sizes))[order].astype(SUM)
        places = listed, _column_offsets(bins, features, width), tiles
        self._arguments = self._cells, width // in_pack, *device.put_together(*places), len(tiles)

    def chunk_rows(self, n_rows: int) -> int:
        blocks = self._device.n_multiprocessors * self._tuning.histogram_waves
        return _chunk_rows(n_rows * self._n_tiles, blocks, self._tuning.min_chunk_rows)

    def build(self, gradients: SplitGradients, order: Array, spans: Spans, pool: Array) -> None:
        self._device.kernel("dense_histograms", "dense_histograms", Bin=self._cells.dtype).launch(
            (spans.n_chunks * self._n_tiles, spans.n_trees),
            self._tuning.histogram_threads,
            *self._arguments,
            *gradients.arguments,
            order,
            spans.table,
            spans.count,
            spans.chunk_rows,
            pool,
            pool.shape[1],
            gradients.n_lanes,
            shared_bytes=self._shared_bytes,
        )


class SparseBuilder(Builder):
    def __init__(
        self, device: Device, tuning: Tuning, bins: Bins, features: FeatureBins, n_words: int
    ) -> None:
        self._device, self._tuning, self._table = device, tuning, bins.table
        n_rows, n_columns = bins.table.shape
        columns = features.features - bins.first_feature
        assert bins.densities is not None
        densities, most_bins = bins.densities[columns], tuning.sparse_tile_bytes // CELL_BYTES
        entries = densities * min(self.chunk_rows(n_rows), n_rows)
        common = common_features(entries, features.sizes, most_bins // n_words)
        tile = features.take(common)
        shifts = features.offsets[common] - tile.offsets[:-1]
        # With fewer rows than this, a chunk has fewer entries in the tile than the tile has bins.
        least_rows = int(tile.n_bins / densities[common].sum()) if len(tile) else 0
        *offsets, tile_bins, self._bounds, self._zero_bins = device.put_together(
            *(_column_offsets(bins, some, n_columns) for some in (features, tile)),
            (np.arange(tile.n_bins) + shifts.repeat(tile.sizes)).astype(INDEX),
            features.offsets.astype(INDEX),
            (features.offsets[:-1] + bins.zero_bins[columns]).astype(INDEX),
        )
        self._places = *offsets, tile_bins, tile.n_bins, least_rows
        self._shared_bytes = tile.n_bins * n_words * CELL_BYTES

    def chunk_rows(self, n_rows: int) -> int:
        blocks = self._device.n_multiprocessors * _SPARSE_BLOCKS
        return _chunk_rows(n_rows, blocks, self._tuning.sparse_chunk_rows)

    def build(self, gradients: SplitGradients, order: Array, spans: Spans, pool: Array) -> None:
        device, table, n_features = self._device, self._table, self._zero_bins.size
        totals = device.zeros((spans.count * spans.n_trees, gradients.n_lanes), SUM)
        slots = pool, pool.shape[1], gradients.n_lanes
        device.kernel("sparse_histograms", "add_entries", Bin=table.cells.dtype).launch(
            (spans.n_chunks, spans.n_trees),
            _SPARSE_THREADS,
            table.cells,
            table.row_starts,
            table.entry_columns,
            *self._places,
            *gradients.arguments,
            order,
            spans.table,
            spans.count,
            spans.chunk_rows,
            *slots,
            totals,
            shared_bytes=self._shared_bytes,
        )
        device.kernel("sparse_histograms", "fill_zero_bins", Bin=table.cells.dtype).stride(
            totals.size * n_features,
            self._bounds,
            self._zero_bins,
            n_features,
            spans.table,
            len(totals),
            totals,
            *slots,
        )


def _chunk_rows(n_rows: int, n_blocks: int, least: int) -> int:
    return int(min(max(ceil_div(n_rows, n_blocks), least), _MAX_CHUNK_ROWS))


def _column_offsets(bins: Bins, features: FeatureBins, n_columns: int) -> Indices:
    """Return where each column starts in a histogram of these features, or -1 for others."""
    offsets = np.full(n_columns, -1, INDEX)
    offsets[features.features - bins.first_feature] = features.offsets[:-1]
    return offsets
