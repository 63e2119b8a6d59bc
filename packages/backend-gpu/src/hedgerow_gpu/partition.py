"""Sending the rows of a batch of nodes to their children."""

from typing import Any

import numpy as np

from hedgerow.interfaces import INDEX, SUM, WORD, Array, Indices, SplitCandidates, Sums, Words

from .binning import Bins
from .device import Device, Kernel, ceil_div
from .nodes import TOTALS, child_counts, nodes_to_split
from .sources import PARTITION_ROWS
from .spans import RowOrder, Spans, span_table
from .transfers import download


def move_rows(
    device: Device,
    bins: Bins,
    nodes: Array,
    n_lanes: int,
    spans: Spans,
    order: Array,
    decisions: Array | None = None,
    *,
    needs_gain: bool = True,
) -> None:
    """Apply the splits in a table of nodes. A span's tag is where its node's children start."""
    _on_splits(device, "partition", bins, nodes, n_lanes, spans, order, decisions, needs_gain)


class Partitioner:
    """Partitions one tree for the core's grower."""

    def __init__(self, device: Device, bins: Bins, order: RowOrder) -> None:
        self.device, self.bins, self.order = device, bins, order
        # By node: the counts of its children, and then the split that its rows were moved by.
        self._moved: Sums | None = None

    def start_tree(self) -> None:
        self._moved = None

    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        decisions = self.device.zeros(ceil_div(self.bins.table.shape[0], 64), WORD)
        table, spans, _ = self._upload(nodes, splits, None)
        batch = self.bins, table, splits.n_lanes, spans
        _on_splits(self.device, "decide", *batch, self.order.rows, decisions)
        return download(self.device, decisions)

    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        counts = self._recall(nodes, splits) if decisions is None else None
        if counts is None:
            table, spans, bits = self._upload(nodes, splits, decisions)
            batch = self.bins, table, splits.n_lanes, spans
            move_rows(self.device, *batch, self.order.rows, bits, needs_gain=False)
            counts = child_counts(download(self.device, table))
        self.order.add_children(first_child, self.order.children_start(nodes), counts)
        return counts

    def row_nodes(self, leaves: Indices) -> Array:
        row_nodes = self.device.empty(self.bins.table.shape[0], INDEX)
        spans = self.order.spans(leaves, leaves, PARTITION_ROWS)
        _kernel(self.device, "label_rows", self.bins).by_warps(
            spans.n_chunks, spans.table, spans.count, self.order.rows, row_nodes
        )
        return row_nodes

    def spans_of(self, nodes: Indices) -> tuple[Sums, int]:
        ranges, starts = self.order.ranges(nodes), self.order.children_start(nodes)
        return span_table(ranges[:, None], starts[:, None], PARTITION_ROWS)

    def remember(self, nodes: Indices, counts: Sums, records: Sums) -> None:
        """Note splits that have been applied ahead of `partition`."""
        if self._moved is None:
            self._moved = np.zeros((0, 2 + records.shape[1]), SUM)
        if (stop := int(nodes.max(initial=0)) + 1) > len(self._moved):
            self._moved = np.pad(self._moved, ((0, 2 * stop - len(self._moved)), (0, 0)))
        self._moved[nodes] = np.hstack((counts, records))

    def _recall(self, nodes: Indices, splits: SplitCandidates) -> Sums | None:
        if self._moved is None or nodes.max() >= len(self._moved) or not splits.gain.all():
            return None
        known = self._moved[nodes]
        return known[:, :2] if np.array_equal(known[:, 2:], splits.records) else None

    def _upload(
        self, nodes: Indices, splits: SplitCandidates, decisions: Words | None
    ) -> tuple[Array, Spans, Array | None]:
        own, n_chunks = self.spans_of(nodes)
        table, spans, bits = self.device.put_together(nodes_to_split(splits), own, decisions)
        return table, Spans(spans, PARTITION_ROWS, n_chunks), bits


class EarlyPartition:
    """Applies the splits of a search before the host has seen them, which saves waiting twice.

    On one rank, a node that is split at all is nearly always split by what its search found. Its
    rows are only copied, to the other half of the order, so a wrong guess harms nothing.
    """

    def __init__(self, partitioner: Partitioner, nodes: Indices) -> None:
        self._partitioner, self._nodes = partitioner, nodes
        self.spans, self._n_chunks = partitioner.spans_of(nodes)

    def launch(self, table: Array, spans: Array, n_lanes: int) -> None:
        """Move the rows by the splits in `table`. `spans` is the device's copy of `self.spans`."""
        own, chunks = self._partitioner, Spans(spans, PARTITION_ROWS, self._n_chunks)
        move_rows(own.device, own.bins, table, n_lanes, chunks, own.order.rows)

    def remember(self, table: Sums, n_lanes: int) -> None:
        is_split = (counts := child_counts(table)).any(axis=1)
        records = table[is_split, TOTALS + n_lanes :]
        self._partitioner.remember(self._nodes[is_split], counts[is_split], records)


def _on_splits(
    device: Device, name: str, bins: Bins, nodes: Array, n_lanes: int, spans: Spans, *rest: Any
) -> None:
    _kernel(device, name, bins).by_warps(
        spans.n_chunks,
        *bins.arguments,
        nodes,
        nodes.shape[-1],
        n_lanes,
        spans.table,
        spans.count,
        *rest,
        n_trees=spans.n_trees,
    )


def _kernel(device: Device, name: str, bins: Bins) -> Kernel:
    return device.kernel("partition", name, Cell=bins.table.cells.dtype)
