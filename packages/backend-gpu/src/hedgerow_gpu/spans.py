"""Where each node's rows are, and how a batch of nodes is dealt out to blocks."""

from dataclasses import dataclass

import numpy as np

from hedgerow.interfaces import SUM, Array, HostArray, Indices, Sums

from .device import Device, ceil_div


@dataclass(frozen=True)
class Spans:
    """A `Span` of `spans.cuh` for each node of a batch."""

    table: Array  #: (spans, trees, 4)
    chunk_rows: int
    n_chunks: int  #: of the tree that has the most, or more

    @property
    def count(self) -> int:
        return int(self.table.shape[0])

    @property
    def n_trees(self) -> int:
        return int(self.table.shape[1])


def span_table(ranges: Sums, tags: HostArray, chunk_rows: int) -> tuple[Sums, int]:
    """Return the `table` and `n_chunks` of `Spans`, from starts and counts, (spans, trees, 2)."""
    table = np.empty((*ranges.shape[:2], 4), SUM)
    chunks = ceil_div(ranges[..., 1], chunk_rows)
    table[..., :2], table[..., 2], table[..., 3] = ranges, chunks.cumsum(axis=0) - chunks, tags
    return table, int(chunks.sum(axis=0).max())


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

    def ranges(self, nodes: Indices) -> Sums:
        """Return where each node's rows start and how many they are, as (nodes, 2)."""
        return self._ranges[nodes]

    def children_start(self, nodes: Indices) -> Sums:
        starts: Sums = self._ranges[nodes, 0]
        return np.where(starts < self._n_rows, starts + self._n_rows, starts - self._n_rows)

    def spans(self, nodes: Indices, tags: HostArray, chunk_rows: int) -> Spans:
        table, n_chunks = span_table(self._ranges[nodes, None], tags[:, None], chunk_rows)
        return Spans(self._device.put(table), chunk_rows, n_chunks)

    def adopt(self, rows: Array, ranges: Sums) -> None:
        """Take over the array and every node's range from a tree that grew on the device."""
        self.rows, self._ranges = rows, ranges

    def add_children(self, first_child: int, starts: Sums, counts: Sums) -> None:
        """Record the children's ranges, from `starts`, (parents,), and `counts`, (parents, 2)."""
        stop = first_child + counts.size
        if stop > len(self._ranges):
            self._ranges = np.resize(self._ranges, (2 * stop, 2))
        children = self._ranges[first_child:stop]
        children[0::2, 0], children[1::2, 0] = starts, starts + counts[:, 0]
        children[:, 1] = counts.ravel()
