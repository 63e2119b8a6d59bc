"""How a job's table is spread over its ranks, and what they exchange to grow one tree."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hedgerow._memory import free_memory
from hedgerow.interfaces import (
    BinnedRows,
    Collective,
    Histograms,
    Indices,
    SingleRank,
    SplitCandidates,
    Sums,
    TreeBackend,
)

_LEAST_HISTOGRAM_BYTES = 2**24


@dataclass(frozen=True)
class Layout:
    """A rank's place in a job. At most one of its two collectives has several ranks."""

    backend: TreeBackend
    row_ranks: Collective  #: the ranks that hold other rows of the same columns
    column_ranks: Collective  #: the ranks that hold other columns of the same rows
    columns: range  #: the global numbers of this rank's columns

    @classmethod
    def of(cls, backend: TreeBackend, ranks: Collective, data_split: str, columns: range) -> Self:
        if data_split == "column":
            return cls(backend, SingleRank(), ranks, columns)
        return cls(backend, ranks, SingleRank(), columns)

    @property
    def ranks(self) -> Collective:
        return self.column_ranks if self.column_ranks.size > 1 else self.row_ranks

    def histogram_budget(self) -> int:
        """Return the least of the ranks' bytes for histograms, so that all batch alike."""
        budget = self.backend.histogram_budget
        if self.backend.xp is np:
            # The rows' arrays are still to come, and pilots may run side by side.
            free = free_memory(self.ranks.memory_limit, self.ranks.local_size)
            budget = int(min(budget, max(free / 6, _LEAST_HISTOGRAM_BYTES)))
        return -int(self.ranks.allreduce(np.array([-budget]), "max")[0])

    def reduce(self, histograms: Histograms) -> None:
        """Leave this rank with the global histograms of its share of the features."""
        ranks = self.row_ranks
        if ranks.size == 1:
            return
        offsets = histograms.bins.offsets
        shares = np.arange(ranks.size + 1) * offsets[-1] // ranks.size
        bounds = np.searchsorted(offsets, shares)
        parts = [self.backend.to_host(part) for part in histograms.built_parts(bounds)]
        sums = self.backend.to_device(ranks.reduce_scatter(parts))
        histograms.adopt(slice(int(bounds[ranks.rank]), int(bounds[ranks.rank + 1])), sums)

    def agree(self, candidates: SplitCandidates) -> SplitCandidates:
        """Return each node's best split among the candidates of all ranks."""
        # With more ranks than features, most have nothing to send.
        own = candidates.records if candidates.gain.any() else candidates.records[:0]
        found = [
            SplitCandidates(r, candidates.n_lanes) for r in self.ranks.allgather(own) if len(r)
        ]
        return SplitCandidates.best_of(found or [candidates])

    def partition(
        self, rows: BinnedRows, nodes: Indices, first_child: int, splits: SplitCandidates
    ) -> Sums:
        """Apply the splits to this rank's rows, and return its own counts of the children."""
        decisions = None
        if self.column_ranks.size > 1:
            owned = (splits.feature >= self.columns.start) & (splits.feature < self.columns.stop)
            # A row has one owner, so the sum of the bitsets is their union.
            decisions = self.column_ranks.allreduce(rows.decide(nodes[owned], splits.take(owned)))
        return rows.partition(nodes, first_child, splits, decisions)
