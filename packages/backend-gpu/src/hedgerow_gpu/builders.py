"""Summing the rows of a batch of nodes into histograms, from dense bins or sparse ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Final

import numpy as np

from hedgerow.interfaces import INDEX, SUM, Array, FeatureBins

from .binning import PACK_BYTES, Bins
from .device import Device, ceil_div
from .spans import Spans
from .tiles import plan_tiles, tile_bytes
from .tuning import Tuning

#: This many 16-bit halves of gradient words add up in 32 bits.
_MAX_CHUNK_ROWS: Final = 2**16

_SPARSE_THREADS: Final = 256


@dataclass(frozen=True)
class SplitGradients:
    words: Array  #: (rows, words) uint32, as `quantise.cu` packs them
    wide: bool
    n_lanes: int

    @property
    def arguments(self) -> tuple[Array, int, bool]:
        return self.words, self.words.shape[1], self.wide


class Builder(ABC):
    """Builds the histograms of some features. It is prepared once, and serves many batches."""

    @abstractmethod
    def chunk_rows(self, n_rows: int) -> int:
        """The number of rows for each CUDA block, in a batch of `n_rows` rows."""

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
        tiles = plan_tiles(
            np.append(features.offsets[firsts], features.n_bins),
            n_words,
            tuning.tile_words,
            min(tuning.tile_bytes, device.shared_bytes),
            tuning.histogram_threads,
        )
        self._n_tiles, self._shared_bytes = len(tiles), tile_bytes(tiles)
        self._arguments = (
            *(self._cells, self._cells.shape[1] // in_pack, device.put(packs, INDEX)),
            _column_offsets(device, bins, features, self._cells.shape[1]),
            *(device.put(tiles), len(tiles)),
        )

    def chunk_rows(self, n_rows: int) -> int:
        blocks = self._device.n_multiprocessors * self._tuning.histogram_waves
        even: int = ceil_div(n_rows * self._n_tiles, blocks)
        return min(max(even, self._tuning.min_chunk_rows), _MAX_CHUNK_ROWS)

    def build(self, gradients: SplitGradients, order: Array, spans: Spans, pool: Array) -> None:
        self._device.kernel("dense_histograms", "dense_histograms", Bin=self._cells.dtype).launch(
            spans.n_chunks * self._n_tiles,
            self._tuning.histogram_threads,
            *self._arguments,
            *gradients.arguments,
            *(order, spans.table, spans.count, spans.chunk_rows),
            *(pool, pool.shape[1], gradients.n_lanes),
            shared_bytes=self._shared_bytes,
        )


class SparseBuilder(Builder):
    def __init__(self, device: Device, tuning: Tuning, bins: Bins, features: FeatureBins) -> None:
        self._device, self._tuning, self._table = device, tuning, bins.table
        self._offsets = _column_offsets(device, bins, features, bins.table.shape[1])
        self._bounds = device.put(features.offsets, INDEX)
        zero_bins = bins.zero_bins[features.features - bins.first_feature]
        self._zero_bins = device.put(features.offsets[:-1] + zero_bins, INDEX)

    def chunk_rows(self, n_rows: int) -> int:
        return min(self._tuning.sparse_chunk_rows, _MAX_CHUNK_ROWS)

    def build(self, gradients: SplitGradients, order: Array, spans: Spans, pool: Array) -> None:
        device, table, n_features = self._device, self._table, self._zero_bins.size
        totals = device.zeros((spans.count, gradients.n_lanes), SUM)
        slots = pool, pool.shape[1], gradients.n_lanes
        device.kernel("sparse_histograms", "add_entries", Bin=table.cells.dtype).launch(
            spans.n_chunks,
            _SPARSE_THREADS,
            *(table.cells, table.row_starts, table.entry_columns, self._offsets),
            *gradients.arguments,
            *(order, spans.table, spans.count, spans.chunk_rows, *slots, totals),
        )
        device.kernel("sparse_histograms", "fill_zero_bins", Bin=table.cells.dtype).stride(
            totals.size * n_features,
            *(self._bounds, self._zero_bins, n_features, spans.table, spans.count, totals, *slots),
        )


def _column_offsets(device: Device, bins: Bins, features: FeatureBins, n_columns: int) -> Array:
    """Where each column starts in a histogram of these features, or -1 if it is not among them."""
    offsets = np.full(n_columns, -1, INDEX)
    offsets[features.features - bins.first_feature] = features.offsets[:-1]
    return device.put(offsets)
