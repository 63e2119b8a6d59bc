"""How a job's table is spread over its ranks, and what they exchange to grow one tree."""

from dataclasses import dataclass, replace

import numpy as np

from hedgerow._model import by_output, contiguous
from hedgerow.interfaces import (
    INDEX,
    LEAF,
    VALUE,
    Array,
    BinnedRows,
    Collective,
    Features,
    Histograms,
    Indices,
    SplitCandidates,
    Sums,
    TreeBackend,
    Trees,
)


@dataclass(frozen=True)
class Layout:
    """A rank's place in a job. At most one of its two collectives has several ranks."""

    backend: TreeBackend
    row_ranks: Collective  #: the ranks that hold other rows of the same columns
    column_ranks: Collective  #: the ranks that hold other columns of the same rows
    columns: range  #: the global numbers of this rank's columns

    @property
    def ranks(self) -> Collective:
        return self.column_ranks if self.column_ranks.size > 1 else self.row_ranks

    def histogram_budget(self) -> int:
        """The least of the ranks', so that all make the same batches."""
        return -int(self.ranks.allreduce(np.array([-self.backend.histogram_budget]), "max")[0])

    def reduce(self, histograms: Histograms) -> None:
        """Leave this rank with the global histograms of its share of the features."""
        ranks = self.row_ranks
        if ranks.size == 1:
            return
        offsets = histograms.bins.offsets
        shares = np.arange(ranks.size + 1) * offsets[-1] // ranks.size
        bounds = np.searchsorted(offsets, shares)
        parts = histograms.built_parts(bounds)
        if not ranks.takes_device_buffers:
            parts = [self.backend.to_host(part) for part in parts]
        sums = self.backend.to_device(ranks.reduce_scatter(parts))
        histograms.adopt(slice(int(bounds[ranks.rank]), int(bounds[ranks.rank + 1])), sums)

    def agree(self, candidates: SplitCandidates) -> SplitCandidates:
        """The winners among all ranks' candidates."""
        gathered = self.ranks.allgather(candidates.records)
        return SplitCandidates.best_of([SplitCandidates(r, candidates.n_lanes) for r in gathered])

    def partition(
        self, rows: BinnedRows, nodes: Indices, first_child: int, splits: SplitCandidates
    ) -> Sums:
        """Apply the splits on every rank, and return the children's global row counts."""
        decisions = None
        if self.column_ranks.size > 1:
            owned = (splits.feature >= self.columns.start) & (splits.feature < self.columns.stop)
            # A row has one owner, so the sum of the bitsets is their union.
            decisions = self.column_ranks.allreduce(rows.decide(nodes[owned], splits.take(owned)))
        counts = self.row_ranks.allreduce(rows.partition(nodes, first_child, splits, decisions))
        return np.asarray(counts)

    def add_trees(self, trees: Trees, features: Features, margins: Array) -> None:
        """Add finished trees to the margins of rows that are laid out like the training rows."""
        for outputs, own in by_output(trees, margins.shape[1]):
            with contiguous(self.backend, margins, outputs) as some:
                self._add_trees(own, features, some)

    def _add_trees(self, trees: Trees, features: Features, margins: Array) -> None:
        if self.column_ranks.size == 1:
            self.backend.predictor(trees).add_margins(features, margins)
            return
        for index in range(len(trees)):
            tree = trees.between(index, index + 1)
            nodes = self._descend_in_turns(tree, features, margins.shape[0])
            self.backend.add_leaves(margins, nodes, node_values(tree))

    def _descend_in_turns(self, tree: Trees, features: Features, n_rows: int) -> Array:
        """Each rank takes rows as far as its own columns can, until all are in a leaf."""
        owned = (tree.feature >= self.columns.start) & (tree.feature < self.columns.stop)
        stumped = replace(
            tree,
            feature=np.where(owned, tree.feature - self.columns.start, LEAF).astype(INDEX),
            values=np.zeros((np.count_nonzero(~owned), 1), VALUE),
        )
        predictor = self.backend.predictor(stumped)
        reached = np.zeros((n_rows, 1), INDEX)
        while (tree.feature[reached] != LEAF).any():
            nodes = self.backend.to_device(reached)
            predictor.descend(features, nodes)
            # Children come after their parent, so the largest number is the furthest down.
            reached = self.column_ranks.allreduce(self.backend.to_host(nodes), "max")
        return self.backend.to_device(reached[:, 0])


def node_values(tree: Trees) -> Array:
    """(nodes, outputs): the leaves' values by node number."""
    values = np.zeros((len(tree.feature), tree.values.shape[1]), VALUE)
    values[tree.feature == LEAF] = tree.values
    return values
