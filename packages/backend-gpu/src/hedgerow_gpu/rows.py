"""The binned training rows, and the tree that is growing on them."""

from typing import Any

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    SUM,
    WORD,
    Array,
    BinnedRows,
    FeatureBins,
    Floats,
    HistogramPlan,
    Histograms,
    Indices,
    SplitCandidates,
    Sums,
    Words,
)

from .binning import Bins
from .builders import Builder, DenseBuilder, SparseBuilder, SplitGradients
from .device import Device, ceil_div
from .histograms import GpuHistograms
from .sources import PARTITION_ROWS, PARTITION_THREADS
from .spans import RowOrder, Spans
from .transfers import download
from .tuning import Tuning


class GpuRows(BinnedRows):
    def __init__(self, device: Device, tuning: Tuning, bins: Bins) -> None:
        self._device, self._tuning, self._bins = device, tuning, bins
        self._n_rows = bins.table.shape[0]
        self._order = RowOrder(device, self._n_rows)
        self._buffers: dict[str, Array] = {}
        self._last_builder: tuple[tuple[bytes, int], Builder] | None = None

    def start_tree(
        self, gradients: Array, scales: Floats, n_outputs: int, bits: int, sample: Array | None
    ) -> Sums:
        # `sample` is not needed: the histogram kernels pass over gradient words that are zero.
        device, n_lanes, wide = self._device, len(scales), bits == 32
        shape = self._n_rows, n_lanes if wide else ceil_div(n_lanes, 2)
        self._gradients = SplitGradients(self._buffer("words", shape, np.uint32), wide, n_lanes)
        totals = device.zeros(n_lanes, SUM)
        device.kernel("quantise", "quantise", Real=gradients.dtype).sweep(
            shape,
            *(gradients, self._n_rows, n_lanes, n_outputs, device.put(scales), wide),
            *(shape[1], self._gradients.words, totals, self._order.rows),
        )
        return download(device, totals)

    def reserve(self, n_slots: int, n_bins: int) -> None:
        self._pool = self._buffer("pool", (n_slots, n_bins * self._gradients.n_lanes), SUM)

    def histograms(self, plan: HistogramPlan) -> Histograms:
        n_lanes, (n_slots, slot_size) = self._gradients.n_lanes, self._pool.shape
        if plan.slots.max() >= n_slots or plan.bins.n_bins * n_lanes > slot_size:
            raise IndexError("The plan does not fit the reserved pool.")
        builder = self._builder(plan.bins) if len(plan.bins) else None
        n_rows = int(self._order.counts(plan.built).sum())
        chunk_rows = builder.chunk_rows(n_rows) if builder else 1
        spans = self._order.spans(plan.built, plan.built_slots, chunk_rows)
        histograms = GpuHistograms(self._device, self._pool, n_lanes, plan, spans)
        if builder:
            builder.build(self._gradients, self._order.rows, spans, self._pool)
        return histograms

    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        decisions = self._device.zeros(ceil_div(self._n_rows, 64), WORD)
        self._on_splits(
            "decide", self._order.spans(nodes, nodes, PARTITION_ROWS), splits, decisions
        )
        return download(self._device, decisions)

    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        device, starts = self._device, self._order.children_start(nodes)
        spans = self._order.spans(nodes, starts, PARTITION_ROWS)
        packed = device.zeros(len(nodes), WORD)
        bits = None if decisions is None else device.put(decisions, WORD)
        self._on_splits("partition", spans, splits, bits, packed)
        counts = download(device, packed).view(np.uint32).reshape(-1, 2).astype(SUM)
        self._order.add_children(first_child, starts, counts)
        return counts

    def row_nodes(self, leaves: Indices) -> Array:
        row_nodes = self._device.empty(self._n_rows, INDEX)
        spans = self._order.spans(leaves, leaves, PARTITION_ROWS)
        self._on_rows("label_rows", spans, spans.table, spans.count, self._order.rows, row_nodes)
        return row_nodes

    def _on_splits(self, kernel: str, spans: Spans, splits: SplitCandidates, *rest: Any) -> None:
        bins, records = self._bins, self._device.put(splits.records)
        self._on_rows(
            kernel,
            spans,
            *(*bins.table.arguments, bins.columns, bins.first_feature),
            *(records, records.shape[1], splits.LEFT_SUMS + splits.n_lanes),
            *(spans.table, spans.count, self._order.rows, *rest),
        )

    def _on_rows(self, name: str, spans: Spans, *arguments: Any) -> None:
        kernel = self._device.kernel("partition", name, Cell=self._bins.table.cells.dtype)
        kernel.launch(spans.n_chunks, PARTITION_THREADS, *arguments)

    def _builder(self, features: FeatureBins) -> Builder:
        n_words = self._gradients.words.shape[1]
        key = features.features.tobytes(), n_words
        if self._last_builder is None or self._last_builder[0] != key:
            common = self._device, self._tuning, self._bins, features
            sparse = self._bins.table.is_sparse
            builder = SparseBuilder(*common) if sparse else DenseBuilder(*common, n_words)
            self._last_builder = key, builder
        return self._last_builder[1]

    def _buffer(self, name: str, shape: tuple[int, int], dtype: Any) -> Array:
        """Memory that is kept from tree to tree, and only ever grows."""
        size = shape[0] * shape[1]
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = self._device.empty(size, dtype)
        return self._buffers[name][:size].reshape(shape)
