"""The arrays of a growing tree's rows, which the core's steps and the fused paths share."""

from typing import Any

import numpy as np

from hedgerow.interfaces import FeatureBins, HostArray, Sums

from .kernels.histogram import PADDING
from .memory import Scratch, aligned_empty
from .tables import BinStore
from .threads import Threads, even_slices

#: The fewest rows that pay for a thread of their own in compiled code.
_SHARD_ROWS = 1024


class RowArrays:
    """The rows' bins, rounded gradients and order by node, as `kernels.partition` describes it."""

    def __init__(
        self, table: BinStore, n_rows: int, bins: FeatureBins, first_feature: int, threads: Threads
    ) -> None:
        self.table, self._n_rows, self.bins, self.threads = table, n_rows, bins, threads
        #: The table as `building.build` takes it.
        self.cells: Any = table.entries or table.by_row
        self.first_feature, self.scratch = first_feature, Scratch()
        n_shards = max(1, min(threads.count, n_rows // _SHARD_ROWS))
        self.shards = even_slices(n_rows, n_shards)
        self.order = np.empty(n_rows, np.uint32)
        # While a tree grows this holds the rows that go right; afterwards, each row's leaf.
        self.spare = np.empty(n_rows, np.uint32)
        self.spans = np.empty((n_shards, 128, 3), np.int64)
        self.gradients: HostArray = np.empty(0, np.int16)
        self.category_words = -(-int(bins.sizes[bins.categorical].max(initial=0)) // 64)

    def gradients_for(self, size: int, bits: int) -> HostArray:
        """Return the memory for that many rounded gradients, followed by some zeros."""
        dtype = np.int16 if bits == 16 else np.int32
        if len(self.gradients) != size + PADDING or self.gradients.dtype != dtype:
            self.gradients = aligned_empty(size + PADDING, dtype)
            self.gradients[size:] = 0
        return self.gradients

    def spans_for(self, n_nodes: int) -> Sums:
        """Return the spans, enlarged if need be to hold that many nodes."""
        if n_nodes > self.spans.shape[1]:
            self.spans = np.pad(self.spans, ((0, 0), (0, n_nodes), (0, 0)))
        return self.spans

    def routed(self) -> tuple[Any, Any]:
        """Return the `by_column` and `sparse` arguments of `partition.follow_split`."""
        entries = self.table.entries
        return self.table.by_column, entries and (*entries, np.empty(self._n_rows, np.uint8))
