"""Where each node's rows are, and how a batch of nodes is dealt out to blocks."""

from dataclasses import dataclass

import numpy as np

from hedgerow.interfaces import SUM, Array, HostArray, Indices, Sums

from .device import Device, ceil_div


@dataclass(frozen=True)
class Spans:
    """A `Span` of `spans.cuh` for each node of a batch."""

    table: Array
    count: int
    chunk_rows: int
    n_chunks: int


class RowOrder:
    """The rows of each node of a tree, as a range of one array on the device.

    The array has two halves. Children take their parent's range in the other half, which only
    their ancestors have used, so nodes of different depths can wait side by side.
    """

    def __init__(self, device: Device, n_rows: int) -> None:
        self.rows = device.empty(2 * n_rows, np.uint32)
        self._device = device
        self._n_rows = n_rows
        # (nodes, 2): start and count. The root's never change, and the others' are overwritten.
        self._ranges: Sums = np.array([[0, n_rows]], SUM)

    def counts(self, nodes: Indices) -> Sums:
        counts: Sums = self._ranges[nodes, 1]
        return counts

    def children_start(self, nodes: Indices) -> Sums:
        starts: Sums = self._ranges[nodes, 0]
        return np.where(starts < self._n_rows, starts + self._n_rows, starts - self._n_rows)

    def spans(self, nodes: Indices, tags: HostArray, chunk_rows: int) -> Spans:
        table = np.empty((len(nodes), 4), SUM)
        table[:, :2] = self._ranges[nodes]
        chunks = ceil_div(table[:, 1], chunk_rows)
        table[:, 2] = chunks.cumsum() - chunks
        table[:, 3] = tags
        return Spans(self._device.put(table), len(nodes), chunk_rows, int(chunks.sum()))

    def add_children(self, first_child: int, starts: Sums, counts: Sums) -> None:
        """Record the children's ranges, from `starts`, (parents,), and `counts`, (parents, 2)."""
        stop = first_child + counts.size
        if stop > len(self._ranges):
            self._ranges = np.resize(self._ranges, (2 * stop, 2))
        children = self._ranges[first_child:stop]
        children[0::2, 0], children[1::2, 0] = starts, starts + counts[:, 0]
        children[:, 1] = counts.ravel()
